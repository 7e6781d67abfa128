"""The few lines with which a run ends in a terminal. `report.closing_card` is the full account."""

from nbgate.core.model.records import NOT_PROVED, Route, StepStatus
from nbgate.core.run import failures, outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook.items import listed
from nbgate.core.times import show_duration
from nbgate.core.values.text import count
from nbgate.views import closeout, parts, report
from nbgate.views.printed import unjoined
from nbgate_widgets.card import Block, Card, Code, Text, Tone, facts

_OUTPUT_LINES = 10
_MOST_POLLS = 3


def summary_card(run: Run, *, rollback_problem: str = "", with_output: bool = True) -> Card:
    """Draw the result, the reason and the open items of a run that has stopped.

    `rollback_problem` is why an automatic rollback is not done. `with_output` adds the end of a failed cell's output.
    """
    record = failures.failure_record(run)
    output = unjoined(record.output).rstrip().split("\n") if record and with_output else []
    unsettled = run.route is Route.BLOCKED and outcome.still_unresolved(run) and not run.links
    rows = facts(
        ("Why", outcome.reason(run)),
        ("Output", Code("\n".join(output[-_OUTPUT_LINES:])) if any(output) else None),
        *_steps(run),
        ("Waited", _polls(run)),
        ("Git ran", ", ".join(dict.fromkeys(verb for step in run.started for verb in step.git))),
        ("Notes", "\n".join(f"{note.by}: {note.text}" for note in run.notes)),
        ("Since then", report.links(run)),
        ("Rollback failed", Text(rollback_problem, Tone.BAD) if rollback_problem else None),
        ("Uncertain", record.uncertain if record and unsettled and run.current else None),
        ("Resume", record.resume if record and unsettled and outcome.can_resume(run) else None),
        ("Rollback", record.rollback if record and unsettled and not outcome.can_roll_back(run) else None),
        ("Handoff", handoff.stop_condition if (handoff := failures.handoff(run)) else None),
        ("Open items", closeout.open_items(run)),
    )
    return Card(parts.status(run), report.headline(run), parts.tone(run), (rows,))


def _steps(run: Run) -> list[tuple[str, str | None]]:
    """Return rows for the steps that are done, and for those that the run has not come to."""
    undone_since = any(link.kind == "rollback" for link in run.links)
    done = [] if undone_since else outcome.completed(run)
    chain = outcome.progress(run) if run.undoes else {}
    done = [name + NOT_PROVED if chain and chain[name].is_in_doubt else name for name in done]
    left = [name for name, step in run.steps.items() if step.status is StepStatus.PENDING]
    begun = {} if run.undoes else outcome.left_unsettled(run)
    left = [f"{name} (an earlier run had started it)" if name in begun else name for name in left]
    return [
        ("Undone" if run.undoes else "Verified", listed(done)),
        ("Not undone" if run.undoes else "Not run", listed(left) if run.started else None),
    ]


def _polls(run: Run) -> list[Block]:
    """Say how long the verifications that failed at first were waited for. Of many, the longest are named."""
    polls = [(step.id, one) for step in run.started for one in step.verified.values() if one.attempts > 1]
    if len(polls) > _MOST_POLLS:
        polls.sort(key=lambda poll: -poll[1].ms)
    lines = [f"The verification of {name} {parts.polling(one)}." for name, one in polls[:_MOST_POLLS]]
    if others := [one for _, one in polls[_MOST_POLLS:]]:
        waited = show_duration(sum(one.ms for one in others) / 1000)
        lines.append(f"{count(len(others), 'other')} failed at first too, and took {waited} in all.")
    return [Text(line) for line in lines]
