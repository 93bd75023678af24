"""Removes known secrets from any text, however a provider has copied or encoded them."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import filterfalse
from typing import Any
from urllib.parse import quote, quote_plus

from reviewer.analysis.review import SENSITIVE
from reviewer.analysis.text import visible

# Anything shorter (`true`, `false`, `admin`) is everywhere, so it is hidden only where the plan marks it.
MIN_SECRET_LENGTH = 6

SECRET_NAME = re.compile(
    r"(?:password|passwd|passphrase|secret|token|credentials?|connection_?string|"
    r"(?:private|secret|access|api|account|master|shared)_?key(?:_pem|_openssh)?|secret_string)$",
    re.IGNORECASE,
)

_REMEMBERED_TEXTS = 10_000
_LONGEST_REMEMBERED = 4096
_PLAIN = re.compile(r"[\w.~-]*", re.ASCII)
_FIELD_NAME = re.compile(r"(?:[a-z_.-]*|[A-Z_]*|[A-Z]?[a-z]+(?:[A-Z][a-z]*)*)\d{0,2}")
_KEY_MATERIAL = re.compile(r"^[ \t]*+([\w+/=-]{20,}+)[ \t\r]*$", re.MULTILINE | re.ASCII)
URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]++)["']?\s*[=:]\s*(?:"((?:[^"\\\n]|\\.)++)"|'?([^\s"';,&]+))""")
_INSTANCE_KEY = re.compile(r'\["((?:[^"\\]|\\.)*)"\]')
_BASE64_ALPHABET = frozenset("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_")
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_URL_SAFE = str.maketrans("+/", "-_")


class Scrubber:
    """Its time grows with the length of the text, not with the number of secrets."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets: set[str] = set()
        self._forms: dict[str, bool] = {}  # each way a secret may be written, and whether that is base64
        self._lengths: dict[str, tuple[int, ...]] = {}  # of the forms, by their first characters
        self._harmless: set[str] = set()  # texts lately found to hold no secret, since plans repeat themselves
        self._scrubbed: dict[str, str] = {}  # and those that held one
        self.extend(secrets)

    def extend(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            if secret in self._secrets:
                continue
            self._secrets.add(secret)
            self._forget()
            for part in {secret, secret.strip(), *_parts(secret)}:
                if len(part.strip()) >= MIN_SECRET_LENGTH:
                    self._index(_escaped_forms(part), is_base64=False)
                    self._index(_base64_forms(part), is_base64=True)

    def _index(self, forms: Iterable[str], *, is_base64: bool) -> None:
        for form in forms:
            if len(form) >= MIN_SECRET_LENGTH:
                self._forms[form] = is_base64
                lengths = self._lengths.get(head := form[:MIN_SECRET_LENGTH], ())
                if len(form) not in lengths:
                    self._lengths[head] = (*lengths, len(form))

    def scrub(self, text: str) -> str:
        """The text with "(sensitive value)" in place of each secret. Nothing else is altered."""
        if text in self._harmless or not self._forms:
            return text
        if text in self._scrubbed:
            return self._scrubbed[text]
        pieces, position = [], 0
        for start, end in self.spans(text):
            pieces += [text[position:start], SENSITIVE]
            position = end
        scrubbed = "".join(pieces) + text[position:] if pieces else text
        self._remember(text, scrubbed)
        return scrubbed

    def clean(self, text: str) -> str:
        """Scrubbed, and with control characters escaped."""
        return visible(self.scrub(text))

    def address(self, address: str) -> str:
        """An address as the review shows it. Only instance keys are values; the rest is names from the source."""
        if '["' in address:
            address = _INSTANCE_KEY.sub(lambda match: f'["{self.scrub(match[1])}"]', address)
        return visible(address)

    def finds_in(self, texts: list[str]) -> bool:
        """Whether any of the texts holds a secret. Those seen before are passed over in a loop in C."""
        fresh = filterfalse(self._harmless.__contains__, texts) if self._forms else ()
        return any(self.scrub(text) is not text for text in fresh)

    def _remember(self, text: str, scrubbed: str) -> None:
        if len(text) > _LONGEST_REMEMBERED:
            return
        if len(self._harmless) + len(self._scrubbed) > _REMEMBERED_TEXTS:
            self._forget()
        if scrubbed is text:
            self._harmless.add(text)
        else:
            self._scrubbed[text] = scrubbed

    def _forget(self) -> None:
        self._harmless.clear()
        self._scrubbed.clear()

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where the secrets are, in order. Secrets that overlap make one span."""
        spans: list[tuple[int, int]] = []
        for start, end in sorted(self._matches(text)) if self._forms else ():
            if self._forms[text[start:end]]:
                start, end = _whole_base64(text, start, end, spans[-1][1] if spans else 0)
            if spans and start <= spans[-1][1]:
                spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
            else:
                spans.append((start, end))
        return spans

    def _matches(self, text: str) -> list[tuple[int, int]]:
        lengths, width = self._lengths, MIN_SECRET_LENGTH
        if len(lengths) < min(len(text), 200):
            starts = [start for head in lengths if head in text for start in _occurrences(head, text)]
        else:
            starts = [start for start in range(len(text) - width + 1) if text[start : start + width] in lengths]
        return [
            (start, start + length)
            for start in starts
            for length in lengths[text[start : start + width]]
            if start + length <= len(text) and text[start : start + length] in self._forms
        ]


def secrets_in(value: Any) -> Iterator[str]:
    """The texts that would give away a value which is sensitive as a whole."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for key, item in value.items():
            # Keys such as "password" name a field, and hiding them everywhere would make a plan unreadable.
            if not _FIELD_NAME.fullmatch(key):
                yield key
            yield from secrets_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item)
    elif isinstance(value, int | Decimal) and not isinstance(value, bool):
        yield str(value)


def _occurrences(part: str, text: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + 1)


def _parts(secret: str) -> Iterator[str]:
    """What gets copied out of a longer secret: a line of a key, the password of a URL or of a document."""
    if "\n" in secret:
        yield from _KEY_MATERIAL.findall(secret)
    if ":" in secret or "=" in secret:
        yield from URL_PASSWORD.findall(secret)
        for name, in_quotes, bare in _ASSIGNMENT.findall(secret.replace('\\"', '"')):
            if SECRET_NAME.search(name):
                yield in_quotes or bare


def _escaped_forms(secret: str) -> set[str]:
    if _PLAIN.fullmatch(secret):
        return {secret}
    once = _json_forms(secret)
    encoded = secret.encode(errors="replace")
    return {
        secret,
        *once,
        *(twice for form in once for twice in _json_forms(form)),
        quote(encoded, safe=""),
        quote_plus(encoded),
        # As it is written in HCL and in an address.
        json.dumps(secret, ensure_ascii=False)[1:-1].replace("${", "$${").replace("%{", "%%{"),
    }


def _json_forms(text: str) -> set[str]:
    plain = json.dumps(text, ensure_ascii=False)[1:-1]
    return {plain, plain.translate(_GO_ESCAPES), json.dumps(text)[1:-1]}


def _base64_forms(secret: str) -> Iterator[str]:
    """The characters that depend on the secret alone, at each of the three places where it can start."""
    in_json = () if _PLAIN.fullmatch(secret) else _json_forms(secret)
    for form in {secret, *in_json}:
        data = form.encode(errors="replace")
        for offset, skipped in enumerate((0, 2, 3)):
            core = base64.b64encode(bytes(offset) + data)[skipped : (offset + len(data)) * 4 // 3].decode()
            yield core
            if "+" in core or "/" in core:
                yield core.translate(_URL_SAFE)


def _whole_base64(text: str, start: int, end: int, covered: int) -> tuple[int, int]:
    """The neighbouring characters hold bits of the secret too. Text before `covered` is hidden already."""
    if end <= covered:
        return start, end
    while start > covered and text[start - 1] in _BASE64_ALPHABET:
        start -= 1
    while end < len(text) and (text[end] in _BASE64_ALPHABET or text[end] == "="):
        end += 1
    return start, end
