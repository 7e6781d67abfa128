"""The small card under each planned cell."""

from collections.abc import Sequence

from nbgate.core.model.records import Reading, Result, Role, StepStatus
from nbgate.core.run.grants import Grant
from nbgate.core.run.machine import Deviation, Run, StepState
from nbgate.core.runbook.items import listed
from nbgate.core.times import show_duration, show_moment
from nbgate.views import parts
from nbgate.views.printed import preview_block
from nbgate_widgets.card import Card, Code, Diff, Text, Tone, facts


def opening_card(run: Run) -> Card:
    """Draw the card under the `%%runbook` cell: the contract, the steps and who opened the run."""
    opened = run.opened
    rows = facts(
        *parts.contract_rows(run.brief),
        ("Steps", listed(run.steps)),
        ("Run", f"{run.id}, opened by {opened.operator} on {opened.host} at {show_moment(run.opened_at)}"),
        ("Runbook", f"{run.brief.runbook}, fingerprint {run.brief.fingerprint[:16]}"),
    )
    return Card("RUNBOOK", parts.title(run.brief), Tone.PLAIN, (rows,))


def passed_over_card(what: str) -> Card:
    """Draw the card under a command or a one-off change that Run All has merely reached."""
    return Card("PASSED OVER", f"Run All does not repeat this {what}. Run it once more to mean it.", Tone.PLAIN)


def snapshot_card(reading: Reading) -> Card:
    """Draw a snapshot's value, or why it cannot be read."""
    if reading.unreadable:
        return Card("UNREADABLE", f"Snapshot {reading.name}", Tone.WARN, (Code(reading.text),))
    note = " (volatile, not compared)" if reading.volatile else ""
    return Card("TARGET" if reading.target else "SNAPSHOT", reading.name + note, Tone.PLAIN, (Code(reading.text),))


def result_card(result: Result) -> Card:
    """Draw the result of a check, a verification or a health baseline."""
    if result.role is Role.CHECK:
        what = f"Check {result.name}"
    elif result.role is Role.HEALTH:
        what = f"Health check {result.name}, as the baseline"
    else:
        what = f"Verification of step {result.name}"
    if result.via:
        what += f", through {result.via}"
    if result.attempts > 1:
        what += f": it {parts.polling(result)}"
    if result.passed:
        return Card("PASSED", what, Tone.GOOD)
    if result.role is Role.HEALTH:
        return Card("FAILED", f"{what}. That stops nothing.", Tone.WARN, (Code(result.detail),))
    return Card("FAILED", what, Tone.BAD)


def saved_card(preview: Reading, product: Reading) -> Card:
    """Draw a preview that does not run again, because the file that it makes is saved already."""
    rows = facts(("Said", preview_block(preview.text)), ("Saved", product.text))
    return Card("SAVED", "This preview has made its file already, and does not run again.", Tone.PLAIN, (rows,))


def covered_card(grant: Grant, step: str) -> Card:
    """Draw the card of a step that needs no approval of its own, because its set has one."""
    rows = facts(("Approved by", parts.approver(grant)), ("Request", grant.id))
    return Card("APPROVED", f"Step {step}, as part of a set", Tone.GOOD, (rows,))


def ran_card(step: StepState) -> Card:
    """Draw a step that has run and is not verified yet."""
    took = show_duration(step.ms / 1000)
    return Card("RAN", f"Step {step.id} ran for {took}. It counts once its verification passes.", Tone.PLAIN)


def measured_card(run: Run, step: StepState) -> Card:
    """Draw the verdict on a step or its rollback, with what changed in the snapshots."""
    measured = step.measured
    rows = facts(("Expected", step.outline.expect), ("Changed", parts.changed(measured)), parts.left(measured))
    if measured and measured.caveat:
        return Card(
            "NOT PROVED",
            f"The rollback of step {step.id} ran",
            Tone.WARN,
            (Text(measured.caveat), facts(parts.left(measured))),
        )
    if step.status is not StepStatus.VERIFIED:
        return Card(step.status.upper(), f"Step {step.id}", Tone.BAD, (rows,))
    if measured and measured.doubts:
        what = f"The rollback of step {step.id}" if run.undoes else f"Step {step.id}"
        badge = "NOT PROVED" if run.undoes or measured.needs_review else "VERIFIED"
        doubts = facts(("Open item", "\n".join(f"{text[0].upper()}{text[1:]}." for text in measured.doubts)))
        return Card(badge, f"{what} ran, and leaves a doubt", Tone.WARN, (doubts, rows))
    if run.undoes:
        proved = "its changes are undone" if measured and measured.left else "the footprint equals its baseline again"
        return Card("ROLLED BACK", f"Step {step.id}: {proved}", Tone.GOOD, (rows,))
    within = "within its footprint" if step.outline.footprint else "with no footprint declared"
    return Card("VERIFIED", f"Step {step.id}, {within}", Tone.GOOD, (rows,))


def deviation_card(deviation: Deviation) -> Card:
    """Draw an approved change outside the plan, with its outcome."""
    settled = deviation.settled
    changed = None
    if settled:
        changed = Diff(settled.diff) if settled.diff else Text("No snapshot changed.")
    rows = facts(
        ("Ran", parts.source(deviation.grant.request.steps[0].code.source.strip())),
        ("Approved by", parts.approver(deviation.grant)),
        ("Error", settled.message if settled else "It was never settled, so its outcome is unknown."),
        ("Changed", changed),
    )
    return Card("DEVIATION", "A change outside the plan, not verified", Tone.WARN, (rows,))


def differences_card(step: str, differences: Sequence[str]) -> Card:
    """Warn that a step starts with another target, or other data, than was approved or than an earlier run had."""
    lines = [*differences, "The step runs all the same, and this stays on the record as an open item."]
    return Card("NOT THE SAME", f"Step {step}", Tone.WARN, tuple(Text(line, Tone.WARN) for line in lines))
