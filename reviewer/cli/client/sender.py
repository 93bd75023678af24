"""Sends a plan, with all that a worker needs to apply it."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from reviewer.cli.client.connection import Client, Refused
from reviewer.cli.client.console import Document, warn
from reviewer.cli.client.labels import Labels
from reviewer.engine.show import show_json
from reviewer.engine.submission import FileOptions, gather
from reviewer.planfile.document import check_size


@dataclass(frozen=True)
class Sender:
    """Sends the plans of one root module."""

    client: Client
    root: Path
    options: FileOptions

    def send(self, plan: Path, fields: Labels, document: Path | None = None) -> Document:
        """`document` is the JSON of a saved plan, if that has been made already."""
        with plan.open("rb") as file:
            is_zip = file.read(2) == b"PK"
        if not is_zip:
            # The server says what the file is, if it is not plan JSON.
            check_size(plan.stat().st_size)
            try:
                return self.client.upload("/plans", fields, {"plan_json": plan})
            except Refused as error:
                if "show -json" in error.message:
                    advice = "Plan JSON is for review alone: to have it applied, submit the saved plan itself."
                    raise Refused(f"{error.message} {advice}", error.status) from error
                raise
        with tempfile.TemporaryDirectory(prefix="reviewer-") as folder:
            if document is None:
                document = Path(folder, "plan.json")
                document.write_bytes(show_json(plan, self.root))
            gathered = gather(
                plan, document.read_bytes(), self.root, self.options, Path(folder), warn, self._applied_commit(fields)
            )
            files = {"plan_json": document, "plan_file": plan, "files": gathered.files, "origin": gathered.origin}
            return self.client.upload("/plans", fields | {"root": gathered.root}, files)

    def _applied_commit(self, fields: Labels) -> str | None:
        if fields.get("speculative") == "true":
            return None
        try:
            return str(self.client.get("/applied-commit", stack=fields["stack"])["commit"])
        except Refused:
            return ""  # An older server, or a refusal that the upload will explain.
