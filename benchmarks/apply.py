"""Times approval until `applied` on a stack of 500 resources, against the same engine commands run bare.

Times are wall-clock seconds, the median of runs taken in turns, so run it on an idle machine.
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from tests.engines import ENGINES, Project
from tests.installation import Installation

RUNS = 3
SOURCE = """
variable "release" {}
resource "terraform_data" "service" {
  count = 500
  input = { name = "service-${count.index}", release = var.release }
}
"""


def bare(project: Project, release: str) -> float:
    """What a worker runs: init, the state check, the JSON check, the second plan, and the apply."""
    saved = project.plan(f"-var=release={release}")
    shutil.rmtree(project.root / ".terraform")
    start = time.perf_counter()
    project.init()
    project.run("state", "pull")
    project.show(saved)
    project.show(project.plan(f"-var=release={release}"))
    project.run("apply", "-json", saved)
    project.run("state", "pull")
    return time.perf_counter() - start


def approved_until_applied(site: Installation, project: Project, release: str) -> float:
    plan = site.submit(project, project.plan(f"-var=release={release}"), project.engine)
    start = time.perf_counter()
    site.approve(plan)
    while not (now := site.get(f"/plans/{plan['id']}/log", after=2**62))["final"]:
        time.sleep(0.1)
    assert now["status"] == "applied", now
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as site:
        for engine in ENGINES:
            project = Project(engine, Path(folder, engine), {"main.tf": SOURCE}).apply(None, "-var=release=first")
            runs = [(approved_until_applied(site, project, f"a{run}"), bare(project, f"b{run}")) for run in range(RUNS)]
            ours, theirs = map(statistics.median, zip(*runs, strict=True))
            print(f"{engine:<10} {ours:6.2f} s  against {theirs:5.2f} s bare  {ours / theirs:.2f}x  (goal: 1.15x)")


if __name__ == "__main__":
    main()
