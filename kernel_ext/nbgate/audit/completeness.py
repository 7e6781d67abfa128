"""The check of a set of records against a chain head.

The set is complete if it holds each run of the head once, as it was last sealed, and nothing else.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from enum import StrEnum

from nbgate.audit.head import Head, ListedSeal
from nbgate.audit.selection import Selection
from nbgate.audit.sources import Found, has_head
from nbgate.core.run.machine import Run
from nbgate.core.times import show_moment
from nbgate.core.values.text import count


class GapKind(StrEnum):
    """The ways in which a set of records can fail to be the ledger's whole history."""

    MISSING = "missing"
    REPEATED = "repeated"
    STALE = "stale"
    FOREIGN = "foreign"


@dataclass(frozen=True)
class Gap:
    """One way in which the records disagree with the chain head."""

    kind: GapKind
    run: str
    text: str


@dataclass(frozen=True)
class Completeness:
    """The result of checking a set of records against a chain head."""

    ledger: str
    seals: int
    summary: str
    gaps: list[Gap]
    notes: list[str]  # What the head cannot speak for.


@dataclass(frozen=True)
class RecordCheck:
    """The result of checking one record against the chain head."""

    run: str
    place: str = ""  # Empty if the record does not stand for its run.
    gap: Gap | None = None


class Tally:
    """A running check of records against a chain head. It keeps only their names, since there may be very many."""

    def __init__(self, head: Head, selection: Selection) -> None:
        self.head, self.scope = head, replace(selection, people=(), statuses=())
        self._listed = {one.run: one for one in head.runs}
        self._places: dict[str, list[str]] = defaultdict(list)
        self._gaps: list[Gap] = []

    def check(self, found: Found) -> RecordCheck | None:
        """Check one record against the head without changing the tally, so that a worker process can do it.

        Return None for a record that is out of scope or cannot be believed. The run of the latter stays missing.
        """
        run, place = found.run, found.file or "the ledger"
        if run is None:
            return None
        if why := self._why_foreign(found, run):
            return RecordCheck(run.id, gap=Gap(GapKind.FOREIGN, run.id, f"{place}: {why}."))
        if not self.scope.in_scope(run.opened_at, run.brief.runbook):
            return None
        seals = self._seals_of(run.id)
        if seals and len(found.lines) < seals[-1].events:
            text = f"{place} has seal {found.seal}, and the run went on to seal {seals[-1].number}."
            return RecordCheck(run.id, place, Gap(GapKind.STALE, run.id, text))
        return RecordCheck(run.id, place)

    def add(self, checked: RecordCheck) -> None:
        if checked.gap:
            self._gaps.append(checked.gap)
        if checked.place:
            self._places[checked.run].append(checked.place)

    def _seals_of(self, run: str) -> tuple[ListedSeal, ...]:
        return self._listed[run].seals if run in self._listed else ()

    def _why_foreign(self, found: Found, run: Run) -> str | None:
        """Return why a record is not part of the head's history, or None if it is."""
        if run.opened.ledger != self.head.ledger:
            return f"it belongs to another ledger, {run.opened.ledger}"
        if found.untrusted_signer:
            return "its signer is not trusted"
        seals = self._seals_of(run.id)
        if 0 < found.seal <= self.head.seals and found.seal not in [one.number for one in seals]:
            return f"the head gives its seal's number, {found.seal}, to another run"
        if not all(has_head(found.lines, one.events, one.head) for one in seals if one.events <= len(found.lines)):
            return "its journal is not the one that the head lists"
        if run.id not in self._listed and run.opened_at < self.head.signed and found.seal > self.head.seals:
            return "it opened before the head was signed, and the head does not list it"
        return None

    def result(self) -> Completeness:
        """Return the completeness of all the records that were added."""
        head, gaps, notes = self.head, list(self._gaps), []
        due = [one for one in head.runs if self.scope.in_scope(one.opened, one.runbook)]
        for one in due:
            if one.run in self._places:
                continue
            if one.seals:
                text = f"{one.runbook}, opened {show_moment(one.opened)}, seal {one.seals[-1].number}."
                gaps.append(Gap(GapKind.MISSING, one.run, text))
            else:
                notes.append(f"Run {one.run} was still open when the head was signed, and has no record here.")
        for run, places in self._places.items():
            if len(places) > 1:
                gaps.append(Gap(GapKind.REPEATED, run, ", ".join(places)))
        if later := sum(1 for run in self._places if not self._seals_of(run)):
            notes.append(f"The head cannot vouch for {count(later, 'run')} sealed after it was signed.")
        if self.scope.until and self.scope.until > head.signed:
            notes.append("The period ends after the head was signed. A run that opened since could be missing.")
        sealed = count(sum(1 for one in due if one.seals), "run")
        verdict = f"{count(len(gaps), 'gap')} against" if gaps else "Complete against"
        scope = "" if self.scope == Selection() else f" ({self.scope})"
        summary = f"{verdict} the head signed at {show_moment(head.signed)}, which lists {sealed}{scope}."
        gaps.sort(key=lambda gap: list(GapKind).index(gap.kind))
        return Completeness(ledger=head.ledger, seals=head.seals, summary=summary, gaps=gaps, notes=notes)
