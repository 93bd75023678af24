"""Artifacts in S3, against moto on loopback."""

import io
import os
import time
from datetime import timedelta

import boto3
import pytest
from django.core.files.storage import default_storage
from django.utils import timezone
from moto.server import ThreadedMotoServer

from reviewer.audit.events import SYSTEM
from reviewer.operations.retention import Pruned, prune
from reviewer.plans.models import Plan
from reviewer.refusals import Unavailable
from tests.engines import Project
from tests.installation import free_port
from tests.operations.sites import stopped_site, upload, web_site
from tests.uploads import submit_json

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", free_port(), verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def bucket(endpoint, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    s3 = boto3.resource("s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="id", aws_secret_access_key="key")
    return s3.create_bucket(Bucket=f"artifacts-{os.urandom(4).hex()}")


def use(settings, endpoint, name):
    options = {"bucket_name": name, "location": "reviewer", "endpoint_url": endpoint, "region_name": "us-east-1"}
    backend = "reviewer.operations.s3_storage.BucketStorage"
    default = {"BACKEND": backend, "OPTIONS": options | {"access_key": "id", "secret_key": "key"}}
    settings.STORAGES = settings.STORAGES | {"default": default}


def test_a_plan_is_applied_from_the_bucket_and_backed_up_from_it(endpoint, bucket, tmp_path):
    s3 = {"BUCKET": bucket.name, "PREFIX": "/reviewer/", "ENDPOINT_URL": endpoint, "REGION": "us-east-1"}
    s3 |= {"ACCESS_KEY_ID": "id", "SECRET_ACCESS_KEY": "key"}
    project = Project("tofu", tmp_path / "project", {"main.tf": 'resource "terraform_data" "a" { input = "CANARY" }'})
    with web_site(tmp_path, env={f"REVIEWER_S3_{name}": value for name, value in s3.items()}) as site:
        bucket.delete()
        refused = upload(site)
        assert refused.status_code == 503
        assert "NoSuchBucket" in refused.json()["detail"]
        assert site.get("/plans")["items"] == []
        bucket.create()

        site.start("worker")
        site.approve(plan := site.submit(project, project.plan(), "prod/app"))
        assert site.finished(plan)["status"] == "applied"
        stored = {each.key: each.get()["Body"].read() for each in bucket.objects.all()}
        assert len(stored) == 5  # Four artifacts, and one part with the files.
        assert not any(b"CANARY" in body for body in stored.values())
        assert not (site.data / "artifacts").exists()
        site.run("admin", "backup", "backup.tar")

    with stopped_site(tmp_path / "moved") as moved:
        moved.run("admin", "restore", tmp_path / "backup.tar", "--allow-missing-keys")
    files = (moved.data / "artifacts").glob("*/*")
    assert {f"reviewer/{file.parent.name}/{file.name}": file.read_bytes() for file in files} == stored


def test_an_object_is_never_overwritten(endpoint, bucket, settings):
    use(settings, endpoint, bucket.name)
    default_storage.save("aa/name", io.BytesIO(b"first"))
    assert default_storage.save("aa/name", io.BytesIO(b"second")) != "aa/name"
    assert default_storage.open("aa/name").read() == b"first"


def test_retention_reaches_the_bucket_and_stays_inside_its_prefix(endpoint, bucket, storage, settings, ci, monkeypatch):
    use(settings, endpoint, bucket.name)
    old, recent = submit_json(ci), submit_json(ci)
    now = timezone.now()
    Plan.objects.filter(pk=old.pk).update(finished_at=now)
    time.sleep(1)  # S3 gives times in whole seconds, and a stray must be younger than the database.
    for prefix in ("reviewer", "other"):
        bucket.put_object(Key=f"{prefix}/aa/{'a' * 32}", Body=b"stray")
    monkeypatch.setattr(timezone, "now", lambda: now + timedelta(days=40))
    assert prune(actor=SYSTEM) == Pruned(plans=1, stray_files=1, temporary_files=0, sessions=0)
    assert {each.key for each in bucket.objects.all()} == {
        f"other/aa/{'a' * 32}",
        f"reviewer/{recent.artifacts.get().name}",
    }


def test_a_bucket_that_does_not_answer_refuses_the_upload(settings, ci):
    use(settings, f"http://127.0.0.1:{free_port()}", "artifacts")
    with pytest.raises(Unavailable, match="S3 bucket for artifacts cannot be used"):
        submit_json(ci)
    assert not Plan.objects.exists()


def test_the_engines_endpoint_does_not_redirect_the_artifacts(settings, monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, "http://127.0.0.1:1")
    use(settings, None, "artifacts")
    assert default_storage.connection.meta.client.meta.endpoint_url == "https://s3.amazonaws.com"
