"""Text on its way out of a cell: made the same for every frontend, and kept within bounds."""

import hashlib
import re

from nbgate.core.canonical import well_formed
from nbgate.core.limits import LIMITS
from nbgate.core.values.masking import Masker
from nbgate.core.values.secret_files import has_a_sign
from nbgate.core.values.secret_output import may_end_in_a_secret
from nbgate.core.values.secret_set import SecretSet
from nbgate_widgets.escapes import strip_escapes

_CONTROL = re.compile(r"[\r\x08]")
_OPEN_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]{0,40}|[()])?\Z")
_LONGEST_HELD = 64 * 1024
_MOST_SEARCHED = 1_000_000  # Characters of one stream. The search costs far more than printing does.
_COST_OF_A_SEARCH = 50  # In characters, however short its text is.
_LONGEST_LOGIN = 4096  # A secret with its name.
_LONGEST_NAME = 200


class Terminal:
    """Applies carriage returns and backspaces, because each frontend has its own way with them.

    What was sent cannot be taken back. If its line is then redrawn, `again` and the line's last state follow it.
    """

    def __init__(self, again: str = "\n") -> None:
        self._again = again
        self._held = ""  # A line that is being redrawn.
        self._mid_line = False

    def feed(self, text: str) -> str:
        text, self._held = self._held + well_formed(text), ""
        if _CONTROL.search(text):
            *lines, last = text.split("\n")
            text = "".join(self._line(line) + "\n" for line in lines)
            if lines:
                self._mid_line = False
            if _CONTROL.search(last) and len(last) < _LONGEST_HELD:
                self._held = last[max(last.rstrip("\r").rfind("\r"), 0) :]
            else:
                text += self._line(last)
        self._mid_line = not text.endswith("\n") if text else self._mid_line
        return text

    @property
    def draft(self) -> str:
        """The line that is being redrawn, as it looks now."""
        return Terminal()._line(self._held)

    def flush(self) -> str:
        held, self._held = self._held, ""
        return self._line(held) if held else ""

    def _line(self, line: str) -> str:
        _, redrawn, last = line.rstrip("\r").rpartition("\r")
        if "\b" in last:
            kept: list[str] = []
            for char in last:
                if char != "\b":
                    kept.append(char)
                elif kept:
                    kept.pop()
            last = "".join(kept)
        below, self._mid_line = bool(redrawn and self._mid_line), False
        return self._again + last if below else last


class Lookout:
    """Teaches the masker the evident secrets in a stream, as in `DB_PASSWORD=...`, before it lets them through."""

    def __init__(self, masker: Masker) -> None:
        self._masker, self._room = masker, _MOST_SEARCHED
        self._line = ""  # The end of what has gone through of the current line.
        self._held = ""  # A last word that may be half of a secret.

    def feed(self, text: str, *, final: bool = False) -> str:
        text, self._held = self._held + text, ""
        if self._room <= 0 or not text:
            return text
        self._room -= len(text)
        if has_a_sign(_as_read(self._line + text)):
            line = (self._line + text[-_LONGEST_LOGIN:]).rpartition("\n")[2]
            if not (final or text[-1].isspace()) and may_end_in_a_secret(_as_read(line)):
                word = text[-_LONGEST_LOGIN:].split()[-1]
                if len(word) < _LONGEST_LOGIN:
                    text, self._held = text[: -len(word)], word
            if text:
                self._room -= _COST_OF_A_SEARCH
                self._masker.learn_printed(_as_read(self._line + text[:_MOST_SEARCHED]))
        self._line = (self._line + text[-_LONGEST_NAME:]).rpartition("\n")[2][-_LONGEST_NAME:]
        return text


def _as_read(text: str) -> str:
    return strip_escapes(text) if "\x1b" in text else text


class Filter:
    """One stream's way out: redrawn lines are resolved, and secrets masked, also across writes.

    Text that is to be `shown` loses its terminal sequences on the way to a reader. So a secret is also looked for
    without them, since `grep --color` may have coloured a part of it.
    """

    def __init__(
        self, masker: SecretSet, *, shown: bool = True, again: str = "\n", lookout: Lookout | None = None
    ) -> None:
        self._terminal, self._masker, self._held, self._shown = Terminal(again), masker, "", shown
        self._lookout = lookout

    def feed(self, text: str) -> str:
        text = self._terminal.feed(text)
        text = self._held + (self._lookout.feed(text) if self._lookout else text)
        safe = self._safe_length(text)
        self._held = text[safe:]
        return self._masked(text[:safe])

    @property
    def draft(self) -> str:
        """The line that is being redrawn, masked, and without what may be the start of a secret."""
        if not (line := self._terminal.draft):
            return ""
        text = _OPEN_SEQUENCE.sub("", self._held + line)
        if self._masker:
            plain = strip_escapes(text)
            safe = self._masker.safe_length(plain)
            text = self._masked(text) if safe == len(plain) else self._masker.mask(plain[:safe])
        return text.rpartition("\n")[2]

    def flush(self) -> str:
        text = self._terminal.flush()
        text, self._held = self._held + (self._lookout.feed(text, final=True) if self._lookout else text), ""
        return self._masked(text)

    def _has_sequences(self, text: str) -> bool:
        return self._shown and bool(self._masker) and "\x1b" in text

    def _safe_length(self, text: str) -> int:
        if not self._has_sequences(text):
            return self._masker.safe_length(text)
        whole = _OPEN_SEQUENCE.sub("", text)
        plain = strip_escapes(whole)
        if not (pending := plain[self._masker.safe_length(plain) :]):
            return self._masker.safe_length(whole)
        held = "\n".join(text.split("\n")[-pending.count("\n") - 1 :])  # No sequence spans lines.
        return self._masker.safe_length(text[: -len(held)] if len(held) < _LONGEST_HELD else whole)

    def _masked(self, text: str) -> str:
        return self._masker.mask_shown(text, strip_escapes) if self._has_sequences(text) else self._masker.mask(text)


class Transcript:
    """A text of any length in bounded memory: its size, its digest, its start and its end."""

    def __init__(self) -> None:
        self.size = 0
        self.start = bytearray()
        self.tail = ""
        self._hash = hashlib.sha256()

    def add(self, text: str) -> None:
        data = text.encode()
        self.size += len(data)
        self._hash.update(data)
        self.start += data[: LIMITS.output_stored_bytes - len(self.start)]
        self.tail = (self.tail + text[-LIMITS.output_tail_chars :])[-LIMITS.output_tail_chars :]

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    @property
    def text(self) -> str:
        start = self.start.decode(errors="ignore")
        return start if self.size == len(self.start) else f"{start}\n…\n{self.tail}"
