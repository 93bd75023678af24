"""Accounts, frozen identities and states that the environment names, with the real Azure and Google providers and the
azurerm, gcs, kubernetes and pg backends. Each story has a twin that must stop, and one that must apply."""

import json
import subprocess

import pytest

from tests.engine.applying import submit
from tests.engine.cloud_mock import TENANT, CloudMock
from tests.engines import Project
from tests.programs import program
from tests.services import Postgres

pytestmark = pytest.mark.aws

PROD, DEV = (f"{digit * 8}-0000-0000-0000-000000000000" for digit in "12")
AZURE = """
    provider "azurerm" {
      features {}
      resource_provider_registrations = "none"
    }
    data "azurerm_client_config" "me" {}
    resource "azurerm_user_assigned_identity" "app" {
      name                = "app"
      resource_group_name = "shop"
      location            = "westeurope"
      tags                = { owner = data.azurerm_client_config.me.object_id }
    }
"""
GOOGLE = """
    provider "google" {}
    data "google_client_openid_userinfo" "me" {}
    resource "google_pubsub_topic" "app" {
      name   = "app"
      labels = { owner = data.google_client_openid_userinfo.me.email }
    }
"""
KUBECONFIG = """
clusters: [{name: mock, cluster: {server: "https://cluster.invalid"}}]
contexts: [{name: mock, context: {cluster: mock}}]
current-context: mock
"""
PLAIN = 'resource "terraform_data" "owner" { input = "app" }'


@pytest.fixture
def cloud(tmp_path):
    with CloudMock(tmp_path) as mock:
        yield mock


def azure(client, subscription=PROD):
    identity = {"ARM_CLIENT_ID": client, "ARM_CLIENT_SECRET": "testing", "ARM_TENANT_ID": TENANT}
    return identity | {"ARM_SUBSCRIPTION_ID": subscription, "ARM_USE_CLI": "false"}


def google(token, project="prod"):
    return {"GOOGLE_OAUTH_ACCESS_TOKEN": token, "GOOGLE_PROJECT": project}


def with_backend(kind, source):
    return {"main.tf": f'terraform {{\n  backend "{kind}" {{}}\n}}\n{source}'}


@pytest.mark.parametrize(
    ("engine", "source", "signed_in", "own", "other", "owner"),
    [
        ("terraform", AZURE, azure, PROD, DEV, "object-planner"),
        ("tofu", GOOGLE, google, "prod", "dev", "planner@example.com"),
    ],
    ids=["azure", "google"],
)
def test_another_identity_applies_but_only_in_the_planned_place(
    tmp_path, cloud, engine, source, signed_in, own, other, owner
):
    project = Project(engine, tmp_path, {"main.tf": source}, env=cloud.env | signed_in("planner"), groups=["clouds"])
    sent = submit(project)
    assert list(json.loads(sent.request.origin.read_bytes())["accounts"].values()) == [own]
    stop = sent.stopped(env=signed_in("worker", other))
    assert (stop.kind, f"was planned in {own}, but here reaches {other}" in stop.reason) == ("retry", True), stop.reason
    assert cloud.objects == {}
    sent.apply(signed_in("worker"))
    [(path, created)] = cloud.objects.items()
    assert (own in path, (created.get("tags") or created["labels"])["owner"]) == (True, owner)


@pytest.mark.parametrize(
    ("engine", "kind", "settings", "identity", "signed_in"),
    [
        (
            "terraform",
            "azurerm",
            "storage_account_name=shop container_name=states key=app use_azuread_auth=true",
            "client_id",
            azure,
        ),
        ("tofu", "gcs", "bucket=states prefix=app", "impersonate_service_account", google),
    ],
    ids=["azure", "google"],
)
def test_a_frozen_identity_launches_only_if_it_can_save_the_state(
    tmp_path, cloud, engine, kind, settings, identity, signed_in
):
    project = Project(engine, tmp_path, with_backend(kind, ""), backend=False, env=cloud.env | signed_in("worker"))

    def initialised_as(name):
        return project.init(
            "-reconfigure", *(f"-backend-config={each}" for each in [*settings.split(), f"{identity}={name}"])
        )

    initialised_as("writer").apply()
    project.write(with_backend(kind, PLAIN))
    stop = submit(initialised_as("reader")).stopped()
    assert (stop.kind, f"as reader (`{identity}`)" in stop.reason) == ("retry", True), stop.reason
    assert project.resources() == {}
    submit(initialised_as("writer")).apply()
    assert project.values("terraform_data.owner")["input"] == "app"


def test_a_kubernetes_state_stays_in_the_namespace_that_the_planners_environment_named(tmp_path, cloud):
    env = cloud.env | {"KUBE_TOKEN": "testing", "KUBE_NAMESPACE": "app"}
    (tmp_path / "kubeconfig").write_text(KUBECONFIG)
    env["KUBE_CONFIG_PATH"] = str(tmp_path / "kubeconfig")
    project = Project("terraform", tmp_path, with_backend("kubernetes", PLAIN), backend=False, env=env)
    sent = submit(project.init("-backend-config=secret_suffix=state"))
    sent.apply({"KUBE_NAMESPACE": "network"})
    assert project.values("terraform_data.owner")["input"] == "app"
    assert not [path for path in cloud.objects if "/network/" in path]
    assert sent.stopped(env={"KUBE_NAMESPACE": "network"}).kind == "stale"


def test_a_postgres_state_stays_in_the_schema_that_the_planners_environment_named(tmp_path):
    with Postgres() as server:
        address = f"postgres://reviewer@127.0.0.1:{server.port}/postgres?sslmode=disable"
        env = {"PG_CONN_STR": address, "PG_SCHEMA_NAME": "app"}
        project = Project("tofu", tmp_path, with_backend("pg", PLAIN), backend=False, env=env)
        sent = submit(project)
        sent.apply({"PG_SCHEMA_NAME": "network"})
        assert project.values("terraform_data.owner")["input"] == "app"
        query = "SELECT table_schema FROM information_schema.tables WHERE table_name = 'states'"
        assert subprocess.check_output([program("psql"), address, "-Atc", query]).split() == [b"app"]
        assert sent.stopped(env={"PG_SCHEMA_NAME": "network"}).kind == "stale"
