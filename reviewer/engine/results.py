"""What preparing and applying a plan report. All text here is redacted."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

StopKind = Literal["stale", "drifted", "failed", "retry", "cancelled"]
ResultKind = Literal["applied", "failed", "stale", "retry", "interrupted"]
Level = Literal["info", "warn", "error"]


class Stop(Exception):
    """The plan must not be launched, and nothing was touched. `retry` means that the cause lies outside the plan."""

    def __init__(self, kind: StopKind, reason: str) -> None:
        super().__init__(reason)
        self.kind: StopKind = kind
        self.reason = reason


class JobError(Exception):
    """The job is not at a stage where this can be done."""


class Check(Struct):
    name: str
    passed: bool = True
    detail: str = ""
    ignored: list[str] = []


class LogLine(Struct, frozen=True):
    level: Level
    text: str


class ResourceResult(Struct, frozen=True):
    """A replacement is two of these for one address: a `delete` and a `create`."""

    address: str
    action: str
    state: Literal["running", "done", "failed"]
    seconds: int = 0


@dataclass(frozen=True)
class Progress:
    lines: list[LogLine]
    results: list[ResourceResult]
    offset: int
    """Where the next read starts."""


@dataclass(frozen=True)
class ApplyResult:
    kind: ResultKind
    """With `stale` and `retry`, nothing was touched. With `interrupted`, nobody knows what was."""
    reason: str
    cancelled: bool = False
    timed_out: bool = False
    lines: list[LogLine] = field(default_factory=list)
    """The end of the log: text that was held back until the secrets of the new state were known."""
    errored_state: bytes | None = field(default=None, repr=False)
    """State that the backend did not take, in clear text. It is the only record of what was applied."""
    lineage: str = ""
    has_resources: bool | None = None
    """Whether the state holds managed resources now. None if it could not be read."""
