"""Schemathesis sends every operation of the OpenAPI document generated requests, valid and not."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.applies.scenes import counted, post
from tests.installation import Installation
from tests.uploads import upload_of

pytestmark = pytest.mark.slow


def test_no_request_gives_a_server_error(tmp_path):
    with Installation(tmp_path) as site:
        project = counted("tofu", tmp_path)
        post(site, upload_of(project, project.plan()))
        options = {
            "--header": f"Authorization: Bearer {site.tokens['admin']}",
            "--checks": "not_a_server_error",
            "--phases": "coverage,fuzzing",
            "--max-examples": "10",
            "--seed": "1",
            "--generation-database": "none",
            "--suppress-health-check": "all",
            "--request-timeout": "120",
        }
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{site.url}/api/v1/openapi.json"]
        result = subprocess.run(
            [*command, *(f"{name}={value}" for name, value in options.items())],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

        assert result.returncode == 0, result.stdout[-6000:] + site.output()[-6000:]
        assert "Traceback" not in site.output()
