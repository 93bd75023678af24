"""`reviewer show`: the review of a plan, with no server."""

import gc
import hashlib
import sys
from pathlib import Path

import click
import msgspec

from reviewer.analysis.analyze import Analysis, analyze
from reviewer.analysis.render_markdown import render_markdown
from reviewer.analysis.render_text import render_text
from reviewer.analysis.review import Review, SourceInput
from reviewer.analysis.rows import diff_as_json
from reviewer.cli.client.console import Failure, inert, say
from reviewer.planfile.document import MAX_JSON_BYTES, check_size, read_plan
from reviewer.planfile.errors import PlanFileError

_DIFFS_OF_A_GROUP = ("diff", "beside", "identity")
_COLOURS = {"destroys": "red", "warning": "yellow", "added": "green", "heading": "reset"}


@click.command()
@click.argument("plan", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
@click.option(
    "-C",
    "root",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The initialised root module, where a saved plan was made.",
)
@click.option("--format", "form", type=click.Choice(["text", "markdown", "json"]), default="text", show_default=True)
@click.option("--all", "everything", is_flag=True, help="In text, list every resource and every changed attribute.")
def show(plan: Path, root: Path, form: str, everything: bool) -> None:
    """Print the review of PLAN: a saved plan, plan JSON, or - for plan JSON on standard input."""
    gc.disable()  # the analysis makes no cycles, so collecting during it only takes time
    try:
        analysis = _analyze(plan, root)
    except (PlanFileError, OSError) as error:
        raise Failure(str(error)) from error
    finally:
        gc.enable()
    review, changes, drift = analysis.review, analysis.changes, analysis.drift
    if form == "json":
        # "#" can occur only inside a string, where this escape keeps CI runners from seeing a command.
        click.echo(_as_json(review).replace(b"##", b"#\\u0023"))
    elif form == "markdown":
        click.echo(inert(render_markdown(review, changes, drift)).encode(), nl=False)
    else:
        for line in render_text(review, changes, drift, everything=everything):
            say(line.text, _COLOURS.get(line.tone))


def _analyze(plan: Path, root: Path) -> Analysis:
    if str(plan) == "-":
        return analyze(read_plan(sys.stdin.buffer.read(MAX_JSON_BYTES + 1)), with_context=False)
    check_size(plan.stat().st_size)
    with plan.open("rb") as file:
        if not file.peek(2).startswith(b"PK"):
            return analyze(read_plan(file.read()), with_context=False)
    return _analyze_saved(plan, root)


def _analyze_saved(plan: Path, root: Path) -> Analysis:
    from reviewer.engine.binaries import EngineError
    from reviewer.engine.show import show_json
    from reviewer.planfile.saved import read_saved_plan

    saved = read_saved_plan(plan)
    try:
        document = read_plan(show_json(plan, root))
    except EngineError as error:
        raise Failure(str(error)) from error
    sources = [
        SourceInput(path, hashlib.sha256(text).hexdigest(), 0o644, text, embedded=True)
        for path, text in saved.sources.items()
    ]
    return analyze(
        document, extra_secrets=saved.backend.credentials, sources=sources, mode=saved.mode, with_context=False
    )


def _as_json(review: Review) -> bytes:
    groups = [
        msgspec.structs.asdict(group) | {name: diff_as_json(getattr(group, name)) for name in _DIFFS_OF_A_GROUP}
        for group in review.groups
    ]
    document = {"counts": review.counts, "findings": review.findings, "groups": groups}
    return msgspec.json.format(msgspec.json.encode(document))
