"""Plans the cases in this folder with the real providers, over made-up states.

    unshare -n sh -c 'ip link set lo up; python -m tests.samples.scored.make [PROVIDER...]'

It needs the tool groups engines, aws and clouds, and no network. In a case's resources, «old|new» is what changes.
Each case is a module of one configuration, since starting a provider costs far more than planning a resource.
"""

import base64
import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import yaml

from tests.programs import TOOLS, program

FOLDER = Path(__file__).parent
SUBSCRIPTION, TENANT = "00000000-0000-0000-0000-000000000001", "00000000-0000-0000-0000-000000000002"
GROUP = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/prod/providers"
ENVIRONMENT = {
    "CHECKPOINT_DISABLE": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "ARM_PROVIDER_ENHANCED_VALIDATION": "false",
}


class CloudMock(BaseHTTPRequestHandler):
    """Answers what providers ask even to plan: Azure's token, a DynamoDB table. As a proxy, it refuses the rest."""

    def do_GET(self):
        claims = base64.urlsafe_b64encode(json.dumps({"oid": TENANT, "tid": TENANT, "appid": TENANT}).encode())
        token = {"access_token": f"e30.{claims.decode().rstrip('=')}.x", "expires_in": "3600", "token_type": "Bearer"}
        self.reply(token)

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.reply({"Table": {"TableStatus": "ACTIVE"}})

    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Loader(yaml.SafeLoader):
    """`!json` stands for jsonencode."""


Loader.add_constructor("!json", lambda loader, node: json.dumps(loader.construct_mapping(node, deep=True)))


def provider_settings(mock):
    skipped = ("credentials_validation", "requesting_account_id", "metadata_api_check")
    return {
        "aws": {"region": "eu-west-1", "access_key": "x", "secret_key": "x", "max_retries": 1}
        | {"endpoints": {"dynamodb": mock}}
        | {f"skip_{n}": True for n in skipped},
        "azurerm": {"features": {}, "subscription_id": SUBSCRIPTION, "tenant_id": TENANT, "use_cli": False}
        | {"use_msi": True, "msi_endpoint": mock, "resource_provider_registrations": "none"},
        "google": {"project": "example-prod", "region": "europe-west1", "access_token": "x"},
        "kubernetes": {"host": mock},
        "helm": {"kubernetes": {"host": mock}},
    }


def terraform(root, *arguments):
    command = [program("terraform"), *arguments]
    done = subprocess.run(command, cwd=root, env=os.environ | ENVIRONMENT, capture_output=True, text=True)
    return sys.exit(done.stderr) if done.returncode else done.stdout


def write_modules(root, cases, side):
    """`side` is 1 for the old configuration and 2 for the new."""
    for name, case in cases.items():
        text = re.sub(r"«(.*?)\|(.*?)»", lambda match: match[side], case["resources"]).replace("$GROUP", GROUP)
        blocks = {}
        for address, arguments in (yaml.load(text, Loader) or {}).items():
            kind, label = address.split(".")
            blocks.setdefault(kind, {})[label] = with_every_rule_field(kind, arguments)
        (root / name).mkdir(exist_ok=True)
        (root / name / "main.tf.json").write_text(json.dumps({"resource": blocks} if blocks else {}))


def with_every_rule_field(kind, arguments):
    """In JSON syntax, a security group's inline rule must state even the fields that it does not use."""
    unset = dict.fromkeys(
        ["cidr_blocks", "ipv6_cidr_blocks", "prefix_list_ids", "security_groups", "self", "description"]
    )
    rules = [name for name in ("ingress", "egress") if kind == "aws_security_group" and name in arguments]
    return arguments | {name: [unset | rule for rule in arguments[name]] for name in rules}


def plan(root):
    terraform(root, "plan", "-refresh=false", "-no-color", "-out=tfplan")
    return json.loads(terraform(root, "show", "-json", "tfplan"))


def write_state(root, provider, planned):
    """A state as if the plan had been applied, with made-up ids."""
    versions = {
        each["type"]: each["schema_version"]
        for module in planned["planned_values"]["root_module"]["child_modules"]
        for each in module["resources"]
    }
    resources = []
    for each in planned["resource_changes"]:
        values = each["change"]["after"]
        made_up = {"id": f"{each['type'].rpartition('_')[2]}-0{each['name']}1234"}
        made_up["arn"] = f"arn:aws:example:eu-west-1:111122223333:{made_up['id']}"
        values |= {name: value for name, value in made_up.items() if each["change"]["after_unknown"].get(name)}
        resources.append(
            {"module": each["module_address"], "mode": "managed", "type": each["type"], "name": each["name"]}
            | {"provider": f'provider["registry.terraform.io/hashicorp/{provider}"]'}
            | {"instances": [{"schema_version": versions[each["type"]], "attributes": values}]}
        )
    (root / "terraform.tfstate").write_text(json.dumps({"version": 4, "serial": 1, "resources": resources}))


def cut(planned, name):
    """The plan of one case, as if its module were the root."""
    changes = [each for each in planned["resource_changes"] if each.get("module_address") == f"module.{name}"]
    for each in changes:
        each["address"] = each["address"].removeprefix(each.pop("module_address") + ".")
    module = planned["configuration"]["root_module"]["module_calls"][name]["module"]
    versions = {key: planned[key] for key in ("format_version", "terraform_version")}
    return versions | {"resource_changes": changes, "configuration": {"root_module": module}}


def make(provider, settings, root):
    cases = yaml.safe_load((FOLDER / f"{provider}.yaml").read_text())
    modules = {name: {"source": f"./{name}"} for name in cases}
    (root / "main.tf.json").write_text(json.dumps({"provider": {provider: settings}, "module": modules}))
    (root / "chart").mkdir()
    (root / "chart" / "Chart.yaml").write_text("{apiVersion: v2, name: chart, version: 1.0.0}")
    write_modules(root, cases, 1)
    terraform(root, "init", *(f"-plugin-dir={TOOLS / group / 'plugins'}" for group in ("aws", "clouds")))
    for _ in range(2):  # the second round fills in references to the first round's ids
        write_state(root, provider, plan(root))
    write_modules(root, cases, 2)
    planned = plan(root)
    plans = json.dumps({name: cut(planned, name) for name in cases}).encode()
    (FOLDER / f"{provider}.plans.gz").write_bytes(gzip.compress(plans, mtime=0))


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", 0), CloudMock)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    ENVIRONMENT["HTTPS_PROXY"] = address = f"http://127.0.0.1:{server.server_port}"
    every = provider_settings(address)
    for wanted in sys.argv[1:] or every:
        with tempfile.TemporaryDirectory() as folder:
            make(wanted, every[wanted], Path(folder))
