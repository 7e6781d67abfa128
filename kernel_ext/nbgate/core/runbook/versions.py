"""What differs between the versions of the contract.

A rule is listed here if it could refuse or stop an honest runbook that an earlier release ran. All other rules hold
for every version.
"""

from enum import Enum

VERSIONS = (1, 2)
NEWEST = VERSIONS[-1]


class Strict(Enum):
    """A rule, with the version from which it holds and what it does, as `lint` says it to an older runbook."""

    ITERATORS = 2, "a step that reads an iterator is refused, since nobody can see what it will yield"
    OBJECTS = 2, "other data inside a local object, closure or module is drift, and not only an open item"
    TARGET = 2, "another target or environment variable than the approved one is drift, and not only an open item"
    COMPANIONS = 2, "a step's grant binds its verifications' code, and an automatic rollback's variables and target"
    CONFINED = 2, "the system keeps a read-only cell's programs from writing, and database clients only read"
    TRAFFIC = 2, "Python's database, HTTP and cloud calls are judged by what they really send"
    IMPORTS = 2, "what a local module writes while it is imported counts as the cell's"
    DENIED_TWINS = 2, "other spellings of the denied commands, such as `oc delete project`, are denied too"
    COMMITS = 2, "a database write that is left uncommitted fails its step, and not only the close"
    CAUGHT = 2, "a check fails if it catches the error of a command, or one that skips an assert, and goes on"
    THREADS = 2, "an error that nobody reads, in a thread or a task of a step, fails that step"
    PROOF = 2, "a step that moves nothing in its footprint needs a review, unless its verification was seen to fail"
    STEADY = 2, "a snapshot or a preview that differs each time it is read stops the run before anyone is asked"
    UNDONE = 2, "a rollback needs a review if a `--before fails` verification still passes"
    DROPPED = 2, "a resume that drops every step that was left needs a review, since nobody approves that"

    def __init__(self, since: int, summary: str) -> None:
        self.since, self.summary = since, summary


def added_after(version: int) -> list[Strict]:
    """Return the rules that an upgrade from this version would bring."""
    return [rule for rule in Strict if rule.since > version]
