"""What passes between nbgate's own runner and the kernel that it starts."""

import os

import msgspec

from nbgate.core.errors import BadInput, LedgerError, LedgerLost, NbgateError, Reason, Refused, UnsupportedVersion
from nbgate.core.wording import PLAIN, WayOn, Wording

LAUNCH_VARIABLE = "NBGATE_HANDOFF"
REPLY_KEY = "nbgate"  # In a cell's error reply: the `ErrorReport`.
_KINDS = {kind.__name__: kind for kind in (BadInput, Refused, LedgerError, LedgerLost, UnsupportedVersion)}


class LaunchOptions(msgspec.Struct, frozen=True):
    """Tells the kernel which run to open, and how to conduct it."""

    run: str
    opened: str  # The blob of the opening event.
    plan_only: bool = False
    wait: float = 0
    ask_again: bool = False
    tied: bool = False  # A notebook or the panel has started it.
    fail: str = ""  # The step that a rehearsal fails once its body has run.
    started_in: str = ""  # The folder from which the runner looked for the policy.
    wording: Wording = PLAIN
    log: str = ""  # The file for the kernel's log, if there is to be one.
    feed: str = ""  # The file for live output. Unless its path is absolute, it lies beside the connection file.


def take_launch_options() -> LaunchOptions | None:
    """Take the options out of the environment, so that a kernel which a step starts does not find them."""
    text = os.environ.pop(LAUNCH_VARIABLE, "")
    return msgspec.json.decode(text, type=LaunchOptions) if text else None


class ErrorReport(msgspec.Struct, frozen=True):
    """The error that ended a cell, as data, so that the runner need not read its text."""

    name: str
    reason: str
    code: str = ""
    ways_on: tuple[WayOn, ...] = ()

    @classmethod
    def of(cls, error: NbgateError) -> "ErrorReport":
        return cls(type(error).__name__, error.reason, code=error.code, ways_on=error.ways_on)

    def as_error(self) -> NbgateError | None:
        """Return the error again, or None if it is not one of nbgate's."""
        kind = _KINDS.get(self.name)
        if kind is None:
            return None
        code = next((one for one in Reason if one == self.code), None)
        return kind(self.reason, *self.ways_on, code=code)
