"""Lists the parts of a secret that get copied, and the ways in which each may be written."""

import base64
import json
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

from reviewer.analysis.encoded import decoded

SECRET_NAME = re.compile(
    r"(?:password|passwd|passphrase|secret|token|credentials?|connection_?string|"
    r"(?:private|secret|access|api|account|master|shared)_?key(?:_pem|_openssh)?|secret_string)$",
    re.IGNORECASE,
)
URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")

_END_LENGTH = 10
_PLAIN = re.compile(r"[\w.~-]*", re.ASCII)
_TOKEN = re.compile(r"[\w+/=.~-]{20,}", re.ASCII)
_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_KEY_MATERIAL = re.compile(r"^[ \t]*+([\w+/=-]{20,}+)[ \t\r]*$", re.MULTILINE | re.ASCII)
_VARIABLE_LINE = re.compile(
    r"""^[ \t]*+(?:export )?(?P<assignment>[A-Za-z_]\w*+=["']?(?P<value>[^\r\n"']++)[^\r\n]*+)""", re.MULTILINE
)
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]++)["']?\s*[=:]\s*(?:"((?:[^"\\\n]|\\.)++)"|'?([^\s"';,&]+))""")
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_URL_SAFE = str.maketrans("+/", "-_")


def parts_of(secret: str) -> Iterator[str]:
    """What gets copied out of a longer secret: a telling line, the password of a URL or of a document."""
    if content := decoded(secret):
        yield content.text
        yield from parts_of(content.text)
    if "\n" in secret:
        yield from _KEY_MATERIAL.findall(secret)
        for line in _VARIABLE_LINE.finditer(secret):
            yield line["assignment"]
            if _looks_random(line["value"]):
                yield line["value"]
    if ":" in secret or "=" in secret:
        yield from URL_PASSWORD.findall(secret)
        for name, in_quotes, bare in _ASSIGNMENT.findall(secret.replace('\\"', '"')):
            if SECRET_NAME.search(name):
                yield in_quotes or bare


def ends_of_tokens(secret: str) -> Iterator[str]:
    """The first and last characters of a random token, by which it is still known once a message is cut short."""
    if _TOKEN.fullmatch(token := secret.strip()):
        yield from filter(_looks_random, (token[:_END_LENGTH], token[-_END_LENGTH:]))


def _looks_random(text: str) -> bool:
    """Words and names keep to one kind of character for longer."""
    runs = _RUN.findall(text)
    return " " not in text and len(runs) >= 4 and sum(map(len, runs)) < 3.5 * len(runs)


def escaped_forms(secret: str) -> set[str]:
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


def base64_forms(secret: str) -> Iterator[str]:
    """The characters that depend on the secret alone, at each of the three places where it can start."""
    in_json = () if _PLAIN.fullmatch(secret) else _json_forms(secret)
    for form in {secret, *in_json}:
        data = form.encode(errors="replace")
        for offset, skipped in enumerate((0, 2, 3)):
            core = base64.b64encode(bytes(offset) + data)[skipped : (offset + len(data)) * 4 // 3].decode()
            yield core
            if "+" in core or "/" in core:
                yield core.translate(_URL_SAFE)
