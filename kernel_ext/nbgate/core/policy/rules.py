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
Risk = Literal["low", "medium", "high", "critical"]
Scalar = str | int | bool
Clock = Annotated[str, Meta(pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9]$")]


class _Table(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Scope(_Table, frozen=True):
    """Which runs an entry is for. All that it names must match."""

    risk: Risk | list[Risk] | None = None
    runbook: str | list[str] | None = None
    parameters: dict[str, Scalar | list[Scalar]] = {}


class Demands(Scope, frozen=True):
    approvals: Annotated[int, Meta(ge=1, le=99)] = 1
    group: str = ""
    self_approval: bool | None = None
    ticket: bool | str = False
    target: bool = False
    independent_verifier: bool = False
    window: str = ""
    lift: list[str] = []


class WindowTable(_Table, frozen=True):
    start: Clock = field(name="from")
    until: Clock
    zone: str
    days: Annotated[list[Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]], Meta(min_length=1)] | None = None


class FreezeTable(Scope, frozen=True, kw_only=True):
    start: datetime = field(name="from")
    until: datetime
    zone: str = ""
    reason: str = "no reason given"

    def moment(self, written: datetime) -> datetime:
        return written if written.tzinfo else written.replace(tzinfo=ZoneInfo(self.zone))


class Settings(_Table, frozen=True):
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


class Content(Record, frozen=True):
    """What a policy says, as it is pinned and recorded. Addresses stay out: they may hold passwords."""

    settings: Settings = Settings()
    signers: tuple[Signer, ...] = ()

    @property
    def text(self) -> str:
        return canonical(self).decode() if self != Content() else ""

    @classmethod
    def of(cls, text: str) -> "Content":
        return msgspec.json.decode(text or "{}", type=cls)


@dataclass(frozen=True)
class Subject:
    """What the rules look at."""

    runbook: str
    risk: str
    parameters: Mapping[str, Any]
    emergency: bool = False


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def mismatches(scope: Scope, subject: Subject) -> Iterator[str]:
    """Why the entry is not for this run. Nothing if it is."""
    if scope.risk is not None and subject.risk not in _listed(scope.risk):
        yield f"the risk is {subject.risk}"
    if scope.runbook is not None and not any(fnmatch.fnmatchcase(subject.runbook, p) for p in _listed(scope.runbook)):
        yield f"the runbook is {subject.runbook}"
    for name, wanted in scope.parameters.items():
        # A rule for "prod" must also catch "Prod", and a list with prod in it.
        given = [str(item).strip().lower() for item in _listed(subject.parameters.get(name))]
        if name not in subject.parameters:
            yield f"it has no parameter {name}"
        elif not any(fnmatch.fnmatchcase(item, str(pattern).lower()) for item in given for pattern in _listed(wanted)):
            yield f"{name} is {subject.parameters[name]!r}"


@dataclass(frozen=True)
class Policy:
    content: Content
    builtin: Rules
    ledger: str = ""
    notify: Sequence[str] = ()

    @property
    def digest(self) -> str:
        return digest(text) if (text := self.content.text) else ""

    @property
    def governs(self) -> bool:
        """Whether it is a team's, which a ledger pins, and not only a list of commands."""
        settings = self.content.settings
        return bool(settings.approvers or settings.rule or settings.freeze)

    def demands(self, subject: Subject) -> list[Demands]:
        settings = self.content.settings
        if subject.emergency:
            return (
                [settings.emergency] if settings.emergency and not any(mismatches(settings.emergency, subject)) else []
            )
        return [rule for rule in settings.rule if not any(mismatches(rule, subject))]

    def rules(self, subject: Subject | None = None) -> Rules:
        """The tier rules, with what is lifted for this run."""
        settings, lifted = self.content.settings, self._lifted(subject)
        return self.builtin.extended(settings.command).lifting(lifted) if settings.command or lifted else self.builtin

    def _lifted(self, subject: Subject | None) -> list[str]:
        demands = self.demands(subject) if subject else ()
        return [*self.content.settings.lift, *(name for one in demands for name in one.lift)]

    def for_rehearsal(self, subject: Subject) -> "Policy":
        """What it says of commands, and nothing of people or hours. Raises Refused."""
        settings = self.content.settings
        if self.governs and not settings.rehearsal:
            raise Refused(
                "A rehearsal runs real steps with no approver, and the team's policy does not allow that. Nothing ran.",
                "set `rehearsal = true` in the nbgate.toml of a place that has no production credentials",
                code=Reason.AGAINST_POLICY,
            )
        return Policy(Content(Settings(command=settings.command, lift=self._lifted(subject))), self.builtin)

    def requirement(self, subject: Subject) -> Requirement:
        settings, demands = self.content.settings, self.demands(subject)
        quorums = [Quorum(one.approvals, one.group, tuple(settings.groups.get(one.group, ()))) for one in demands]
        said = [one.self_approval for one in demands if one.self_approval is not None]
        windows = {one.window: settings.windows[one.window] for one in demands if one.window}
        freezes = [] if subject.emergency else [one for one in settings.freeze if not any(mismatches(one, subject))]
        return Requirement(
            signed=bool(settings.approvers),
            signers=self.content.signers,
            quorums=tuple(dict.fromkeys(quorums)) or (Quorum(),),
            self_approval=all(said) if said else not settings.approvers,
            windows=tuple(Window(n, tuple(w.days or DAYS), w.start, w.until, w.zone) for n, w in windows.items()),
            freezes=tuple(Freeze(one.moment(one.start), one.moment(one.until), one.reason) for one in freezes),
        )

    def unmet(self, subject: Subject, ticket: str, *, has_target: bool) -> Iterator[str]:
        """What the run lacks before it may even ask."""
        demands = self.demands(subject)
        if subject.emergency and not demands and self.governs:
            yield "it has no [emergency] table for this runbook"
        for one in demands:
            if one.ticket and not (ticket and (one.ticket is True or re.fullmatch(one.ticket, ticket))):
                yield f"it demands a --ticket{'' if one.ticket is True else f' that matches {one.ticket}'}"
            if one.target and not has_target:
                yield "it demands a `%%snapshot ID --target` cell"

    def requirement_to_change(self) -> Requirement:
        """Changing the policy takes as much as all its rules together, at any hour."""
        settings = self.content.settings
        rules = [
            one
            for one in settings.rule
            if not one.group or not any(mismatches(one, Subject(POLICY_ID, "critical", {})))
        ]
        quorums = [Quorum(one.approvals, one.group, tuple(settings.groups.get(one.group, ()))) for one in rules]
        most = Quorum(max((one.approvals for one in settings.rule), default=1))
        alone = not settings.approvers and all(one.self_approval is not False for one in settings.rule)
        return Requirement(
            bool(settings.approvers), self.content.signers, tuple(dict.fromkeys([most, *quorums])), alone
        )
