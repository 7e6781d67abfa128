"""The connections that a kernel's cells have used, and the steps whose writes on them are not committed."""

import contextlib
import gc
import logging
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, ClassVar
from weakref import WeakSet

from nbgate.execution.drivers.judging import OWN_TRAFFIC, called_from
from nbgate.execution.guard import Guard
from nbgate.execution.patching import patched

_LINK = "_nbgate_link"
# A rollback that one of these functions of a pool makes is no decision of the runbook's.
_POOLS = ("sqlalchemy", "psycopg", "pymysql", "dbutils", "contextlib", "nbgate.execution")
_GIVING_BACK = ("close", "putconn", "_putconn", "_reset_connection", "_finalize_fairy", "_reset", "reset")
_log = logging.getLogger(__name__)


class Link:
    """What is kept for one connection, on it. A subclass knows its library. It holds no reference to the connection."""

    # It stands on other connections, keeps objects in memory, and is not told when one of those is changed.
    is_a_session: ClassVar[bool] = False

    def __init__(self, book: "Book") -> None:
        self.book, self._pid = book, os.getpid()
        self.steps: dict[str, str] = {}  # The steps that ended with a write in the open transaction, and what it was.
        self.untouched = False  # It held a write before the running step, which has not used it.

    @classmethod
    def of(cls, connection: Any) -> Any:
        """Return the connection's link, which it gets when a cell first uses it. nbgate's own connections get none."""
        link: Any = getattr(connection, _LINK, False)
        if link is False and Book.running is not None:
            link = None if called_from(*OWN_TRAFFIC) else cls(Book.running)
            setattr(connection, _LINK, link)
            if link:
                link.book.connections.add(connection)
        if link:
            link.untouched = False
        return link or None

    def is_open(self, connection: Any) -> bool:
        """Tell whether a transaction is open."""
        raise NotImplementedError

    def written(self, connection: Any) -> str:
        """Describe what the open transaction has written, as in "a write to orders (SQLite)", or return ""."""
        raise NotImplementedError

    def has_failed(self, connection: Any) -> bool:
        """Tell whether the open transaction can only be rolled back."""
        return False

    def roll_back(self, connection: Any) -> None:
        raise NotImplementedError

    def ended(self) -> None:
        """Note that the transaction is over, and that nothing of it is owed."""
        self.steps, self.untouched = {}, False

    def pending(self, connection: Any) -> str:
        """Return `written`. If the connection cannot say, what was known last still holds."""
        try:
            return self.written(connection) if self._pid == os.getpid() and self.is_open(connection) else ""
        except Exception as error:
            _log.debug("a connection does not say what it has written: %s", str(error))
            return next(iter(self.steps.values()), "")

    def discarding(self, connection: Any, how: str) -> None:
        """Note that the transaction is about to be lost. While an error is being handled, that is the usual way out."""
        own = None if self.untouched or self.book.is_handling_an_error() else self.book.step
        if (own is not None or self.steps) and (what := self.pending(connection)):
            self.lose(how, {} if own is None else {own: what})
            if own is not None and not (self.steps or self.is_a_session):
                self.book.maybe_trials.add(own)
        self.ended()

    def rolling_back(self, connection: Any) -> None:
        """Note a call of `rollback()`, which a pool may have made."""
        if _is_given_back():
            self.discarding(connection, "its connection was closed or went back to its pool")
        else:
            self.rolled_back()

    def rolled_back(self) -> None:
        """Note the runbook's own rollback. It loses an earlier step's write, unless a step means it."""
        if self.book.step is None or self.book.is_handling_an_error():
            self.lose("a later cell rolled it back")
        else:
            self.book.taken_back |= self.steps
        self.ended()

    def lose(self, how: str, more: dict[str, str] | None = None) -> None:
        for step, what in ((more or {}) | self.steps).items():
            self.book.lost.setdefault(step, f"{what} was never committed: {how}")


def link_of(connection: Any) -> Any:
    """Return the connection's link, if it has one."""
    return getattr(connection, _LINK, None)


@contextlib.contextmanager
def around_rollback(connection: Any) -> Iterator[None]:
    """Note a call of a connection's `rollback()`, which the block makes."""
    if link := link_of(connection):
        link.rolling_back(connection)
    yield


def _is_given_back() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and (module := str(frame.f_globals.get("__name__"))).startswith(_POOLS):
        if frame.f_code.co_name in _GIVING_BACK and not module.startswith("nbgate"):
            return True
        frame = frame.f_back
    return False


class Book:
    """One kernel's connections. A runbook that uses no database leaves it empty."""

    running: ClassVar["Book | None"] = None  # That of the cell that is running.

    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        self.connections: WeakSet[Any] = WeakSet()
        self.step: str | None = None  # The name of the running cell, if it may change something.
        self.lost: dict[str, str] = {}  # By step: what became of a write that can no longer be committed.
        self.maybe_trials: set[str] = set()  # Those of them that lost it themselves, before any verification saw it.
        self.taken_back: dict[str, str] = {}  # By earlier step: the write that the last step has rolled back.
        self._outer_error: BaseException | None = None

    @contextlib.contextmanager
    def during(self, step: str | None, *, strict: bool) -> Iterator[None]:
        """Link the connections that the block uses. `step` answers for what they lose meanwhile.

        Unless `strict`, it does not answer for a write that it finds and leaves alone.
        """
        if step is not None and not strict:
            self.taken_back = {}
            for link, connection in self._links():
                link.untouched = not link.is_a_session and bool(link.pending(connection))
        with patched(Book, running=self), patched(self, step=step, _outer_error=sys.exception()):
            yield

    def is_handling_an_error(self) -> bool:
        """Tell whether the cell is. nbgate itself may have started it while handling one."""
        return sys.exception() not in (None, self._outer_error)

    def _links(self) -> list[tuple[Link, Any]]:
        links = [(link_of(connection), connection) for connection in list(self.connections)]
        return sorted(links, key=lambda pair: not pair[0].is_a_session)

    def after(self, step: str, *, strict: bool) -> str:
        """Look at each connection as a step ends. Returns what it has left uncommitted or lost, or "".

        `strict` also counts a transaction that has failed, since nobody can ask what that had written.
        """
        for link, connection in self._links():
            if link.untouched and link.is_open(connection):
                continue
            what = link.pending(connection)
            if not what and strict and link.has_failed(connection):
                what = "a transaction in which a statement failed"
            if what:
                link.steps[step] = what
            else:
                link.ended()
        return self.uncommitted().get(step, "")

    def uncommitted(self) -> dict[str, str]:
        """Return each step with a write that is not committed, and a clause that says so."""
        found: dict[str, str] = {}
        for link, connection in self._links():
            if link.steps and not link.is_open(connection):
                link.ended()
            found |= {step: f"{what} is not committed" for step, what in link.steps.items()}
        return found | self.lost

    def doubts(self, step: str, *, proved: bool) -> list[str]:
        """Return what a verified step has discarded and may have meant to. Each completes "Step ID: ".

        A step that is `proved` without the write that it lost owes that no longer.
        """
        found = [f"it rolled back {what}, which step {name} had made" for name, what in self.taken_back.items()]
        if proved and step in self.maybe_trials and step in self.lost:
            found.append(self.lost.pop(step))
        return found

    def roll_back(self, *, only_of: str | None = None) -> str:
        """End every open transaction, since one that has only read holds locks too. Returns what that undid, or "".

        With `only_of`, nothing is ended while another step than that has a write that may yet be committed.
        """
        if only_of is not None and any(link.steps.keys() - {only_of} for link, _ in self._links()):
            return ""
        undone, stuck = self._roll_back_each()
        if stuck:
            gc.collect()  # What a thread has left behind can be closed by nobody else.
        held = []
        for link, connection in self._links():
            if link in stuck:
                held.append(stuck[link])
                self.connections.discard(connection)
                setattr(connection, _LINK, None)  # No later step answers for it.
        said = [f"nbgate rolled back {what}." for what in dict.fromkeys(undone) if what and what not in held]
        said += [f"nbgate could not roll back {what}, which holds its locks until the kernel ends." for what in held]
        return " ".join(said)

    def _roll_back_each(self) -> tuple[list[str], dict[Link, str]]:
        """Return what each connection had written, and which of those that had are still as they were."""
        found = [(link, connection, link.pending(connection)) for link, connection in self._links()]
        stuck = {}
        for link, connection, what in found:
            link.lose("it was rolled back")
            link.ended()
            try:
                if link.is_open(connection):
                    link.roll_back(connection)
            except Exception as error:
                _log.debug("a connection cannot be rolled back: %s", str(error))
                if what:
                    stuck[link] = what
        return [what for _, _, what in found], stuck
