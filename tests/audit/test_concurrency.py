"""The chain on a real PostgreSQL, with writers, signers and an exporter all at once."""

import json
import os
import subprocess
import sys
from itertools import pairwise

import pytest

from reviewer.audit.verification import verify
from tests.services import postgres

pytestmark = pytest.mark.slow

WRITERS, EACH = 8, 40

RACE = f"""
import sys
from concurrent.futures import ThreadPoolExecutor, wait
import django
django.setup()
from django.core.management import call_command
from django.db import transaction
from reviewer.audit.checkpoints import sign_new_events
from reviewer.audit.events import Actor, record
from reviewer.audit.export import export_chain
from reviewer.audit.verification import verify

call_command("migrate", "audit", verbosity=0)

def write(writer):
    for turn in range({EACH}):
        with transaction.atomic():
            record("thing.done", "", actor=Actor("user", str(writer)), turn=turn, respelled={{"bb": 1e20, "a": -0.0}})
            record("thing.done", "", actor=Actor("user", str(writer)), turn=turn)
            transaction.set_rollback(turn % 4 == 3)

def until_written(act):
    while wait(writers, 0.02).not_done:
        act()

with ThreadPoolExecutor({WRITERS} + 3) as pool:
    writers = [pool.submit(write, writer) for writer in range({WRITERS})]
    acts = [sign_new_events, sign_new_events, lambda: verify(b"".join(export_chain()).decode().splitlines())]
    for task in writers + [pool.submit(until_written, act) for act in acts]:
        task.result()
sign_new_events()
sys.stdout.buffer.writelines(export_chain())
"""


def test_the_chain_stays_whole_under_concurrent_writers_on_postgresql(tmp_path):
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "reviewer.settings", "REVIEWER_DATA_DIR": str(tmp_path)}
    env |= {f"REVIEWER_{name}": os.urandom(32).hex() for name in ("SECRET_KEY", "ARTIFACT_KEYS", "SIGNING_KEY")}
    with postgres() as url:
        env["REVIEWER_DATABASE_URL"] = url
        result = subprocess.run([sys.executable, "-c", RACE], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    lines = result.stdout.splitlines()
    found = verify(lines)
    assert found.events == WRITERS * EACH * 2 * 3 // 4
    assert found.checkpoints > 1
    actors = [entry["actor"] for entry in map(json.loads, lines) if entry["type"] == "event"]
    assert actors[::2] == actors[1::2], "The events of one transaction stay together."
    assert sum(one != other for one, other in pairwise(actors)) > WRITERS, "The writers overlapped."
