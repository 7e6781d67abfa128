"""The parts that events are made of. All of them are stored, so a field is never removed or renamed."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct


class Record(Struct, frozen=True, omit_defaults=True):
    """The base of all that is stored. A field that has its default is left out, so old data keeps its digest."""


class Role(StrEnum):
    """What a cell is for."""

    PROSE = "prose"
    LOAD = "load"
    PARAMETERS = "parameters"
    SETUP = "set-up"
    RUNBOOK = "runbook"
    OBSERVE = "observe"
    SNAPSHOT = "snapshot"
    CHECK = "check"
    PREVIEW = "preview"
    STEP = "step"
    VERIFY = "verify"
    ROLLBACK = "rollback"
    HEALTH = "health"
    RECOVER = "recover"
    MANUAL = "manual"


class RunKind(StrEnum):
    """What a run, or a request, sets out to do."""

    RUN = "run"
    ROLLBACK = "rollback"
    RESUME = "resume"
    POLICY = "policy"  # Only a request has this kind.


class Route(StrEnum):
    """A run's status. `core.run.status` computes it from the run's events."""

    BLOCKED = "BLOCKED"
    PARTIAL = "PARTIAL"
    AWAITING_APPROVAL = "AWAITING_APPROVAL"
    CONTINUE = "continue-execution"
    CONTINUE_RECOVERY = "continue-recovery"
    REQUEST_AUTHORITY = "request-authority"
    NEEDS_REVIEW = "NEEDS_REVIEW"
    NEEDS_VERIFICATION = "NEEDS_VERIFICATION"
    DONE = "DONE"


class Disposition(StrEnum):
    """What has become of a change, over its whole chain of runs."""

    NOT_STARTED = "not started"
    PARTLY_APPLIED = "partly applied"
    APPLIED = "applied"
    ROLLED_BACK = "rolled back"
    ABANDONED = "abandoned"


NOT_PROVED = " (not proved)"  # Follows "rolled back", for people, where that is in doubt.


class StepStatus(StrEnum):
    """Where one step stands."""

    PENDING = "pending"
    RUNNING = "running"
    RAN = "ran, not verified"
    VERIFIED = "verified"
    FAILED = "failed"
    UNKNOWN = "outcome unknown"
    ROLLED_BACK = "rolled back"


class Kind(StrEnum):
    """What a reading is of."""

    PARAMETER = "parameter"
    SNAPSHOT = "snapshot"
    PREVIEW = "preview"
    VARIABLE = "variable"
    FILE = "file"
    PRODUCT = "product"
    CONTENTS = "contents"  # The data inside a local object, a closure or a local module.
    TARGET = "target"  # Where a program goes by default, or an environment variable.
    TOOL = "tool"  # A program's path, or a library's version.


NOTHING_SET = "nothing set"  # The text of a target that neither the environment nor any settings name.
SECRET = "Secret "  # Starts the name of a target that is the address in a secret.
PERHAPS_USED = " (if the step uses it)"  # Ends the text of such a target, where the step does not name the secret.
PRIVATE = "private-"  # Starts the digest of a withheld value, which is keyed or stretched.


class Reading(Record, frozen=True):
    """Something that a grant binds, as it was at one moment."""

    kind: Kind
    name: str
    digest: str
    text: str
    blob: str = ""  # The whole value in the ledger, where it is plain data.
    ignore: tuple[str, ...] = ()
    volatile: bool = False
    target: bool = False
    unreadable: bool = False  # Then `text` is the error.
    code: bool = False  # Then `text` is the source of a function or class of the notebook.
    subclass: str = ""  # A variable's type, where the blob restores only the plain type beneath it.
    advisory: bool = False  # It is volatile, and a difference in it is an open item.
    ignore_lines: tuple[str, ...] = ()

    @property
    def is_private(self) -> bool:
        """Whether its value is withheld from the record."""
        return self.digest.startswith(PRIVATE)

    @property
    def is_blind(self) -> bool:
        """Whether it is one that is compared, and could not be read."""
        return self.unreadable and not self.volatile


class Result(Record, frozen=True):
    """One run of a check or a verification."""

    cell: int
    role: Role
    name: str
    passed: bool
    detail: str = ""
    output: str = ""
    crashed: bool = False  # It did not get as far as a yes or a no.
    attempts: int = 1
    ms: int = 0
    missing: str = ""  # The program or module for lack of which it never started.
    via: str = ""  # The candidate or the equivalent that ran in its place.
    said_no_first: bool = False  # An earlier attempt of the poll got as far as a no.
    doubt: str = ""  # What stays open although it passed.

    @property
    def has_said_no(self) -> bool:
        """Whether the check was seen to be able to fail. A crash does not show that."""
        return self.said_no_first or not (self.passed or self.crashed)


class HealthOutline(Record, frozen=True):
    """What the state machine needs to know of a health check."""

    id: str
    cell: int
    required: bool = True


NO_CELL = 0  # The place of an obligation that no `%%manual` cell states.
REVOCATION = "revoke-"  # Starts the id of such an obligation, where it is to revoke a step's secret.
PROOF = "proof:"  # And where it stands in for the proof of a step. No `%%manual` id has a colon.


class Obligation(Record, frozen=True):
    """Something that a person must do and attest to: a `%%manual` cell, an amendment, a revocation or a proof."""

    id: str
    cell: int
    text: str
    required: bool = True
    holds: str = ""  # The step that waits for it.
    external: bool = False  # Someone outside the run owes it.

    @property
    def is_revocation(self) -> bool:
        """Whether it stands for a secret that was issued to a step, and may still work."""
        return self.cell == NO_CELL and self.id.startswith(REVOCATION)

    @property
    def is_proof(self) -> bool:
        """Whether it stands for a step that nothing has proved."""
        return self.cell == NO_CELL and self.id.startswith(PROOF)

    @property
    def is_amendment(self) -> bool:
        """Whether it stands for an amendment that had no approver."""
        return self.cell == NO_CELL and not (self.is_revocation or self.is_proof)


class Place(Record, frozen=True):
    """One of the six places in which a missing program is looked for."""

    place: str
    finding: str
    evidence: str


class Candidate(Record, frozen=True):
    """One way that might get a failed check going."""

    text: str
    safe: bool  # Otherwise it needs authority, and is never tried.


class Slot(Record, frozen=True):
    """A cell that the run must pass."""

    cell: int
    role: Role
    name: str = ""


class StepOutline(Record, frozen=True):
    """What the state machine needs to know of a step. The numbers are cells."""

    id: str
    cell: int
    checks: tuple[int, ...] = ()
    verifies: tuple[int, ...] = ()
    must_fail_before: tuple[int, ...] = ()
    must_pass_before: tuple[int, ...] = ()
    footprint: tuple[str, ...] = ()
    irreversible: str = ""
    expect: str = ""
    retry: bool = False  # An earlier run of the chain failed in it.
    each: str = ""  # The variable that holds the item, until the list has been made into steps.
    after: tuple[str, ...] = ()  # The steps that this one stands on, which cannot be undone before it.

    @property
    def preconditions(self) -> tuple[int, ...]:
        """The cells that run again just before the step."""
        return (*self.checks, *self.must_fail_before, *self.must_pass_before)


class Disturbance(Record, frozen=True):
    """What a retry or a rollback moved outside the footprint. The step is not settled until that is put back."""

    before: tuple[Reading, ...]  # The snapshots just before that attempt.
    paths: tuple[tuple[str, ...], ...]


class Attempt(Record, frozen=True):
    """The snapshots around one run of a step or of its rollback."""

    before: tuple[Reading, ...]
    after: tuple[Reading, ...] = ()  # Empty if nobody saw it end.
    cut_short: bool = False  # It timed out or was interrupted, so what it had started may have gone on.
    continues: bool = False  # The rest of an attempt that nobody saw end, from when another step had run.


class Excuse(Record, frozen=True):
    """A person's word that what changed outside a step's footprint, while it ran, may stay."""

    by: str
    reason: str
    paths: tuple[tuple[str, ...], ...]


class Move(Record, frozen=True):
    """What a step changed in its kernel's working folder and environment."""

    folder: str
    environment: dict[str, str]  # The keyed digest of each new value, or "" for a variable that was removed.
    key: str = ""  # The keyed digest of no text, which tells another runner that it cannot compare those.


class Progress(Record, frozen=True):
    """Where a started step stands, over a chain of linked runs."""

    step: str
    status: StepStatus
    run: str
    baseline: tuple[Reading, ...]  # From before the first attempt.
    after: tuple[Reading, ...] = ()
    variables: tuple[Reading, ...] = ()
    strays: tuple[tuple[str, ...], ...] = ()  # Paths outside its footprint that it changed.
    failed_resumes: int = 0
    seen_failing: bool = False  # Whether its verification has said no, just before or after an attempt.
    disturbed: tuple[Disturbance, ...] = ()
    unexplained: tuple[tuple[str, ...], ...] = ()  # Paths outside its footprint that it, or someone else, changed.
    attempts: tuple[Attempt, ...] = ()  # Kept once there is more than one, until it is proved undone.
    was_verified: bool = False  # Whether it had been, before its first rollback.
    unproved: str = ""  # Why it counts as rolled back without a proof.
    overwrote: tuple[tuple[str, ...], ...] = ()  # Paths at which its rollbacks changed what others had changed.
    refuted: bool = False  # Whether its verification has said no in a resume's investigation.
    stands_on: tuple[str, ...] = ()  # The steps that its `--after` names.
    move: Move | None = None
    excuses: tuple[Excuse, ...] = ()
    targets: tuple[Reading, ...] = ()  # Those of the step and of its rollback, as they were when the step ran.
    differences: tuple[str, ...] = ()  # What it, or its rollback, found otherwise than approved or than before.
    doubts: tuple[str, ...] = ()  # What its proof, or that of its rollback, leaves open.
    needs_review: bool = False  # It is verified, and not proved.
    undo_again: bool = False  # It counts as failed only so that its rollback, which is in doubt, runs once more.
    uncommitted: bool = False  # Its last attempt made a database write that was never committed.
    for_proof: tuple[Reading, ...] = ()  # What its `--before fails` verifications read before its first attempt.
    # For a step, or its first item, that an amendment put before started ones: the snapshots after each of those.
    found_applied: dict[str, tuple[Reading, ...]] = {}

    @property
    def is_in_doubt(self) -> bool:
        """Whether its proof, or that of its rollback, leaves something open."""
        return bool(self.unproved or self.doubts)

    @property
    def all_attempts(self) -> tuple[Attempt, ...]:
        """The attempts, also where there is only one."""
        return self.attempts or (Attempt(self.baseline, self.after),)


class Listing(Record, frozen=True):
    """A cell as the approver sees it."""

    cell: int
    source: str


class Observation(Record, frozen=True):
    """What an `%%observe` cell printed, for the approver. A grant does not bind it."""

    cell: int
    source: str
    output: str


class Correction(Record, frozen=True):
    """A rollback cell before and after an amendment, as the digests that a seal holds of a cell's source."""

    old: str
    new: str


class ShellLine(Record, frozen=True):
    """A shell line as the card shows it, with notes on what could not be filled in or bound."""

    text: str
    notes: tuple[str, ...] = ()


class Late(Record, frozen=True):
    """A variable whose value is known only at run time."""

    name: str
    cell: int


class Proposal(Record, frozen=True):
    """One step of a request."""

    id: str
    number: int
    code: Listing
    reason: str = ""
    expect: str = ""
    footprint: tuple[str, ...] = ()
    irreversible: str = ""
    rollback: Listing | None = None
    checks: tuple[Listing, ...] = ()
    verifies: tuple[Listing, ...] = ()
    results: tuple[Result, ...] = ()
    shell: tuple[ShellLine, ...] = ()
    readings: tuple[Reading, ...] = ()  # Previews, and what the step reads.
    late: tuple[Late, ...] = ()
    warnings: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    in_effect: bool = False  # Approving counts it as done, and it does not run again.


_DRIFT_MARK = "Drift: "  # Part of the stored format: it starts the title of a notice that shows drift.


class Notice(Record, frozen=True):
    """Something that the approver should read first."""

    title: str
    text: str = ""
    diff: tuple[str, ...] = ()
    warning: bool = True

    @classmethod
    def of_drift(cls, title: str, text: str = "", diff: tuple[str, ...] = ()) -> "Notice":
        """Return a notice that is marked as showing the drift that voided a grant."""
        return cls(_DRIFT_MARK + title, text, diff)

    @property
    def is_drift(self) -> bool:
        return self.title.startswith(_DRIFT_MARK)


class Brief(Record, frozen=True):
    """What a run is about. A run and its requests carry the same one."""

    kind: RunKind
    runbook: str
    title: str
    outcome: str
    risk: str
    fingerprint: str
    parameters: tuple[Reading, ...] = ()
    systems: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    non_goals: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    ticket: str = ""
    on_behalf_of: str = ""  # The person behind a pipeline, who counts as the requester too.
    emergency: str = ""  # The reason.
    policy: str = ""  # Its digest.
    secrets: tuple[str, ...] = ()  # Each one's name and reference.
    overrides: tuple[str, ...] = ()  # Each --read-only, with its cell and reason.
    authority: tuple[str, ...] = ()
    parent: str = ""  # The run that this one carries on or undoes.
    rehearsal: bool = False  # It ran under a throw-away ledger, where a test gave the approvals.


class Signer(Record, frozen=True):
    """A line of an allowed-signers file."""

    principal: str
    key: str
    after: datetime | None = None
    before: datetime | None = None

    def vouches(self, key: str, at: datetime) -> bool:
        return key == self.key and (self.after or at) <= at <= (self.before or at)


class Quorum(Record, frozen=True):
    """How many approvals are needed, and from which group."""

    count: int = 1
    group: str = ""
    members: tuple[str, ...] = ()

    def describe(self) -> str:
        text = "1 approval" if self.count == 1 else f"{self.count} approvals"
        return f"{text} from {self.group}" if self.group else text


class Window(Record, frozen=True):
    """The hours of the week in which steps may start."""

    name: str
    days: tuple[str, ...]
    start: str
    end: str
    zone: str


class Freeze(Record, frozen=True):
    """A period in the policy's calendar in which no step may start."""

    start: datetime
    end: datetime
    reason: str


class Requirement(Record, frozen=True):
    """What the policy demands of one run. The default is that of no policy."""

    signed: bool = False
    signers: tuple[Signer, ...] = ()
    quorums: tuple[Quorum, ...] = (Quorum(),)
    self_approval: bool = True
    windows: tuple[Window, ...] = ()
    freezes: tuple[Freeze, ...] = ()


class Asker(Record, frozen=True):
    """The requester's signature over the brief."""

    name: str
    at: datetime
    signature: str


class Request(Record, frozen=True):
    """All that an approver is shown, and that the grant then binds."""

    id: str
    key: str  # Equal for requests that ask for the same thing.
    ledger: str
    run: str  # The run that filed it; another may spend it.
    brief: Brief
    requester: str
    host: str
    folder: str
    filed: datetime
    expires: datetime
    idle_ms: int
    steps: tuple[Proposal, ...]
    total_steps: int
    snapshots: tuple[Reading, ...] = ()
    notices: tuple[Notice, ...] = ()
    conditions: tuple[Slot, ...] = ()  # The checks that an approver may make a condition.
    on_failure: bool = False  # Approving it also grants the rollback, should a step fail.
    deviation: bool = False  # For one cell outside the plan.
    requirement: Requirement = Requirement()
    asker: Asker | None = None
    not_before: datetime | None = None  # For a later window. The grant's idle time counts from here.
    conditional: bool = False  # Filed by `on_failure: rollback`, and so by nobody.
    # The environment variables, and "." for the folder, that it warns are not as earlier steps left them.
    surroundings: tuple[str, ...] = ()
    observed: tuple[Observation, ...] = ()

    def proposal_for(self, step: str) -> Proposal:
        """Return the proposal for a step that this request covers."""
        return next(one for one in self.steps if one.id == step)
