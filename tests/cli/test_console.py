"""What client commands print is inert, and they run where the server cannot."""

import json
import re
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from reviewer.cli.client.console import ClientCommand, CommandResult, Exit, Failure, inert, remember, say

PIECES = ["::", ":", "#", "##", "vso", "[", "error", "\n", "\r", " ", "\t", "\xa0", "\x1b[2J", "\x9b", "\u2028", "a"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_text_becomes_a_terminal_or_workflow_command(text):
    printed = inert(text)
    assert not re.search(r"[\x1b\x9b\r]|##\w*\[", printed)
    assert not any(line.strip().startswith("::") for line in printed.splitlines())


def test_ordinary_text_is_left_alone():
    text = 'arn:aws:s3:::logs\n  cidr = "2001:db8::/32" ## note ✓'
    assert inert(text) == text


@click.command(cls=ClientCommand)
@click.argument("ending", type=click.Choice(["stale", "error"]))
def command(ending):
    say("progress")
    remember({"id": 7})
    if ending == "error":
        raise Failure("No.")
    return CommandResult({"title": "###vso[task.complete]\x1b"}, Exit.CHANGED)


@pytest.mark.parametrize(
    ("ending", "code", "expected"),
    [("stale", 4, {"title": "###vso[task.complete]\x1b"}), ("error", 1, {"id": 7, "detail": "No."})],
)
def test_json_is_one_inert_document_whatever_the_exit_code(ending, code, expected):
    result = CliRunner().invoke(command, [ending, "--json"])
    assert (result.exit_code, json.loads(result.stdout)) == (code, expected)
    assert "##vso[" not in result.stdout and "\x1b" not in result.stdout
    assert "progress" in result.stderr


def test_wrong_usage_exits_2_with_a_document():
    result = CliRunner().invoke(command, ["--json", "--wiat"])
    assert result.exit_code == 2
    assert "--wiat" in json.loads(result.stdout)["detail"]


def test_client_commands_load_without_django_or_a_posix_only_module():
    script = """
import sys
sys.modules.update(dict.fromkeys("django celery fcntl pwd grp termios tty pty resource syslog".split()))
from reviewer.cli.main import main
for name in "submit status wait approve reject apply cancel drift order rollout".split():
    main([name, "--help"], standalone_mode=False)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Usage:") == 10
