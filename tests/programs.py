"""Finds the real programs and sample plans that tests use. In CI, a missing one is a failure."""

import os
import shutil
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parent.parent
TOOLS = CHECKOUT / ".tools"


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def program(name):
    installed = [str(TOOLS / group / "bin") for group in ("engines", "services", "checkers", "forge", "policy")]
    found = shutil.which(name, path=os.pathsep.join([*installed, os.environ["PATH"]]))
    return Path(found) if found else missing(name)


def corpus():
    folder = os.environ.get("REVIEWER_TEST_CORPUS")
    return Path(folder) if folder else missing("REVIEWER_TEST_CORPUS")
