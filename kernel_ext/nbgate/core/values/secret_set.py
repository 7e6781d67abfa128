"""A set of secrets, and putting markers in their place in a text or in a value's tree."""

import bisect
import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from nbgate.core.values import spellings, trees
from nbgate.core.values.secret_parts import SHORTEST, is_common, is_json, names_a_place
from nbgate.core.values.trees import Tree

_SHORTEST_LINE = 8
_MOST_SPELT_OUT = 200  # Secrets beyond these, as in a table of tokens, are found only as Python and JSON write them.
_LONGEST_HELD = 4096
_NESTED = ("map", "tuple", "set", "frozenset", "series", "path", "uuid")

Marker = Callable[[str, str], str]  # From a secret's name and value to what stands in its place.
AsRead = Callable[[str], str]  # From output to what its reader sees: the text without its colour codes.


def by_name(name: str, _: str) -> str:
    """Return the default marker, which shows only the secret's name."""
    return f"<secret {name}>"


class Span(NamedTuple):
    """A stretch of a text to mask."""

    start: int
    end: int
    secret: str
    is_whole: bool


class Sureness(Enum):
    """How sure it is that a text which holds a secret's characters holds the secret."""

    SURE = auto()
    COMMON = auto()  # It is a secret, and also a word or a number that turns up by itself, such as `postgres`.
    GUESSED = auto()  # It lay inside something secret, under no name that says so. It may be an id.


class Secret(NamedTuple):
    """What is known of a secret beside its value."""

    name: str
    sureness: Sureness


def texts_of(tree: Tree) -> list[str]:
    """Return every text in a tree, with its keys, its bytes, and its whole numbers of four digits or more."""
    found, waiting = [], [tree]
    while waiting:
        item = waiting.pop()
        if type(item) is str:
            found.append(item)
        elif type(item) is int and abs(item) > 999:
            found.append(str(item))
        elif type(item) is list:
            waiting += item
        elif type(item) is dict:
            match trees.tag_of(item):
                case None:
                    found += item
                    waiting += item.values()
                case "bytes":
                    found.append(trees.decode(item).decode("utf-8", "surrogateescape"))
                case "frame":
                    columns = [column for part in item["value"].values() for column in part]
                    waiting += [column.get(part) for column in columns for part in ("name", "values", "categories")]
                case tag if tag == "texts" or tag in _NESTED:
                    waiting.append(item["value"])
    return found


class SecretSet:
    """It is false while it holds none."""

    def __init__(self) -> None:
        self.secrets: dict[str, Secret] = {}  # By value: a rotated secret has two.
        self._secret_by_spelling: dict[str, str] = {}
        self._plain, self._plain_beginnings = spellings.Finder(), spellings.Beginnings()
        self._encoded, self._encoded_beginnings = spellings.Finder(), spellings.Beginnings()
        self._has_many = False

    def __bool__(self) -> bool:
        return bool(self.secrets)

    def add(self, name: str, secret: str, *, guessed: bool = False) -> None:
        """Mask this secret from now on. One that is shorter than SHORTEST is ignored."""
        if len(secret) < SHORTEST:
            return
        known = self.secrets.get(secret)
        if known is None or (known.sureness is Sureness.GUESSED and not guessed):
            sureness = Sureness.GUESSED if guessed else Sureness.SURE
            self.secrets[secret] = Secret(name, Sureness.COMMON if not guessed and is_common(secret) else sureness)
        if known is None:  # Another thread may be masking, so a spelling is looked for only once all else is there.
            self._spell_out(secret, ends=not (guessed and names_a_place(secret)))

    def add_in_bulk(self, name: str, secret: str, *, guessed: bool) -> None:
        """Do the same for one of what may be thousands."""
        if secret not in self.secrets and len(self.secrets) >= _MOST_SPELT_OUT:
            self._has_many, self.secrets[secret] = True, Secret(name, Sureness.GUESSED)
            for spelling in spellings.plain_spellings(secret):
                self._secret_by_spelling[spelling] = secret
                self._plain.add(spelling, ends=True)
        self.add(name, secret, guessed=guessed)

    def _spell_out(self, secret: str, *, ends: bool) -> None:
        whole = {secret.encode("utf-8", "surrogateescape").hex()}
        with_ends = spellings.escaped_spellings(secret)
        if is_json(secret) or not ends:  # Its lines and its ends may be ordinary.
            whole, with_ends = whole | with_ends, set()
        else:
            whole |= {line.strip() for line in secret.splitlines() if len(line.strip()) >= _SHORTEST_LINE}
        for spelling in (one for one in whole | with_ends if len(one) >= SHORTEST):
            self._secret_by_spelling.setdefault(spelling, secret)
            self._plain.add(spelling, ends=spelling in with_ends)
            self._plain_beginnings.add(spelling, ends=spelling in with_ends)
        for spelling in spellings.base64_spellings(secret):
            self._secret_by_spelling.setdefault(spelling, secret)
            self._encoded.add(spelling)
            self._encoded_beginnings.add(spelling)
        self._secret_by_spelling[secret] = secret

    def _matches(self, text: str) -> Iterator[Span]:
        for start, end, spelling in self._plain.matches(text):
            yield Span(start, end, self._secret_by_spelling[spelling], end - start == len(spelling))
        # `base64` wraps its lines.
        if encoded := list(self._encoded.matches(text.replace("\n", ""))):
            breaks = [found.start() - number for number, found in enumerate(re.finditer("\n", text))]
            for start, end, spelling in encoded:
                first, last = start + bisect.bisect(breaks, start), end + bisect.bisect(breaks, end - 1)
                yield Span(first, last, self._secret_by_spelling[spelling], True)

    def _spans(self, text: str, counts: Callable[[Span], bool] | None = None) -> list[Span]:
        """Return the stretches to mask, in order, with those that overlap made one. `counts` picks the matches."""
        matches = list(filter(counts, self._matches(text)))
        spans: list[Span] = []
        for span in sorted(self._not_exempt(text, matches), key=lambda one: (one.start, -one.end, not one.is_whole)):
            if not spans or span.start >= spans[-1].end:
                spans.append(span)
            elif span.end > spans[-1].end:
                spans[-1] = spans[-1]._replace(end=span.end, is_whole=False)
        return spans

    def _is_sure(self, span: Span) -> bool:
        return self.secrets[span.secret].sureness is Sureness.SURE

    def _not_exempt(self, text: str, matches: list[Span]) -> list[Span]:
        return matches

    def mask(self, text: str, marker: Marker = by_name) -> str:
        """Return the text with a marker in the place of each secret."""
        return self._marked(text, self._spans(text), marker) if self else text

    def mask_shown(self, text: str, as_read: AsRead) -> str:
        """Do the same for output. It loses its colours if they split a secret, as those of `grep --color` may."""
        masked = self.mask(text)
        if self and (plain := as_read(text)) != text and (masked_plain := self.mask(plain)) != as_read(masked):
            return masked_plain
        return masked

    def mask_name(self, name: str, marker: Marker = by_name) -> str:
        """Do the same for a key, a label or a path, by which something is found again.

        It stays as it is unless it surely holds a secret: a database may be called `postgres`, as a password may.
        """
        return self._marked(name, self._spans(name, self._is_sure), marker) if self else name

    def mask_address(self, address: str, *, places: bool) -> str:
        """Do the same for where a client points. It may well end as a secret URL does, so only whole secrets count.

        Without `places`, a secret that is itself a host or a URL stays.
        """

        def counts(span: Span) -> bool:
            is_a_place = "://" in span.secret or names_a_place(span.secret)
            is_a_word = self.secrets[span.secret].sureness is Sureness.COMMON
            return span.is_whole and not is_a_word and (places or not is_a_place)

        return self._marked(address, self._spans(address, counts), by_name) if self else address

    def _marked(self, text: str, spans: list[Span], marker: Marker) -> str:
        """Replace the spans. Each part and each spelling of a secret gets its own marker, so that a change shows."""
        pieces, at = [], 0
        for start, end, secret, _ in spans:
            pieces += [text[at:start], marker(self.secrets[secret].name, text[start:end])]
            at = end
        return "".join([*pieces, text[at:]])

    def safe_length(self, text: str) -> int:
        """Return how many characters of a stream can be masked now. The rest may be the start of a secret."""
        if not self:
            return len(text)
        at = len(text) - self._plain_beginnings.pending(text)
        if self._has_many:
            at = min(at, max(text.rfind("\n") + 1, len(text) - _LONGEST_HELD))
        if encoded := self._encoded_beginnings.pending(text.replace("\n", "")):
            start = len(text)
            while encoded:
                start -= 1
                if text[start] != "\n":
                    encoded -= 1
            at = min(at, start)
        if at in (0, len(text)):
            return at
        return next((span.start for span in self._spans(text) if span.start < at < span.end), at)

    def held_in(self, tree: Tree) -> set[str]:
        """Return the secrets that occur anywhere in a text or a value's tree."""
        return {span.secret for span in self._matches("\0".join(texts_of(tree)))} if self else set()

    def mask_data(self, tree: Tree, marker: Marker = by_name) -> Tree:
        """Return a value's tree with its texts masked. What a path can name is masked as by `mask_name`."""
        if not self:
            return tree
        texts = texts_of(tree)
        starts = sorted(span.start for span in self._matches("\0".join(texts)))
        if not starts:
            return tree
        suspects, at = set(), 0  # One search of all texts is much faster than one of each.
        for text in texts:
            if bisect.bisect(starts, at + len(text)) > bisect.bisect_left(starts, at):
                suspects.add(text)
            at += len(text) + 1
        return _TreeMasking(self, suspects, marker).masked(tree)


class _TreeMasking:
    """One pass over a tree. `suspects` are those of its texts that hold a secret."""

    def __init__(self, secrets: SecretSet, suspects: set[str], marker: Marker) -> None:
        self._secrets, self._suspects, self._marker = secrets, suspects, marker

    def _text(self, text: str, as_name: bool) -> str:
        return (self._secrets.mask_name if as_name else self._secrets.mask)(text, self._marker)

    def masked(self, tree: Tree, as_name: bool = False) -> Tree:
        if isinstance(tree, str):
            return self._text(tree, as_name) if tree in self._suspects else tree
        if type(tree) is int and str(tree) in self._secrets.secrets:
            marked = self._text(str(tree), as_name=True)
            return tree if marked == str(tree) else marked
        if isinstance(tree, list):
            return [self.masked(item, as_name) for item in tree]
        if not isinstance(tree, dict):
            return tree
        if tag := trees.tag_of(tree):
            return self._tagged(tag, tree, as_name)
        return {self.masked(key, as_name=True): self.masked(item) for key, item in tree.items()}

    def _tagged(self, tag: str, tree: Tree, as_name: bool) -> Tree:
        value = tree["value"]
        match tag:
            case "bytes":
                text = trees.decode(tree).decode("utf-8", "surrogateescape")
                return trees.encode(self.masked(text, as_name).encode("utf-8", "surrogateescape"))
            case "texts" if value[1] in self._suspects:
                cells = self._cells(value[1].split(value[0]), as_name)
                fits = not any(value[0] in cell for cell in cells)
                return trees.tagged(tag, [value[0], value[0].join(cells)]) if fits else cells
            case "frame":
                return trees.tagged(tag, {part: self._columns(one, part == "index") for part, one in value.items()})
            case "map":
                return trees.tagged(tag, [[self.masked(key, as_name=True), self.masked(item)] for key, item in value])
            case "set" | "frozenset":
                return trees.tagged(tag, self.masked(value, as_name=True))
            case "uuid":
                marked = self.masked(value, as_name=True)
                return tree if marked == value else marked
        return trees.tagged(tag, self.masked(value, as_name)) if tag in _NESTED else tree

    def _cells(self, cells: list[str], as_name: bool) -> Any:
        if as_name:
            return list(self._secrets.mask_data(trees.tagged("set", cells), self._marker)["value"])
        return self._secrets.mask_data(cells, self._marker)

    def _columns(self, columns: list[Tree], as_name: bool) -> list[Tree]:
        return [{**column, "values": self.masked(column["values"], as_name)} for column in columns]
