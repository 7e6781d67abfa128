"""The change register: the selected runs, and what is known of their completeness."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import msgspec

from nbgate.audit.completeness import Completeness, RecordCheck, Tally
from nbgate.audit.rows import Row, row_of
from nbgate.audit.selection import Selection, draw
from nbgate.audit.sources import BELIEVED, Found
from nbgate.core.errors import Exit
from nbgate.core.times import show_moment
from nbgate.core.values.text import count

VERSION = 1
_SHARED_FIELDS = ("runbook", "title", "risk", "requester", "operator", "approvers", "exceptions")


@dataclass(frozen=True)
class Sample:
    """How a sample of the runs is drawn, so that someone else can draw the same one."""

    size: int
    seed: str


@dataclass(frozen=True)
class Register:
    """The rows of the selected runs, with how they were chosen and whether they are complete."""

    source: str
    made: datetime
    selection: Selection
    rows: list[Row]
    population: int  # The runs that were selected, before any sample.
    sample: Sample | None
    completeness: Completeness | None

    @cached_property
    def runs(self) -> list[Row]:
        """One row for each run, oldest run first. Of several records of a run, the most reliable one is used."""
        known = sorted((row for row in self.rows if row.opened), key=_preference)
        return sorted({row.run: row for row in known}.values(), key=lambda row: row.order)

    @cached_property
    def doubted(self) -> list[Row]:
        """The rows of the records that did not verify."""
        return [row for row in self.rows if row.evidence not in BELIEVED]

    @property
    def exit(self) -> Exit:
        if (self.completeness and self.completeness.gaps) or any(row.opened is None for row in self.rows):
            return Exit.ALTERED
        return Exit.UNTRUSTED if self.doubted else Exit.OK

    @property
    def facts(self) -> list[tuple[str, str]]:
        """The labels and values that a reader needs in order to make the same register again."""
        facts = [("Source", self.source), ("Selection", str(self.selection)), ("Made", show_moment(self.made))]
        if self.sample:
            drawn = f"{len(self.runs):,} of {count(self.population, 'run')}, with seed {self.sample.seed}"
            facts.append(("Sample", drawn))
        return facts

    def to_json(self) -> dict[str, Any]:
        def row_to_json(row: Row) -> dict[str, Any]:
            return {name: None if value == "" else value for name, value in msgspec.to_builtins(row).items()}

        about = {name: getattr(self, name) for name in ("source", "made", "selection", "population", "sample")}
        whole = {"version": VERSION, **about, "completeness": self.completeness}
        return dict(msgspec.to_builtins(whole), runs=[row_to_json(row) for row in self.rows])


def _preference(row: Row) -> tuple[bool, int]:
    """Return a sort key for the records of one run: one that verified sorts last, and among equals the newest."""
    return row.evidence in BELIEVED, row.seal or 0


Extract = tuple[Row, RecordCheck | None]


def extract(found: Found, tally: Tally | None) -> Extract:
    """Return a record's row, and its check against the chain head if there is one. The register keeps no more."""
    return row_of(found), tally.check(found) if tally else None


def compile_register(
    extracts: Iterable[Extract],
    source: str,
    made: datetime,
    selection: Selection,
    *,
    sample: Sample | None = None,
    tally: Tally | None = None,
) -> Register:
    """Build the register from the extracts that the selection and the sample admit.

    The head is checked against every record, whatever the sample or the person or status asked for.
    """
    rows = []
    shared: dict[object, Any] = {}
    for row, checked in extracts:
        if tally and checked:
            tally.add(checked)
        if selection.admits(row):
            rows.append(_share_values(row, shared))
    population = {row.run for row in rows if row.opened}
    if sample:
        drawn = draw(population, sample.size, sample.seed)
        rows = [row for row in rows if row.run in drawn or row.opened is None]
    rows.sort(key=lambda row: row.order)
    return Register(
        source=source,
        made=made,
        selection=selection,
        rows=rows,
        population=len(population),
        sample=sample,
        completeness=tally.result() if tally else None,
    )


def _share_values(row: Row, shared: dict[object, Any]) -> Row:
    """Return an equal row that reuses the objects in `shared`, and add its new values there.

    This saves memory: all rows are kept for sorting, and most of them repeat the same names.
    """
    values = {}
    for name in _SHARED_FIELDS:
        value = getattr(row, name)
        values[name] = shared.setdefault(value, value)
    return replace(row, **values)
