"""Makes text from a plan safe to store and to read: nothing in it is invisible, or moves other text."""

import json
import re

# Controls, direction marks, zero-width and tag characters, and lone surrogates. The joiner of emoji stays.
_HIDDEN = (
    r"\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u180e\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f"
    r"\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e007f"
)
_IN_LINE = re.compile(f"[\t\n{_HIDDEN}]")
_IN_TEXT = re.compile(f"[{_HIDDEN}]")


def _escape(match: re.Match[str]) -> str:
    return r"\u007f" if match[0] == "\x7f" else json.dumps(match[0])[1:-1]


def visible(text: str) -> str:
    """One line, with each hidden character written as its JSON escape."""
    return text if text.isprintable() else _IN_LINE.sub(_escape, text)


def visible_lines(text: str) -> str:
    """The same, keeping tabs and line feeds."""
    return _IN_TEXT.sub(_escape, text)


def quoted(text: str) -> str:
    return '"' + visible(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'
