"""Is this notebook the record of a run, unaltered? Nothing in it is ever executed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from nbgate.audit.comparison import UNSEALED, Difference, compare
from nbgate.audit.trust import OWN_KEY, Signer
from nbgate.core import dsse, outcome, seal
from nbgate.core.content import EVIDENCE_MIME
from nbgate.core.errors import Altered, BadInput, Exit, RuleBroken
from nbgate.core.journal import Chain, Entry
from nbgate.core.machine import Run
from nbgate.core.notebook import Notebook
from nbgate.core.records import Route
from nbgate.core.sshsig import claimed_key
from nbgate.core.times import show_moment


class Verdict(StrEnum):
    AUTHENTIC = "authentic"
    ALTERED = "altered"
    NO_EVIDENCE = "no evidence"
    UNSEALED = "unsealed cells"
    UNTRUSTED = "signer not trusted"


@dataclass(frozen=True)
class Verification:
    verdict: Verdict
    differences: list[Difference] = field(default_factory=list)
    run: Run | None = None  # Only where the journal is whole and keeps the rules.
    predicate: seal.Predicate | None = None
    signer: str = ""

    def exit(self, *, require_done: bool = False) -> Exit:
        if self.verdict in (Verdict.ALTERED, Verdict.NO_EVIDENCE):
            return Exit.ALTERED
        if require_done and not (self.run and self.run.route is Route.DONE):
            return Exit.ALTERED
        return Exit.OK if self.verdict is Verdict.AUTHENTIC else Exit.UNTRUSTED


@dataclass(frozen=True)
class Examination:
    """A verification, with what it was made from."""

    result: Verification
    notes: list[Difference] = field(default_factory=list)  # What differs from the seal, and may.
    entries: list[Entry] = field(default_factory=list)  # Only where the result has a run.
    envelope: str = ""


def verify(notebook: Notebook, signers: Sequence[Signer]) -> Verification:
    """Raises BadInput for a format that is newer than this nbgate."""
    return examine(notebook, signers).result


def examine(notebook: Notebook, signers: Sequence[Signer]) -> Examination:
    datas = [output.get("data") for cell in notebook.cells for output in cell.outputs]
    found = [data[EVIDENCE_MIME] for data in datas if isinstance(data, dict) and EVIDENCE_MIME in data]
    if not found:
        text = "the run never closed here, or its outputs were cleared; `nbgate status` finds the runner's own copy"
        return Examination(Verification(Verdict.NO_EVIDENCE, [Difference("no evidence", None, text)]))
    try:
        if len(found) > 1:
            raise Altered("It holds the evidence of more than one run.")
        evidence = _evidence(found[0])
        predicate = seal.unseal(evidence.seal)
    except Altered as error:
        return Examination(Verification(Verdict.ALTERED, [Difference("seal", None, str(error))]))
    differences, notes = compare(notebook, predicate.cells, failed=predicate.status is not Route.DONE)
    run, entries = None, []
    try:
        entries = _follow(evidence.journal, predicate)
        run = _obey(entries, predicate)
    except Altered as error:
        differences.append(Difference("event", None, str(error)))
    except RuleBroken as error:
        differences.append(Difference("rule", None, error.reason))
    signer = next((one.principal for one in signers if one.vouches(predicate.signer, predicate.sealed)), "")
    if not signer:
        text = f"it is signed by {dsse.key_id(predicate.signer)}, which is not trusted"
        differences.append(Difference("signer", None, text))
    if run and signer and signer != OWN_KEY:
        differences += [Difference("signer", None, text) for text in _unknown_people(run, signers)]
    kinds = {difference.kind for difference in differences}
    verdict = Verdict.UNTRUSTED if "signer" in kinds else Verdict.UNSEALED if kinds else Verdict.AUTHENTIC
    verdict = Verdict.ALTERED if kinds - {UNSEALED, "signer"} else verdict
    result = Verification(verdict, differences, run, predicate, signer)
    return Examination(result, notes, entries if run else [], evidence.seal)


def _unknown_people(run: Run, signers: Sequence[Signer]) -> list[str]:
    """The replay held each signature to the record's own list of signers. This holds that list to the auditor's."""
    closeout = run.closeout
    signed = [(one.by, one.signature, one.at) for grant in run.grants.values() for one in grant.approvals]
    signed += [(one.by, one.signature, one.at) for one in closeout.attested.values()]
    signed += [(closeout.signoff.by, closeout.signoff.signature, run.last_at)] if closeout.signoff else []
    unknown = []
    for name, key, at in ((name, claimed_key(signature), at) for name, signature, at in signed if signature):
        if not any(one.vouches(key, at) and name in one.principal.split(",") for one in signers):
            unknown.append(f"the trusted keys do not hold the one with which {name} signed")
    return list(dict.fromkeys(unknown))


def _evidence(value: object) -> seal.Evidence:
    version = value.get("version") if isinstance(value, dict) else None
    if isinstance(version, str) and version.isascii() and version.isdigit() and version > seal.EVIDENCE_VERSION:
        raise BadInput(f"Its evidence has format {version}, which needs a newer nbgate. Upgrade it.")
    try:
        evidence = msgspec.convert(value, seal.Evidence)
    except msgspec.ValidationError as error:
        raise Altered(f"The evidence is malformed: {error}.") from None
    if evidence.version != seal.EVIDENCE_VERSION:
        raise Altered("The evidence has no known format.")
    return evidence


def replay(lines: Sequence[str], predicate: seal.Predicate) -> Run:
    """Follow the chain to the sealed head, then put every event through the rules."""
    return _obey(_follow(lines, predicate), predicate)


def _follow(lines: Sequence[str], predicate: seal.Predicate) -> list[Entry]:
    chain = Chain(predicate.run)
    try:
        entries = [chain.follow(line.encode("utf-8", "surrogatepass")) for line in lines]
    except BadInput:
        raise Altered(f"The format of event {chain.length} was changed.") from None
    if chain.length != predicate.events or not entries:
        raise Altered(f"The journal has {chain.length} events, and {predicate.events} were sealed.")
    if chain.head != predicate.head:
        raise Altered(f"Event {chain.length - 1}, the last one, was changed.")
    return entries


def _obey(entries: Sequence[Entry], predicate: seal.Predicate) -> Run:
    run, entry = Run(entries[0]), entries[0]
    try:
        for entry in entries[1:]:
            run.apply(entry)
        _require_showable(run)
        derived = (run.route, outcome.disposition(run), run.opened.ledger)
    except RuleBroken as error:
        raise RuleBroken(f"Event {entry.seq} breaks a rule: {error.reason}") from None
    except (LookupError, TypeError, OverflowError):
        # Anyone can sign a journal, so it may name steps that never were, or times that cannot be compared.
        raise RuleBroken(f"The events up to {entry.seq} do not fit together.") from None
    if run.stop is None or derived != (predicate.status, predicate.disposition, predicate.ledger):
        raise RuleBroken("The seal's status is not the one that the events add up to.")
    return run


def _require_showable(run: Run) -> None:
    """Raises TypeError for a time with no zone, and OverflowError for one at the edge of the calendar."""
    times = [run.opened_at, run.last_at, *(one.at for one in run.closeout.attested.values())]
    for grant in run.grants.values():
        times += [grant.request.filed, grant.request.expires, *(one.at for one in grant.decisions)]
    for time in (min(times), max(times)):
        show_moment(time)
