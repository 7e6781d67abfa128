"""Taking secrets out of text, in the spellings that programs commonly give them."""

import base64
import html
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

import msgspec

from nbgate.core.values import trees
from nbgate.core.values.secret_parts import SHORTEST

_SHORTEST_PART = 8
_SHORTEST_END = 12  # Of a secret that was cut short, as pandas does to a long value.
# The fields of events that hold free text. The others are names and digests, which must stay whole.
_TEXT_FIELDS = {
    "text",
    "detail",
    "output",
    "command",
    "message",
    "diff",
    "violations",
    "notes",
    "source",
    "reason",
    "outcome",
    "evidence",
}

Record = TypeVar("Record")
Marker = Callable[[str, str], str]  # From a secret's name and value to what stands in its place.


def by_name(name: str, _: str) -> str:
    """Return the default marker, which shows only the secret's name."""
    return f"<secret {name}>"


def _spellings(secret: str) -> Iterator[str]:
    """Yield the secret as it is, and as Python, HTML, JSON, a shell and a URL would escape it."""
    yield from (secret, secret.replace("\r\n", "\n"))
    data = secret.encode("utf-8", "surrogateescape")
    yield from (
        repr(secret)[1:-1],
        repr(f'{secret}"')[1:-2],
        repr(data)[2:-1],
        html.escape(secret),
        html.escape(secret, quote=False),
    )
    yield from (json.dumps(secret, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False))
    yield from (secret.replace("'", "'\\''"), secret.replace("'", "'\"'\"'"), re.sub(r'(["$`\\])', r"\\\1", secret))
    for encoded in (quote(data), quote(data, safe=""), quote_plus(data), quote(data, safe="!*'()")):
        yield from (encoded, re.sub("%[0-9A-F]{2}", lambda escape: escape[0].lower(), encoded))


def _base64_spellings(secret: str) -> Iterator[str]:
    """Yield the forms that the secret can take in base64.

    Inside a longer text it can start at three offsets, and its edges then depend on its neighbours.
    """
    data = secret.encode("utf-8", "surrogateescape")
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        for offset, skipped in enumerate((0, 2, 3)):
            whole = encode(b"\0" * offset + data).decode()
            yield from (whole[skipped:], whole[skipped : (offset + len(data)) * 8 // 6])


def _common_prefix_length(whole: str, part: str) -> int:
    """Return how many leading characters the two have in common."""
    return next((at for at, char in enumerate(part) if char != whole[at]), len(part))


def _partial_matches(spelling: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield each span of the text that holds the start or the end of the spelling."""
    head, tail = spelling[:_SHORTEST_END], spelling[-_SHORTEST_END:]
    at = text.find(head)
    while at >= 0:
        yield at, at + _common_prefix_length(spelling, text[at : at + len(spelling)])
        at = text.find(head, at + 1)
    at = text.find(tail)
    while at >= 0:
        end = at + _SHORTEST_END
        yield end - _common_prefix_length(spelling[::-1], text[max(end - len(spelling), 0) : end][::-1]), end
        at = text.find(tail, at + 1)


def _pending_partial_start(spelling: str, text: str) -> int:
    """Return the position from which the text's last characters may grow into a partial match of the spelling."""
    found = len(text)
    for at in reversed(range(len(text))):
        position = spelling.find(text[at:], 0, -1)
        if position < 0:
            break
        if position <= len(spelling) - _SHORTEST_END:
            found = at
    return found


class Masker:
    """The secrets known so far, and the means to replace them in text, data, outputs and records.

    It is false while it knows none.
    """

    def __init__(self) -> None:
        self.secrets: dict[str, str] = {}  # From value to name: a rotated secret has two values.
        self._secret_by_spelling: dict[str, str] = {}  # From spelling to value.
        self._long_spellings: dict[str, str] = {}  # The spellings whose ends are masked too.
        self._base64_forms: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def __bool__(self) -> bool:
        return bool(self.secrets)

    def add(self, name: str, secret: str) -> None:
        """Mask this secret from now on. One that is shorter than SHORTEST is ignored."""
        if secret in self.secrets or len(secret) < SHORTEST:
            return
        self.secrets[secret] = name
        encoded = {spelling for spelling in _base64_spellings(secret) if len(spelling) > SHORTEST}
        self._base64_forms |= encoded
        self._long_spellings |= {one: secret for one in _spellings(secret) if len(one) > _SHORTEST_END}
        lines = [line.strip() for line in secret.splitlines() if len(line.strip()) >= _SHORTEST_PART]
        in_hex = secret.encode("utf-8", "surrogateescape").hex()
        self._secret_by_spelling |= dict.fromkeys([*_spellings(secret), *lines, in_hex, *encoded], secret)
        longest_first = sorted(self._secret_by_spelling, key=len, reverse=True)
        # `base64` wraps its lines.
        parts = (
            "\n?".join(map(re.escape, one)) if one in self._base64_forms else re.escape(one) for one in longest_first
        )
        self._pattern = re.compile("|".join(parts))

    def _secret_of(self, spelling: str) -> str:
        return self._secret_by_spelling.get(spelling) or self._secret_by_spelling[spelling.replace("\n", "")]

    def mask(self, text: str, marker: Marker = by_name) -> str:
        """Return the text with a marker in the place of each secret."""
        if self._pattern is None:
            return text
        pieces, at = [], 0
        for start, end, name, value in self._spans(text):
            pieces += [text[at:start], marker(name, value)]
            at = end
        return "".join([*pieces, text[at:]])

    def _spans(self, text: str) -> list[tuple[int, int, str, str]]:
        """Return the start, end, name and value of each stretch to mask.

        The value of a partial match is the matched text, so that two different parts get different markers.
        """
        assert self._pattern is not None
        whole = [(*found.span(), self._secret_of(found[0]), True) for found in self._pattern.finditer(text)]
        cut = [
            (*span, secret, False)
            for one, secret in self._long_spellings.items()
            for span in _partial_matches(one, text)
        ]
        spans: list[tuple[int, int, str, str]] = []
        for start, end, secret, is_whole in sorted(whole + cut, key=lambda span: (span[0], -span[1])):
            if not spans or start >= spans[-1][1]:
                spans.append((start, end, self.secrets[secret], secret if is_whole else text[start:end]))
            elif end > spans[-1][1]:
                first, _, name, _ = spans[-1]
                spans[-1] = (first, end, name, "")
        return [(start, end, name, value or text[start:end]) for start, end, name, value in spans]

    def safe_length(self, text: str) -> int:
        """Return how many characters of a stream can be masked now. The rest may be the start of a secret."""
        if self._pattern is None:
            return len(text)
        at = min([self._pending_start(text), *(_pending_partial_start(one, text) for one in self._long_spellings)])
        if at == len(text):
            return at
        return next((start for start, end, _, _ in self._spans(text) if start < at < end), at)

    def _pending_start(self, text: str) -> int:
        """Return the position from which the text's last characters may grow into a whole spelling."""
        window = max(len(text) - 2 * max(map(len, self._secret_by_spelling)), 0)
        starts = {spelling[0] for spelling in self._secret_by_spelling}
        for at in range(window, len(text)):
            if text[at] in starts:
                rest, unwrapped = text[at:], text[at:].replace("\n", "")
                begun = (
                    one
                    for one in self._secret_by_spelling
                    if one.startswith(unwrapped if one in self._base64_forms else rest)
                )
                if any(len(one) > len(unwrapped if one in self._base64_forms else rest) for one in begun):
                    return at
        return len(text)

    def mask_data(self, data: Any, marker: Marker = by_name) -> Any:
        """Return JSON-like data, or a value's tree, with its texts masked."""
        if not self:
            return data
        if isinstance(data, str):
            return self.mask(data, marker)
        if isinstance(data, list):
            return [self.mask_data(item, marker) for item in data]
        if not isinstance(data, dict):
            return data
        if trees.tag_of(data) == "bytes":
            text = trees.decode(data).decode("utf-8", "surrogateescape")
            return trees.encode(self.mask(text, marker).encode("utf-8", "surrogateescape"))
        if trees.tag_of(data) == "texts":
            separator, joined = data["value"]
            cells = self.mask_data(joined.split(separator), marker)
            fits = not any(separator in cell for cell in cells)
            return trees.tagged("texts", [separator, separator.join(cells)]) if fits else cells
        if trees.tag_of(data) == "frame":
            parts = {
                part: [{**column, "values": self.mask_data(column["values"], marker)} for column in columns]
                for part, columns in data["value"].items()
            }
            return trees.tagged("frame", parts)
        if tag := trees.tag_of(data):
            nested = tag in ("map", "tuple", "set", "frozenset", "series", "path")
            return trees.tagged(tag, self.mask_data(data["value"], marker)) if nested else data
        return {self.mask_data(key, marker): self.mask_data(item, marker) for key, item in data.items()}

    def mask_output(self, content: dict[str, Any]) -> dict[str, Any]:
        """Return a Jupyter message's content with its texts masked.

        Its keys and images are left alone, since they are not text that a secret was put into.
        """
        masked: dict[str, Any] = {
            key: self.mask_data(content[key]) for key in ("evalue", "traceback", "metadata") if key in content
        }
        if isinstance(content.get("data"), dict):
            binary = ("image/png", "image/jpeg", "image/gif", "application/pdf")
            masked["data"] = {m: v if m in binary else self.mask_data(v) for m, v in content["data"].items()}
        return content | masked

    def mask_record(self, record: Record, *, text: bool = False) -> Record:
        """Return the record with its free-text fields masked. `text` says that the value is itself such a field."""
        if not self:
            return record
        masked: Any = record
        if isinstance(record, msgspec.Struct):
            fields = record.__struct_fields__
            changes = {name: self.mask_record(getattr(record, name), text=name in _TEXT_FIELDS) for name in fields}
            masked = msgspec.structs.replace(record, **changes)
        elif isinstance(record, tuple):
            masked = tuple(self.mask_record(item, text=text) for item in record)
        elif text and isinstance(record, str):
            masked = self.mask(record)
        return masked  # type: ignore[no-any-return]
