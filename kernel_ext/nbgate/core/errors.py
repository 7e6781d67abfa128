"""Errors that people are meant to read, and the exit codes."""

import difflib
from collections.abc import Iterable
from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAULT = 1
    BAD_INPUT = 2
    WAITING = 10
    REFUSED = 11
    STOPPED = 12
    BLOCKED = 13
    NEEDS_REVIEW = 14
    PARTIAL = 15
    ALTERED = 20
    UNTRUSTED = 21


class NbgateError(Exception):
    """The root of every error that is shown without a traceback. `ways_on` are the commands to try next."""

    exit = Exit.FAULT

    def __init__(self, reason: str, *ways_on: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.ways_on = ways_on

    def __str__(self) -> str:
        return "\n".join([self.reason, *(f"Next: {way}" for way in self.ways_on)])


class BadInput(NbgateError):
    """A runbook, parameter, file or command line is wrong."""

    exit = Exit.BAD_INPUT


class Refused(NbgateError):
    """The gate said no, and what was refused did not run."""

    exit = Exit.REFUSED


class RuleBroken(Refused):
    """An event that the state machine does not admit."""


class LedgerError(Refused):
    """The ledger cannot be read or written."""


class LedgerLost(LedgerError):
    """The ledger went away after a step had started."""

    exit = Exit.BLOCKED


class Altered(NbgateError):
    """A stored record is not what was written."""

    exit = Exit.ALTERED


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error: the nearest choice, else all of them."""
    known = list(choices)
    near = difflib.get_close_matches(word, known, n=1)
    if near:
        return f" Did you mean {near[0]}?"
    return f" Known: {', '.join(known)}." if known else ""
