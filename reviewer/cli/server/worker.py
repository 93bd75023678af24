"""`reviewer worker`. With a token it needs only the server's address, and never imports Django."""

import logging
import os
import re
import signal
import socket
import time
from contextlib import suppress

import click

from reviewer.cli.server.startup import start_part
from reviewer.operations.log_format import TEXT_FORMAT, JsonFormatter
from reviewer.operations.processes import stop_with_supervisor, supervise
from reviewer.worker.config import BadSetting, Config, choice, setting
from reviewer.worker.https import HttpsServer
from reviewer.worker.protocol import ServerError, Unreachable
from reviewer.worker.running import RunningWorker

logger = logging.getLogger(__name__)


@click.command()
@click.option("--pool", help="Apply only the stacks that a rule binds to it.  [default: the token's, or default]")
@click.option("--name", help="Shown on pages and in the history.  [default: HOST-PID]")
@click.option("--concurrency", type=click.IntRange(1, 256), help="Applies at once.  [default: 4]")
@click.option("--supervised", is_flag=True, help="Restart it if it dies. In a container, applies then outlive it.")
def worker(pool: str | None, name: str | None, concurrency: int | None, supervised: bool) -> None:
    """Apply approved plans. Told to stop, it finishes its applies first.

    With REVIEWER_URL and REVIEWER_WORKER_TOKEN, it needs no database, Redis or key.
    """
    if pool is not None and not re.fullmatch(r"[a-z0-9_-]{1,50}", pool):
        raise click.BadParameter("Use lower-case letters, digits, dashes and underscores.", param_hint="--pool")
    full_name = (name or f"{socket.gethostname()}-{os.getpid()}")[:200]
    try:
        config = Config.from_environment(concurrency)
        if token := setting("WORKER_TOKEN"):
            server = _set_up_for_token(token, full_name)
        else:
            start_part()
        if supervised:
            options = {"pool": pool, "name": name, "concurrency": concurrency}
            supervise([["worker", *(f"--{flag}={value}" for flag, value in options.items() if value)]], lambda: None)
        elif token:
            _run_with_token(server, config, pool)
        else:
            from reviewer.operations.parts import run_celery_worker

            run_celery_worker(full_name, pool or "default", config)
    except (BadSetting, ServerError, OSError) as error:
        raise click.ClickException(str(error)) from error


def _set_up_for_token(token: str, name: str) -> HttpsServer:
    """Check the settings of a worker with a token, set up its logs, and return its client."""
    url = setting("URL")
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[^\s?#]*)?", url, re.I):
        raise BadSetting("Set REVIEWER_URL to the server's address, such as https://reviewer.example.com.")
    if not re.fullmatch(r"[!-~]+", token):
        raise BadSetting("REVIEWER_WORKER_TOKEN holds something other than a token.")
    handler = logging.StreamHandler()
    as_json = choice("LOG_FORMAT", ["text", "json"]) == "json"
    handler.setFormatter(JsonFormatter() if as_json else logging.Formatter(TEXT_FORMAT))
    logging.getLogger().addHandler(handler)
    logging.getLogger("reviewer").setLevel(choice("LOG_LEVEL", ["info", "debug", "warning", "error"]).upper())
    if not re.match(r"https:|http://(localhost|127\.0\.0\.1|\[::1\])([:/]|$)", url, re.I):
        logger.warning("%s is not HTTPS, so the token and every plan's secrets cross the network in clear text.", url)
    return HttpsServer(url, token, name)


def _run_with_token(server: HttpsServer, config: Config, pool: str | None) -> None:
    """Run until a signal comes or the token is refused."""
    running = RunningWorker(server, config, polls=True)

    def stop(number: int, frame: object) -> None:
        if running.stopping and number == signal.SIGINT:
            os._exit(1)
        running.stopping = True

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    stop_with_supervisor()
    tokens_pool = _wait_for_server(running)
    if tokens_pool is None:
        return
    if pool not in (None, tokens_pool):
        with suppress(ServerError):
            running.heartbeat("stopped")
        raise BadSetting(f"This token is for the pool {tokens_pool}, not {pool}.")
    logger.info("Taking plans of the pool %s from %s.", tokens_pool, server.url)
    with running:
        while not running.stopping:
            time.sleep(0.1)
        logger.info("Stopping. A running apply finishes first; press Ctrl-C to leave it to the next start.")
    if running.token_refusal:
        raise running.token_refusal


def _wait_for_server(running: RunningWorker) -> str | None:
    """Return the token's pool once the server answers, or None if the worker is told to stop first."""
    while not running.stopping:
        try:
            return running.heartbeat("working").pool
        except Unreachable as error:
            logger.warning("%s Trying again.", error)
            time.sleep(3)
    return None
