"""`nbgate.toml`: what a team demands of every runbook. A runbook can tighten it, never loosen it."""

import fnmatch
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, Struct, field

from nbgate.core.canonical import canonical, digest
from nbgate.core.errors import Reason, Refused
from nbgate.core.model.records import Freeze, Quorum, Record, Requirement, Signer, Window
from nbgate.core.policy.windows import DAYS
from nbgate.core.tiers import Rules

POLICY_ID = "nbgate-policy"  # The runbook that a change of the policy counts as.
DEMANDS_A_TICKET = "it demands a --ticket"
Risk = Literal["low", "medium", "high", "critical"]
Scalar = str | int | bool
Clock = Annotated[str, Meta(pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9]$")]


class _Table(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Scope(_Table, frozen=True):
    """The runs that an entry applies to. Every condition that it names must match."""

    risk: Risk | list[Risk] | None = None
    runbook: str | list[str] | None = None
    parameters: dict[str, Scalar | list[Scalar]] = {}


class Demands(Scope, frozen=True):
    """A `[[rule]]` or `[emergency]` table: what the runs in its scope need."""

    approvals: Annotated[int, Meta(ge=1, le=99)] = 1
    group: str = ""
    self_approval: bool | None = None
    ticket: bool | str = False
    target: bool = False
    independent_verifier: bool = False
    min_contract: Literal[1, 2] = 1
    window: str = ""
    lift: list[str] = []

    def takes_ticket(self, ticket: str) -> bool:
        """Tell whether a run with this ticket, or with "" for none, meets the entry's demand for one."""
        return not self.ticket or bool(ticket and (self.ticket is True or re.fullmatch(self.ticket, ticket)))


class WindowTable(_Table, frozen=True):
    """A `[windows.NAME]` table: the hours in which steps may start."""

    start: Clock = field(name="from")
    until: Clock
    zone: str
    days: Annotated[list[Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]], Meta(min_length=1)] | None = None


class FreezeTable(Scope, frozen=True, kw_only=True):
    """A `[[freeze]]` table: a period in which no step may start."""

    start: datetime = field(name="from")
    until: datetime
    zone: str = ""
    reason: str = "no reason given"

    def moment(self, written: datetime) -> datetime:
        """Return the time as written, in the table's zone if it has none of its own."""
        return written if written.tzinfo else written.replace(tzinfo=ZoneInfo(self.zone))


class Settings(_Table, frozen=True):
    """The whole of `nbgate.toml`, as it is written."""

    version: Literal[1] = 1
    ledger: str = ""
    notify: list[str] = []
    approvers: str = ""
    groups: dict[str, list[str]] = {}
    windows: dict[str, WindowTable] = {}
    rule: list[Demands] = []
    freeze: list[FreezeTable] = []
    emergency: Demands | None = None
    command: list[dict[str, Any]] = []
    lift: list[str] = []
    rehearsal: bool = False
    min_contract: Literal[1, 2] = 1


class Content(Record, frozen=True):
    """The part of a policy that is pinned and recorded.

    The ledger's and the notifications' addresses stay out, since they may hold passwords.
    """

    settings: Settings = Settings()
    signers: tuple[Signer, ...] = ()

    @property
    def text(self) -> str:
        """The canonical JSON, or "" for an empty policy."""
        return canonical(self).decode() if self != Content() else ""

    @classmethod
    def of(cls, text: str) -> "Content":
        """Read back what `text` gave."""
        return msgspec.json.decode(text or "{}", type=cls)


@dataclass(frozen=True)
class Subject:
    """The facts about a run that decide which entries apply to it."""

    runbook: str
    risk: str
    parameters: Mapping[str, Any]
    emergency: bool = False


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def mismatches(scope: Scope, subject: Subject) -> Iterator[str]:
    """Yield each reason why the entry does not apply to this run. Yield nothing if it applies."""
    if scope.risk is not None and subject.risk not in _as_list(scope.risk):
        yield f"the risk is {subject.risk}"
    if scope.runbook is not None and not any(fnmatch.fnmatchcase(subject.runbook, p) for p in _as_list(scope.runbook)):
        yield f"the runbook is {subject.runbook}"
    for name, wanted in scope.parameters.items():
        # A rule for "prod" must also catch "Prod", and a list with prod in it.
        given = [str(item).strip().lower() for item in _as_list(subject.parameters.get(name))]
        if name not in subject.parameters:
            yield f"it has no parameter {name}"
        elif not any(fnmatch.fnmatchcase(item, str(pattern).lower()) for item in given for pattern in _as_list(wanted)):
            yield f"{name} is {subject.parameters[name]!r}"


@dataclass(frozen=True)
class Policy:
    """A parsed policy, which says what it demands of a given run."""

    content: Content
    builtin: Rules
    ledger: str = ""
    notify: Sequence[str] = ()

    @property
    def digest(self) -> str:
        """The digest of the content, or "" for an empty policy."""
        return digest(text) if (text := self.content.text) else ""

    @property
    def governs(self) -> bool:
        """Whether this is a team's policy, which a ledger pins, and not only a list of commands."""
        settings = self.content.settings
        return bool(settings.approvers or settings.rule or settings.freeze)

    def demands(self, subject: Subject) -> list[Demands]:
        """Return the entries that apply to the run. For an emergency, only the `[emergency]` table can."""
        settings = self.content.settings
        if subject.emergency:
            if settings.emergency and not any(mismatches(settings.emergency, subject)):
                return [settings.emergency]
            return []
        return [rule for rule in settings.rule if not any(mismatches(rule, subject))]

    def rules(self, subject: Subject | None = None) -> Rules:
        """Return the tier rules for this run, with the policy's own commands added and its lifts applied."""
        settings, lifted = self.content.settings, self._lifted(subject)
        return self.builtin.extended(settings.command).lifting(lifted) if settings.command or lifted else self.builtin

    def _lifted(self, subject: Subject | None) -> list[str]:
        demands = self.demands(subject) if subject else ()
        return [*self.content.settings.lift, *(name for one in demands for name in one.lift)]

    def for_rehearsal(self, subject: Subject) -> "Policy":
        """Return a policy that keeps what this one says of commands, and nothing of people or hours.

        Raises Refused if the policy allows no rehearsal.
        """
        settings = self.content.settings
        if self.governs and not settings.rehearsal:
            raise Refused(
                "A rehearsal runs real steps with no approver, and the team's policy does not allow that. Nothing ran.",
                "set `rehearsal = true` in the nbgate.toml of a place that has no production credentials",
                code=Reason.AGAINST_POLICY,
            )
        return Policy(Content(Settings(command=settings.command, lift=self._lifted(subject))), self.builtin)

    def requirement(self, subject: Subject) -> Requirement:
        """Return who must approve the run, and when its steps may start."""
        settings, demands = self.content.settings, self.demands(subject)
        quorums = [Quorum(one.approvals, one.group, tuple(settings.groups.get(one.group, ()))) for one in demands]
        self_approvals = [one.self_approval for one in demands if one.self_approval is not None]
        windows = {one.window: settings.windows[one.window] for one in demands if one.window}
        freezes = [] if subject.emergency else [one for one in settings.freeze if not any(mismatches(one, subject))]
        return Requirement(
            signed=bool(settings.approvers),
            signers=self.content.signers,
            quorums=tuple(dict.fromkeys(quorums)) or (Quorum(),),
            self_approval=all(self_approvals) if self_approvals else not settings.approvers,
            windows=tuple(
                Window(name=name, days=tuple(table.days or DAYS), start=table.start, end=table.until, zone=table.zone)
                for name, table in windows.items()
            ),
            freezes=tuple(Freeze(one.moment(one.start), one.moment(one.until), one.reason) for one in freezes),
        )

    def unmet(self, subject: Subject, ticket: str, *, has_target: bool, version: int) -> Iterator[str]:
        """Yield what the run lacks before it may ask for approval. `version` is its contract's."""
        demands = self.demands(subject)
        if version < (least := max([self.content.settings.min_contract, *(one.min_contract for one in demands)])):
            yield f"it demands `version: {least}` in the contract, and `nbgate lint` says what that changes"
        if subject.emergency and not demands and self.governs:
            yield "it has no [emergency] table for this runbook"
        for one in demands:
            if not one.takes_ticket(ticket):
                yield f"{DEMANDS_A_TICKET}{'' if one.ticket is True else f' that matches {one.ticket}'}"
            if one.target and not has_target:
                yield "it demands a `%%snapshot ID --target` cell"

    def requirement_to_change(self) -> Requirement:
        """Return who must approve a change of this policy.

        That takes as much as all its rules together, and may happen at any hour.
        """
        settings = self.content.settings
        rules = [
            one
            for one in settings.rule
            if not one.group or not any(mismatches(one, Subject(POLICY_ID, "critical", {})))
        ]
        quorums = [Quorum(one.approvals, one.group, tuple(settings.groups.get(one.group, ()))) for one in rules]
        most = Quorum(max((one.approvals for one in settings.rule), default=1))
        self_approval = not settings.approvers and all(one.self_approval is not False for one in settings.rule)
        return Requirement(
            signed=bool(settings.approvers),
            signers=self.content.signers,
            quorums=tuple(dict.fromkeys([most, *quorums])),
            self_approval=self_approval,
        )
