"""The exit code for each status in which a plan ends."""

from reviewer.cli.client.console import Exit

ENDINGS = {
    "applied": Exit.DONE,
    "no_changes": Exit.DONE,
    "rejected": Exit.WITHDRAWN,
    "cancelled": Exit.WITHDRAWN,
    "expired": Exit.WITHDRAWN,
    "superseded": Exit.WITHDRAWN,
    "stale": Exit.CHANGED,
    "drifted": Exit.CHANGED,
    "failed": Exit.FAILED,
    "interrupted": Exit.FAILED,
}
