"""SQLAlchemy's Session, which holds changes that no driver has seen yet. The driver finds what it has flushed."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from sqlalchemy import event

from nbgate.execution.drivers.hooks import around
from nbgate.execution.drivers.transactions.book import Link, link_of


def hook(module: Any, judge: object) -> None:
    """Link each session as it begins a transaction, which it does at the first change."""
    session = module.Session
    event.listen(session, "after_transaction_create", lambda session, _: _Link.of(session))
    event.listen(session, "after_commit", _committed)
    around(session, "rollback", _rolling_back)
    around(session, "close", _closing)
    session.__del__ = _dropped


class _Link(Link):
    is_a_session = True

    def is_open(self, session: Any) -> bool:
        return bool(session.in_transaction())

    def written(self, session: Any) -> str:
        changed = [*session.new, *session.deleted, *filter(session.is_modified, session.dirty)]
        kinds = sorted({type(one).__name__ for one in changed})
        return f"a change of {', '.join(kinds)} in a SQLAlchemy session" if kinds else ""

    def pending(self, session: Any) -> str:
        """Keep an earlier step's change on the books once it is flushed, since it is not committed even then."""
        return super().pending(session) or (next(iter(self.steps.values()), "") if self.is_open(session) else "")

    def roll_back(self, session: Any) -> None:
        if session.bind is not None and session.bind.dialect.is_async:
            session.expunge_all()  # It can be rolled back only by awaiting. Its driver's link does that part.
        else:
            session.rollback()


def _committed(session: Any) -> None:
    if (link := link_of(session)) and not session.in_nested_transaction():
        link.ended()


@contextlib.contextmanager
def _rolling_back(session: Any) -> Iterator[None]:
    if link := link_of(session):
        link.rolling_back(session)
    yield


@contextlib.contextmanager
def _closing(session: Any) -> Iterator[None]:
    if link := link_of(session):
        link.discarding(session, "the session was closed")
    yield


def _dropped(session: Any, link_of: Callable[[Any], Any] = link_of) -> None:  # The module's names may be gone by then.
    if link := link_of(session):
        link.discarding(session, "the session was dropped")
