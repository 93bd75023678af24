"""What the benchmarks of large plans share: the plans, the baseline, and how two costs are compared."""

import statistics
import subprocess
import sys
import venv
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

WORK = Path(__file__).resolve().parent / "work"
TOFUI = "tofui==2.0.0"
USUAL, LARGE = 10_000, 100_000


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def tofui(plan: Path) -> list[str | Path]:
    """The command that writes report.html in the current folder."""
    program = WORK / "tofui" / "bin" / "tofui"
    if not program.exists():
        venv.create(WORK / "tofui", with_pip=True)
        subprocess.run([program.with_name("pip"), "install", "--quiet", TOFUI], check=True)
    return [program, plan, "--build-name", "report"]


def plan(count: int, variant: str) -> Path:
    """Made by another process, since a child's peak memory starts from its parent's."""
    WORK.mkdir(exist_ok=True)
    path = WORK / f"{count}.json"
    with path.open("wb") as file:
        command = [sys.executable, "-m", "benchmarks.large_plan", str(count), "--variant", variant]
        subprocess.run(command, stdout=file, check=True)
    return path


def compare(name: str, ours: Callable[[], Cost], base: Callable[[], Cost], rounds: int, goal: str) -> None:
    """Medians of runs taken in turns. The best run would favour the shorter job, which can slip between slow spells."""
    runs = [(base(), ours()) for _ in range(rounds)]
    theirs, mine = (Cost(*map(statistics.median, zip(*side, strict=True))) for side in zip(*runs, strict=True))
    ratios = [own.seconds / other.seconds for other, own in runs]
    print(
        f"  {name:<22}{mine.seconds:6.2f} s {mine.mebibytes:4.0f} MiB  against {theirs.seconds:5.2f} s "
        f"{theirs.mebibytes:4.0f} MiB  time {mine.seconds / theirs.seconds:5.2f}x "
        f"({min(ratios):.2f} to {max(ratios):.2f})  memory {mine.mebibytes / theirs.mebibytes:4.2f}x  (goal: {goal})",
        flush=True,
    )
