"""What a journal records. All of it is stored, so an event or a field is never removed or renamed."""

from datetime import datetime
from enum import StrEnum

from nbgate.core.model.records import (
    NOT_PROVED,
    Asker,
    Brief,
    Candidate,
    Correction,
    Disposition,
    HealthOutline,
    Move,
    Obligation,
    Place,
    Progress,
    Reading,
    Record,
    Request,
    Requirement,
    Result,
    Route,
    RunKind,
    Slot,
    StepOutline,
    StepStatus,
)
from nbgate.core.wording import WayOn


class Tagged(Record, frozen=True, tag=str.lower):
    """An event. It is stored with its class's name, in lower case, as its `type`."""


# A request has a journal of its own, since it outlives the run that filed it. Each run that meets the
# request copies these four events, so that the run's journal stands alone.


class Requested(Tagged, frozen=True):
    """A request is filed."""

    request: Request


class Verdict(StrEnum):
    """What a person can decide about a request."""

    APPROVED = "approved"
    REJECTED = "rejected"
    REVOKED = "revoked"


class Decided(Tagged, frozen=True):
    """A person approves, rejects or revokes a request."""

    request: str
    verdict: Verdict
    by: str
    at: datetime
    via: str
    reason: str = ""
    shown: str = ""  # The card, as text.
    conditions: tuple[str, ...] = ()  # Checks that must pass afresh at each reservation.
    under: str = ""  # The request whose conditional grant this decision carries out.
    signature: str = ""


class Claimed(Tagged, frozen=True):
    """A run takes a grant for itself. No other run can spend it after this."""

    request: str
    run: str


class Ending(StrEnum):
    """The ways in which a request ends without being denied."""

    SPENT = "spent"
    FROZEN = "frozen"
    DRIFTED = "void after drift"
    REPLACED = "replaced"
    RELEASED = "released"

    @property
    def description(self) -> str:
        """The ending in words for a message. A bare "frozen" would be taken for `nbgate freeze`."""
        return "frozen after a failure" if self is Ending.FROZEN else self.value


class Ended(Tagged, frozen=True):
    """A request can no longer be approved or spent."""

    request: str
    how: Ending


class Attested(Tagged, frozen=True):
    """A person vouches for an obligation, or says that a health check's failure is unrelated."""

    id: str
    by: str
    at: datetime
    reason: str = ""
    run: str = ""  # The run that it was given to.
    signature: str = ""
    accepts: bool = False  # `id` is a step whose rollback failed its proof, and may count as undone.


class Expanded(Tagged, frozen=True):
    """The list of a `--each` step, whose items take its place as steps."""

    step: str
    labels: tuple[str, ...]
    blob: str


class Opened(Tagged, frozen=True):
    """A run begins. This holds all that the state machine needs to know of the runbook and of earlier runs."""

    brief: Brief
    ledger: str
    operator: str
    host: str
    path: str
    folder: str
    nbgate: str
    plan: str  # The blob of the runbook as it was read.
    outline: tuple[Slot, ...]
    steps: tuple[StepOutline, ...]
    total_steps: int  # Of the runbook; a linked run may cover fewer.
    irreversible: tuple[str, ...] = ()
    health: tuple[HealthOutline, ...] = ()
    obligations: tuple[Obligation, ...] = ()
    independent_verifier: bool = False
    policy: str = ""  # The one in force, with its signers, as JSON.
    requirement: Requirement = Requirement()
    asker: Asker | None = None
    not_before: datetime | None = None
    arguments: tuple[str, ...] = ()  # What `nbgate run` needs, after the path, to ask for the same.
    parameters_source: str = ""  # The parameters cell as it ran, where that is not as it was saved.
    injected_source: str = ""
    root: str = ""  # The first run of the chain, where this is a linked run.
    inherited: tuple[Progress, ...] = ()
    last_seen: tuple[Reading, ...] = ()  # The snapshots as the chain left them.
    locks: tuple[str, ...] = ()
    unresolved: bool = False  # Whether the chain held its locks when this run opened.
    only: str = ""  # The one step that a rollback was asked to undo.
    stops_at: str = ""  # The irreversible step at which a rollback ends.
    conditional: Decided | None = None  # The approval that `on_failure: rollback` acts under.
    health_baseline: tuple[Result, ...] = ()
    attested: tuple[Attested, ...] = ()
    earlier_operators: tuple[str, ...] = ()
    amendment: tuple[str, ...] = ()  # The diff from the chain's plan.
    redo: tuple[str, ...] = ()
    known: tuple[Reading, ...] = ()  # Variables as the last request showed them.
    options: tuple[str, ...] = ()  # Further options that the command needs to do the same again, such as `-k NAME`.
    expansions: tuple[Expanded, ...] = ()  # The lists of which the chain has started an item.
    unconfined: str = ""  # Why this system cannot confine the programs of read-only cells, where the contract asks it.
    masks_past_colour: bool = False  # The first release missed a secret in output that a colour code had split.


class Shown(Tagged, frozen=True):
    """A cell's outputs, which replace what it showed before. A cell outside the plan has a `key`."""

    outputs: str  # A blob, or "" for none.
    cell: int = 0  # For a cell outside the plan: the planned cell that it follows.
    key: str = ""
    source: str = ""
    count: int = 0
    passed_over: bool = False  # Run All sent it, and it did not run.


class Passed(Tagged, frozen=True):
    """A planned cell has finished, and the next may run."""

    cell: int


class Phase(StrEnum):
    """The occasion on which a check ran."""

    IN_PLACE = "in place"
    BEFORE_STEP = "before the step"
    REPEATED = "repeated"
    INVESTIGATION = "investigation"
    FINAL = "at the close"


class Checked(Tagged, frozen=True):
    """A check, a verification or a health check has run."""

    phase: Phase
    result: Result


class Overwritten(Tagged, frozen=True):
    """A resume has found that someone else changed a finished step's result, so that it no longer verifies."""

    step: str
    diff: tuple[str, ...]


class Reverified(Tagged, frozen=True):
    """A resume has looked again, and a finished step that failed its verification passes now."""

    step: str


class Uncommitted(Tagged, frozen=True):
    """These steps, and no others, have made database writes that are not committed."""

    steps: tuple[str, ...] = ()


class Tolerated(Tagged, frozen=True):
    """A resume with no step left sees no outside change to a failing item, so that is only an open item."""

    step: str


class Drifted(Tagged, frozen=True):
    """The world was found to differ from what a grant approved."""

    request: str
    diff: tuple[str, ...]


class Reserved(Tagged, frozen=True):
    """The grant is spent on this step, and the snapshots among the readings are its baseline."""

    step: str
    request: str
    readings: tuple[Reading, ...]
    variables: tuple[Reading, ...] = ()  # What its rollback reads.
    locks: tuple[str, ...] = ()
    targets: tuple[Reading, ...] = ()  # Where its rollback would go now.
    for_proof: tuple[Reading, ...] = ()  # What its `--before fails` verifications read, which judge its rollback too.


class Issued(Tagged, frozen=True):
    """A secret is about to be fetched for one step, and must be revoked afterwards."""

    id: str
    secret: str
    step: str
    request: str


class Held(Tagged, frozen=True):
    """The issued secret is stored, encrypted, so that a later run can revoke it if this machine goes down."""

    id: str
    blob: str


class Revoked(Tagged, frozen=True):
    """The command that revokes an issued secret has ended. If there is a `problem`, the secret may still work."""

    id: str
    problem: str = ""
    skipped: bool = False  # The fetch failed and printed nothing, so the command had nothing to go by.


class ShellRan(Tagged, frozen=True):
    """A shell line or script has ended, with this exit status."""

    cell: int
    command: str
    status: int
    ms: int = 0


class Settled(Tagged, frozen=True):
    """A step's code has ended. Its verification is still to come."""

    step: str
    status: StepStatus
    ms: int = 0
    variables: tuple[Reading, ...] = ()
    git: tuple[str, ...] = ()  # The Git mutations that it started.
    move: Move | None = None
    output: str = ""  # What an item printed, cut. Any other step has a cell of its own, which holds its output.
    left_running: tuple[str, ...] = ()  # The processes that it started, and that will end with the run.


class Measured(Tagged, frozen=True):
    """The snapshots after a step. `violations` are the changes that fail it."""

    step: str
    snapshots: tuple[Reading, ...]
    diff: tuple[str, ...] = ()
    violations: tuple[str, ...] = ()
    caveat: str = ""
    strays: tuple[tuple[str, ...], ...] = ()  # Paths outside the footprint that must go back to the first baseline.
    disturbed: tuple[tuple[str, ...], ...] = ()  # Those that must go back to what this retry or rollback found.
    unexplained: tuple[tuple[str, ...], ...] = ()  # Those that it found changed after an attempt that ended unseen.
    left: tuple[str, ...] = ()  # After a rollback: what differs from the baseline, and changed between attempts.
    reinstated: tuple[str, ...] = ()  # Steps that were undone, and whose changes this rollback has brought back.
    overwrote: tuple[tuple[str, ...], ...] = ()  # Paths at which this rollback took back a change made after the step.
    doubts: tuple[str, ...] = ()  # What stays open although the step counts.
    needs_review: bool = False  # Nothing proves the step, so the run is not DONE until a person attests to it.
    still_running: tuple[str, ...] = ()  # Those of this run's `left_running` that are still there.


class Deviated(Tagged, frozen=True):
    """A grant is spent on a cell outside the plan."""

    request: str
    readings: tuple[Reading, ...]
    is_first_change: bool = False  # No step had started. The run then no longer counts as "not started".


class DeviationSettled(Tagged, frozen=True):
    """A cell outside the plan has ended, and `diff` is what it changed."""

    request: str
    message: str = ""  # Its error, if it had one.
    diff: tuple[str, ...] = ()
    left_running: tuple[str, ...] = ()


class Cause(StrEnum):
    """What made a run fail."""

    STEP = "step failed"
    VERIFICATION = "verification failed"
    FOOTPRINT = "change outside the footprint"
    NOT_RESTORED = "baseline not restored"
    UNKNOWN = "outcome unknown"
    PRECONDITION = "precondition failed"
    CELL = "cell failed"
    INTERRUPTED = "interrupted"
    NOT_GRANTED = "not granted"
    REFUSED = "refused"


class ErrorType(StrEnum):
    """The broad kind of a failure, as a hint to whether a resume will help."""

    TRANSIENT = "Transient"
    VALIDATION = "Validation"
    PERMISSION = "Permission"
    STATE_CONFLICT = "State conflict"


REFUSALS = (Cause.NOT_GRANTED, Cause.REFUSED)
DISPROVED = (Cause.VERIFICATION, Cause.FOOTPRINT, Cause.NOT_RESTORED)  # The step ran to its end, and its proof failed.


class Failed(Tagged, frozen=True):
    """The run has failed, and nothing more starts under its grant."""

    cause: Cause
    message: str
    cell: int = 0
    step: str = ""
    output: str = ""
    ways_on: tuple[str, ...] = ()
    error_type: ErrorType = ErrorType.TRANSIENT
    code: str = ""  # A refusal's `Reason`. It is text, so that this release reads the codes of a later one.
    next: tuple[WayOn, ...] = ()  # The same as `ways_on`, as data, to be worded for each reader.


class Searched(Tagged, frozen=True):
    """What might get a failed check going. `program` is "" for a %%recover cell."""

    cell: int
    program: str
    places: tuple[Place, ...]
    candidates: tuple[Candidate, ...]


class Tried(Tagged, frozen=True):
    """One way to get a failed check going was tried."""

    cell: int
    program: str
    candidate: str
    worked: bool
    outcome: str


class AuthorityAsked(Tagged, frozen=True):
    """A way to get a check going was left to a person, because nbgate may not try it."""

    cell: int
    program: str
    candidate: str


class SignedOff(Tagged, frozen=True):
    """Someone who did not run the change vouches for its result."""

    by: str
    reason: str = ""
    signature: str = ""


class Paused(Tagged, frozen=True):
    """A person holds back the run's next step."""

    by: str
    reason: str = ""


class Noted(Tagged, frozen=True):
    """A remark is put on the record."""

    by: str
    text: str


class Stopped(Tagged, frozen=True):
    """The executor has stopped. Only AWAITING_APPROVAL lets the same run go on."""

    status: Route


class Abandoned(Tagged, frozen=True):
    """A person closes the run, and leaves things as they are."""

    by: str
    reason: str


class Linked(Tagged, frozen=True):
    """A later run of the same chain has stopped."""

    run: str
    kind: RunKind
    status: Route
    disposition: Disposition
    unresolved: bool
    corrected: tuple[Correction, ...] = ()  # This run's rollback cells that the later one has amended.
    unproved: tuple[str, ...] = ()  # The steps that count as rolled back without a proof.
    overwrote: tuple[tuple[str, ...], ...] = ()  # Paths at which the chain's rollbacks changed what others had changed.
    doubts: tuple[str, ...] = ()  # The open items about the chain's steps, as the later run has them.
    in_doubt: bool = False  # Whether one of them is about a rollback.
    closed: Abandoned | None = None  # Who closed the change after that run, and why.

    @property
    def outcome(self) -> str:
        """What has become of the change, for people."""
        is_doubted = self.in_doubt and self.disposition is Disposition.ROLLED_BACK
        return self.disposition + NOT_PROVED if is_doubted else self.disposition

    @property
    def ending(self) -> str:
        """How it stopped, for people. A link does not learn what became of the request for which it waited."""
        return "stopped to ask for approval" if self.status is Route.AWAITING_APPROVAL else self.status


# These three are in the ledger's own journal.


class Pinned(Tagged, frozen=True):
    """The ledger takes this policy as the only one under which runs may start."""

    policy: str
    by: str
    request: str = ""


class Frozen(Tagged, frozen=True):
    """All new steps on the ledger are stopped."""

    by: str
    reason: str


class Unfrozen(Tagged, frozen=True):
    """The freeze is lifted."""

    by: str
    reason: str = ""
    signature: str = ""


RequestEvent = Requested | Decided | Claimed | Ended
CloseoutEvent = Searched | Tried | AuthorityAsked | Attested | SignedOff
CredentialEvent = Issued | Held | Revoked
Event = (
    RequestEvent
    | CloseoutEvent
    | CredentialEvent
    | Opened
    | Expanded
    | Shown
    | Passed
    | Checked
    | Overwritten
    | Reverified
    | Tolerated
    | Uncommitted
    | Drifted
    | Reserved
    | ShellRan
    | Settled
    | Measured
    | Deviated
    | DeviationSettled
    | Failed
    | Paused
    | Noted
    | Stopped
    | Abandoned
    | Linked
    | Pinned
    | Frozen
    | Unfrozen
)
