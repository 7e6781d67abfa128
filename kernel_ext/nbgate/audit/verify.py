"""The verifier, which checks that a notebook is the unaltered record of a run. Nothing in it is ever executed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import MAXYEAR, MINYEAR
from enum import StrEnum
from pathlib import Path

import msgspec

from nbgate.audit.comparison import UNSEALED, UNSEALED_OUTPUT, Difference, compare
from nbgate.audit.prompts import Sitting
from nbgate.audit.superseded import Report, in_its_place, newest_alone, without_other_runs
from nbgate.audit.trust import Trust
from nbgate.core.errors import Altered, BadInput, Exit, RuleBroken
from nbgate.core.evidence import dsse, seal
from nbgate.core.evidence.content import EVIDENCE_MIME, cell_digest, closing_outputs
from nbgate.core.identity.sshsig import claimed_key
from nbgate.core.model.events import SignedOff
from nbgate.core.model.journal import VERSION, Chain, Entry
from nbgate.core.model.records import Route
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook.notebook import Cell, Notebook, Output
from nbgate.files import read_notebook


class Authenticity(StrEnum):
    """The verdict on one record."""

    AUTHENTIC = "authentic"
    ALTERED = "altered"
    NO_EVIDENCE = "no evidence"
    UNSEALED = "unsealed cells"
    UNTRUSTED = "signer not trusted"
    REHEARSAL = "rehearsal"


# The findings that leave a record intact, the gravest first.
_INTACT_VERDICTS = {
    "rehearsal": Authenticity.REHEARSAL,
    "signer": Authenticity.UNTRUSTED,
    UNSEALED: Authenticity.UNSEALED,
    UNSEALED_OUTPUT: Authenticity.UNSEALED,
}
_REHEARSED = "it records a rehearsal, in which a test gave the approvals, and is no evidence of a change"


@dataclass(frozen=True)
class Verification:
    """The verdict on a notebook, with the findings that led to it."""

    verdict: Authenticity
    differences: list[Difference] = field(default_factory=list)
    run: Run | None = None  # Only where the journal is whole and keeps the rules.
    predicate: seal.Predicate | None = None
    signer: str = ""

    def exit(self, *, require_done: bool = False) -> Exit:
        """Return the exit code for this verdict. `require_done` wants a real, DONE run that tested something."""
        if self.verdict in (Authenticity.ALTERED, Authenticity.NO_EVIDENCE):
            return Exit.ALTERED
        run = self.run
        is_done = run and run.route is Route.DONE and not (run.brief.rehearsal or outcome.tested_nothing(run))
        if require_done and not is_done:
            return Exit.ALTERED
        return Exit.OK if self.verdict is Authenticity.AUTHENTIC else Exit.UNTRUSTED


@dataclass(frozen=True)
class Examination:
    """A verification, with what it was made from."""

    result: Verification
    notes: list[Difference] = field(default_factory=list)  # What differs from the seal, and may.
    entries: list[Entry] = field(default_factory=list)  # Only where the result has a run.
    lines: Sequence[bytes] = ()
    envelope: str = ""
    cells: Sequence[Cell] = ()  # As they are in the file, whether or not the seal covers them.


def verify(notebook: Notebook, trust: Trust) -> Verification:
    """Return the verdict on a notebook. Raises BadInput for a format that is newer than this nbgate."""
    return examine(notebook, trust).result


def examine_file(path: Path, trust: Trust) -> Examination:
    """Read a notebook and examine it. Raises BadInput for a file that is no notebook, or has a newer format."""
    try:
        return examine(read_notebook(path), trust)
    except MemoryError:
        raise BadInput(f"{path} is too large for this machine's memory.") from None


def examine(notebook: Notebook, trust: Trust) -> Examination:
    """Check a notebook's seal, cells, journal and signers, and return the verdict with the evidence that was read.

    Raises BadInput for a format that is newer than this nbgate.
    """
    found = closing_outputs(notebook)
    if not found:
        text = "the run never closed here, or its outputs were cleared; `nbgate status` finds the runner's own copy"
        return Examination(Verification(Authenticity.NO_EVIDENCE, [Difference("no evidence", None, text)]))
    try:
        reports = [_read_report(*one) for one in found]
        newest = max(reports, key=_age) if len(reports) > 1 else reports[0]
        evidence, predicate = newest.evidence, newest.predicate
        notebook, foreign, superseded = _with_one_report(notebook, reports, newest, trust)
    except Altered as error:
        return Examination(Verification(Authenticity.ALTERED, [Difference("seal", None, str(error))]))
    run, entries, broken = None, [], []
    lines = _lines(evidence)
    try:
        entries = _read_journal(lines, predicate, evidence.version)
        run = _replay(entries, predicate)
    except Altered as error:
        broken.append(Difference("event", None, str(error)))
    except RuleBroken as error:
        broken.append(Difference("rule", None, error.reason))
    links = run.links if run else ()
    sitting = Sitting(
        run=predicate.run,
        prompts=predicate.prompts,
        changes=_sources_of_deviations(run) if run else frozenset(),
        report=newest.cell,
        shows_another_run=bool(foreign),
    )
    failed = predicate.status is not Route.DONE
    differences, notes = compare(notebook, predicate.cells, links, failed=failed, sitting=sitting)
    differences, notes = foreign + differences + broken, superseded + notes
    if run and run.brief.rehearsal:
        differences.append(Difference("rehearsal", None, _REHEARSED))
    signer = trust.runner(predicate.signer, predicate.sealed)
    if not signer:
        text = f"it is signed by {dsse.key_id(predicate.signer)}, which is not a trusted runner's key"
        differences.append(Difference("signer", None, text))
    if run and signer:
        differences += [Difference("signer", None, text) for text in _unknown_people(run, entries, trust)]
    result = Verification(
        verdict=_verdict(differences), differences=differences, run=run, predicate=predicate, signer=signer
    )
    return Examination(
        result=result,
        notes=notes,
        entries=entries if run else [],
        lines=lines,
        envelope=evidence.seal,
        cells=notebook.cells,
    )


def _verdict(differences: Sequence[Difference]) -> Authenticity:
    """Return the gravest verdict that the findings call for."""
    kinds = {difference.kind for difference in differences}
    if kinds - _INTACT_VERDICTS.keys():
        return Authenticity.ALTERED
    for kind, verdict in _INTACT_VERDICTS.items():
        if kind in kinds:
            return verdict
    return Authenticity.AUTHENTIC


def _unknown_people(run: Run, entries: Sequence[Entry], trust: Trust) -> list[str]:
    """Return a finding for each person who signed with a key that the auditor does not trust.

    The replay checked each signature only against the record's own list of signers.
    """
    signed = [(one.by, one.signature, one.at) for grant in run.grants.values() for one in grant.approvals]
    signed += [(one.by, one.signature, one.at) for one in run.closeout.attested.values()]
    signed += [(one.event.by, one.event.signature, one.at) for one in entries if isinstance(one.event, SignedOff)]
    unknown = [
        name for name, signature, at in signed if signature and not trust.knows(name, claimed_key(signature), at)
    ]
    return [f"the trusted keys do not hold the one with which {name} signed" for name in dict.fromkeys(unknown)]


def _read_report(cell: int, output: Output) -> Report:
    evidence = _parse_evidence(output["data"][EVIDENCE_MIME])
    return Report(cell, output, evidence, seal.unseal(evidence.seal))


def _age(report: Report) -> tuple[float, int]:
    """Return when a report's run opened, and how far it had come. Raises Altered unless it holds its own journal."""
    entries = _read_journal(_lines(report.evidence), report.predicate, report.evidence.version)
    if entries[0].at.tzinfo is None:
        raise Altered(f"The journal in cell {report.cell} has a time with no zone.")
    return entries[0].at.timestamp(), len(entries)


def _with_one_report(
    notebook: Notebook, reports: Sequence[Report], newest: Report, trust: Trust
) -> tuple[Notebook, list[Difference], list[Difference]]:
    """Return the page with the newest report alone, findings on other runs' reports, and notes. Raises Altered."""
    own, others, notes = [], [], list[Difference]()
    for one in sorted(reports, key=lambda one: one.predicate.events):
        signer = one.predicate.signer
        if signer != newest.predicate.signer and not trust.runner(signer, one.predicate.sealed):
            raise Altered(f"The closing report in cell {one.cell} is signed by a key that is not a trusted runner's.")
        if (one.predicate.run, one.predicate.ledger) == (newest.predicate.run, newest.predicate.ledger):
            own.append(one)
        else:
            others.append(one)
    notebook, foreign = without_other_runs(notebook, others, newest)
    if len(own) > 1:
        notebook, notes = newest_alone(notebook, own)
    notebook, moved = in_its_place(notebook, newest)
    return notebook, foreign, notes + moved


def _sources_of_deviations(run: Run) -> frozenset[str]:
    sources = (one.grant.request.steps[0].code.source for one in run.deviations.values())
    return frozenset(cell_digest(Cell("code", source)).source for source in sources)


def _lines(evidence: seal.Evidence) -> list[bytes]:
    return [line.encode("utf-8", "surrogatepass") for line in evidence.journal]


def _parse_evidence(value: object) -> seal.Evidence:
    version = value.get("version") if isinstance(value, dict) else None
    if isinstance(version, str) and re.fullmatch("[0-9]{1,9}", version) and int(version) > VERSION:
        raise BadInput(f"Its evidence has format {version}, which needs a newer nbgate. Upgrade it.")
    try:
        evidence = msgspec.convert(value, seal.Evidence)
    except msgspec.ValidationError as error:
        raise Altered(f"The evidence is malformed: {error}.") from None
    if evidence.version not in map(str, range(1, VERSION + 1)):
        raise Altered("The evidence has no known format.")
    return evidence


def _read_journal(lines: Sequence[bytes], predicate: seal.Predicate, version: str) -> list[Entry]:
    """Return the journal's entries. Raises Altered unless they form the chain that was sealed."""
    chain = Chain(predicate.run)
    try:
        entries = list(map(chain.follow, lines))
    except BadInput:
        raise Altered(f"The format of event {chain.length} was changed.") from None
    if chain.length != predicate.events or not entries:
        raise Altered(f"The journal has {chain.length} events, and {predicate.events} were sealed.")
    if chain.head != predicate.head:
        raise Altered(f"Event {chain.length - 1}, the last one, was changed.")
    if str(chain.version) != version:
        raise Altered("The evidence's format is not that of its journal.")
    return entries


def _replay(entries: Sequence[Entry], predicate: seal.Predicate) -> Run:
    """Replay the entries and return the run. Raises RuleBroken if they break a rule or disagree with the seal."""
    run, entry = Run(entries[0]), entries[0]
    try:
        for entry in entries[1:]:
            run.apply(entry)
        _require_real_times(run, predicate)
        derived = (run.route, outcome.disposition(run), run.opened.ledger)
    except RuleBroken as error:
        raise RuleBroken(f"Event {entry.seq} breaks a rule: {error.reason}") from None
    except (LookupError, TypeError, ValueError, OverflowError, OSError, StopIteration):
        # Anyone can sign a journal, so it may name steps, zones and windows that never were.
        raise RuleBroken(f"The events up to {entry.seq} do not fit together.") from None
    if run.stop is None or derived != (predicate.status, predicate.disposition, predicate.ledger):
        raise RuleBroken("The seal's status is not the one that the events add up to.")
    return run


def _require_real_times(run: Run, predicate: seal.Predicate) -> None:
    """Check that the record's times have a zone and are not at the edge of the calendar. Raises ValueError.

    Any other time could be neither shown nor sorted among other records.
    """
    times = [predicate.sealed, run.opened_at, run.last_at, *(one.at for one in run.closeout.attested.values())]
    for grant in run.grants.values():
        times += [grant.request.filed, grant.request.expires, *(one.at for one in grant.decisions)]
    if not all(time.tzinfo and MINYEAR < time.year < MAXYEAR for time in times):
        raise ValueError("not a real time")
