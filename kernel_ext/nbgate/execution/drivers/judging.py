"""Whose traffic is judged, and how a statement or a request becomes an effect."""

import atexit
import contextlib
import copy
import re
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace
from types import FrameType
from weakref import WeakKeyDictionary

from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import CHANGING
from nbgate.core.runbook.versions import Strict
from nbgate.core.tiers import UNKNOWN_WORD, Effect, Tier, http
from nbgate.core.tiers.sql import classify_sql
from nbgate.core.values.text import clip
from nbgate.execution.guard import Guard, on_watch

OWN_TRAFFIC = ("nbgate.ledger.", "IPython.core.history", "nbgate.execution.confinement.broker")
_LONGEST_BODY = 1_000_000
_FIRST_VALUE = re.compile(r"""['$]|(?<![\w"`])\d|(?<=[=(,])\s*"|--|/\*""")
_FIRST_MYSQL_VALUE = re.compile(_FIRST_VALUE.pattern + '|"')
# A part of a path that is words, a version or a small number. Any other may be a token, as a webhook's is.
_PLAIN_SEGMENT = re.compile(r"(?:[_.-]*[A-Z]?[a-z]{1,15}\d?(?![^\W_]))*|\d{1,6}")
_MAY_BE_DENIED = re.compile(r"(?i)\bdrop\b")
# The guard as it stood in the cell that started a task or a thread, which may outlive that cell.
_task_guard: ContextVar[Guard | None] = ContextVar("task_guard", default=None)
_thread_guards: WeakKeyDictionary[threading.Thread, Guard] = WeakKeyDictionary()


@contextlib.contextmanager
def following_background_work(guard: Guard) -> Iterator[None]:
    """Keep the running cell's permissions for the threads and tasks that the block starts. They hold between cells."""
    if not guard.enforces(Strict.TRAFFIC):
        yield
        return
    kept, before = copy.copy(guard), set(threading.enumerate())
    noted = _task_guard.set(kept)
    try:
        yield
    finally:
        _task_guard.reset(noted)
        _thread_guards.update(dict.fromkeys(set(threading.enumerate()) - before, kept))
        _AtExit.note(kept)


class _AtExit:
    """Judges what exit handlers send, such as a log's buffer, if no cell that may change something has run."""

    guard: Guard | None = None

    @classmethod
    def note(cls, guard: Guard) -> None:
        if cls.guard is None or not may_change(cls.guard):
            cls.guard = guard
        atexit.unregister(cls.put_up)
        atexit.register(cls.put_up)  # The handler that is registered last runs first.

    @classmethod
    def put_up(cls) -> None:
        if cls.guard and not may_change(cls.guard):
            _thread_guards[threading.current_thread()] = cls.guard


def called_from(*modules: str) -> bool:
    """Tell whether this thread is inside a module whose name starts with one of these."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not str(frame.f_globals.get("__name__")).startswith(modules):
        frame = frame.f_back
    return frame is not None


def _nearest_guard() -> Guard | None:
    return on_watch() or _task_guard.get() or _thread_guards.get(threading.current_thread())


def cell_guard() -> Guard | None:
    """Return the guard that judges what is being sent, or None if that is no traffic of a version 2 cell."""
    guard = _nearest_guard()
    return guard if guard and guard.enforces(Strict.TRAFFIC) and not called_from(*OWN_TRAFFIC) else None


def may_change(guard: Guard) -> bool:
    """Tell whether the running cell may change a service: it is a step or a rollback, or it has `--read-only`."""
    header = guard.header
    return header is None or header.role in CHANGING or (bool(header.read_only) and header.role is not Role.RECOVER)


def read_only_guard() -> Guard | None:
    """Return the cell's guard, if the cell may change nothing."""
    guard = _nearest_guard()
    return cell_guard() if guard and not may_change(guard) else None  # A step is spared the walk up the stack.


def guard_of_statement(text: str, program: str) -> Guard | None:
    """Return the cell's guard, if the cell may change nothing. In any other cell, refuse a denied statement."""
    guard = cell_guard()
    if guard is None or not may_change(guard):
        return guard
    if _MAY_BE_DENIED.search(text):  # A step may send megabytes of rows, which are not worth parsing.
        effect = classify_sql(text, program)
        if effect.tier is Tier.DENIED:
            judge_statement(guard, text, effect)
    return None


def judge_statement(guard: Guard, text: str, effect: Effect, *, server_guards: bool = False) -> None:
    """Judge SQL by its effect. One that is not known counts as a change, unless the server will refuse writes."""
    if effect.tier is Tier.UNKNOWN and not server_guards:
        effect = replace(effect, tier=Tier.T3, why=f"{effect.why}, and the server cannot be told to refuse writes here")
    if effect.tier >= Tier.T3:
        text = without_values(text, mysql=effect.program == "mysql")
        guard.judge([guard.rules.settle(replace(effect, text=text, writes=(), only_writes=False))])


def without_values(text: str, *, mysql: bool = False) -> str:
    """Return the start of a statement, up to its first value. Some drivers have filled the values in by now."""
    text = re.sub(r"\A(\s+|--[^\n]*|/\*.*?\*/)*", "", text[:2000], flags=re.DOTALL)
    if value := (_FIRST_MYSQL_VALUE if mysql else _FIRST_VALUE).search(text):
        text = text[: value.start()] + "…"
    return clip(" ".join(text.split()), 120)


def _without_tokens(url: str) -> str:
    """Return a URL without its password, its query, and each part of its path that may be a token."""
    parts = re.sub(r"(?<=//)[^/]*@", "", re.split(r"[?#;]", url)[0]).split("/")
    start = 3 if parts[0].endswith(":") else 1
    return clip(
        "/".join([*parts[:start], *(one if _PLAIN_SEGMENT.fullmatch(one) else "…" for one in parts[start:])]), 120
    )


def as_text(data: object) -> str:
    """Return a statement or a body as text, or UNKNOWN_WORD for a stream, which only its library may read."""
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data).decode(errors="replace")
    return data if isinstance(data, str) else UNKNOWN_WORD


class Judge:
    """What a hook is given. A method returns if the running cell may send this, and else stops the cell."""

    def sql(self, text: str, client: str = "SQL") -> None:
        """Judge SQL by its text. `client` names the dialect: `psql`, `mysql`, `sqlite3` or `clickhouse-client`."""
        if guard := guard_of_statement(text, client):
            judge_statement(guard, text, classify_sql(text, client))

    def http(self, method: str, url: str, body: object = None) -> None:
        """Judge an HTTP request."""
        if http.only_reads(method, "") or read_only_guard() is None:
            return
        if not http.only_reads(method, url, "" if body is None else as_text(body)[:_LONGEST_BODY]):
            self.change(f"{method.upper()} {_without_tokens(url)}", f"it sends a {method.upper()} request")

    def change(self, what: str, why: str) -> None:
        """Judge a call that changes something. Both texts go on the record, so they hold no values."""
        if guard := cell_guard():
            guard.judge([Effect(Tier.T3, what, why)])
