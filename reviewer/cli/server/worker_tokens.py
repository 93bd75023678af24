"""The `reviewer admin` commands for the tokens of workers."""

import click

from reviewer.cli.server.startup import installation
from reviewer.refusals import Invalid


@click.command("add-worker-token")
@click.argument("name")
@click.option("--pool", default="default", show_default=True, help="Its workers get only this pool's plans.")
def add_worker_token(name: str, pool: str) -> None:
    """Make a token for workers, and print it. With it, a worker needs no database, Redis or key."""
    with installation() as actor:
        from reviewer.applies.tokens import issue_worker_token

        click.echo(issue_worker_token(name, pool, actor=actor))
    click.echo("It is shown only this once. Give it to `reviewer worker` as REVIEWER_WORKER_TOKEN.", err=True)


@click.command("revoke-worker-token")
@click.argument("name")
def revoke_worker_token(name: str) -> None:
    """Revoke a worker token. Stop its workers first, or their running applies end as interrupted."""
    with installation() as actor:
        from reviewer.applies import tokens
        from reviewer.applies.models import WorkerToken

        token = WorkerToken.objects.filter(name=name, revoked_at=None).first()
        if token is None:
            raise Invalid(f"There is no worker token named {name}.")
        tokens.revoke_worker_token(token, actor=actor)
    click.echo(f"Revoked the worker token {name}.", err=True)
