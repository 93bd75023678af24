"""Prints a redacted diff as the API gives it."""

from reviewer.cli.client.console import Document, say


def show_diff(nodes: list[Document], depth: int) -> None:
    for node in nodes:
        if sign := {"add": "+", "remove": "-", "change": "~"}.get(node["op"]):
            values = " -> ".join(node[side] for side in ("before", "after") if node.get(side) is not None)
            note = "  # forces replacement" if node.get("forces_replacement") else ""
            say(f"{'  ' * depth}{sign} {node['label']}: {values}{note}")
            show_diff(node.get("children") or [], depth + 1)
