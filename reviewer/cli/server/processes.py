"""Commands that run the server, whole or in parts."""

import os
import re
import socket
import sys
import time
from collections.abc import Callable

import click

from reviewer.cli.server.startup import require_server, start_django, start_part


def split_address(bind: str) -> tuple[str, int]:
    match = re.fullmatch(r"(\[[0-9A-Fa-f:]+\]|[\w.-]+):(\d{1,5})", bind)
    if not (match and 0 < int(match[2]) < 2**16):
        raise click.BadParameter("Give it as HOST:PORT, such as 127.0.0.1:8000.", param_hint="--bind")
    return match[1], int(match[2])


bind_option = click.option("--bind", default="127.0.0.1:8000", show_default=True, metavar="HOST:PORT")


@click.command()
@bind_option
def serve(bind: str) -> None:
    """Run the web server, a worker and the scheduler together."""
    require_server()
    claim_address(bind)
    start_django()
    run_parts(bind, _print_welcome)


@click.command()
@bind_option
def web(bind: str) -> None:
    """Run the pages and the API."""
    _default_public_url(bind)
    supervised = start_part()
    from django.conf import settings
    from django.db import connection

    from reviewer.operations.parts import WebServer

    settings.SERVED_URL_FILE.write_text(settings.PUBLIC_URL)
    if not supervised:
        _print_welcome()
        connection.close()
    WebServer(bind).run()


@click.command()
def scheduler() -> None:
    """Expire plans, send lost work again and notice lost workers."""
    start_part()
    from reviewer.operations.parts import run_scheduler

    run_scheduler()


@click.command()
def notifier() -> None:
    """Deliver notifications, where Redis is used."""
    start_part()
    from reviewer.notifications.notifier import run

    run()


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def manage(arguments: tuple[str, ...]) -> None:
    """Run one of Django's management commands."""
    start_django(migrate=False)
    from django.core.management import execute_from_command_line

    execute_from_command_line(["reviewer manage", *arguments])


def claim_address(bind: str) -> None:
    """Check that the web server can listen here, and set the default public address. Call it before Django starts."""
    host, port = split_address(bind)
    try:
        socket.create_server(
            (host.strip("[]"), port), family=socket.AF_INET6 if "[" in host else socket.AF_INET
        ).close()
    except OSError as error:
        raise click.ClickException(f"Cannot listen on {bind}: {error.strerror}. Choose another with --bind.") from error
    _default_public_url(bind)


def run_parts(bind: str, ready: Callable[[], None]) -> None:
    """Run every part until Ctrl-C. `ready` is called, in a thread, once the web server listens."""
    from django.conf import settings

    from reviewer.operations.processes import supervise

    def when_listening() -> None:
        host, port = split_address(bind)
        while True:
            try:
                socket.create_connection((host.strip("[]"), port), timeout=1).close()
                return ready()
            except OSError:
                time.sleep(0.1)

    supervise(
        [["web", "--bind", bind], ["worker"], ["scheduler"], *([["notifier"]] if settings.REDIS_URL else [])],
        when_listening,
    )


def _default_public_url(bind: str) -> None:
    host, port = split_address(bind)
    if not os.environ.get("REVIEWER_PUBLIC_URL"):
        if host in ("0.0.0.0", "[::]"):
            host = socket.gethostname()
            os.environ.setdefault("REVIEWER_ALLOWED_HOSTS", "*")
        os.environ["REVIEWER_PUBLIC_URL"] = f"http://{host}:{port}"


def _print_welcome() -> None:
    from django.conf import settings

    from reviewer.accounts.first_admin import setup_path

    click.echo(f"Plan Reviewer is at {settings.PUBLIC_URL}, with its data in {settings.DATA_DIR}.")
    if path := setup_path():
        click.echo(f"Create the first admin with this one-time link: {settings.PUBLIC_URL}{path}")
    sys.stdout.flush()
