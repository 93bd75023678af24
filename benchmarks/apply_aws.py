"""Times approval until `applied` on a small AWS stack, against a bare `apply` of such a plan, with moto as the cloud.

Times are wall-clock seconds, the median of runs taken in turns, so run it on an idle machine.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.apply import RUNS, approved_until_applied
from tests.engine.aws_mock import AwsMock
from tests.engines import ENGINES, Project
from tests.installation import Installation
from tests.loopback import is_cut_off

SOURCE = """
variable "release" {}
provider "aws" {
  default_tags { tags = { Release = var.release } }
}
data "aws_caller_identity" "me" {}
resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }
resource "aws_subnet" "app" {
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.0.1.0/24"
}
resource "aws_security_group" "web" { vpc_id = aws_vpc.main.id }
"""


def bare(project: Project, release: str) -> float:
    saved = project.plan(f"-var=release={release}")
    start = time.perf_counter()
    project.run("apply", "-json", saved)
    return time.perf_counter() - start


def main() -> None:
    if not is_cut_off():
        subprocess.run(
            [sys.executable, "-m", "tests.loopback", sys.executable, "-m", "benchmarks.apply_aws"], check=True
        )
        return
    with tempfile.TemporaryDirectory() as folder, AwsMock() as aws:
        keys = aws.keys("111111111111", "apply")
        with Installation(folder, env=keys, groups=["aws"]) as site:
            for engine in ENGINES:
                project = Project(engine, Path(folder, engine), {"main.tf": SOURCE}, env=keys, groups=["aws"])
                project.apply(None, "-var=release=first")
                # A new worker first installs the provider, which the bare side has already.
                first, *runs = (
                    (approved_until_applied(site, project, f"a{run}"), bare(project, f"b{run}"))
                    for run in range(1 + RUNS)
                )
                ours, theirs = map(statistics.median, zip(*runs, strict=True))
                each = ", ".join(f"{one / other:.2f}" for one, other in runs)
                print(f"{engine:<10} {ours:6.2f} s  against {theirs:5.2f} s  {ours / theirs:.2f}x ({each}; goal: 2.5x)")
                print(f"  with an empty provider cache: {first[0]:.2f} s, {first[0] / first[1]:.2f}x", flush=True)


if __name__ == "__main__":
    main()
