"""Writes a review as Markdown that fits a pull request comment.

Text from the plan appears only in code spans and code blocks. Escaping would not be enough: code hosts find
mentions, issue references and links in ordinary text after it is unescaped.
"""

import re
from collections.abc import Sequence

from reviewer.analysis.render_text import Card, Line, cards
from reviewer.analysis.review import Change, DriftEntry, Review
from reviewer.wording import counted, shortened

MAX_BYTES = 60_000  # GitHub's limit is 65,536 characters; this leaves room for a pipeline's own heading
_MAX_CARD_LINES = 80
_MAX_LINE = 300


def render_markdown(review: Review, changes: Sequence[Change] = (), drift: Sequence[DriftEntry] = ()) -> str:
    parts = [f"### {review.headline}"]
    if review.warnings:
        parts.append(_block([Line(f"! {warning}") for warning in review.warnings]))
    everything = list(cards(review, changes, drift))
    headings = [_heading(card) for card in everything]
    # Every card's heading is paid for first, so that a long diff never pushes another change out.
    room = MAX_BYTES - 300 - _size(*parts)
    kept = 0
    while kept < len(headings) and _size(headings[kept]) <= room:
        room -= _size(headings[kept])
        kept += 1
    bare = 0
    for card, heading in zip(everything[:kept], headings, strict=False):
        parts.append(heading)
        if card.body and _size(block := _block(card.body)) <= room:
            room -= _size(block)
            parts.append(block)
        elif card.body:
            bare += 1
    if omitted := bare + len(everything) - kept:
        parts.append(f"_To fit a comment, details of {counted(omitted, 'card')} are left out. Run `reviewer show`._")
    return "\n\n".join(parts) + "\n"


def _size(*parts: str) -> int:
    return sum(len(part.encode()) + 2 for part in parts)


def _heading(card: Card) -> str:
    subject = shortened(card.subject, _MAX_LINE)
    ticks = _ticks(subject, 1)
    word = card.word.replace("~", "\\~")
    parts = [f"**{word}**", subject and f"{ticks} {subject} {ticks}", card.flags and f"**{card.flags}**"]
    return " ".join(filter(None, parts))


def _block(lines: list[Line]) -> str:
    texts = [shortened(line.text, _MAX_LINE) for line in lines[:_MAX_CARD_LINES]]
    if len(lines) > _MAX_CARD_LINES:
        texts.append(f"… and {counted(len(lines) - _MAX_CARD_LINES, 'more line')}")
    body = "\n".join(texts)
    return f"{_ticks(body, 3)}diff\n{body}\n{_ticks(body, 3)}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
