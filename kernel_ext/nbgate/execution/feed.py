"""The feed: a file through which a kernel passes its cells' masked output to the runner, as it comes.

The kernel only ever appends, so a runner that is slow, suspended or gone cannot hold a step up. The feed is for
watching. The record takes its outputs from the ledger.
"""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import msgspec

from nbgate.core.canonical import well_formed
from nbgate.core.limits import LIMITS
from nbgate.core.model.records import Role, StepStatus
from nbgate.core.run.machine import Run
from nbgate.core.runbook.items import item_id
from nbgate.core.runbook.plan import PlanCell

_DRAFT_SECONDS = 0.1
_FLOOD_SECONDS = 0.5  # Once a cell has printed all that a notebook keeps, its latest lines are passed on this often.


class _Record(msgspec.Struct, frozen=True, tag=True, array_like=True):
    pass


class Source(_Record, frozen=True):
    """The cell whose output follows. `turn` places it among the run's progress lines."""

    run: str
    turn: int
    cell: int
    label: str

    @classmethod
    def of(cls, run: Run, cell: PlanCell) -> "Source":
        if not cell.name:
            label = f"cell {cell.number}"
        elif cell.role is Role.STEP:
            label = cell.name
        else:
            label = f"{cell.role} {cell.name}"
        if cell.item and cell.role is Role.CHECK:  # The names of an item's other cells hold its label.
            label = item_id(label, cell.item.label)
        return cls(run.id, turns_taken(run), cell.number, label)


class Printed(_Record, frozen=True):
    """Output, with its redrawn lines resolved. A `\\r` says that what follows replaces the line's start."""

    text: str


class Draft(_Record, frozen=True):
    """How a line that is being redrawn looks now, such as a program's own progress bar."""

    text: str


class LeftOut(_Record, frozen=True):
    """Stands for a stretch of a flood."""

    characters: int


class RollingBack(_Record, frozen=True):
    """An automatic rollback begins, as this run. Its kernel writes to the same feed."""

    run: str


class RollbackEnded(_Record, frozen=True):
    """That rollback has ended. `problem` says why it is not done, if it is not."""

    problem: str


Record = Source | Printed | Draft | LeftOut | RollingBack | RollbackEnded


def turns_taken(run: Run) -> int:
    """Count the starts and the ends of a run's steps. Each has a progress line."""
    turns = 2 * len(run.started)
    return turns - 1 if run.current and run.current.status in (StepStatus.RUNNING, StepStatus.RAN) else turns


class FeedWriter:
    """The kernel's end. Give it only masked text. It is not thread-safe, and it never raises."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None
        with contextlib.suppress(OSError):
            self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
        self._source: Source | None = None
        self._announced = False
        self._passed: Counter[int] = Counter()  # Characters, by cell. A step's items share one.
        self._backlog, self._left_out, self._draft = "", 0, ""
        self._flushed_at = self._drafted_at = 0.0

    def begin(self, source: Source) -> None:
        """Take what comes next as the output of this cell."""
        self.flush()
        self._source, self._announced = source, False

    def text(self, text: str) -> None:
        if not (text and self._source):
            return
        self._draft, room = "", LIMITS.output_head_chars - self._passed[self._source.cell]
        if head := text[:room]:
            self._passed[self._source.cell] += len(head)
            self._output(Printed(well_formed(head)))
        backlog = self._backlog + text[room:]
        self._backlog = backlog[-LIMITS.shown_chars :]
        self._left_out += len(backlog) - len(self._backlog)

    def draft(self, text: str) -> None:
        text = text[: LIMITS.shown_chars // 10]
        if self._source and text and text != self._draft and not self._backlog:
            self._draft = text
            self._output(Draft(well_formed(text)))

    def traceback(self, text: str) -> None:
        """Add the error of the cell that ran last. It comes after the line of the step that it has ended."""
        if source := self._source:
            self.begin(msgspec.structs.replace(source, turn=source.turn + source.turn % 2))
            self.text(text)
            self.flush()

    def tick(self, draft: Callable[[], str]) -> None:
        """Pass on what is due. `draft` returns the line that is being redrawn, or ""."""
        now = time.monotonic()
        if now - self._flushed_at > _FLOOD_SECONDS:
            self.flush()
        if now - self._drafted_at > _DRAFT_SECONDS:
            self._drafted_at = now
            self.draft(draft())

    def flush(self) -> None:
        """Pass on the latest lines of a flood."""
        backlog, self._backlog, self._flushed_at = self._backlog, "", time.monotonic()
        if self._left_out:
            torn = backlog.find("\n", 0, -1) + 1
            self._output(LeftOut(self._left_out + torn))
            backlog, self._left_out = backlog[torn:], 0
        if backlog:
            self._output(Printed(well_formed(backlog)))

    def tell(self, news: RollingBack | RollbackEnded) -> None:
        """Add a record that is no cell's output."""
        self.flush()
        self._source = None
        self._append(news)

    def _output(self, record: Record) -> None:
        if self._source and not self._announced:
            self._announced = True
            self._append(self._source)
        self._append(record)

    def _append(self, record: Record) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError, UnicodeError):  # A full disk costs the view, and not the step.
                os.write(self._descriptor, msgspec.json.encode(record) + b"\n")

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


class FeedReader:
    """The runner's end, which makes the file. It can go on reading after the file is removed."""

    def __init__(self, path: Path) -> None:
        self._file = os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600), "rb", buffering=0)
        self._unfinished = b""
        self._decoder = msgspec.json.Decoder(Record)

    def read(self) -> list[Record]:
        """Return the records that have been added."""
        *lines, self._unfinished = (self._unfinished + self._file.readall()).split(b"\n")
        records = []
        for line in lines:
            with contextlib.suppress(msgspec.DecodeError, UnicodeError):  # A full disk has torn it.
                records.append(self._decoder.decode(line))
        return records

    def close(self) -> None:
        self._file.close()
