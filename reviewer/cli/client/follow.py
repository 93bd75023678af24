"""`reviewer status` and `reviewer wait`: where a plan stands, and following it to its end."""

import math
import textwrap
import time

import click

from reviewer.cli.client.change_sets import follow_change_set, show_change_set
from reviewer.cli.client.connection import Client, Unreachable
from reviewer.cli.client.console import ClientCommand, CommandResult, Document, Exit, remember, say, warn
from reviewer.cli.client.endings import ENDINGS

_MOST_LINES = 20

plan_id_argument = click.argument("plan_id", metavar="ID", type=click.IntRange(0, 2**63 - 1))
timeout_option = click.option(
    "--timeout", metavar="SECONDS", type=click.FloatRange(0), help="Stop waiting after this long, and exit 6."
)
change_set_option = click.option("--change-set", is_flag=True, help="ID is that of a change set, not of a plan.")
gate_option = click.option("--gate", is_flag=True, help="Wait only for the approval, not for an apply.")


@click.command(cls=ClientCommand)
@plan_id_argument
@change_set_option
def status(plan_id: int, change_set: bool) -> CommandResult:
    """Show a plan and where it stands. Exits 0 whatever its status."""
    if change_set:
        return show_change_set(Client.from_environment(), plan_id)
    plan = Client.from_environment().get(f"/plans/{plan_id}")
    describe(plan)
    say(f"Digest: {plan['digest']}")
    for key in plan["to_acknowledge"]:
        say(f"To acknowledge: {key}")
    say(status_line(plan))
    return CommandResult(plan)


@click.command(cls=ClientCommand)
@plan_id_argument
@timeout_option
@gate_option
@change_set_option
def wait(plan_id: int, timeout: float | None, gate: bool, change_set: bool) -> CommandResult:
    """Follow a plan and its apply log to the end, or all the plans of a change set.

    \b
    0  applied, or no changes; with --gate, approved and not frozen
    1  an error, or a plan that cannot be applied; with --gate, an excluded branch
    3  rejected, cancelled, expired or superseded
    4  stale or drifted
    5  failed or interrupted
    6  timed out
    7  approved, but needs a Retry
    """
    client = Client.from_environment()
    if change_set:
        document = client.get(f"/change-sets/{plan_id}")
        say(f"Change set {plan_id}: {document['url']}")
        return follow_change_set(client, document, gate=gate, deadline=deadline_after(timeout))
    plan = client.get(f"/plans/{plan_id}")
    say(f"Plan #{plan_id} for {plan['stack']}: {plan['url']}")
    for warning in () if plan["final"] else plan["warnings"]:
        warn(warning)
    if not gate:
        explain_obstacle(plan)
    return follow(client, plan, gate=gate, deadline=deadline_after(timeout))


def deadline_after(seconds: float | None) -> float:
    return math.inf if seconds is None else time.monotonic() + seconds


def describe(plan: Document) -> None:
    say(f"Plan #{plan['id']} for {plan['stack']}: {plan['headline']}")
    lines = [f"! {each['address']}: {each['message']}" for each in plan["findings"]]
    lines += [f"{each['action']:<8} {each['summary']}" for each in plan["groups"]]
    for line in lines[:_MOST_LINES]:
        say(f"  {line}")
    if len(lines) > _MOST_LINES:
        say(f"  and {len(lines) - _MOST_LINES:,} more")
    if counterpart := plan.get("counterpart"):
        say(counterpart["message"])
    say(plan["url"])
    for warning in plan["warnings"]:
        warn(warning)
    if not plan["speculative"]:
        explain_obstacle(plan)


def explain_obstacle(plan: Document) -> None:
    if not plan["appliable"] and plan["status"] != "no_changes":
        say(f"\nTHIS PLAN WILL NOT BE APPLIED. {plan['not_appliable_reason']}", "red", aside=True)
        say(textwrap.indent(plan["not_appliable_fix"], "  ") + "\n", aside=True)


def status_line(plan: Document) -> str:
    word = plan["status"].replace("_", " ") + "."
    reason = "" if plan["status_reason"].lower() == word else plan["status_reason"]
    others = [each["message"] for each in plan.get("blockers", ()) if each["message"] != reason]
    return "\n  Also: ".join([f"Status: {word} {reason}".strip(), *others])


def follow(client: Client, plan: Document, *, gate: bool = False, deadline: float = math.inf) -> CommandResult:
    """Prints the log and each new status until there is an exit code. A server that is down is waited for."""
    remember(plan)
    if not (plan["appliable"] or gate or plan["status"] in ("no_changes", "failed")):
        say("Nothing will be deployed, so there is nothing to wait for. To wait for the approval alone, use --gate.")
        return CommandResult(plan, Exit.ERROR)
    path = f"/plans/{plan['id']}"
    after, said, pause, down = None, "", 0.2, False
    while True:
        patience = min(60, max(5, deadline - time.monotonic()))
        try:
            page = client.poll(f"{path}/log", patience, after=after, limit=1000)
            down = False
            for line in page["items"]:
                say(textwrap.indent(line["text"], "  | ", lambda _: True))
                after, pause = line["id"], 0.2
            if page["next"] is not None:
                continue
            if status_line(page) != said:
                plan, pause = client.poll(path, patience), 0.2
                remember(plan)
                said = status_line(page)
                # It was read before these lines, which may already tell of the end.
                if not (page["status"] == "applying" and page["items"]):
                    say(said)
            plan |= {name: value for name, value in page.items() if name not in ("items", "next")}
            if (code := _ending(plan, gate)) is not None:
                if code == Exit.NEEDS_RETRY:
                    say(f"When the cause is fixed, press Retry or run `reviewer apply {plan['id']}`, and wait again.")
                return CommandResult(plan, code)
        except Unreachable as error:
            if not down:
                say(f"{error.message} Still waiting.", aside=True)
            down = True
        if (left := deadline - time.monotonic()) <= 0:
            say(f"Timed out. The plan is not cancelled, and may still be applied: `reviewer wait {plan['id']}`.")
            return CommandResult(plan, Exit.TIMED_OUT)
        time.sleep(min(pause, left))
        pause = min(pause * 1.2, 3)


def _ending(plan: Document, gate: bool) -> Exit | None:
    """Return the exit code, or None to go on waiting."""
    if plan["status"] in ENDINGS:
        return ENDINGS[plan["status"]]
    if gate:
        # A server of the first release has neither `gate_open` nor `blockers`.
        if plan.get("gate_open", plan["status"] in ("approved", "queued", "applying")):
            return Exit.DONE
        codes = {each["code"] for each in plan.get("blockers", ())}
        if codes & {"branch_excluded", "not_verified"}:
            return Exit.ERROR
        if "frozen" in codes:
            return None
    if plan["needs_retry"]:
        return Exit.NEEDS_RETRY
    # An ending that a later server has, and this client does not know, is never a success.
    return Exit.ERROR if plan["final"] else None
