"""Every sample plan, from the API to each tab and detail of its page."""

import gzip
import json
import os
import re
import zlib
from itertools import count
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection

from tests.programs import corpus
from tests.samples import FOLDER, SECRET_MARKERS
from tests.web.reading import Visitor

pytestmark = pytest.mark.slow

MARKERS = re.compile("|".join(SECRET_MARKERS))
UNSAFE_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069]")
MOST_DETAILS = 200
TABS = ["", "drift/", "outputs/", "source/", "apply/", "timeline/", "compare/"]
OUR_SCRIPTS = re.compile(r"/static/(js|django_htmx)/")


def samples():
    folders = [FOLDER / name for name in ("aws", "edge")]
    if public := os.environ.get("REVIEWER_TEST_CORPUS"):
        folders.append(Path(public, "public"))
    for folder in folders:
        for name, expected in json.loads((folder / "expected.json").read_bytes()).items():
            yield pytest.param(folder / name, expected, id=f"{folder.name}/{name}")


def test_the_public_plans_are_among_the_samples():
    assert corpus() / "public" in {sample.values[0].parent for sample in samples()}


@pytest.mark.parametrize(("path", "expected"), list(samples()))
def test_a_plan_uploads_and_every_part_of_it_renders_without_a_secret(client, ci_token, reviewer, path, expected):
    token = {"Authorization": f"Bearer {ci_token}"}
    upload = {"stack": "prod/app", "plan_json": SimpleUploadedFile("plan.json", sample_bytes(path))}
    reply = client.post("/api/v1/plans", upload, headers=token)
    assert reply.status_code == 201, reply.content
    plan = reply.json()
    assert plan["counts"] == expected["counts"]
    raised = {(finding["kind"], finding["address"]) for finding in plan["findings"]}
    assert raised >= {(finding["kind"], finding["address"]) for finding in expected.get("findings", [])}

    pages = everything_on_the_page(Visitor(reviewer), f"/plans/{plan['id']}/")
    text = " ".join(page.text for page in pages)
    changes = client.get(f"/api/v1/plans/{plan['id']}/changes", {"limit": 1000}, headers=token)
    for change in changes.json()["items"]:
        assert " ".join(change["key"].split()) in text
    for finding in plan["findings"]:
        assert " ".join(finding["message"].split()) in text
    for page in pages:
        assert not UNSAFE_CHARACTERS.search(page.source)
        assert all(OUR_SCRIPTS.match(script.get("src", "")) for script in page.find(tag="script"))
        assert not [name for element in page.elements for name in element if name.startswith(("on", "style"))]
    for seen in (
        reply.content.decode(),
        changes.content.decode(),
        *(page.source for page in pages),
        *database_values(),
    ):
        assert not MARKERS.search(seen)


def sample_bytes(path):
    return path.read_bytes() if path.exists() else gzip.decompress(Path(f"{path}.gz").read_bytes())


def everything_on_the_page(visitor, address):
    """Every tab and list. Of a plan with thousands of changes, only the first details."""
    pages = [visitor.open(address + tab) for tab in TABS]
    seen, details = set(), count()
    for page in pages:
        for link in sorted(set(page.on_demand) - seen):
            seen.add(link)
            if "key=" not in link or next(details) < MOST_DETAILS:
                pages.append(visitor.load(link))
    return pages


def database_values():
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute("SELECT * FROM " + connection.ops.quote_name(table))  # noqa: S608
            for row in cursor.fetchall():
                for value in row:
                    yield zlib.decompress(value).decode() if isinstance(value, bytes | memoryview) else str(value)
