"""Builds the redacted diff tree of two values. No node holds a secret, so no renderer can leak one."""

from typing import Any

from reviewer.analysis.embedded import parse_embedded
from reviewer.analysis.encoded import decoded
from reviewer.analysis.marks import ABSENT, PENDING, Mask, Secret, canonical, equal, revealed
from reviewer.analysis.matching import is_set, match_elements, match_lines, name_of, out_of_order
from reviewer.analysis.review import SENSITIVE, UNKNOWN, Kind, Node, Op
from reviewer.analysis.scrubber import Scrubber
from reviewer.analysis.text import quoted, visible, visible_lines
from reviewer.wording import shortened

_MAX_EMBEDDED_DOCUMENTS = 2  # JSON in a string in JSON in a string
_LINE_FEED_IN_SECRET = "\0line feed"


class Differ:
    """`trace` collects the real changed leaves, secrets included, for the caller to hash and throw away."""

    def __init__(self, scrubber: Scrubber) -> None:
        self.scrubber = scrubber
        self.trace: list[Any] = []
        self.met_secret = False  # whether a changed value held an unmarked copy of a secret
        self._documents = 0  # how many JSON strings enclose the value at hand

    def redacted(self, value: Any) -> Any:
        """Plain values with every secret replaced."""
        kind = type(value)
        if kind is str:
            return self.scrubber.scrub(value)
        if kind is list:
            return [self.redacted(item) for item in value]
        if kind is dict:
            result: dict[str, Any] = {}
            for key, item in value.items():
                shown = self.scrubber.scrub(key)
                result[f"{shown} #{len(result)}" if shown in result else shown] = self.redacted(item)
            return result
        if kind is Secret:
            return SENSITIVE
        if value is PENDING:
            return UNKNOWN
        if kind is bool or value is None:
            return value
        return value if self.scrubber.scrub(text := str(value)) is text else SENSITIVE

    def display(self, value: Any) -> str:
        """A value on one line."""
        if value is PENDING:
            return UNKNOWN
        shown = self.scrubber.scrub(value) if type(value) is str else self.redacted(value)
        if type(shown) is str:
            return shown if shown == SENSITIVE else quoted(shown)
        return visible(canonical(shown).decode())

    def node(self, key: Any, label: str, old: Any, new: Any, forces: Mask = None) -> Node:
        """`key` is the real name or position behind `label`; `forces` marks what forces a replacement."""
        if not self._documents:  # only inside JSON is null a value of its own
            if old is None and new is not None and new is not ABSENT:
                old = ABSENT
            elif new is None and old is not None and old is not ABSENT:
                new = ABSENT
        op: Op = "add" if old is ABSENT else "remove" if new is ABSENT else "change"
        kind = type(old if new is ABSENT else new)
        node = None
        if op != "change" or type(old) is kind:
            if kind is dict or kind is list:
                node = self._container(key, label, op, old, new, forces)
            elif kind is str:
                node = self._string(key, label, op, old, new)
        if node is None:
            node = self._leaf(key, label, op, old, new)
        if forces and node.op != "same" and not any(map(forces_replacement, node.children or ())):
            node.forces_replacement = True
        return node

    def _leaf(self, key: Any, label: str, op: Op, old: Any, new: Any) -> Node:
        note = ""
        hidden = type(old) is Secret or type(new) is Secret
        if hidden and op == "change":
            was, now = (type(side) is Secret and side.marked for side in (old, new))
            if was != now and revealed(new) is not PENDING:
                note = "becomes sensitive" if now else "is no longer marked sensitive"
        if op == "change" and equal(old, new):
            if not note:
                shown = SENSITIVE if hidden else self.display(new)
                return Node(label, "same", None, shown, sensitive=SENSITIVE in shown)
            note += "; the value is unchanged"
        unknown = revealed(new) is PENDING
        self.trace.append((key, None if unknown else old, new, note))
        before = None if old is ABSENT else SENSITIVE if hidden else self.display(old)
        after = None if new is ABSENT else SENSITIVE if hidden else self.display(new)
        sensitive = SENSITIVE in (before or "") or SENSITIVE in (after or "")
        self.met_secret |= sensitive and not hidden
        return Node(label, op, before, after, sensitive=sensitive, unknown=unknown, note=note)

    def _container(self, key: Any, label: str, op: Op, old: Any, new: Any, forces: Mask) -> Node | None:
        is_object = type(old) is dict or type(new) is dict
        old, new = (({} if is_object else []) if side is ABSENT else side for side in (old, new))
        if not old and not new:
            return None
        start = len(self.trace)
        self.trace.append((key, op, is_object))
        inner = forces if type(forces) is dict else {}
        note = ""
        if is_object:
            children = self._members(old, new, inner, skip_nulls=op != "change" and not self._documents)
        else:
            children, note = self._elements(old, new, inner)
            if not note and is_set(key, old, new):
                for child in children:
                    child.in_set = True
        node = self._parent(start, label, op, "object" if is_object else "list", children, note)
        if not children:  # a block with nothing set
            node.kind, node.children = "value", None
            node.before, node.after = ("{}", None) if op == "remove" else (None, "{}")
        return node

    def _parent(self, start: int, label: str, op: Op, kind: Kind, children: list[Node], note: str = "") -> Node:
        if op == "change" and len(self.trace) == start + 1:
            del self.trace[start:]
            op = "same"
        else:
            self.trace.append(None)
        return Node(label, op, kind=kind, children=children, note=note)

    def _members(self, old: dict[str, Any], new: dict[str, Any], forces: Mask, *, skip_nulls: bool) -> list[Node]:
        children = []
        for key in sorted(old.keys() | new.keys()):
            was, now = old.get(key, ABSENT), new.get(key, ABSENT)
            if skip_nulls and (was is None or now is None):
                self.trace.append((key,))
            else:
                label = self.scrubber.clean(key) or '""'
                self.met_secret |= SENSITIVE in label
                children.append(self.node(key, label, was, now, forces.get(key)))
        return children

    def _elements(self, old: list[Any], new: list[Any], forces: Mask) -> tuple[list[Node], str]:
        pairs = match_elements(old, new)
        moved = out_of_order(pairs) if len(pairs) > 1 else set()
        rows: list[tuple[int, int | None]] = [(index, None) for index in sorted({*range(len(old))} - {*pairs.values()})]
        rows = sorted([*rows, *((index, index) for index in range(len(new)))], key=lambda row: row[0])
        children = []
        for index, new_index in rows:
            old_index = index if new_index is None else pairs.get(index)
            was = ABSENT if old_index is None else old[old_index]
            now = ABSENT if new_index is None else new[index]
            name = self._name(was, now)
            label = f"[{index}: {shortened(self.scrubber.clean(name), 40)}]" if name else f"[{index}]"
            child = self.node((index, name), label, was, now, forces.get(index))
            if new_index in moved:
                self.trace.append((old_index, new_index))
                child.note = "; ".join(filter(None, [child.note, f"moved from [{old_index}]"]))
            children.append(child)
        if not moved:
            return children, ""
        unchanged = sum(child.op == "same" for child in children)
        if unchanged == len(children):
            return children, "only the order changes"
        return children, f"the other {unchanged} only moved" if unchanged > 1 else "the order changes too"

    @staticmethod
    def _name(old: Any, new: Any) -> str | None:
        """An element's name, unless it changes: the other side may hold it as a secret."""
        if old is ABSENT or new is ABSENT:
            return name_of(old) or name_of(new)
        return name if (name := name_of(new)) == name_of(old) else None

    def _string(self, key: Any, label: str, op: Op, old: Any, new: Any) -> Node | None:
        if old == new:
            return None
        sample = old if new is ABSENT else new
        if sample.lstrip()[:1] in ("{", "[") and (node := self._document(key, label, old, new)):
            return node
        if node := self._encoded_text(key, label, op, old, new):
            return node
        if "\n" in sample or (op == "change" and "\n" in old):
            return self._text(key, label, op, old, new)
        return None

    def _encoded_text(self, key: Any, label: str, op: Op, old: Any, new: Any) -> Node | None:
        """Compares the text inside base64. The encoded form is left out, since it would give scrubbed secrets away."""
        was, now = (None if side is ABSENT else decoded(side) for side in (old, new))
        found = now or was
        if not found or any(side is not ABSENT and self.scrubber.holds_verbatim(side) for side in (old, new)):
            return None
        self.trace.append((key, was and was.encoding, now and now.encoding))
        if was and now and was.text == now.text:
            self.trace.append((old, new))
            return Node(label, "change", kind="text", children=[], note="only the encoding changes, not the text in it")
        texts = (side.text if side else plain for side, plain in ((was, old), (now, new)))
        node = self._text(key, label, op, *texts, even_one_line=True)
        assert node
        whose = "" if op != "change" or (was and now) else "the old value is " if was else "the new value is "
        node.op, node.note = op, "; ".join(filter(None, [f"{whose}decoded from {found.encoding}", node.note]))
        return node

    def _document(self, key: Any, label: str, old: Any, new: Any) -> Node | None:
        if self._documents >= _MAX_EMBEDDED_DOCUMENTS:
            return None
        was, now = (ABSENT if side is ABSENT or side == "" else self._parsed(side) for side in (old, new))
        if was is None or now is None or not (was and now):
            return None
        start = len(self.trace)
        self.trace.append((key, old is ABSENT, new is ABSENT))
        self._documents += 1
        node = self.node(key, label, was, now)
        self._documents -= 1
        if node.op == "same":
            self.trace[start:] = [(key, old, new)]
            node.op, node.note = "change", "formatting only: the JSON means the same"
        node.kind = "json"
        return node

    def _parsed(self, text: str) -> Any:
        """None unless the text is JSON whose secrets each lie within one string, where they will be found again."""
        value = parse_embedded(text)
        scrubbed = self.scrubber.scrub(text)
        if value is not None and scrubbed is not text and parse_embedded(scrubbed) != self.redacted(value):
            return None
        return value

    def _text(self, key: Any, label: str, op: Op, old: Any, new: Any, *, even_one_line: bool = False) -> Node | None:
        (old_real, old_shown), (new_real, new_shown) = self._lines(old), self._lines(new)
        if len(old_real) < 2 and len(new_real) < 2 and not even_one_line:
            return None
        if all(lines[-1] == "" for lines in (old_real, new_real) if lines):
            old_real, new_real = old_real[:-1], new_real[:-1]
        start = len(self.trace)
        self.trace.append((key, op, "text", op != "change" and (old if new is ABSENT else new)))
        children = []
        for i, j in match_lines(old_real, new_real):
            if j is None:
                assert i is not None
                self.trace.append((i, old_real[i], None))
                line = Node(str(i + 1), "remove", old_shown[i], None, "line")
            else:
                if i is None:
                    self.trace.append((j, None, new_real[j]))
                line = Node(str(j + 1), "add" if i is None else "same", None, new_shown[j], "line")
            line.sensitive = SENSITIVE in (line.before or line.after or "")
            self.met_secret |= line.sensitive
            children.append(line)
        spacing_only = op == "change" and old.split() == new.split()
        return self._parent(start, label, op, "text", children, "whitespace only" if spacing_only else "")

    def _lines(self, text: Any) -> tuple[list[str], list[str]]:
        """The real lines and those to show. A secret that spans lines counts as part of one."""
        if text is ABSENT:
            return [], []
        real, shown, position = [], [], 0
        for start, end in self.scrubber.spans(text):
            real += [text[position:start], text[start:end].replace("\n", _LINE_FEED_IN_SECRET)]
            shown += [text[position:start], SENSITIVE]
            position = end
        rest = text[position:]
        return "".join([*real, rest]).split("\n"), visible_lines("".join([*shown, rest])).split("\n")


def forces_replacement(node: Node) -> bool:
    return node.forces_replacement or any(map(forces_replacement, node.children or ()))
