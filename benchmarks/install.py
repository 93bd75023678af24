"""Times the installation of the client beside that of the full package, each into a new environment.

pip's cache is off, as on a new CI runner. Times are wall-clock seconds, and depend on the way to the package index.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
ROUNDS = 3
INSTALLS = {
    "full package": [CHECKOUT],
    "client": [CHECKOUT / "client"],
    "client, as in CI": ["--no-compile", CHECKOUT / "client"],
}


def install(arguments: list[str | Path]) -> tuple[float, int, float]:
    """Return the seconds until `reviewer run --help` has answered, the packages, and their MiB."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        [packages] = Path(folder).glob("lib/*/site-packages")
        before = set(packages.rglob("*"))
        pip = [f"{folder}/bin/pip", "install", "--quiet", "--no-cache-dir", "-c", CHECKOUT / "constraints.txt"]
        subprocess.run([*pip, *arguments], check=True, capture_output=True)
        subprocess.run([f"{folder}/bin/reviewer", "run", "--help"], check=True, capture_output=True)
        seconds, added = time.perf_counter() - start, set(packages.rglob("*")) - before
        count = sum(path.suffix == ".dist-info" and path.parent == packages for path in added)
        return seconds, count, sum(path.stat().st_size for path in added) / 2**20


def main() -> None:
    rounds = [[install(arguments) for arguments in INSTALLS.values()] for _ in range(ROUNDS)]
    print(f"Median of {ROUNDS} runs, taken in turns")
    for name, runs in zip(INSTALLS, zip(*rounds, strict=True), strict=True):
        times, (_, count, size) = [run[0] for run in runs], runs[0]
        spread = f"({min(times):.1f} to {max(times):.1f})"
        print(f"  {name:<18}{statistics.median(times):5.1f} s {spread}  {count:3} packages  {size:4.0f} MiB")


if __name__ == "__main__":
    main()
