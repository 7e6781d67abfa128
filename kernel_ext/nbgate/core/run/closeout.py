"""What stands between the last step and DONE: health, recovery, obligations and the sign-off."""

import re
from dataclasses import dataclass, field
from enum import StrEnum

from nbgate.core.errors import Reason, RuleBroken, did_you_mean
from nbgate.core.model import events as ev
from nbgate.core.model.records import Candidate, HealthOutline, Obligation, Result
from nbgate.core.run import credentials
from nbgate.core.runbook.items import group_of, label_of

# What differs between two runs of the same failure: times of day, durations, addresses.
_NOISE = re.compile(
    r"\d{4}-\d\d-\d\d[T ]|\d\d:\d\d:\d\d(?:[.,]\d+)?|\b\d+(?:\.\d+)? ?(?:[mµn]?s|sec|seconds)\b|0x[0-9a-f]{6,}"
)


class Attribution(StrEnum):
    """The verdict on a health check at the close, which says whether the change is to blame for a failure."""

    NOT_RUN = "not run"
    PASSED = "passed"
    PRE_EXISTING = "pre-existing"
    REGRESSION = "task-local regression"
    ENVIRONMENTAL = "environmental"
    UNRELATED = "unrelated"
    UNKNOWN = "unknown"


UNRESOLVED = (Attribution.ENVIRONMENTAL, Attribution.UNKNOWN)


def attribute(baseline: Result | None, final: Result | None, *, said_unrelated: bool = False) -> Attribution:
    """Judge a health check by comparing its final result with its baseline."""
    if final is None:
        return Attribution.NOT_RUN
    if final.passed:
        return Attribution.PASSED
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
    """The candidates that were found to get one failed check going, and what came of each."""

    found: ev.Searched
    tried: dict[str, ev.Tried] = field(default_factory=dict)
    asked: set[str] = field(default_factory=set)
    settled: bool = False  # One of them has worked since the last search.

    @property
    def untried(self) -> list[Candidate]:
        """The safe candidates that are still to be tried."""
        return [one for one in self.found.candidates if one.safe and one.text not in self.tried and not self.settled]

    @property
    def unasked(self) -> list[Candidate]:
        """The candidates that need authority which has not been asked for yet."""
        return [one for one in self.found.candidates if not (one.safe or one.text in self.asked or self.settled)]


class Closeout:
    """The part of a run's state that holds health results, recovery searches, attestations and the sign-off."""

    def __init__(self, opened: ev.Opened) -> None:
        self.health = {one.id: one for one in opened.health}
        self.obligations = {one.id: one for one in opened.obligations}
        self.baseline = {result.name: result for result in opened.health_baseline}
        self.final: dict[str, Result] = {}
        self.lapsed: dict[str, Result] = {}  # Finished steps whose verification failed when a resume looked.
        self.overwritten: set[str] = set()  # Those of them whose result was changed outside the plan.
        self._tolerated: set[str] = set()  # Those of them that are not doubted merely for being an item.
        self._passing_again: set[str] = set()  # Those of them whose failed verification has passed since.
        self.not_restored = ""  # The step whose rollback failed or was cut off. A person may accept it.
        self.strayed = ""  # The step around which something changed outside its footprint. A person may excuse that.
        self.attested = {one.id: one for one in opened.attested}
        self.searches: dict[tuple[int, str], Search] = {}
        self.credentials: dict[str, credentials.Credential] = {}  # The secrets that this run's steps were issued.
        self.revoked: set[str] = set()  # Those, and those of earlier runs, that this run has revoked.
        self.signoff: ev.SignedOff | None = None
        self._needs_signoff = opened.independent_verifier
        self._resumed_group = group_of(opened.inherited[-1].step) if opened.inherited else ""
        self._emergency = bool(opened.brief.emergency)

    def attribution(self, name: str) -> Attribution:
        return attribute(self.baseline.get(name), self.final.get(name), said_unrelated=name in self.attested)

    def having(self, *attributions: Attribution) -> list[HealthOutline]:
        """Return the health checks that have one of these attributions."""
        return [one for one in self.health.values() if self.attribution(one.id) in attributions]

    @property
    def open_obligations(self) -> list[Obligation]:
        """The obligations to which nobody has attested yet."""
        return [one for one in self.obligations.values() if one.id not in self.attested]

    def holding(self, step: str) -> list[Obligation]:
        """Return the open obligations that keep this step from starting."""
        return [one for one in self.open_obligations if one.holds == step]

    @property
    def spoiled_steps(self) -> list[str]:
        """Finished steps and items that no longer verify, where no later step can be the reason."""
        items = {name for name in self.lapsed if label_of(name) and group_of(name) == self._resumed_group}
        return [name for name in self.lapsed if name in (items - self._tolerated) | self.overwritten]

    @property
    def doubted_steps(self) -> list[str]:
        """The spoiled steps to which nobody has attested."""
        return [name for name in self.spoiled_steps if name not in self.attested]

    @property
    def attestable(self) -> list[str]:
        """The ids to which a person may attest."""
        return [*self.obligations, *self.health, *self.doubted_steps, *filter(None, [self.acceptable])]

    @property
    def acceptable(self) -> str:
        """The failed step whose outcome a person may accept, or ""."""
        names_another = self.strayed in self.obligations or self.strayed in self.health
        return self.not_restored or ("" if names_another else self.strayed)

    @property
    def excuse(self) -> ev.Attested | None:
        """A person's word that what changed outside the failed step's footprint may stay."""
        word = self.attested.get(self.strayed)
        return word if word and word.accepts else None

    @property
    def acceptance(self) -> ev.Attested | None:
        """A person's word that the step whose rollback failed its proof may count as undone."""
        return self.attested.get(self.not_restored)

    @property
    def emergency_unreviewed(self) -> bool:
        return self._emergency and self.signoff is None

    @property
    def open_for_review(self) -> bool:
        """Whether something is left that a person must look at before the run is DONE."""
        return (
            self.emergency_unreviewed
            or bool(self.doubted_steps)
            or any(one.required for one in self.having(*UNRESOLVED))
            or any(one.required for one in self.open_obligations)
        )

    @property
    def awaits_signoff(self) -> bool:
        return self._needs_signoff and self.signoff is None

    def record(self, phase: ev.Phase, result: Result) -> None:
        """Keep a health check's result as its final one or as its baseline. Raises RuleBroken for an unknown check."""
        if result.name not in self.health:
            raise RuleBroken(f"There is no health check {result.name}.")
        if phase is ev.Phase.FINAL:
            self.final[result.name] = result
        else:
            self.baseline[result.name] = result

    def note_investigated(self, result: Result) -> None:
        """Keep what a resume has found of a finished step's verification."""
        if not result.passed:
            self.lapsed[result.name] = result
            self._passing_again.discard(result.name)
        elif result.name in self.lapsed and self.lapsed[result.name].cell == result.cell:
            self._passing_again.add(result.name)

    def judge_lapse(self, event: ev.Overwritten | ev.Tolerated | ev.Reverified) -> None:
        """Admit that a lapse is someone else's doing, or is tolerated, or is over. Raises RuleBroken."""
        if event.step not in self.lapsed:
            raise RuleBroken(f"Step {event.step} was not seen to fail.")
        if isinstance(event, ev.Overwritten):
            self.overwritten.add(event.step)
        elif isinstance(event, ev.Tolerated):
            self._tolerated.add(event.step)
        elif event.step in self._passing_again:
            del self.lapsed[event.step]
            self.overwritten.discard(event.step)
        else:
            raise RuleBroken(f"Step {event.step} was not seen to pass again.")

    def apply(self, event: ev.CloseoutEvent) -> None:
        """Admit a search, an attempt, an attestation or the one sign-off. Raises RuleBroken."""
        match event:
            case ev.Searched():
                search = self.searches.setdefault((event.cell, event.program), Search(event))
                search.found, search.settled = event, False
            case ev.Tried() | ev.AuthorityAsked():
                self._on_attempt(event)
            case ev.Attested():
                self._on_attested(event)
            case ev.SignedOff():
                if self.signoff:
                    raise RuleBroken(f"{self.signoff.by} has signed it off already.", code=Reason.NOTHING_TO_DO)
                self.signoff = event

    def note_credential(self, event: ev.CredentialEvent) -> None:
        """Admit the issue of a step's secret, or its revocation. Raises RuleBroken."""
        credentials.apply(event, self.credentials, self.obligations)
        if event.id not in self.obligations:
            self.revoked.add(event.id)

    def _on_attempt(self, event: ev.Tried | ev.AuthorityAsked) -> None:
        """Admit a request for authority after a search, or the first try of a safe candidate that it found."""
        search = self.searches.get((event.cell, event.program))
        if isinstance(event, ev.AuthorityAsked) and search:
            search.asked.add(event.candidate)
        elif isinstance(event, ev.Tried) and search and event.candidate in [one.text for one in search.untried]:
            search.tried[event.candidate], search.settled = event, event.worked
        else:
            raise RuleBroken(f"{event.candidate} is not a safe candidate, or was tried before.")

    def _on_attested(self, event: ev.Attested) -> None:
        """Admit one attestation for each obligation, and one with a reason for each failed check, item or proof."""
        known = self.attestable
        if event.id not in known:
            raise RuleBroken(f"The run has no obligation or health check {event.id}.{did_you_mean(event.id, known)}")
        if event.id in self.attested:
            raise RuleBroken(
                f"{self.attested[event.id].by} has attested to {event.id} already.", code=Reason.NOTHING_TO_DO
            )
        if event.accepts != (event.id == self.acceptable):
            raise RuleBroken(f"Only a step that failed its footprint or its rollback is accepted, and not {event.id}.")
        has_not_failed = self.attribution(event.id) in (Attribution.NOT_RUN, Attribution.PASSED)
        if event.id in self.health and has_not_failed and not event.accepts:
            raise RuleBroken(
                f"Health check {event.id} has not failed at the close, so there is nothing to explain.",
                code=Reason.NOTHING_TO_DO,
            )
        if event.accepts and self.strayed and not event.reason:
            raise RuleBroken(f"Say why what changed outside the footprint of {event.id} may stay, with --reason.")
        if event.accepts and not event.reason:
            raise RuleBroken(f"Say why step {event.id} may count as undone, with --reason.")
        if event.id in self.obligations and self.obligations[event.id].is_proof and not event.reason:
            raise RuleBroken("Say what you saw, with --reason. It stands in for the proof.")
        if event.id not in self.obligations and not event.reason:
            raise RuleBroken(f"Say why the failure of {event.id} is unrelated to this change, with --reason.")
        self.attested[event.id] = event
