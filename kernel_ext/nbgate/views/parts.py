"""Pieces that several cards share."""

from collections.abc import Iterable

from nbgate.core.model.events import Decided, Frozen, Measured
from nbgate.core.model.records import (
    NOT_PROVED,
    NOTHING_SET,
    PERHAPS_USED,
    SECRET,
    Brief,
    Disposition,
    Kind,
    Progress,
    Reading,
    Result,
    Route,
    RunKind,
    StepStatus,
)
from nbgate.core.run import outcome
from nbgate.core.run.grants import Grant
from nbgate.core.run.machine import Run, StepState
from nbgate.core.times import show_duration, show_moment
from nbgate.core.values.text import count
from nbgate_widgets.card import Block, Code, Diff, Section, Text, Tone

ROUTE_TONES = {Route.DONE: Tone.GOOD, Route.BLOCKED: Tone.BAD, Route.AWAITING_APPROVAL: Tone.ASK}
SPOILED = "no longer verifying"  # Shown in the place of a finished step's status.
UNDO_AGAIN = "to be undone again"
_UNPROVED, _OPEN_ITEM = "but not proved", "with an open item"
REMARKED = {  # An item's status with its `remark`, and without.
    f"{status} {words}": status
    for status in (StepStatus.VERIFIED, StepStatus.ROLLED_BACK)
    for words in (_UNPROVED, _OPEN_ITEM)
}
STEP_TONES: dict[str, Tone] = {
    **dict.fromkeys(REMARKED, Tone.WARN),
    SPOILED: Tone.BAD,
    UNDO_AGAIN: Tone.WARN,
    StepStatus.VERIFIED: Tone.GOOD,
    StepStatus.ROLLED_BACK: Tone.GOOD,
    StepStatus.FAILED: Tone.BAD,
    StepStatus.UNKNOWN: Tone.BAD,
    StepStatus.RUNNING: Tone.ASK,
    StepStatus.RAN: Tone.WARN,
}


def title(brief: Brief) -> str:
    """Return the runbook's title, marked if the run is a rollback, a resume or a rehearsal."""
    text = brief.title
    if brief.kind in (RunKind.ROLLBACK, RunKind.RESUME):
        text = f"{brief.kind.capitalize()} of “{text}”"
    return f"Rehearsal: {text}" if brief.rehearsal else text


def risk(brief: Brief) -> Text:
    """Draw the contract's risk, in its colour."""
    return Text(brief.risk, {"medium": Tone.WARN, "high": Tone.BAD, "critical": Tone.BAD}.get(brief.risk, Tone.PLAIN))


def freeze(frozen: Frozen | None) -> list[Block]:
    """Draw the freeze that is in force, or nothing."""
    if frozen is None:
        return []
    who = f"{frozen.by}: {frozen.reason}" if frozen.reason else f"By {frozen.by}."
    effect = "No step starts until that is lifted, approved or not."
    return [Section("All changes are frozen", (Text(who), Text(effect)), Tone.BAD, leads=True)]


def reading(one: Reading) -> str:
    """Describe a reading as `name = value`, or say why it has no value."""
    if one.unreadable and one.volatile and one.kind is Kind.FILE:
        return f"{one.name}: not there yet, so the grant does not bind it"
    if one.unreadable:
        return f"{one.name}: cannot be read: {one.text}"
    is_compared = not one.volatile or one.advisory or one.kind in (Kind.VARIABLE, Kind.CONTENTS)
    name = one.name if is_compared else f"{one.name} (volatile, not compared)"
    if "\n" in one.text and one.text[0] not in "[{(":
        return "\n  ".join([f"{name} =", *one.text.rstrip("\n").split("\n")])
    return f"{name} = {one.text}"


def readings(several: Iterable[Reading]) -> Code | None:
    """Draw the readings as one block of code, or return None if there are none."""
    return entries(map(reading, several))


def entries(several: Iterable[str]) -> Code | None:
    """Draw texts such as `name = value` as one block of code, or return None if there are none."""
    texts = list(several)
    return Code("\n".join(texts), is_list=not any("\n" in text for text in texts)) if texts else None


def source(text: str) -> Code:
    """Draw a cell or a function, highlighted."""
    return Code(text.rstrip(), "cell")


def targets(several: Iterable[Reading]) -> Code | None:
    """Draw where a step goes by default, and the environment variables that it reads."""
    known = (one for one in several if one.kind is Kind.TARGET and one.text != NOTHING_SET)
    shown = (one for one in known if not one.text.endswith(PERHAPS_USED))
    lines = [f"{one.name}: {one.text}{' (not compared)' if one.volatile and not one.advisory else ''}" for one in shown]
    if any(not line.startswith(("$", SECRET)) for line in lines):
        lines.append("A program's defaults give way to what its command, or a URL, names.")
    return Code("\n".join(lines)) if lines else None


def within_reach(several: Iterable[Reading]) -> Code | None:
    """Draw the addresses in secrets that a step does not name. They are bound, since it could still come by them."""
    found = (one for one in several if one.kind is Kind.TARGET and one.text.endswith(PERHAPS_USED))
    return Code(text) if (text := "\n".join(f"{one.name}: {one.text}" for one in found)) else None


def tools(several: Iterable[Reading]) -> str:
    """List the paths of a step's programs, and the versions of its libraries."""
    found = (one for one in several if one.kind is Kind.TOOL)
    return ", ".join(one.text if "/" in one.text else f"{one.name.split()[0]} {one.text}" for one in found)


def status(run: Run) -> str:
    """Return a run's status for people. One whose request was denied after it had stopped awaits nothing."""
    denied = outcome.denied_while_waiting(run)
    return denied.status(run.last_at).upper() if denied else run.route


def tone(run: Run) -> Tone:
    """Return the colour of a run's report. It is not green once the change is undone, or the rest of it abandoned."""
    now = outcome.disposition(run)
    is_undone = run.links and not run.undoes and now is not Disposition.APPLIED
    if run.route is Route.DONE and (is_undone or now is Disposition.ABANDONED):
        return Tone.WARN
    if outcome.denied_while_waiting(run):
        return Tone.BAD
    return ROUTE_TONES.get(run.route, Tone.WARN)


def disposition(run: Run) -> str:
    """Say what has become of the change, in a way that credits this run with no other run's work."""
    words = str(outcome.disposition(run))
    if words == Disposition.ROLLED_BACK and outcome.undone_in_doubt(run):
        words += NOT_PROVED
    if run.links and not run.abandoned:
        last = run.links[-1]
        if last.disposition is Disposition.ABANDONED:
            words += f" after {last.kind} {last.run}"
        else:
            words = f"now {words} (see {last.kind} {last.run})"
    if outcome.only_asked(run) and (run.opened.inherited or run.links):
        return f"this run started no step; the change is {words}"
    return words


def step_word(step: Progress) -> str:
    """Return a started step's status for people."""
    return UNDO_AGAIN if step.undo_again else step.status


def remark(step: Progress) -> str:
    """Return the words that follow the status of a finished step which leaves something open, and else ""."""
    if step.status in (StepStatus.VERIFIED, StepStatus.ROLLED_BACK) and (step.is_in_doubt or step.needs_review):
        return _UNPROVED
    return _OPEN_ITEM if step.status is StepStatus.VERIFIED and step.differences else ""


def is_unproved(run: Run, step: StepState) -> bool:
    """Tell whether a step, or its rollback, counts as done although nothing proves that."""
    measured = step.measured
    return bool(measured and (measured.caveat or measured.needs_review or (run.undoes and measured.doubts)))


def polling(result: Result) -> str:
    """Say how a verification that was tried more than once went, as in "failed 6 times, and passed after 3s"."""
    waited = show_duration(result.ms / 1000)
    if result.passed:
        return f"failed {count(result.attempts - 1, 'time')}, and passed after {waited}"
    return f"failed {count(result.attempts, 'time')} in {waited}"


def changed(measured: Measured | None) -> Block:
    """Draw what a step changed in the snapshots."""
    if measured is None:
        return Text("Not measured: the state after this step is unknown.", Tone.WARN)
    if measured.diff:
        return Diff(measured.diff)
    if unread := [one.name for one in measured.snapshots if one.is_blind]:
        return Text(f"Unknown: {', '.join(unread)} could not be read.", Tone.WARN)
    return Text("No snapshot changed.")


def left(measured: Measured | None) -> tuple[str, Block | None]:
    """Return the row for what a rollback has left off the baseline, since it changed while the step was not running."""
    return "Left as it was found", Diff(measured.left) if measured and measured.left else None


def contract_rows(brief: Brief, requester: str = "") -> list[tuple[str, str | Block | None]]:
    """Return the contract and the parameters as rows for `facts`."""
    return [
        ("Outcome", f"Undo: {brief.outcome}" if brief.kind is RunKind.ROLLBACK else brief.outcome),
        (
            "Rehearsal",
            Text("A test gives the approvals. This is no record of a real change.", Tone.WARN)
            if brief.rehearsal
            else None,
        ),
        ("Risk", risk(brief)),
        ("Asked by", requester),
        ("Emergency", Text(brief.emergency, Tone.BAD) if brief.emergency else None),
        ("Ticket", brief.ticket),
        ("On behalf of", brief.on_behalf_of),
        ("Systems", ", ".join(brief.systems)),
        ("Constraints", "\n".join(brief.constraints)),
        ("Non-goals", "\n".join(brief.non_goals)),
        ("Sources", "\n".join(brief.sources)),
        ("Parameters", readings(brief.parameters)),
        ("Secrets", "\n".join(brief.secrets)),
        ("Authority", "\n".join(brief.authority)),
        ("Said to be read-only", Text("\n".join(brief.overrides), Tone.WARN) if brief.overrides else None),
    ]


def approver(grant: Grant) -> str:
    """Say who approved, and how far that can be believed, in one line for each approval."""
    return "\n".join(_describe_approval(grant, one) for one in grant.approvals)


def _describe_approval(grant: Grant, approval: Decided) -> str:
    if approval.signature:
        trust = "signed"
    elif approval.under:
        trust = "granted in advance"
    else:
        trust = "identity not authenticated"
    own = "self-approved, " if grant.names(approval.by) & grant.requesters else ""
    reason = f": {' '.join(approval.reason.split())}" if approval.reason else ""
    condition = f", only if {' and '.join(approval.conditions)} passes" if approval.conditions else ""
    when = f", taken up at {show_moment(approval.at)}" if approval.under else f" at {show_moment(approval.at)}"
    return f"{approval.by}{when} ({own}{trust}){condition}{reason}"
