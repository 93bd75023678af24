"""A client for each kind of forge."""

from reviewer.forges.models import Connection, Kind
from reviewer.forges.services.base import Forge
from reviewer.forges.services.gitea import Gitea
from reviewer.forges.services.github import GitHub
from reviewer.forges.services.gitlab import GitLab

FORGES: dict[str, type[Forge]] = {Kind.GITHUB: GitHub, Kind.GITLAB: GitLab, Kind.GITEA: Gitea}


def forge_of(connection: Connection) -> Forge:
    return FORGES[connection.kind](connection)
