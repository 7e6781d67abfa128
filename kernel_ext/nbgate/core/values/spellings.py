"""The ways in which programs commonly write a secret, and finding many of those in a text at once."""

import base64
import bisect
import html
import json
import re
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import quote, quote_plus

from nbgate.core.values.secret_parts import SHORTEST

SHORTEST_END = 12  # Of a secret that was cut short, as pandas does to a long value.
# The signs that are not escaped: by urllib, by a strict encoder, by JavaScript, by SQLAlchemy, and in a login.
_LEFT_IN_A_URL = ("/", "", "!*'()", " +", "!$&'*+,;=()", "$&+,;=")

Match = tuple[int, int, str]  # Start, end and spelling.


def plain_spellings(secret: str) -> set[str]:
    """Return the secret as it is, and as Python and JSON would escape it."""
    return {secret} if secret.isascii() and secret.isalnum() else {secret, repr(secret)[1:-1], json.dumps(secret)[1:-1]}


def escaped_spellings(secret: str) -> set[str]:
    """Return the secret as it is, and as Python, HTML, JSON, a shell and a URL would escape it."""
    data = secret.encode("utf-8", "surrogateescape")
    found = plain_spellings(secret) | {
        secret.replace("\r\n", "\n"),
        repr(f'{secret}"')[1:-2],
        repr(data)[2:-1],
        html.escape(secret),
        html.escape(secret, quote=False),
        json.dumps(secret, ensure_ascii=False)[1:-1],
        secret.replace("'", "'\\''"),
        secret.replace("'", "'\"'\"'"),
        re.sub(r'(["$`\\])', r"\\\1", secret),
        re.sub(r"""([ '"\\|&;()<>!{}*\[?\]^$`,]|^[~#])""", r"\\\1", secret),  # As bash's `printf %q` does.
    }
    for encoded in (quote_plus(data), *(quote(data, safe=safe) for safe in _LEFT_IN_A_URL)):
        found |= {encoded, re.sub("%[0-9A-F]{2}", lambda escape: escape[0].lower(), encoded)}
    return found


def base64_spellings(secret: str) -> set[str]:
    """Return the forms that the secret can take in base64.

    Inside a longer text it can start at three offsets, and its edges then depend on its neighbours.
    """
    data, found = secret.encode("utf-8", "surrogateescape"), set()
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        for offset, skipped in enumerate((0, 2, 3)):
            whole = encode(b"\0" * offset + data).decode()
            found |= {whole[skipped:], whole[skipped : (offset + len(data)) * 8 // 6]}
    return {one for one in found if len(one) > SHORTEST}


def _shared_length(spelling: str, text: str) -> int:
    """Return how many leading characters the two have in common."""
    if text.startswith(spelling):
        return len(spelling)
    return next(
        (at for at, (ours, theirs) in enumerate(zip(spelling, text, strict=False)) if ours != theirs), len(text)
    )


def _closest(spellings: list[str], text: str) -> tuple[int, str]:
    """Return the one of these sorted spellings that starts most like the text, after the length of what they share."""
    at = bisect.bisect(spellings, text)
    return max((_shared_length(one, text), one) for one in spellings[max(at - 1, 0) : at + 1])


class Finder:
    """A set of spellings. Adding one costs the same however many there are, and so does a search, beyond a few hundred.

    Each is filed under an anchor: its first 12 characters, and for one whose ends count also its last 12.
    """

    def __init__(self) -> None:
        self._whole: dict[str, list[str]] = {}
        self._heads: dict[str, list[str]] = {}
        self._tails: dict[str, list[str]] = {}  # Each spelling is reversed.
        self._anchors: set[str] = set()
        self._starts: set[str] = set()  # Of the anchors.
        self._lengths: set[int] = set()  # Of the anchors.
        self._longest = 0  # Of the spellings whose ends count.

    def add(self, spelling: str, *, ends: bool = False) -> None:
        """Find this spelling from now on. With `ends`, also its start or its end alone."""
        anchors = [spelling[:SHORTEST_END]]
        if ends and len(spelling) > SHORTEST_END:
            anchors.append(spelling[-SHORTEST_END:])
            bisect.insort(self._heads.setdefault(anchors[0], []), spelling)
            bisect.insort(self._tails.setdefault(anchors[1], []), spelling[::-1])
            self._longest = max(self._longest, len(spelling))
        else:
            self._whole.setdefault(anchors[0], []).append(spelling)
        for anchor in anchors:
            self._anchors.add(anchor)
            self._starts.add(anchor[:SHORTEST])
            self._lengths.add(len(anchor))

    def _places(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield each place of an anchor, by whichever costs less: a search for each, or a look at each position."""
        anchors = self._anchors  # Another thread may add one meanwhile, so loops go over copies.
        if len(anchors) * (len(text) + 100) < 200 * len(text):
            for anchor in [anchor for anchor in tuple(anchors) if anchor in text]:
                at = -1
                while (at := text.find(anchor, at + 1)) >= 0:
                    yield at, anchor
            return
        starts = self._starts
        for at in [at for at in range(len(text) - SHORTEST + 1) if text[at : at + SHORTEST] in starts]:
            for length in tuple(self._lengths):
                if at + length <= len(text) and text[at : at + length] in anchors:
                    yield at, text[at : at + length]

    def matches(self, text: str) -> Iterator[Match]:
        """Yield each stretch of the text that is a spelling or one of its ends, in no order. They may overlap."""
        for at, anchor in self._places(text):
            for spelling in self._whole.get(anchor, ()):
                if text.startswith(spelling, at):
                    yield at, at + len(spelling), spelling
            if anchor in self._heads:
                length, spelling = _closest(self._heads[anchor], text[at : at + self._longest])
                yield at, at + length, spelling
            if anchor in self._tails:
                end = at + SHORTEST_END
                length, spelling = _closest(self._tails[anchor], text[max(end - self._longest, 0) : end][::-1])
                yield end - length, end, spelling[::-1]


class Beginnings:
    """Tells where a stream's last characters may be the beginning of a spelling, or of one's end."""

    def __init__(self) -> None:
        self._whole: list[str] = []
        self._with_ends: list[str] = []

    def add(self, spelling: str, *, ends: bool = False) -> None:
        self._whole.append(spelling)
        if ends and len(spelling) > SHORTEST_END:
            self._with_ends.append(spelling)
        vars(self).pop("_joined", None)

    @cached_property
    def _joined(self) -> str:
        """All spellings, each after a zero and short of its last character."""
        return "".join(f"\0{one[:-1]}" for one in self._whole)

    def pending(self, text: str) -> int:
        """Return how many of the text's last characters may grow into a match."""
        starts, most = self._joined, 1
        while most <= len(text) and text[-most:] in starts:
            most *= 2
        longest = bisect.bisect_left(range(1, min(most, len(text) + 1)), True, key=lambda n: text[-n:] not in starts)
        rests = (text[-length:] for length in range(longest, 0, -1))
        return len(next((rest for rest in rests if f"\0{rest}" in starts or self._may_be_an_end(rest)), ""))

    def _may_be_an_end(self, rest: str) -> bool:
        return any(0 <= one.find(rest, 0, -1) <= len(one) - SHORTEST_END for one in self._with_ends)
