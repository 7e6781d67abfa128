"""The banner above an executed notebook: `verify`'s verdict on the saved file, and what the ledger has beyond it."""

import shlex
from dataclasses import dataclass

import msgspec

from nbgate.audit.comparison import UNSEALED, UNSEALED_OUTPUT, Difference
from nbgate.audit.verify import Authenticity
from nbgate.core.errors import BadInput, NbgateError
from nbgate.core.evidence import seal
from nbgate.core.limits import LIMITS
from nbgate.core.model.records import Disposition
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.runs import actions
from nbgate.runs.home import Home
from nbgate.server.chains import reading
from nbgate.server.documents import saved_record
from nbgate.server.documents.arguments import Nothing
from nbgate.server.documents.saved_record import SavedRecord
from nbgate.server.place import Place
from nbgate_widgets.card import Tone

_NO_EVIDENCE = "It shows outputs of run {}, but not its closing report, so it proves nothing."
_EDITED = "It has been edited since this page's run read it."
_SAFE = "The record is safe at {}."
_UNDO = " Undo the edit, and it verifies."
_RESUME = " If Resume accepts the edit, it seals the page anew."
_TO_SEAL = "To seal a look-around, run %nbgate status in a new cell, and save."
_TRUST = (
    "To check who made it, run in a terminal: nbgate verify {} --trust FILE. "
    "FILE has the line that `nbgate key` prints on the runner, and the approvers' lines."
)


class Line(msgspec.Struct):
    """A finding or a note. `cell` is its place in the file, from 1."""

    text: str
    cell: int | None = None
    cell_id: str | None = None


class Banner(msgspec.Struct, kw_only=True):
    """What to show. The tone is good only for an authentic and current record of a run that went well."""

    verdict: str
    tone: Tone
    text: str
    news: str = ""  # What has happened since the file's record. It comes first, since a narrow bar cuts its line.
    status: str = ""
    run: str = ""  # The one whose outputs a restore would put back.
    findings: list[Line] = []
    notes: list[Line] = []
    offers_copy: bool = False
    offers_restore: bool = False
    offers_save: bool = False


@dataclass(frozen=True)
class _Known:
    """What the ledger has of a run."""

    is_live: bool = False  # It is, or a resume or a rollback of it.
    sealed: seal.Predicate | None = None
    head: Run | None = None  # Of its chain.


def banner(place: Place, _: Nothing) -> Banner | None:
    """Return the banner for the saved file, or None if it shows no run."""
    try:
        record = saved_record.read(place.home, place.path)
    except BadInput as error:
        why = error.reason.removeprefix(f"{place.path} is not a usable notebook: ").replace(str(place.path), "the file")
        return Banner(verdict="UNREADABLE", tone=Tone.WARN, text=_capital(place.home.masker.mask(why)))
    own = place.kernel.run
    if record.verdict is Authenticity.NO_EVIDENCE and not (record.run or own):
        return None
    try:
        page, saved = _known(place.home, own), _known(place.home, record.run)
    except NbgateError as error:
        return _without_the_ledger(place, record, place.home.masker.mask(error.reason))
    is_bare = record.verdict is Authenticity.NO_EVIDENCE
    # A file that was saved in the middle of a run is no record yet, and no forgery either.
    if page.is_live and is_bare:
        return None
    if page.is_live or (saved.is_live and is_bare):
        return _not_checked("A run is under way. The file is checked once that has ended and is saved.")
    if page.sealed and _is_behind(record, page.sealed):
        behind = _not_checked("It does not have the record of this page's run yet.")
        return msgspec.structs.replace(behind, run=own, offers_save=True, offers_restore=True)
    if is_bare and not record.run:
        return None
    shown = _of_record(place, record)
    if record.run == own and page.sealed and page.head:
        kinds, is_unresolved = {one.kind for one in record.findings}, outcome.unresolved(page.head)
        safe = _SAFE.format(place.home.copy_path(own, page.head.brief.runbook))
        resume = _RESUME if is_unresolved else ""
        if _is_only_edited(record, is_unresolved):
            undo = "" if kinds & {UNSEALED, UNSEALED_OUTPUT} else _UNDO
            return msgspec.structs.replace(shown, tone=Tone.WARN, text=f"{_EDITED} {safe}{undo}{resume}")
        if kinds == {UNSEALED}:  # A new kernel could not mask a run's secrets, so with those it seals nothing.
            way = safe if actions.has_secrets(place.home, page.head) else _TO_SEAL
            shown.text = f"{way}{resume} {shown.text}"
    return _with_the_ledgers_record(shown, record, saved.sealed)


def _is_only_edited(record: SavedRecord, is_unresolved: bool) -> bool:
    """Tell whether cells were only typed over, or else moved or deleted as in mending an unresolved change."""
    kinds = {one.kind for one in record.findings} - {UNSEALED, UNSEALED_OUTPUT}
    edits = {"source", "prose", "dropped cell", "order"} if is_unresolved else {"source", "prose"}
    return record.verdict is Authenticity.ALTERED and kinds <= edits


def _known(home: Home, run: str) -> _Known:
    if not (run and home.has_ledger and home.ledger.event_count([run])):
        return _Known()
    with reading(home) as reader:
        chain, last = reader.chain(run), home.ledger.last_seal_of(run)
        return _Known(is_live=chain.live is not None, sealed=seal.unseal(last) if last else None, head=chain.head)


def _is_behind(record: SavedRecord, sealed: seal.Predicate) -> bool:
    """Tell whether the file was saved before the page's own run had its newest seal, and is no whole record of it."""
    if record.verdict is Authenticity.NO_EVIDENCE or record.run not in ("", sealed.run):
        return True
    return record.verdict in (Authenticity.ALTERED, Authenticity.UNSEALED) and 0 < record.events < sealed.events


def _not_checked(why: str) -> Banner:
    return Banner(verdict="NOT CHECKED", tone=Tone.PLAIN, text=why)


def _without_the_ledger(place: Place, record: SavedRecord, why: str) -> Banner:
    """Give the verdict, which needs no ledger. But only the ledger tells a run under way from a damaged record."""
    if place.kernel.run and record.verdict is not Authenticity.AUTHENTIC:
        return _not_checked(f"A run may be under way on this page. {why}")
    shown = _of_record(place, record)
    shown.notes.insert(0, Line(f"The ledger cannot be asked for a newer record. {why}"))
    return shown


def _of_record(place: Place, record: SavedRecord) -> Banner:
    verdict, ending = record.verdict, record.ending
    shown = Banner(
        verdict=verdict.upper(),
        tone=Tone.BAD if verdict is Authenticity.ALTERED else Tone.WARN,
        text="It is not the record that was sealed.",
        findings=_lines(record.findings, record),
        notes=_lines(record.notes, record),
        offers_copy=True,
    )
    if verdict is Authenticity.NO_EVIDENCE:
        shown.text, shown.findings = _NO_EVIDENCE.format(record.run), []
    elif ending and verdict is Authenticity.AUTHENTIC:
        shown.status, shown.tone, shown.text = ending.status, ending.tone, _capital(ending.text)
    elif ending:
        shown.text = f"The file claims {ending.status}: {ending.text}"
    if verdict is Authenticity.UNTRUSTED:
        shown.notes.insert(0, Line(_TRUST.format(shlex.quote(str(place.path)))))
    return shown


def _with_the_ledgers_record(shown: Banner, record: SavedRecord, sealed: seal.Predicate | None) -> Banner:
    """Offer the ledger's record where the file's is damaged or older."""
    if sealed is None:
        return shown
    shown.run = sealed.run
    if record.verdict in (Authenticity.ALTERED, Authenticity.NO_EVIDENCE):
        shown.offers_restore = True
        shown.text += " This ledger has the whole record."
    elif sealed.events > record.events:
        shown.offers_restore = True
        shown.tone = Tone.WARN if shown.tone is Tone.GOOD else shown.tone
        if record.claims == (sealed.status, sealed.disposition):
            shown.text = f"This ledger has a newer record, with the same outcome. {shown.text}"
            return shown
        is_same = record.claims[1:] == (sealed.disposition,) or sealed.disposition == Disposition.APPLIED
        shown.news = f"Now {sealed.status if is_same else sealed.disposition}."
        older = f"The file says {shown.status}: {record.ending.text}" if shown.status and record.ending else shown.text
        shown.text = f"This ledger has a newer record: {sealed.status}, {sealed.disposition}. {older}"
    return shown


def _lines(differences: tuple[Difference, ...], record: SavedRecord) -> list[Line]:
    ids = dict(enumerate(record.cell_ids, 1))
    lines = [
        # A broken rule is a sentence already, and may start with a person's name.
        Line(one.text if one.cell or one.kind == "rule" else _capital(one.text), one.cell, ids.get(one.cell or 0))
        for one in differences[: LIMITS.shown_changes]
    ]
    if (more := len(differences) - len(lines)) > 0:
        lines.append(Line(f"and {more:,} more"))
    return lines


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
