"""What `status`, `wait`, `approve`, `reject` and `apply` do with --change-set."""

import math
import time
from collections.abc import Sequence

import click

from reviewer.cli.client.connection import Client, Unreachable
from reviewer.cli.client.console import CommandResult, Document, Exit, Failure, inert, remember, say
from reviewer.cli.client.diffs import show_diff
from reviewer.cli.client.endings import ENDINGS
from reviewer.patterns import matches
from reviewer.wording import counted, listed

_UNDER_WAY = ("queued", "applying", "expected", "planning")


def show_change_set(client: Client, change_set_id: int) -> CommandResult:
    document = client.get(f"/change-sets/{change_set_id}/changes")
    _describe(document, document["stacks"])
    for member in document["stacks"]:
        say(_status_line(member))
        if member["status"] == "pending":
            say(f"  Digest: {member['digest']}")
            for key in member["to_acknowledge"]:
                say(f"  To acknowledge: {member['name']}:{key}")
    return CommandResult(document)


def follow_change_set(
    client: Client, document: Document, *, gate: bool = False, deadline: float = math.inf
) -> CommandResult:
    """Print each stack's new status until there is an exit code. A server that is down is waited for."""
    said: dict[str, str] = {}
    pause, down, ended = 0.2, False, None
    while True:
        remember(document)
        for member in document["stacks"]:
            if member["status"] != "unaffected" and said.get(member["name"]) != (line := _status_line(member)):
                say(line)
                said[member["name"]], pause, ended = line, 0.2, None
        code = _ending(document, gate)
        # Between one apply and the next nothing is under way, so an ending that is not final must be seen twice.
        if code is not None and (document["final"] or code == ended):
            return CommandResult(document, code)
        ended = code
        if (left := deadline - time.monotonic()) <= 0:
            say(f"Timed out. Nothing is cancelled: `reviewer wait --change-set {document['id']}`.")
            return CommandResult(document, Exit.TIMED_OUT)
        time.sleep(min(pause if code is None else 2, left))
        pause = min(pause * 1.2, 3)
        try:
            document, down = client.poll(f"/change-sets/{document['id']}", min(60, max(5, left))), False
        except Unreachable as error:
            if not down:
                say(f"{error.message} Still waiting.", aside=True)
            down, ended = True, None


def approve(
    client: Client,
    change_set_id: int,
    only: Sequence[str],
    digests: Sequence[str],
    acknowledged: Sequence[str],
    confirmed: Sequence[str],
    comment: str,
) -> CommandResult:
    """Approve the plans that have these digests. With none, show those that wait for this person, and ask."""
    document = client.get(f"/change-sets/{change_set_id}/changes")
    members = _matching(document, only)
    if digests:
        members = [member for member in members if member["digest"] in digests]
        if unknown := set(digests) - {member["digest"] for member in members}:
            raise Failure(f"No plan there has the digest {listed(sorted(unknown))}. Nothing was decided.")
    else:
        members = [member for member in members if member["may_approve"]]
        acknowledged, confirmed = _ask(document, members)
    plans = [
        _choice(member)
        | {
            "acknowledged": [key for key in member["to_acknowledge"] if f"{member['name']}:{key}" in acknowledged],
            "confirm_stack": member["name"] if member["name"] in confirmed else "",
        }
        for member in members
    ]
    body = {"verdict": "approve", "comment": comment, "plans": plans}
    return _report("Approved", plans, client.post(f"/change-sets/{change_set_id}/decisions", body))


def reject(client: Client, change_set_id: int, only: Sequence[str], comment: str) -> CommandResult:
    path = f"/change-sets/{change_set_id}"
    plans = [_choice(member) for member in _matching(client.get(path), only) if member["status"] == "pending"]
    body = {"verdict": "reject", "comment": comment, "plans": plans}
    return _report("Rejected", plans, client.post(f"{path}/decisions", body))


def start(client: Client, change_set_id: int, only: Sequence[str], *, out_of_order: bool) -> CommandResult:
    """A Retry lifts the hold that a failure put on a stack, so it is given only to stacks that were named."""
    path = f"/change-sets/{change_set_id}"
    approved = (each for each in _matching(client.get(path), only) if each["status"] == "approved")
    plans = [_choice(each) for each in approved if not each["final"] and (only or not each["needs_retry"])]
    if not plans:
        raise Failure("No approved plan waits there. To retry a stack that is held, name it with --only.")
    return _report(
        "Asked to apply",
        plans,
        client.post(f"{path}/apply", {"plans": plans, "retry": bool(only), "out_of_order": out_of_order}),
    )


def _ask(document: Document, members: list[Document]) -> tuple[list[str], list[str]]:
    """Show these members' changes, and return what the person acknowledged and which stacks' names they typed."""
    if not members:
        raise Failure("No plan there waits for your approval.")
    _describe(document, members)
    declined = Failure("Not approved. Nothing was changed.")
    keys = [f"{member['name']}:{key}" for member in members for key in member["to_acknowledge"]]
    for key in keys:
        if not click.confirm(inert(f"Accept the destructive change to {key}?"), err=True):
            raise declined
    question = "The plan of {} destroys everything or is a rollback. Type the stack's name"
    typed = [click.prompt(question.format(each["name"]), err=True) for each in members if each["needs_stack_name"]]
    if not click.confirm(f"Approve {listed([member['name'] for member in members], 200)}?", err=True):
        raise declined
    return keys, typed


def _describe(document: Document, members: list[Document]) -> None:
    say(f"Change set {document['id']}: {document['title']} ({document['repository']} at {document['commit'][:12]})")
    plans = {member["plan"] for member in members}
    for member in members:
        for caution in document["cautions"].get(member["name"], ()):
            say(f"{member['name']}: {caution}", "yellow")
    for fold in document["changes"]:
        if places := [place for place in fold["places"] if place["plan"] in plans]:
            say(f"\n{fold['action']} {fold['summary']}", "red" if fold["destructive"] else None)
            for message in dict.fromkeys(f"{each['address']}: {each['message']}" for each in fold["findings"]):
                say(f"  ! {message}")
            show_diff(fold["diff"], 1)
            for place in places if len(fold["places"]) > 1 else ():
                say(f"  in {place['stack']}: {place['summary']}")
    say(f"\n{document['url']}")


def _ending(document: Document, gate: bool) -> Exit | None:
    """Return the exit code, or None while something is under way or waits for a decision."""
    members = [member for member in document["stacks"] if member["status"] != "unaffected"]
    statuses = {member["status"] for member in members}
    if statuses & ({"expected", "planning"} if gate else set(_UNDER_WAY)):
        return None
    if worst := max((ENDINGS.get(status, Exit.DONE) for status in statuses), default=Exit.DONE):
        return worst
    if any(member["needs_retry"] for member in members):
        return Exit.NEEDS_RETRY
    if gate:
        return Exit.DONE if all(member["gate_open"] for member in members) else None
    if not document["final"]:
        return None
    # As for one plan: what is only approved was not deployed. A preview is never meant to be.
    return Exit.DONE if statuses <= ENDINGS.keys() or document["speculative"] else Exit.ERROR


def _matching(document: Document, only: Sequence[str]) -> list[Document]:
    return [each for each in document["stacks"] if each["plan"] and (not only or matches(each["name"], only))]


def _choice(member: Document) -> Document:
    return {"plan": member["plan"], "digest": member["digest"]}


def _report(done: str, plans: list[Document], document: Document) -> CommandResult:
    say(f"{done} {counted(len(plans), 'plan')} of change set {document['id']}.")
    chosen = {plan["plan"] for plan in plans}
    for member in document["stacks"]:
        if member["plan"] in chosen:
            say(_status_line(member))
    return CommandResult(document)


def _status_line(member: Document) -> str:
    plan = f" #{member['plan']}" if member["plan"] else ""
    reason = member["error"] or ("" if member["status"] == "planning" else member["status_reason"])
    return f"{member['name']}{plan}: {member['status'].replace('_', ' ')}. {reason}".strip()
