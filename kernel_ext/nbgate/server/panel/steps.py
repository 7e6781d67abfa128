"""The panel's list of steps, over a whole chain of runs."""

from collections import defaultdict
from datetime import datetime, timedelta

import msgspec

from nbgate.core.model.records import StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run, StepState
from nbgate.core.runbook.items import group_of, label_of
from nbgate.core.runbook.plan import Plan
from nbgate.core.times import show_duration
from nbgate.server.chains import Chain
from nbgate.views import items, parts
from nbgate_widgets.card import Tone, visible

_AT_WORK = (StepStatus.RUNNING, StepStatus.RAN)
_UNVERIFIED = "not verified yet"


class Item(msgspec.Struct, frozen=True):
    """One turn of a `--each` step."""

    label: str
    state: str
    tone: Tone


class Step(msgspec.Struct, frozen=True):
    """One line of the list."""

    name: str
    state: str
    tone: Tone
    took: str
    since: datetime | None  # While it is at work.
    items: list[Item]


def of_chain(chain: Chain, plan: Plan, *, stalled: bool) -> list[Step]:
    """Return every step of the plan, with its state now and the time of its last attempt or rollback.

    A chain that is `stalled` is live, and has no cell running.
    """
    run = chain.head if chain.shown.undoes and chain.shown.closed else chain.shown  # One that undid nothing is over.
    progress = outcome.progress(run)
    attempts: dict[str, dict[str, StepState]] = defaultdict(dict)
    undoing: dict[str, bool] = {}
    for one in chain.runs:
        for attempt in one.started:
            if (
                undoing.get(group := group_of(attempt.id)) != one.undoes
            ):  # A step's time and its rollback's do not add up.
                undoing[group], attempts[group] = one.undoes, {}
            attempts[group][attempt.id] = attempt
    at_work = run.current if chain.live and run.current and run.current.status in _AT_WORK else None
    unverified = ""
    if at_work and stalled and at_work.status is StepStatus.RAN:
        unverified, at_work = at_work.id, None
    steps = []
    for name in plan.declared:
        since, board, ms = None, [], sum(one.ms for one in attempts[name].values())
        if at_work and at_work.started and group_of(at_work.id) == name:
            since = at_work.started - timedelta(milliseconds=ms - at_work.ms)  # Waits between items do not count.
        if name in run.expansions and (states := items.statuses(run, name)):
            tone = items.tone(run, name, states)
            tones = {label: parts.STEP_TONES.get(one, Tone.PLAIN) for label, one in states.items()}
            if group_of(unverified) == name:
                states[label_of(unverified)] = _UNVERIFIED
            state, board = items.tally(states), [Item(visible(label), states[label], tones[label]) for label in states]
            if set(states.values()) == {StepStatus.PENDING}:
                tone, board = Tone.PLAIN, []
            elif tone is Tone.ASK and (stalled or not chain.live):
                tone = Tone.WARN
        elif at_work and since:
            state, tone = doing(run, at_work).lower(), Tone.ASK
        elif name in progress:
            state = parts.SPOILED if name in run.closeout.spoiled_steps else parts.step_word(progress[name])
            tone = parts.STEP_TONES.get(state, Tone.PLAIN)
            if state == parts.SPOILED and name not in run.closeout.doubted_steps:
                state, tone = f"{state}, and accepted", Tone.WARN
            elif name == unverified:
                state, tone = _UNVERIFIED, Tone.WARN
            elif state != parts.SPOILED and (remark := parts.remark(progress[name])):
                state, tone = f"{state}, {remark}", Tone.WARN
        else:
            state, tone = "not run" if run.closed or run.undoes else StepStatus.PENDING, Tone.PLAIN
        steps.append(Step(name, state, tone, show_duration(ms / 1000) if ms else "", since, board))
    return steps


def doing(run: Run, step: StepState) -> str:
    """Say what a run is doing to its current step."""
    if run.undoes:
        return "Rolling back"
    return "Running" if step.status is StepStatus.RUNNING else "Verifying"
