"""Times `reviewer show` against tofui, and at ten times the size. Times are wall-clock seconds."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.baseline import LARGE, TOFUI, USUAL, WORK, Cost, compare, plan, tofui
from benchmarks.large_plan import VARIANTS


def run(command: list[str | Path]) -> Cost:
    # Both programs get cached bytecode, as they have once installed.
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(WORK / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=WORK, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024))


def show(path: Path) -> Cost:
    return run([sys.executable, "-m", "reviewer", "show", "--format", "json", path])


def main() -> None:
    usual = plan(USUAL, "alike")
    print(f"Against {TOFUI}, {USUAL:,} changes")
    compare("show --format json", partial(show, usual), partial(run, tofui(usual)), 7, "time 0.4x, memory under 1x")
    print(f"{LARGE:,} changes against {USUAL:,}")
    for variant in VARIANTS:
        usual, large = plan(USUAL, variant), plan(LARGE, variant)
        compare(variant, partial(show, large), partial(show, usual), 5, "12x")


if __name__ == "__main__":
    main()
