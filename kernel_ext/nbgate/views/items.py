"""The items of a `--each` step, as a bar and a grid."""

from collections import Counter

from nbgate.core.model.records import StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook.items import group_of, label_of, listed
from nbgate.core.times import show_duration
from nbgate.core.values.text import count
from nbgate.views.parts import REMARKED, SPOILED, STEP_TONES, UNDO_AGAIN, remark, step_word
from nbgate_widgets.card import Bar, Block, Card, Grid, Text, Tone

_MOST_NAMED = 60  # A longer list is drawn as marks alone, and only the items that need a look are named.
_APPLIED = "applied"  # A finished item as a rollback shows it, which does not look whether it still verifies.
# Colour alone would not reach a terminal, a printout or every reader.
_MARKS: dict[str, str] = {
    StepStatus.PENDING: "·",
    StepStatus.RUNNING: "▶",
    StepStatus.RAN: "▶",
    StepStatus.VERIFIED: "✓",
    StepStatus.ROLLED_BACK: "↩",
    StepStatus.FAILED: "✗",
    StepStatus.UNKNOWN: "?",
    SPOILED: "!",
    UNDO_AGAIN: "!",
    _APPLIED: "•",
    **dict.fromkeys(REMARKED, "!"),
}


def statuses(run: Run, group: str) -> dict[str, str]:
    """Return the status of each item of a step, by label, over the whole chain of runs."""
    found: dict[str, str] = {one.step: one.status for one in run.opened.inherited}
    if run.undoes:
        found |= {name: _APPLIED for name, status in found.items() if status == StepStatus.VERIFIED}
    found |= dict.fromkeys(run.closeout.spoiled_steps, SPOILED)
    for name, step in run.steps.items():
        status = outcome.step_status(run, step)
        if not (run.undoes and status == StepStatus.PENDING):  # Until its rollback starts, an item is as it was.
            found[name] = status
    found |= {name: step_word(one) for name, one in outcome.left_unsettled(run).items()}
    for name, one in outcome.progress(run).items():
        if found.get(name) == one.status and (words := remark(one)):
            found[name] = f"{one.status} {words}"
    return {label_of(name): status for name, status in found.items() if group_of(name) == group}


def tally(states: dict[str, str]) -> str:
    """Count the items by status, as in "3 verified, 1 failed"."""
    return ", ".join(f"{number} {status}" for status, number in Counter(states.values()).items())


def tone(run: Run, group: str, states: dict[str, str]) -> Tone:
    """Return BAD if any item went wrong, ASK until all are done, and then GOOD, or WARN if one leaves something open.

    Items that stay applied are plain.
    """
    own = {label_of(name) for name in run.steps if group_of(name) == group}
    counted = {status for label, status in states.items() if label in own or status != _APPLIED}
    tones = {STEP_TONES.get(REMARKED.get(status, status), Tone.ASK) for status in counted}
    if Tone.BAD in tones:
        return Tone.BAD
    if not tones:
        return Tone.PLAIN
    if tones != {Tone.GOOD}:
        return Tone.ASK
    return Tone.WARN if counted & REMARKED.keys() else Tone.GOOD


def board(run: Run, group: str, states: dict[str, str]) -> list[Block]:
    """Draw a progress bar and a grid of the step's items, whose `states` come from `statuses`."""
    bare = [REMARKED.get(status, status) for status in states.values()]
    undoing = run.undoes and (group in map(group_of, run.steps) or StepStatus.ROLLED_BACK in bare)
    goals = (StepStatus.ROLLED_BACK,) if undoing else (StepStatus.VERIFIED, _APPLIED)
    bar = Bar(sum(status in goals for status in bare), len(states))
    named = [Text(f"{_MARKS[status]} {label}", STEP_TONES.get(status, Tone.PLAIN)) for label, status in states.items()]
    if len(states) <= _MOST_NAMED:
        return [bar, Grid(tuple(named)), *_polls(run, group)]
    marks = Grid(tuple(Text(one.text[0], one.tone) for one in named))
    notable = [one for one in named if one.tone not in (Tone.PLAIN, Tone.GOOD)]
    if (more := len(notable) - _MOST_NAMED) > 0:
        notable = [*sorted(notable, key=lambda one: one.tone is Tone.WARN)[:_MOST_NAMED], Text(f"and {more:,} more")]
    grids = [marks, Grid(tuple(notable))] if notable else [marks]
    return [bar, *grids, *_polls(run, group)]


def _polls(run: Run, group: str) -> list[Block]:
    """Say how long the verifications of the step's items waited and how often they failed, if any had to wait."""
    results = (one for step in run.started for one in step.verified.values() if one.attempts > 1)
    polls = [one for one in results if group_of(one.name) == group]
    if not polls:
        return []
    waited: Counter[str] = Counter()
    for one in polls:
        waited[label_of(one.name)] += one.ms
    failed = count(sum(one.attempts - 1 if one.passed else one.attempts for one in polls), "failed attempt")
    [(slowest, longest)] = waited.most_common(1)
    if len(waited) == 1:
        return [Text(f"Waited for {slowest}: {failed} in {show_duration(longest / 1000)}.")]
    in_all = f"Waited for {len(waited):,} items: {failed} in {show_duration(waited.total() / 1000)}."
    return [Text(f"{in_all} The longest wait was {show_duration(longest / 1000)}, for {slowest}.")]


def progress_card(run: Run, group: str) -> Card:
    """Draw how far a `--each` step has come."""
    states = statuses(run, group)
    return Card("ITEMS", f"Step {group}: {tally(states)}", tone(run, group, states), tuple(board(run, group, states)))


def verification_card(run: Run, group: str) -> Card:
    """Draw the card of a `--each` step's verification cell, once it has run for every item."""
    items = count(len(run.expansions[group].labels), "item")
    if spoiled := [name for name in run.closeout.spoiled_steps if group_of(name) == group]:
        text = f"Verification of step {group}: of {items}, it no longer passes for {listed(spoiled)}"
        return Card("NOT ALL PASS", text, Tone.BAD, tuple(_polls(run, group)))
    return Card("PASSED", f"Verification of step {group}, for {items}", Tone.GOOD, tuple(_polls(run, group)))
