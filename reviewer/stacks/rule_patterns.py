"""Refuses the patterns of a rule that could never match, and so would silently protect nothing."""

import re
from difflib import get_close_matches
from typing import get_args

from reviewer.analysis.findings.knowledge import every_danger
from reviewer.analysis.review import FindingKind
from reviewer.refusals import Invalid

_QUOTES = "\"'`“”‘’"
_STRING = r'"(?:[^"\\]|\\.)*"'
_KEY = re.compile(rf"\[(?:\d+|{_STRING})\]")
_KEY_WITHOUT_DOUBLE_QUOTES = re.compile(rf"\[(?!\d+\]|\")[\\{_QUOTES}]*([^]*\\{_QUOTES}]+)[\\{_QUOTES}]*\]")


def check_one_pattern(text: str) -> None:
    """Refuses two patterns that are written as one, and a pattern in quotes."""
    if re.search(r"[\s,]", re.sub(_STRING, "", text)):
        raise Invalid(f"Give one pattern a line, with no comma or space: {text[:80]}")
    if text.startswith(tuple(_QUOTES)):
        raise Invalid(f"{text[:80]} would match nothing. Leave out the quotes: {text.strip(_QUOTES)[:80]}")


def check_address_pattern(text: str) -> None:
    """Also refuses a pattern that no resource's address could match, with the likely fix."""
    check_one_pattern(text)
    refusal = f"{text[:80]} would match nothing."
    if _KEY_WITHOUT_DOUBLE_QUOTES.search(_KEY.sub("", text)):
        mended = _KEY_WITHOUT_DOUBLE_QUOTES.sub(r'["\1"]', text)
        raise Invalid(f"{refusal} A key goes in double quotes: {mended[:80]}")
    if text.endswith("."):
        raise Invalid(f"{refusal} To match all that starts like this, write {text[:80]}*")
    if not _could_match(text):
        raise Invalid(f"{refusal} Write an address as plans show it, such as module.db.aws_db_instance.*")


def check_finding(text: str) -> None:
    """Refuses what is neither a kind of finding nor a finding's id."""
    kinds = get_args(FindingKind)
    if text not in kinds and text not in (ids := [entry.id for entry in every_danger()]):
        close = get_close_matches(text, [*kinds, *ids], 1)
        hint = f"Did you mean {close[0]}?" if close else f"The kinds are {', '.join(kinds)}."
        raise Invalid(f"No finding has the kind or id {text[:80]}. {hint}")


def _could_match(text: str) -> bool:
    """Judges only what comes before the first star and the last character, since a star may stand for part of a key."""
    start, star, _ = _KEY.sub("", text).partition("*")
    names = start.partition("[")[0] if star else start
    return bool(re.fullmatch(r"([\w-]+\.)*[\w-]*", names) and re.search(r"[\w*\]-]\Z", text))
