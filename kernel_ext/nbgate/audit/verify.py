"""Is this notebook the record of a run, unaltered? Nothing in it is ever executed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from nbgate.audit.comparison import UNSEALED, Difference, compare
from nbgate.audit.trust import Signer
from nbgate.core import outcome, seal
from nbgate.core.content import EVIDENCE_MIME
from nbgate.core.errors import Altered, BadInput, Exit, RuleBroken
from nbgate.core.journal import Chain
from nbgate.core.machine import Run
from nbgate.core.notebook import Notebook
from nbgate.core.records import Route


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


def verify(notebook: Notebook, signers: Sequence[Signer]) -> Verification:
    """Raises BadInput for a format that is newer than this nbgate."""
    datas = [output.get("data") for cell in notebook.cells for output in cell.outputs]
    found = [data[EVIDENCE_MIME] for data in datas if isinstance(data, dict) and EVIDENCE_MIME in data]
    if not found:
        text = "the run never closed here, or its outputs were cleared; `nbgate status` finds the runner's own copy"
        return Verification(Verdict.NO_EVIDENCE, [Difference("no evidence", None, text)])
    try:
        if len(found) > 1:
            raise Altered("It holds the evidence of more than one run.")
        evidence = _evidence(found[0])
        predicate = seal.unseal(evidence.seal)
    except Altered as error:
        return Verification(Verdict.ALTERED, [Difference("seal", None, str(error))])
    differences, run = compare(notebook, predicate.cells), None
    try:
        run = replay(evidence.journal, predicate)
    except Altered as error:
        differences.append(Difference("event", None, str(error)))
    except RuleBroken as error:
        differences.append(Difference("rule", None, error.reason))
    signer = next((one.principal for one in signers if one.vouches(predicate.signer, predicate.sealed)), "")
    if not signer:
        text = f"it is signed by {seal.key_id(predicate.signer)}, which is not trusted"
        differences.append(Difference("signer", None, text))
    kinds = {difference.kind for difference in differences}
    verdict = Verdict.UNTRUSTED if not signer else Verdict.UNSEALED if kinds else Verdict.AUTHENTIC
    return Verification(
        Verdict.ALTERED if kinds - {UNSEALED, "signer"} else verdict, differences, run, predicate, signer
    )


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
    chain = Chain(predicate.run)
    try:
        entries = [chain.follow(line.encode("utf-8", "backslashreplace")) for line in lines]
    except BadInput:
        raise Altered("An event's format was changed.") from None
    if chain.length != predicate.events or not entries:
        raise Altered(f"The journal has {chain.length} events, and {predicate.events} were sealed.")
    if chain.head != predicate.head:
        raise Altered(f"Event {chain.length - 1}, the last one, was changed.")
    run = Run(entries[0])
    for entry in entries[1:]:
        try:
            run.apply(entry)
        except RuleBroken as error:
            raise RuleBroken(f"Event {entry.seq} breaks a rule: {error.reason}") from None
    told = (predicate.status, predicate.disposition, predicate.ledger)
    if run.stop is None or told != (run.route, outcome.disposition(run), run.opened.ledger):
        raise RuleBroken("The seal's status is not the one that the events add up to.")
    return run
