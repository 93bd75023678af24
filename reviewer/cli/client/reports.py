"""`--report FILE`: sends a scanner's or Infracost's report with a plan."""

from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from reviewer.analysis.reports.reading import Report, check_report_size, parse_reports
from reviewer.cli.client.options import find_file

report_option = click.option(
    "--report",
    "reports",
    metavar="FILE",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A scanner's SARIF, or Infracost's JSON, for this plan. May be repeated.",
)


def load_reports(names: Sequence[Path], root: Path) -> list[Report]:
    """Reads each file, from the current folder or the root module. Raises `PlanFileError` for one that is no report."""
    found = []
    for path in (find_file(name, root) for name in names):
        check_report_size(path.stat().st_size)
        found += parse_reports(path.read_bytes(), str(path))
    return found


def report_files(names: Sequence[Path], root: Path, folder: Path) -> dict[str, Path]:
    """Writes the reports, without their snippets, to one file in `folder`. Returns what to add to an upload's files."""
    if not names:
        return {}
    packed = folder / "reports.json"
    packed.write_bytes(msgspec.json.encode(load_reports(names, root)))
    return {"reports": packed}
