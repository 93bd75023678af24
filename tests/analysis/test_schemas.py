"""Every type and path in the findings' tables exists in the real providers, since a misspelt one never fires."""

import json
import subprocess
from fnmatch import filter as matching

import pytest

from reviewer.analysis.findings.knowledge import CLOUDS, Firewall, Rule, load_cloud
from reviewer.analysis.findings.manifests import table_type
from reviewer.analysis.findings.sentences import placeholders
from tests.programs import TOOLS, missing, program

pytestmark = pytest.mark.schemas

# Names that plans really hold, though these versions of the providers do not have them.
OF_EARLIER_VERSIONS = {
    "aws_simpledb_domain", "azurerm_sql_server", "azurerm_sql_database", "azurerm_mysql_server",
    "azurerm_mysql_database", "azurerm_mariadb_server", "azurerm_mariadb_database", "enable_https_traffic_only",
    "enable_non_ssl_port", "allow_blob_public_access", "settings.ip_configuration.require_ssl",
}  # fmt: skip
OF_GOOGLE_BETA = {"google_firebase_database_instance"}
ONLY_AS_MANIFESTS = {
    f"kubernetes_{kind}"
    for kind in ("volume_snapshot", "custom_resource_definition", "rollout", "httproute", "gateway")
}
KNOWN_ELSEWHERE = OF_EARLIER_VERSIONS | OF_GOOGLE_BETA | ONLY_AS_MANIFESTS


@pytest.fixture(scope="module")
def schemas(tmp_path_factory):
    """For each type, its paths, and whether each holds keys or a document that the schema cannot know."""
    folders = [TOOLS / group / "plugins" for group in ("aws", "clouds")]
    if not all(folder.exists() for folder in folders):
        missing("A cloud provider")
    root = tmp_path_factory.mktemp("schemas")
    (root / "main.tf.json").write_text(json.dumps({"provider": {name: {} for name in CLOUDS}}))
    for arguments in (["init", *(f"-plugin-dir={folder}" for folder in folders)], ["providers", "schema", "-json"]):
        output = subprocess.run([program("terraform"), *arguments], cwd=root, check=True, capture_output=True).stdout
    found = {}
    for provider in json.loads(output)["provider_schemas"].values():
        for name, schema in provider["resource_schemas"].items():
            found.setdefault(table_type(name), {}).update(paths_of_block(schema["block"]))
    return found


def paths_of_block(block, prefix=""):
    for name, member in (block.get("attributes", {}) | block.get("block_types", {})).items():
        if inner := member.get("block", member.get("nested_type")):
            yield from paths_of_block(inner, f"{prefix}{name}.")
        yield from paths_of_type(member.get("type"), prefix + name)


def paths_of_type(kind, path):
    while isinstance(kind, list) and kind[0] in ("list", "set"):
        kind = kind[1]
    yield path, kind in ("string", "dynamic") or (isinstance(kind, list) and kind[0] == "map")
    for name, inner in kind[1].items() if isinstance(kind, list) and kind[0] == "object" else ():
        yield from paths_of_type(inner, f"{path}.{name}")


def exists(path, paths):
    steps = path.split(".")
    is_open = any(paths.get(".".join(steps[:length])) for length in range(1, len(steps)))
    return is_open or path in paths or ("*" in path and matching(paths, path))


def own_paths(entry):
    yield from (*entry.where, *entry.unless)
    if isinstance(entry, Rule):
        yield from (*entry.paths, *entry.where_before, *entry.key, *entry.part_of, *placeholders(entry.says))
        yield from (same.partition("=")[0] for other in entry.beside + entry.unless_beside for same in other.same)
    if isinstance(entry, Firewall):
        yield from (entry.firewall, *entry.sources, *entry.destinations, *entry.targets)
        yield from (*(entry.outbound or ()), *(entry.denies or ()), *filter(None, [entry.priority]))
        for path in (entry.protocol, *entry.port_range, *entry.ports):
            yield f"{entry.openings}.{path}" if entry.openings else path


def unknown_names(types, paths, schemas):
    """Each type must exist, and each path in at least one of the types."""
    places = []
    for named in types:
        pattern, _, block = named.partition(".")
        found = [schemas[name] for name in matching(schemas, pattern) if not block or block in schemas[name]]
        places += [(schema, block) for schema in found]
        if not found:
            yield named
    for path in paths:
        if not any(exists(path, schema) or exists(f"{block}.{path}", schema) for schema, block in places):
            yield path


@pytest.mark.parametrize("cloud", sorted(set(CLOUDS.values())))
def test_every_type_and_path_is_in_a_schema(cloud, schemas):
    own = {name: paths for name, paths in schemas.items() if CLOUDS[name.partition("_")[0]] == cloud}
    tables, unknown = load_cloud(cloud), set()
    for entry in (*tables.stores, *tables.destroy_settings, *tables.rules, *tables.firewalls):
        names = [*unknown_names(entry.types, own_paths(entry), own), *unknown_names(entry.except_types, [], own)]
        for other in entry.beside + entry.unless_beside if isinstance(entry, Rule) else ():
            paths = [*other.where, *(same.rpartition("=")[2] for same in other.same)]
            names += unknown_names(other.types or entry.types, paths, own)
        unknown.update((getattr(entry, "id", entry.types[0]), name) for name in names if name not in KNOWN_ELSEWHERE)
    assert sorted(unknown) == []


def test_a_misspelt_name_is_noticed(schemas):
    names = unknown_names(["aws_route", "aws_rout", "aws_route_table.routes"], ["gateway_id", "gateway"], schemas)
    assert list(names) == ["aws_rout", "aws_route_table.routes", "gateway"]
