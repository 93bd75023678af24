"""Times `reviewer run` against its engine commands run bare, and measures what one commit stores.

Times are wall-clock seconds, the median of runs taken in turns. The server shares the machine, so keep it idle.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.engine.aws_mock import AwsMock
from tests.installation import Installation
from tests.loopback import is_cut_off
from tests.repositories import Repository

PARALLEL, ROUNDS = 2, 3
OTHER_FILES, OTHER_BYTES = 1000, 50 * 10**6
SMALL = """
variable "name" {}
resource "random_pet" "name" { count = 5 }
resource "null_resource" "service" {
  count    = 10
  triggers = { name = "${var.name}-${count.index}" }
}
resource "local_file" "note" {
  filename = "${var.name}.txt"
  content  = var.name
}
"""
AWS = """
variable "name" {}
resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
  tags       = { Name = var.name }
}
resource "aws_subnet" "app" {
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.0.1.0/24"
}
resource "aws_security_group" "web" { vpc_id = aws_vpc.main.id }
"""


def repository(folder: Path, kind: str, module: str, count: int) -> Repository:
    repo = Repository(folder / kind, {"modules/app/main.tf": module})
    call = 'module "app" {\n  source = "../../modules/app"\n  name   = "%s"\n}\n'
    names = [f"{kind}/s{number}" for number in range(count)]
    files = {f"{name}/main.tf": repo.backend(name) + call % name for name in names}
    listing = "".join(f'[[stack]]\nname = "{name}"\nfolder = "{name}"\n' for name in names)
    repo.commit(files | {"reviewer.toml": listing})
    return repo


def timed(work, *args, **options) -> float:
    start = time.perf_counter()
    work(*args, **options)
    return time.perf_counter() - start


def bare(site: Installation, roots: list[Path]) -> None:
    def plan(root: Path) -> None:
        with tempfile.TemporaryDirectory() as out:
            for command in (
                ["init", "-reconfigure"],
                ["plan", "-lock=false", f"-out={out}/plan"],
                ["show", "-json", f"{out}/plan"],
            ):
                subprocess.run(["terraform", *command], cwd=root, env=site.env, check=True, capture_output=True)

    with ThreadPoolExecutor(PARALLEL) as pool:
        list(pool.map(plan, roots))


def compare(site: Installation, repo: Repository, kind: str) -> None:
    roots = sorted((repo.path / kind).iterdir())
    bare(site, roots)  # Writes the lock files.
    runs = []
    for _ in range(ROUNDS):
        repo.commit({})
        ours = timed(site.run, "run", "--parallel", PARALLEL, cwd=repo.path)
        runs.append((ours, timed(bare, site, roots)))
    ours, theirs = map(statistics.median, zip(*runs, strict=True))
    each = ", ".join(f"{one / other:.2f}" for one, other in runs)
    print(f"{len(roots)} {kind} stacks: {ours:.1f} s against {theirs:.1f} s  {ours / theirs:.2f}x ({each}; goal: 1.3x)")


def storage(site: Installation, folder: Path) -> None:
    """A provisioner makes each stack send the whole repository, which is the worst case."""
    program = 'resource "terraform_data" "a" {\n  provisioner "local-exec" { command = "true" }\n}\n'
    for kind, module in (("narrow", SMALL), ("whole", SMALL + program)):
        repo = repository(folder, kind, module, 30)
        repo.commit({f"other/{number}.bin": os.urandom(OTHER_BYTES // OTHER_FILES) for number in range(OTHER_FILES)})
        before = stored(site)
        seconds = timed(site.run, "run", "--parallel", PARALLEL, cwd=repo.path)
        print(
            f"30 stacks beside 50 MB, {kind}: {(stored(site) - before) / 1e6:.1f} MB in {seconds:.0f} s (goal: 80 MB)"
        )


def stored(site: Installation) -> int:
    """Artifacts and database together."""
    return sum(path.stat().st_size for path in site.data.rglob("*") if path.is_file())


def main() -> None:
    if not is_cut_off():
        again = [sys.executable, "-m", "benchmarks.run", *sys.argv[1:]]
        subprocess.run([sys.executable, "-m", "tests.loopback", *again], check=True)
        return
    parts = sys.argv[1:] or ["small", "aws", "storage"]
    with tempfile.TemporaryDirectory() as name, AwsMock() as aws:
        folder = Path(name)
        with Installation(folder, env=aws.keys("111111111111", "plan"), groups=["aws"]) as site:
            if "small" in parts:
                compare(site, repository(folder, "small", SMALL, 30), "small")
            if "aws" in parts:
                compare(site, repository(folder, "aws", AWS, 6), "aws")
            if "storage" in parts:
                storage(site, folder)


if __name__ == "__main__":
    main()
