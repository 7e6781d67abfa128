"""What stands between the last step and DONE: health, recovery, obligations and the sign-off."""

import re
from dataclasses import dataclass, field
from enum import StrEnum

from nbgate.core.errors import Reason, RuleBroken, did_you_mean
from nbgate.core.model import events as ev
from nbgate.core.model.records import Candidate, HealthOutline, Obligation, Result
from nbgate.core.runbook.items import group_of, label_of

# What differs between two runs of the same failure: times of day, durations, addresses.
_NOISE = re.compile(
    r"\d{4}-\d\d-\d\d[T ]|\d\d:\d\d:\d\d(?:[.,]\d+)?|\b\d+(?:\.\d+)? ?(?:[mµn]?s|sec|seconds)\b|0x[0-9a-f]{6,}"
)


class Attribution(StrEnum):
    NOT_RUN = "not run"
    PASSED = "passed"
    PRE_EXISTING = "pre-existing"
    REGRESSION = "task-local regression"
    ENVIRONMENTAL = "environmental"
    UNRELATED = "unrelated"
    UNKNOWN = "unknown"


UNRESOLVED = (Attribution.ENVIRONMENTAL, Attribution.UNKNOWN)


def attribute(baseline: Result | None, final: Result | None, *, said_unrelated: bool = False) -> Attribution:
    if final is None or final.passed:
        return Attribution.PASSED if final else Attribution.NOT_RUN
    if said_unrelated:
        return Attribution.UNRELATED
    if final.missing:
        return Attribution.ENVIRONMENTAL
    if baseline is None or baseline.missing:
        return Attribution.UNKNOWN
    if baseline.passed:
        return Attribution.REGRESSION
    before, after = (_NOISE.sub("", f"{result.detail}\n{result.output}") for result in (baseline, final))
    return Attribution.PRE_EXISTING if before == after else Attribution.UNKNOWN


@dataclass
class Search:
    """The ways that were found to get one check going, and what came of each."""

    found: ev.Searched
    tried: dict[str, ev.Tried] = field(default_factory=dict)
    asked: set[str] = field(default_factory=set)
    settled: bool = False  # One of them has worked since the last search.

    @property
    def untried(self) -> list[Candidate]:
        return [one for one in self.found.candidates if one.safe and one.text not in self.tried and not self.settled]

    @property
    def unasked(self) -> list[Candidate]:
        return [one for one in self.found.candidates if not (one.safe or one.text in self.asked or self.settled)]


class Closeout:
    def __init__(self, opened: ev.Opened) -> None:
        self.health = {one.id: one for one in opened.health}
        self.obligations = {one.id: one for one in opened.obligations}
        self.baseline = {result.name: result for result in opened.health_baseline}
        self.final: dict[str, Result] = {}
        self.lapsed: dict[str, Result] = {}  # Finished steps whose verification failed when a resume looked.
        self.attested = {one.id: one for one in opened.attested}
        self.searches: dict[tuple[int, str], Search] = {}
        self.signoff: ev.SignedOff | None = None
        self._needs_signoff = opened.independent_verifier
        self._under_way = group_of(opened.inherited[-1].step) if opened.inherited else ""
        self._emergency = bool(opened.brief.emergency)

    def attribution(self, name: str) -> Attribution:
        return attribute(self.baseline.get(name), self.final.get(name), said_unrelated=name in self.attested)

    def having(self, *attributions: Attribution) -> list[HealthOutline]:
        return [one for one in self.health.values() if self.attribution(one.id) in attributions]

    @property
    def open_obligations(self) -> list[Obligation]:
        return [one for one in self.obligations.values() if one.id not in self.attested]

    def holding(self, step: str) -> list[Obligation]:
        return [one for one in self.open_obligations if one.holds == step]

    @property
    def doubted_items(self) -> list[str]:
        """Finished items that no longer verify, where no later step can be the reason."""
        items = (name for name in self.lapsed if label_of(name) and group_of(name) == self._under_way)
        return [name for name in items if name not in self.attested]

    @property
    def attestable(self) -> list[str]:
        return [*self.obligations, *self.health, *self.doubted_items]

    @property
    def emergency_unreviewed(self) -> bool:
        return self._emergency and self.signoff is None

    @property
    def open_for_review(self) -> bool:
        return (
            self.emergency_unreviewed
            or bool(self.doubted_items)
            or any(one.required for one in self.having(*UNRESOLVED))
            or any(o.required for o in self.open_obligations)
        )

    @property
    def awaits_signoff(self) -> bool:
        return self._needs_signoff and self.signoff is None

    def record(self, phase: ev.Phase, result: Result) -> None:
        if result.name not in self.health:
            raise RuleBroken(f"There is no health check {result.name}.")
        (self.final if phase is ev.Phase.FINAL else self.baseline)[result.name] = result

    def apply(self, event: ev.CloseoutEvent) -> None:
        match event:
            case ev.Searched():
                search = self.searches.setdefault((event.cell, event.program), Search(event))
                search.found, search.settled = event, False
            case ev.Tried() | ev.AuthorityAsked():
                self._attempt(event)
            case ev.Attested():
                self._attest(event)
            case ev.SignedOff():
                if self.signoff:
                    raise RuleBroken(f"{self.signoff.by} has signed it off already.", code=Reason.NOTHING_TO_DO)
                self.signoff = event

    def _attempt(self, event: ev.Tried | ev.AuthorityAsked) -> None:
        search = self.searches.get((event.cell, event.program))
        if isinstance(event, ev.AuthorityAsked) and search:
            search.asked.add(event.candidate)
        elif isinstance(event, ev.Tried) and search and event.candidate in [one.text for one in search.untried]:
            search.tried[event.candidate], search.settled = event, event.worked
        else:
            raise RuleBroken(f"{event.candidate} is not a safe candidate, or was tried before.")

    def _attest(self, event: ev.Attested) -> None:
        known = self.attestable
        if event.id not in known:
            raise RuleBroken(f"The run has no obligation or health check {event.id}.{did_you_mean(event.id, known)}")
        if event.id in self.attested:
            raise RuleBroken(
                f"{self.attested[event.id].by} has attested to {event.id} already.", code=Reason.NOTHING_TO_DO
            )
        if event.id in self.health and self.attribution(event.id) in (Attribution.NOT_RUN, Attribution.PASSED):
            raise RuleBroken(
                f"Health check {event.id} has not failed at the close, so there is nothing to explain.",
                code=Reason.NOTHING_TO_DO,
            )
        if event.id not in self.obligations and not event.reason:
            raise RuleBroken(f"Say why the failure of {event.id} is unrelated to this change, with --reason.")
        self.attested[event.id] = event
