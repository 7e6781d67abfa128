"""Runs, steps, approvals and checks as DataFrames, whose columns and dtypes never depend on the data."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from nbgate.audit import sources
from nbgate.audit.rows import Row, decision, row_of
from nbgate.audit.selection import draw
from nbgate.audit.sources import Found
from nbgate.audit.trust import trusted
from nbgate.core.canonical import well_formed
from nbgate.core.errors import BadInput
from nbgate.core.model.events import Checked
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.runs.home import Home

Location = str | PathLike[str]
Source = Location | Iterable[Location] | None

_DTYPES: dict[object, str] = {
    str: "string",
    bool: "boolean",
    int: "Int64",
    int | None: "Int64",
    datetime | None: "datetime64[us, UTC]",
    timedelta | None: "timedelta64[us]",
    tuple[str, ...]: "object",
    tuple[datetime, ...]: "object",
}


class Tables(NamedTuple):
    """The four tables that `load` returns."""

    runs: pd.DataFrame
    steps: pd.DataFrame
    approvals: pd.DataFrame
    checks: pd.DataFrame


@dataclass(frozen=True)
class _StepRow:
    run: str
    step: str
    cell: int
    undoes: bool
    status: str
    request: str
    approvers: tuple[str, ...]
    approved_at: datetime | None
    started: datetime | None
    duration: timedelta | None
    irreversible: str
    footprint: tuple[str, ...]
    diff: tuple[str, ...]
    violations: tuple[str, ...]
    evidence: str
    file: str


@dataclass(frozen=True)
class _ApprovalRow:
    run: str
    request: str
    requester: str
    filed: datetime | None
    steps: tuple[str, ...]
    deviation: bool
    decision: str
    spent: bool
    self_approved: bool
    verdict: str
    by: str
    at: datetime | None
    via: str
    reason: str
    conditions: tuple[str, ...]
    evidence: str
    file: str


@dataclass(frozen=True)
class _CheckRow:
    run: str
    at: datetime | None
    cell: int
    role: str
    name: str
    phase: str
    passed: bool
    crashed: bool
    attempts: int
    duration: timedelta | None
    detail: str
    evidence: str
    file: str


def _step_rows(found: Found, run: Run) -> Iterator[_StepRow]:
    for step in run.steps.values():
        given = run.grants[step.request].approvals if step.request else []
        yield _StepRow(
            run=run.id,
            step=step.id,
            cell=step.outline.cell,
            undoes=run.undoes,
            status=step.status,
            request=step.request,
            approvers=tuple(one.by for one in given),
            approved_at=outcome.decided_at(run, given[-1]) if given else None,
            started=step.started,
            duration=timedelta(milliseconds=step.ms) if step.started else None,
            irreversible=step.outline.irreversible,
            footprint=step.outline.footprint,
            diff=step.measured.diff if step.measured else (),
            violations=step.measured.violations if step.measured else (),
            evidence=found.evidence,
            file=found.file,
        )


def _approval_rows(found: Found, run: Run) -> Iterator[_ApprovalRow]:
    for grant in found.grants.values():
        for one in grant.decisions or (None,):  # A request that nobody decided has a row too.
            yield _ApprovalRow(
                run=run.id,
                request=grant.id,
                requester=grant.request.requester,
                filed=grant.request.filed,
                steps=tuple(step.id for step in grant.request.steps),
                deviation=grant.request.deviation,
                decision=decision(grant, found.as_of or run.last_at),
                spent=grant.claimed_by == run.id,
                self_approved=grant.self_approved,
                verdict=one.verdict if one else "",
                by=one.by if one else "",
                at=outcome.decided_at(run, one) if one else None,
                via=one.via if one else "",
                reason=one.reason if one else "",
                conditions=one.conditions if one else (),
                evidence=found.evidence,
                file=found.file,
            )


def _check_rows(found: Found, run: Run) -> Iterator[_CheckRow]:
    for entry in found.entries():
        if isinstance(entry.event, Checked):
            result = entry.event.result
            yield _CheckRow(
                run=run.id,
                at=entry.at,
                cell=result.cell,
                role=result.role,
                name=result.name,
                phase=entry.event.phase,
                passed=result.passed,
                crashed=result.crashed,
                attempts=result.attempts,
                duration=timedelta(milliseconds=result.ms),
                detail=result.detail,
                evidence=found.evidence,
                file=found.file,
            )


def _cell_value(value: object) -> object:
    """Return a value as a table holds it: text becomes a well-formed `str`, or None if it is empty."""
    if isinstance(value, tuple):
        return tuple(map(_cell_value, value))
    return (well_formed(str(value)) or None) if isinstance(value, str) else value


def _frame(row_type: Any, rows: Sequence[object]) -> pd.DataFrame:
    """Return a DataFrame with a column for each field of the dataclass `row_type`."""
    return pd.DataFrame(
        {
            field.name: pd.Series([_cell_value(getattr(row, field.name)) for row in rows], dtype=_DTYPES[field.type])
            for field in fields(row_type)
        }
    )


def _read(source: Source, trust: Location | None, home: Location | None) -> Iterator[Found]:
    place = Home(Path(home) if home else None)
    if source is not None:
        paths = [source] if isinstance(source, str | PathLike) else source
        signers = trusted(Path(trust).expanduser() if trust else None, place)
        for one in sources.places_of(Path(path).expanduser() for path in paths):
            yield sources.from_file(one, signers)
    elif trust:
        raise BadInput("`trust` is for notebooks. Name their folder too, or leave it out to read the ledger.")
    elif home and not place.path.is_dir():
        raise BadInput(f"There is no nbgate home at {place.path}.")
    else:
        with closing(place.ledger):
            yield from sources.from_ledger(place)


def load(source: Source = None, *, trust: Location | None = None, home: Location | None = None) -> Tables:
    """Read the source once, and return all four tables. Raises `nbgate.core.errors.BadInput`.

    `source` is an executed notebook, a folder of them, or several of either; with none, the ledger is read.
    `trust` is an allowed-signers file, and defaults to the home's own key. `home` defaults to NBGATE_HOME.
    A record that is altered or unreadable has a row in `runs` that says so, and none in the other tables.
    """
    rows: list[Row] = []
    step_rows: list[_StepRow] = []
    approval_rows: list[_ApprovalRow] = []
    check_rows: list[_CheckRow] = []
    for found in _read(source, trust, home):
        rows.append(row_of(found))
        if found.run:
            step_rows += _step_rows(found, found.run)
            approval_rows += _approval_rows(found, found.run)
            check_rows += _check_rows(found, found.run)
    rows.sort(key=lambda row: row.order)
    return Tables(
        runs=_frame(Row, rows),
        steps=_frame(_StepRow, step_rows),
        approvals=_frame(_ApprovalRow, approval_rows),
        checks=_frame(_CheckRow, check_rows),
    )


def runs(source: Source = None, *, trust: Location | None = None, home: Location | None = None) -> pd.DataFrame:
    """Return the change register: a row for each run of the ledger, or for each file. Arguments as for `load`."""
    return load(source, trust=trust, home=home).runs


def steps(source: Source = None, *, trust: Location | None = None, home: Location | None = None) -> pd.DataFrame:
    """Return a row for each step that a run was to take, started or not. Arguments as for `load`."""
    return load(source, trust=trust, home=home).steps


def approvals(source: Source = None, *, trust: Location | None = None, home: Location | None = None) -> pd.DataFrame:
    """Return a row for each decision on a request that a run met, and one for each request with no decision.

    Arguments as for `load`.
    """
    return load(source, trust=trust, home=home).approvals


def checks(source: Source = None, *, trust: Location | None = None, home: Location | None = None) -> pd.DataFrame:
    """Return a row for each time that a check, a verification or a health check ran. Arguments as for `load`."""
    return load(source, trust=trust, home=home).checks


def sample(table: pd.DataFrame, size: int, seed: str | int) -> pd.DataFrame:
    """Return the rows of the runs that `nbgate register --sample SIZE --seed SEED` draws from those in `table`."""
    known = table[table["opened"].notna()] if "opened" in table else table
    return known[known["run"].isin(draw(known["run"], size, str(seed)))]
