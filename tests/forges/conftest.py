import pytest

from tests.forges.mocks import MockGitHub, MockGitLab
from tests.forges.scene import Scene


def scene_on(mock, admin, ci):
    with mock() as forge:
        yield Scene(forge, admin, ci)


@pytest.fixture(params=[MockGitHub, MockGitLab], ids=["github", "gitlab"])
def scene(request, admin, ci):
    yield from scene_on(request.param, admin, ci)


@pytest.fixture
def github(admin, ci):
    yield from scene_on(MockGitHub, admin, ci)
