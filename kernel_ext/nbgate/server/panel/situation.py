"""What is happening, in a headline and a sentence or two."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from nbgate.core.model.events import Cause
from nbgate.core.model.records import Disposition, Role, Route, StepStatus
from nbgate.core.policy.rules import DEMANDS_A_TICKET
from nbgate.core.run import outcome
from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.core.run.machine import Run
from nbgate.core.runbook.headers import magic_of
from nbgate.core.runbook.items import listed
from nbgate.core.values.text import excerpt
from nbgate.runs.kernel_link import FromKernel, LastCell
from nbgate.runs.lifecycle import KERNEL_GONE
from nbgate.server.panel.steps import doing
from nbgate.views import parts
from nbgate.views.printed import unjoined
from nbgate.views.request import scope, warns
from nbgate_widgets.card import Tone

_NO_CELL_RUNS = "No cell is running. Run All goes on from here, and finished steps do not run again."
_WHY_LINES, _WHY_CHARS = 4, 600  # The closing report has the whole.
_GONE = "The kernel was restarted, or has died"
_KEPT = {RequestStatus.OPEN: " Its request still stands.", RequestStatus.APPROVED: " Its request has been approved."}


@dataclass(frozen=True)
class Situation:
    """The top of the panel."""

    headline: str
    detail: str
    tone: Tone
    wants_a_ticket: bool = False


NO_RUN = Situation("Not started", "Run All starts a run. Nothing changes until a step is approved.", Tone.PLAIN)
STARTING = Situation("Starting", "The kernel is at work, and no run has opened yet.", Tone.ASK)
AT_THE_FORM = Situation(
    "Waiting for the parameters", "Fill in the form under the contract, and choose Start.", Tone.ASK
)
CORRECTED = Situation("The runbook was corrected", "Resume asks for the remaining steps as they are saved.", Tone.WARN)
STARTING_ROLLBACK = Situation("Starting the rollback", "Nothing is undone until its request is approved.", Tone.ASK)


def waits_at_the_form(kernel: FromKernel) -> bool:
    """Tell whether the contract is running with a live card, which can only be the parameters form."""
    cell = kernel.cell
    if not cell or cell.ended or magic_of(cell.source) != Role.RUNBOOK:
        return False
    return any(model in str(cell.outputs) for model in kernel.cards) and kernel.is_alive()


def run_elsewhere(run_id: str, *, is_sealed: bool, is_in_the_ledger: bool) -> Situation:
    """Describe a file that shows a run which the panel does not follow."""
    what = "a record" if is_sealed else "outputs"
    where = "this page did not run" if is_in_the_ledger else "this ledger does not have"
    detail = f"It holds {what} of run {run_id}, which {where}. Running it makes the change anew."
    return Situation("This file has been run", detail, Tone.PLAIN)


def refused_start(cell: LastCell | None, runs: Sequence[Run], ticket_set: float) -> Situation | None:
    """Say why the contract was refused, if that is the kernel's last cell and no run has opened or closed since."""
    if not (cell and magic_of(cell.source) == Role.RUNBOOK):
        return None
    error = next((one for one in cell.outputs if one.get("output_type") == "error"), None)
    is_old = any((run.last_at if run.abandoned else run.opened_at).timestamp() > cell.ended for run in runs)
    if error is None or is_old or error["ename"] in (*Route, "KeyboardInterrupt"):
        return None
    why, *ways_on = error["evalue"].split("\nNext: ")
    next_lines = [f"Next: {way}" for way in ways_on or ["mend that, then Run All"]]
    wants_a_ticket = DEMANDS_A_TICKET in why
    if wants_a_ticket and ticket_set > cell.ended:
        next_lines, wants_a_ticket = ["The ticket has been set since. Run All tries again with it."], False
    detail = "\n".join([excerpt(why, _WHY_LINES, _WHY_CHARS), *next_lines])
    return Situation("Run All was refused", detail, Tone.BAD, wants_a_ticket)


def asking(grant: Grant, *, stalled: bool = False) -> Situation:
    """Describe the wait for a decision. A run that is `stalled` has no cell running, to go on after it."""
    what = f"{'To roll back' if grant.request.brief.kind == 'rollback' else 'For'} {scope(grant.request)}."
    if stalled:
        return Situation("The wait was interrupted", f"{what} Its request is still open. {_NO_CELL_RUNS}", Tone.WARN)
    if any(notice.is_drift for notice in grant.request.notices):
        return Situation("Approval needed again", f"{what} Something has changed since it was approved.", Tone.WARN)
    return Situation("Waiting for approval", what, Tone.WARN if warns(grant.request) else Tone.ASK)


def at_work(run: Run, *, stalled: bool) -> Situation:
    """Describe a run whose executor is alive, and that waits for no decision."""
    step = run.current
    if run.deviating:
        return Situation("Running a cell outside the plan", "It has a grant of its own.", Tone.WARN)
    if step and stalled and step.status is StepStatus.RAN:
        return Situation(f"Step {step.id} is not verified yet", _NO_CELL_RUNS, Tone.WARN)
    if run.paused:
        after = f" once step {step.id} has ended" if step else ""
        return Situation("Pausing", f"{run.paused.by} asked for it. The run stops{after}.", Tone.WARN)
    if step:
        return Situation(f"{doing(run, step)} step {step.id}", "", Tone.ASK)
    if holding := outcome.holding_obligations(run):
        return Situation("Waiting for an attestation", holding[0].text, Tone.ASK)
    if stalled:
        return Situation("Waiting for you", _NO_CELL_RUNS, Tone.ASK)
    return Situation("Preparing the rollback" if run.undoes else "Running", "Read-only cells are at work.", Tone.ASK)


def stopped(run: Run, head: Run, now: datetime) -> Situation:
    """Describe a chain on which nobody is at work. `run` is its last run, and `head` knows what is applied."""
    change = f"The change is {parts.disposition(head)}." if outcome.progress(head) else "No step has started."
    if run.abandoned:
        return Situation("Closed", f"By {run.abandoned.by}: {run.abandoned.reason}\n{_left(head)}", Tone.PLAIN)
    if outcome.disposition(run) is Disposition.ROLLED_BACK and (run.route is Route.DONE or run.closeout.acceptance):
        if outcome.undone_in_doubt(run):
            return Situation("Rolled back, but not proved", _doubts(run) or "The report says why.", Tone.WARN)
        if outcome.overwrote(run):
            return Situation("Rolled back", "It overwrote a later change, which the closing report names.", Tone.WARN)
        return Situation("Rolled back", "Every step that had started is undone.", Tone.GOOD)
    if run.route is Route.DONE:
        if outcome.partly_undone(run):
            return Situation("Partly rolled back", _left(head), Tone.WARN)
        doubts = outcome.open_doubts(run)
        return Situation(
            "Done", excerpt("\n".join([change, *doubts]), _WHY_LINES, _WHY_CHARS), Tone.WARN if doubts else Tone.GOOD
        )
    if run.failure and run.failure.message.startswith(KERNEL_GONE):
        what = "The rollback's process has died" if run.undoes else _GONE
        return Situation(what, f"{run.failure.message.removeprefix(KERNEL_GONE)} {change}".strip(), Tone.BAD)
    if run.route is Route.AWAITING_APPROVAL and not (outcome.denied_while_waiting(run) or outcome.taken_up_by(run)):
        kept = _KEPT.get(run.grant.status(now), "") if run.grant else ""
        what = "The rollback has stopped waiting" if run.undoes else _GONE
        return Situation(what, f"It was waiting for a person.{kept} {change}", Tone.WARN)
    headline = _headline(run)
    why = _in_short(outcome.reason(run).removeprefix(f"{headline}: "))
    if run.grant:
        why = why.replace(f"Request {run.grant.id}", "The request")  # Its id would take two lines.
    if run.route is Route.NEEDS_REVIEW:
        why = f"{_doubts(run)}\n{why}"
    if run.undoes and run.failure and (printed := unjoined(run.failure.output).strip()) not in why:
        why += f"\nIt printed: {excerpt(printed, _WHY_LINES, _WHY_CHARS)}"  # No cell of the page shows that.
    return Situation(headline, f"{why}\n{change}", parts.tone(run))


def _doubts(run: Run) -> str:
    return excerpt("\n".join(outcome.open_doubts(run)), _WHY_LINES, _WHY_CHARS)


def _in_short(why: str) -> str:
    """Cut a long reason. Of a cell's diff it keeps the lines that differ, and of any other only the last."""
    lines = why.split("\n")
    if len(lines) > _WHY_LINES + 1 and lines[1].startswith("  @@"):  # The rest is the diff of one cell.
        lines = [lines[0], *(line for line in lines[1:] if not line.startswith(" "))]
    if len(lines) > _WHY_LINES + 1:
        lines = [*lines[:2], "…", lines[-1]]
    return excerpt("\n".join(lines), _WHY_LINES, _WHY_CHARS)


def _left(head: Run) -> str:
    applied = [name for name, one in outcome.progress(head).items() if one.status is not StepStatus.ROLLED_BACK]
    return f"Not undone: {listed(applied)}." if applied else "No step is applied."


def _headline(run: Run) -> str:
    whose = "The rollback" if run.undoes else "The run"
    if outcome.denied_while_waiting(run) or (run.failure and run.failure.cause is Cause.NOT_GRANTED):
        return f"{whose} was not approved"
    if run.failure and run.failure.cause is Cause.REFUSED and not run.started:
        return f"{whose} was refused"
    if run.failure and (step := run.current):
        name = f"The rollback of step {step.id}" if run.undoes else f"Step {step.id}"
        return f"{name} was cut off" if step.status is StepStatus.UNKNOWN else f"{name} failed"
    if run.route is Route.BLOCKED and not run.failure:
        return "A health check fails"
    if run.route is Route.PARTIAL and run.paused:
        return "The rollback is paused" if run.undoes else "Paused"
    headlines = {Route.NEEDS_REVIEW: "Needs review", Route.NEEDS_VERIFICATION: "Waiting for a sign-off"}
    return headlines.get(run.route, f"{whose} has stopped")
