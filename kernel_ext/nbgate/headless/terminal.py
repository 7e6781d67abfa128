"""A run as it appears in a terminal or a log: nbgate's lines, the cells' output, and one line that is redrawn.

Output is never obeyed. Each of its lines stands behind a label, also where it wraps, and keeps nothing of its control
sequences but colours. So it cannot overwrite one of nbgate's lines, or pass for one.
"""

import contextlib
import os
import time
from typing import TextIO

from nbgate import logs
from nbgate.core.values.text import count
from nbgate.headless.outlet import Outlet, can_redraw, takes_colour, width
from nbgate_widgets.card import Tone, visible
from nbgate_widgets.escapes import keep_colours, strip_escapes
from nbgate_widgets.text import FAINT, TONE_CODES, paint
from nbgate_widgets.wrapping import columns_of, styles_after, wrapped

_ERASE = "\r\x1b[K"
_USUAL_WIDTH = 80
_UNFINISHED_SECONDS = 2  # Where nothing can be redrawn, a line that has no end yet is printed after this long.
_LONGEST_LINE = 64 * 1024
_REMEMBERED = 8_000


class Terminal:
    """Shows nbgate's lines on `own`, and the cells' on `output` unless that is None. No method waits but `settle`."""

    def __init__(self, own: TextIO, output: TextIO | None) -> None:
        self._own, self._output, self._outlet = own, output, Outlet()
        # Lines that reach the screen by another way, as through `| tee`, would run into the redrawn one.
        self.redraws = can_redraw(own) and can_redraw(output or own) and logs.destination() != logs.STANDARD_ERROR
        self._label = self._unfinished = self._draft = self._styles = self._drawn = self._recent = ""
        self._unfinished_since = 0.0
        self._skipped = 0  # Lines of output for which the reader was too slow.

    def say(self, text: str, ending: str = "", tone: Tone = Tone.PLAIN) -> None:
        """Print a line of nbgate's own, whose `ending` has the tone's colour."""
        self._end_line()
        self._own_up_to_skipping()
        ending = paint(visible(ending), TONE_CODES[tone]) if takes_colour(self._own) else visible(ending)
        self._write(self._own, f"{visible(text)}{ending}\n")

    def begin(self, label: str) -> None:
        """Take what comes next as the output of the cell with this label."""
        self._end_line()
        self._label, self._styles = visible(label.replace("\n", " ")), ""

    def output(self, text: str) -> None:
        *lines, rest = (line.rpartition("\r")[2] for line in (self._unfinished + text).split("\n"))
        if lines or not self._unfinished:
            self._unfinished_since = time.monotonic()
        self._unfinished, self._draft = rest, ""
        self._print(lines)
        if len(rest) > _LONGEST_LINE:
            self._end_line()

    def draft(self, text: str) -> None:
        """Show a line that the cell is redrawing, until more output comes."""
        self._draft = text.replace("\n", " ")

    def left_out(self, characters: int) -> None:
        """Mark the place of output that came too fast to be shown."""
        self._end_line()
        self._print([f"[nbgate: {count(characters, 'character')} left out here]"])

    def has_just_shown(self, output: str) -> bool:
        """Tell whether the last line of this output is among the last that were printed."""
        return output.strip().rpartition("\n")[2] in self._recent

    def refresh(self, status: str) -> None:
        """Redraw the last line: the output's unfinished one, or else `status`. Call it often."""
        if not self.redraws:
            if not self._draft and time.monotonic() - self._unfinished_since > _UNFINISHED_SECONDS:
                self._end_line()
            return
        if self._output and (unfinished := self._draft or self._unfinished):
            rows = self._rows(unfinished[:_REMEMBERED], self._output)
            line = rows[0] if self._draft else rows[-1]
        else:
            line = wrapped(visible(status.replace("\n", " ")), (width(self._own) or _USUAL_WIDTH) - 1)[0]
        if line != self._drawn and not self._outlet.is_full and _in_the_foreground(self._own):
            self._drawn = line
            self._outlet.write(self._own, _ERASE + line)

    def settle(self) -> None:
        """Finish the last line and wait until all is written, so that something else can be printed."""
        self._end_line()
        self._own_up_to_skipping()
        self._write(self._own, "")
        self._outlet.drain()

    def _end_line(self) -> None:
        unfinished, self._unfinished, self._draft = self._unfinished, "", ""
        if strip_escapes(unfinished):
            self._print([unfinished])

    def _print(self, lines: list[str]) -> None:
        if not (self._output and lines):
            return
        if self._outlet.is_full:
            self._skipped += len(lines)
            return
        self._own_up_to_skipping()
        rows = []
        for line in lines:
            rows += self._rows(line, self._output)
            self._styles = styles_after(self._styles + line)
        self._write(self._output, "\n".join([*rows, ""]))
        self._recent = "\n".join([self._recent, *lines])[-_REMEMBERED:]

    def _own_up_to_skipping(self) -> None:
        if skipped := self._skipped:
            self._skipped = 0
            self._write(self._own, f"Left out {count(skipped, 'line')} of output, since it was not read in time.\n")

    def _rows(self, line: str, stream: TextIO) -> list[str]:
        """Return a line of output as it is written: harmless, labelled and, on a terminal, wrapped."""
        if not stream.isatty():
            return [f"  {self._label} | {visible(strip_escapes(line))}"]
        columns = width(stream) or _USUAL_WIDTH
        label = self._label if columns_of(self._label) <= columns // 2 else f"…{self._label[-(columns // 4) :]}"
        gutter = f"  {label} {'│' if 'utf' in stream.encoding.lower() else '|'} "
        room = columns - columns_of(gutter) - 1
        if takes_colour(stream):
            return [paint(gutter, FAINT) + row for row in wrapped(keep_colours(self._styles + line), room)]
        return [gutter + row for row in wrapped(visible(strip_escapes(line)), room)]

    def _write(self, stream: TextIO, text: str) -> None:
        if self._drawn:
            self._drawn = ""
            self._outlet.write(self._own, _ERASE)
        if text:
            self._outlet.write(stream, text)


def _in_the_foreground(stream: TextIO) -> bool:
    """Tell whether the terminal's last line is this job's. In the background it is the shell's prompt."""
    with contextlib.suppress(OSError, ValueError):
        return os.tcgetpgrp(stream.fileno()) == os.getpgrp()
    return True
