"""Text on its way out of a cell: made the same for every frontend, and kept within bounds."""

import hashlib
import re

from nbgate.core.canonical import well_formed
from nbgate.core.limits import LIMITS
from nbgate.core.values.secret_set import SecretSet
from nbgate_widgets.escapes import strip_escapes

_CONTROL = re.compile(r"[\r\x08]")
_OPEN_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]{0,40}|[()])?\Z")
_LONGEST_HELD = 64 * 1024


class Terminal:
    """Applies carriage returns and backspaces, because each frontend has its own way with them."""

    def __init__(self) -> None:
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
        # What was sent cannot be taken back, so the line's last state goes below it.
        below, self._mid_line = bool(redrawn and self._mid_line), False
        return f"\n{last}" if below else last


class Filter:
    """One stream's way out: redrawn lines are resolved, and secrets masked, also across writes.

    Text that is to be `shown` loses its terminal sequences on the way to a reader. So a secret is also looked for
    without them, since `grep --color` may have coloured a part of it.
    """

    def __init__(self, masker: SecretSet, *, shown: bool = True) -> None:
        self._terminal, self._masker, self._held, self._shown = Terminal(), masker, "", shown

    def feed(self, text: str) -> str:
        text = self._held + self._terminal.feed(text)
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
        text, self._held = self._held + self._terminal.flush(), ""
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
        masked = self._masker.mask(text)
        if self._has_sequences(text) and (plain := self._masker.mask(strip_escapes(text))) != strip_escapes(masked):
            return plain
        return masked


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
