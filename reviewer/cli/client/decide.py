"""`reviewer approve`, `reject`, `apply` and `cancel`: what a person does with a plan."""

import sys
from itertools import islice

import click

from reviewer.cli.client.connection import Client
from reviewer.cli.client.console import ClientCommand, CommandResult, Document, Failure, inert, say
from reviewer.cli.client.follow import deadline_after, describe, follow, plan_id_argument, status_line, timeout_option

_MOST_DIFFS = 50


@click.command(cls=ClientCommand)
@plan_id_argument
@click.option("--digest", help="The digest of the plan that you reviewed. Without it, a terminal asks.")
@click.option("--acknowledge", metavar="KEY", multiple=True, help="A destructive change that you accept. Repeat it.")
@click.option(
    "--confirm-stack",
    metavar="NAME",
    default="",
    help="The stack's name, if the plan destroys everything or is a rollback.",
)
@click.option("--comment", default="", help="Kept with the approval.")
def approve(
    plan_id: int, digest: str | None, acknowledge: tuple[str, ...], confirm_stack: str, comment: str
) -> CommandResult:
    """Approve a plan, with a personal token."""
    if digest is None and not sys.stdin.isatty():
        raise click.UsageError(f"Give the --digest of the plan that you reviewed: `reviewer status {plan_id}` has it.")
    client = Client.from_environment()
    decision = {"digest": digest, "acknowledged": list(acknowledge), "confirm_stack": confirm_stack}
    if digest is None:
        decision = _ask(client, client.get(f"/plans/{plan_id}"))
    plan = client.post(f"/plans/{plan_id}/decisions", {"verdict": "approve", "comment": comment, **decision})
    return _report("Approved", plan)


@click.command(cls=ClientCommand)
@plan_id_argument
@click.option("--comment", required=True, help="The reason.")
def reject(plan_id: int, comment: str) -> CommandResult:
    """Reject a plan, with a personal token."""
    plan = Client.from_environment().post(f"/plans/{plan_id}/decisions", {"verdict": "reject", "comment": comment})
    return _report("Rejected", plan)


@click.command(cls=ClientCommand)
@plan_id_argument
@click.option("--wait", is_flag=True, help="Follow the apply, and exit as `reviewer wait` does.")
@timeout_option
def apply(plan_id: int, wait: bool, timeout: float | None) -> CommandResult:
    """Start an approved plan that waits for Apply or Retry."""
    client = Client.from_environment()
    plan = client.post(f"/plans/{plan_id}/apply")
    if wait or timeout is not None:
        return follow(client, plan, deadline=deadline_after(timeout))
    return _report("Asked to apply", plan)


@click.command(cls=ClientCommand)
@plan_id_argument
def cancel(plan_id: int) -> CommandResult:
    """Withdraw a waiting plan, or stop a running apply safely."""
    plan = Client.from_environment().post(f"/plans/{plan_id}/cancel")
    return _report("Cancelled" if plan["final"] else "Asked to cancel", plan)


def _report(done: str, plan: Document) -> CommandResult:
    say(f"{done} plan #{plan['id']} for {plan['stack']}.\n{status_line(plan)}")
    return CommandResult(plan)


def _ask(client: Client, plan: Document) -> Document:
    if plan["final"]:
        raise Failure(f"Plan #{plan['id']} can no longer be approved. {status_line(plan)}")
    describe(plan)
    _show_changes(client, plan)
    declined = Failure("Not approved. Nothing was changed.")
    for key in plan["to_acknowledge"]:
        if not click.confirm(inert(f"Accept the destructive change to {key}?"), err=True):
            raise declined
    name = ""
    if plan["destroys_everything"]:
        name = click.prompt("This plan destroys everything. Type the stack's name", err=True)
    elif plan.get("rolls_back"):
        name = click.prompt("This plan is a rollback to an older commit. Type the stack's name", err=True)
    if not click.confirm(inert(f"Approve plan #{plan['id']} for {plan['stack']}?"), err=True):
        raise declined
    return {"digest": plan["digest"], "acknowledged": plan["to_acknowledge"], "confirm_stack": name}


def _show_changes(client: Client, plan: Document) -> None:
    changes = list(islice(client.items(f"/plans/{plan['id']}/changes", limit=_MOST_DIFFS + 1), _MOST_DIFFS + 1))
    for change in changes[:_MOST_DIFFS]:
        say(f"\n{change['action']} {change['key']}", "red" if change["destructive"] else None)
        if change.get("reason"):
            say(f"  {change['reason']}")
        _show_diff(change.get("diff") or [], 1)
    if len(changes) > _MOST_DIFFS:
        say(f"\nThese are only the {_MOST_DIFFS} most dangerous changes. The rest are at {plan['url']}", "yellow")
    say()


def _show_diff(nodes: list[Document], depth: int) -> None:
    for node in nodes:
        if sign := {"add": "+", "remove": "-", "change": "~"}.get(node["op"]):
            values = " -> ".join(node[side] for side in ("before", "after") if node.get(side) is not None)
            note = "  # forces replacement" if node.get("forces_replacement") else ""
            say(f"{'  ' * depth}{sign} {node['label']}: {values}{note}")
            _show_diff(node.get("children") or [], depth + 1)
