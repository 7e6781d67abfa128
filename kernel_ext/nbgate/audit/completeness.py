"""Records against a chain head: is each of its runs there, once, as it was last sealed, and nothing else?"""

from collections import defaultdict
from dataclasses import dataclass, replace
from enum import StrEnum

from nbgate.audit.head import Head, Sealing
from nbgate.audit.selection import Selection
from nbgate.audit.sources import Found, has_head
from nbgate.core.run.machine import Run
from nbgate.core.times import show_moment
from nbgate.core.values.text import count


class GapKind(StrEnum):
    MISSING = "missing"
    REPEATED = "repeated"
    STALE = "stale"
    FOREIGN = "foreign"


@dataclass(frozen=True)
class Gap:
    kind: GapKind
    run: str
    text: str


@dataclass(frozen=True)
class Completeness:
    ledger: str
    seals: int
    summary: str
    gaps: list[Gap]
    notes: list[str]  # What the head cannot speak for.


@dataclass(frozen=True)
class Sighting:
    """What one record means for the head."""

    run: str
    place: str = ""  # Empty if the record does not stand for its run.
    gap: Gap | None = None


class Tally:
    """Meets records one at a time, and keeps only their names."""

    def __init__(self, head: Head, selection: Selection) -> None:
        self.head, self.scope = head, replace(selection, people=(), statuses=())
        self._listed = {one.run: one for one in head.runs}
        self._places: dict[str, list[str]] = defaultdict(list)
        self._gaps: list[Gap] = []

    def sight(self, found: Found) -> Sighting | None:
        """A record that cannot be believed stands for no run, so that run stays missing. This changes nothing."""
        run, place = found.run, found.file or "the ledger"
        if run is None:
            return None
        if why := self._foreign(found, run):
            return Sighting(run.id, gap=Gap(GapKind.FOREIGN, run.id, f"{place}: {why}."))
        if not self.scope.in_scope(run.opened_at, run.brief.runbook):
            return None
        seals = self._seals(run.id)
        if seals and len(found.lines) < seals[-1].events:
            text = f"{place} has seal {found.seal}, and the run went on to seal {seals[-1].number}."
            return Sighting(run.id, place, Gap(GapKind.STALE, run.id, text))
        return Sighting(run.id, place)

    def copy_request(self, sighting: Sighting) -> None:
        if sighting.gap:
            self._gaps.append(sighting.gap)
        if sighting.place:
            self._places[sighting.run].append(sighting.place)

    def _seals(self, run: str) -> tuple[Sealing, ...]:
        return self._listed[run].seals if run in self._listed else ()

    def _foreign(self, found: Found, run: Run) -> str:
        if run.opened.ledger != self.head.ledger:
            return f"it belongs to another ledger, {run.opened.ledger}"
        if found.stranger:
            return "its signer is not trusted"
        seals = self._seals(run.id)
        if 0 < found.seal <= self.head.seals and found.seal not in [one.number for one in seals]:
            return f"the head gives its seal's number, {found.seal}, to another run"
        if not all(has_head(found.lines, one.events, one.head) for one in seals if one.events <= len(found.lines)):
            return "its journal is not the one that the head lists"
        if run.id not in self._listed and run.opened_at < self.head.signed and found.seal > self.head.seals:
            return "it opened before the head was signed, and the head does not list it"
        return ""

    def result(self) -> Completeness:
        head, gaps, notes = self.head, list(self._gaps), []
        due = [one for one in head.runs if self.scope.in_scope(one.opened, one.runbook)]
        for one in (one for one in due if one.run not in self._places):
            if one.seals:
                text = f"{one.runbook}, opened {show_moment(one.opened)}, seal {one.seals[-1].number}."
                gaps.append(Gap(GapKind.MISSING, one.run, text))
            else:
                notes.append(f"Run {one.run} was still open when the head was signed, and has no record here.")
        gaps += [Gap(GapKind.REPEATED, run, ", ".join(places)) for run, places in self._places.items() if places[1:]]
        if later := sum(not self._seals(run) for run in self._places):
            notes.append(f"The head cannot vouch for {count(later, 'run')} sealed after it was signed.")
        if self.scope.until and self.scope.until > head.signed:
            notes.append("The period ends after the head was signed. A run that opened since could be missing.")
        sealed = count(sum(bool(one.seals) for one in due), "run")
        verdict = f"{count(len(gaps), 'gap')} against" if gaps else "Complete against"
        scope = "" if self.scope == Selection() else f" ({self.scope})"
        summary = f"{verdict} the head signed at {show_moment(head.signed)}, which lists {sealed}{scope}."
        gaps.sort(key=lambda gap: list(GapKind).index(gap.kind))
        return Completeness(head.ledger, head.seals, summary, gaps, notes)
