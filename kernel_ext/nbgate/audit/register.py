"""The change register: the selected runs, and what is known of their completeness."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import msgspec

from nbgate.audit.completeness import Completeness, Sighting, Tally
from nbgate.audit.rows import Row, row_of
from nbgate.audit.selection import Selection, draw
from nbgate.audit.sources import BELIEVED, Found
from nbgate.core.errors import Exit
from nbgate.core.times import show_moment
from nbgate.core.values.text import count

VERSION = 1
_REPEATING = ("runbook", "title", "risk", "requester", "operator", "approvers", "exceptions")


@dataclass(frozen=True)
class Sample:
    size: int
    seed: str


@dataclass(frozen=True)
class Register:
    source: str
    made: datetime
    selection: Selection
    rows: list[Row]
    population: int  # The runs that were selected, before any sample.
    sample: Sample | None
    completeness: Completeness | None

    @cached_property
    def runs(self) -> list[Row]:
        """Each run once, as its newest record has it."""
        known = sorted((row for row in self.rows if row.opened), key=_credit)
        return sorted({row.run: row for row in known}.values(), key=lambda row: row.order)

    @cached_property
    def doubted(self) -> list[Row]:
        return [row for row in self.rows if row.evidence not in BELIEVED]

    @property
    def exit(self) -> Exit:
        if (self.completeness and self.completeness.gaps) or any(row.opened is None for row in self.rows):
            return Exit.ALTERED
        return Exit.UNTRUSTED if self.doubted else Exit.OK

    @property
    def facts(self) -> list[tuple[str, str]]:
        """What a reader needs in order to make the same register again."""
        facts = [("Source", self.source), ("Selection", str(self.selection)), ("Made", show_moment(self.made))]
        if self.sample:
            drawn = f"{len(self.runs):,} of {count(self.population, 'run')}, with seed {self.sample.seed}"
            facts.append(("Sample", drawn))
        return facts

    def to_json(self) -> dict[str, Any]:
        def nulled(row: Row) -> dict[str, Any]:
            return {name: None if value == "" else value for name, value in msgspec.to_builtins(row).items()}

        about = {name: getattr(self, name) for name in ("source", "made", "selection", "population", "sample")}
        whole = {"version": VERSION, **about, "completeness": self.completeness}
        return dict(msgspec.to_builtins(whole), runs=[nulled(row) for row in self.rows])


def _credit(row: Row) -> tuple[bool, int]:
    return row.evidence in BELIEVED, row.seal or 0


Extract = tuple[Row, Sighting | None]


def extract(found: Found, tally: Tally | None) -> Extract:
    """All that the register keeps of a record."""
    return row_of(found), tally.sight(found) if tally else None


def compile_register(
    extracts: Iterable[Extract],
    source: str,
    made: datetime,
    selection: Selection,
    *,
    sample: Sample | None = None,
    tally: Tally | None = None,
) -> Register:
    """The head is checked against every record, whatever the sample or the person or status asked for."""
    rows = []
    shared: dict[object, Any] = {}  # Rows must be sorted, so all are kept. Most of their words are the same.
    for row, sighting in extracts:
        if tally and sighting:
            tally.copy_request(sighting)
        if selection.admits(row):
            rows.append(replace(row, **{n: shared.setdefault(v := getattr(row, n), v) for n in _REPEATING}))
    population = {row.run for row in rows if row.opened}
    if sample:
        drawn = draw(population, sample.size, sample.seed)
        rows = [row for row in rows if row.run in drawn or row.opened is None]
    rows.sort(key=lambda row: row.order)
    return Register(source, made, selection, rows, len(population), sample, tally.result() if tally else None)
