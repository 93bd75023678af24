"""The entry point, which loads a command's module only when that command runs."""

from importlib import import_module

import click

# Client commands must start quickly and work where Django's server dependencies do not, such as on Windows.
COMMANDS = {
    "submit": "client.submit",
    "status": "client.follow",
    "wait": "client.follow",
    "approve": "client.decide",
    "reject": "client.decide",
    "apply": "client.decide",
    "cancel": "client.decide",
    "show": "client.show",
    "drift": "client.drift",
    "order": "client.order",
    "rollout": "client.rollout",
    "audit": "client.audit",
    "demo": "server.demo",
    "serve": "server.processes",
    "web": "server.processes",
    "worker": "server.worker",
    "scheduler": "server.processes",
    "notifier": "server.processes",
    "manage": "server.processes",
    "admin": "server.admin",
    "engines": "client.engines",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"reviewer.cli.{COMMANDS[cmd_name]}"), cmd_name)
        return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="plan-reviewer")
def main() -> None:
    """Review Terraform and OpenTofu plans, then apply exactly what was approved."""
