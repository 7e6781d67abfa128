"""Errors that people are meant to read, their stable codes, and the exit codes."""

import difflib
from collections.abc import Iterable
from enum import IntEnum, StrEnum

from nbgate.core.wording import PLAIN, WayOn, Wording


class Exit(IntEnum):
    """The command's exit codes."""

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

    @property
    def reason(self) -> "Reason | None":
        """The `code` that goes with this exit code, where there is only one."""
        codes = {Exit.BAD_INPUT: Reason.BAD_INPUT, Exit.ALTERED: Reason.ALTERED, Exit.UNTRUSTED: Reason.UNTRUSTED}
        return codes.get(self)


class Reason(StrEnum):
    """Why something is not done, for programs: the `code` key of `--json`.

    The values are public and are stored, so none is ever changed. docs/cli.md says what each means.
    """

    FAULT = "fault"
    BAD_INPUT = "bad_input"
    INTERRUPTED = "interrupted"
    # A person is awaited.
    AWAITING_APPROVAL = "awaiting_approval"
    AWAITING_ATTESTATION = "awaiting_attestation"
    AWAITING_SIGNOFF = "awaiting_signoff"
    NEEDS_REVIEW = "needs_review"
    PAUSED = "paused"
    DRIFT = "drift"
    # The request, or the decision on it.
    REJECTED = "rejected"
    REVOKED = "revoked"
    EXPIRED = "expired"
    NOT_OPEN = "not_open"
    NOT_CONFIRMED = "not_confirmed"
    APPROVAL_NOT_COUNTED = "approval_not_counted"
    KEY_NEEDED = "key_needed"
    BAD_SIGNATURE = "bad_signature"
    # The policy and the ledger.
    AGAINST_POLICY = "against_policy"
    POLICY_NOT_PINNED = "policy_not_pinned"
    OUTSIDE_WINDOW = "outside_window"
    FROZEN = "frozen"
    CLOCK_SET_BACK = "clock_set_back"
    OTHER_LEDGER = "other_ledger"
    LEDGER_UNUSABLE = "ledger_unusable"
    LEDGER_LOST = "ledger_lost"
    # Other runs.
    LOCKED = "locked"
    UNRESOLVED_RUN = "unresolved_run"
    RUN_IS_LIVE = "run_is_live"
    TAKEN_OVER = "taken_over"
    # What was asked of this run.
    NOTHING_TO_DO = "nothing_to_do"
    RUNBOOK_CHANGED = "runbook_changed"
    PARAMETER_CHANGED = "parameter_changed"
    INPUT_CHANGED = "input_changed"
    AMENDMENT_REFUSED = "amendment_refused"
    VARIABLE_LOST = "variable_lost"
    RESUME_LIMIT = "resume_limit"
    IRREVERSIBLE = "irreversible"
    HAS_DEPENDANT = "has_dependant"
    NO_RUN = "no_run"
    RUN_CLOSED = "run_closed"
    NOT_IN_PLAN = "not_in_plan"
    OUT_OF_ORDER = "out_of_order"
    # What a cell tried to do.
    FORBIDDEN = "forbidden"
    UNSAFE_VALUE = "unsafe_value"
    OUTPUT_TOO_LARGE = "output_too_large"
    CANNOT_START = "cannot_start"
    UNSUPPORTED_VERSION = "unsupported_version"
    RULE_BROKEN = "rule_broken"
    REFUSED = "refused"  # By a run that was recorded before refusals had codes.
    # A failure.
    PRECONDITION_FAILED = "precondition_failed"
    CELL_FAILED = "cell_failed"
    STEP_FAILED = "step_failed"
    VERIFICATION_FAILED = "verification_failed"
    OUTSIDE_FOOTPRINT = "outside_footprint"
    NOT_RESTORED = "not_restored"
    OUTCOME_UNKNOWN = "outcome_unknown"
    HEALTH_REGRESSION = "health_regression"
    # A record.
    ALTERED = "altered"
    UNTRUSTED = "untrusted"
    CHECK_FAILED = "check_failed"


class NbgateError(Exception):
    """The root of every error that is shown without a traceback.

    `reason` is for people and `code` for programs. `ways_on` say what to try next.
    """

    exit = Exit.FAULT
    code = Reason.FAULT

    def __init__(self, reason: str, *ways_on: WayOn, code: Reason | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.ways_on = ways_on
        self.code = code or self.code

    def text(self, wording: Wording) -> str:
        return wording.with_next(self.reason, self.ways_on)

    def __str__(self) -> str:
        return self.text(PLAIN)


class BadInput(NbgateError):
    """A runbook, parameter, file or command line is wrong."""

    exit = Exit.BAD_INPUT
    code = Reason.BAD_INPUT


class Refused(NbgateError):
    """The gate said no, and what was refused did not run. Each use names its own `code`, which a test checks."""

    exit = Exit.REFUSED
    code = Reason.REFUSED


class RuleBroken(Refused):
    """An event that the state machine does not admit."""

    code = Reason.RULE_BROKEN


class LedgerError(Refused):
    """The ledger cannot be read or written."""

    code = Reason.LEDGER_UNUSABLE


class LedgerLost(LedgerError):
    """The ledger went away after a step had started."""

    exit = Exit.BLOCKED
    code = Reason.LEDGER_LOST


class UnsupportedVersion(Refused):
    """A Jupyter library lacks something that nbgate relies on."""

    code = Reason.UNSUPPORTED_VERSION


class Altered(NbgateError):
    """A stored record is not what was written."""

    exit = Exit.ALTERED
    code = Reason.ALTERED


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence to append to an error: the nearest choice, else all of them."""
    known = list(choices)
    near = difflib.get_close_matches(word, known, n=1)
    if near:
        return f" Did you mean {near[0]}?"
    return f" Known: {', '.join(known)}." if known else ""
