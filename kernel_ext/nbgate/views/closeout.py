"""The parts of a report that come after the steps: health, recovery, the final gate and open items."""

from collections.abc import Sequence

from nbgate.core.identity.attestations import is_self_attested
from nbgate.core.limits import LIMITS
from nbgate.core.model.events import Attested
from nbgate.core.model.records import Disposition, Excuse, Obligation, Progress, Result, Route, RunKind, StepStatus
from nbgate.core.run import doubts, next_commands, outcome
from nbgate.core.run.closeout import Attribution, Search
from nbgate.core.run.machine import Run
from nbgate.core.runbook.items import listed
from nbgate.core.times import show_moment
from nbgate.core.values.keypaths import KeyPath, show_place
from nbgate.core.wording import PLAIN, NextCommand, WayOn, Wording
from nbgate.views.printed import unjoined
from nbgate_widgets.card import Block, Card, Code, Table, Text, Tone, facts

TESTED_NOTHING = "the run verified no step and ran no check, so it proves nothing"
_OWED_BY_ANOTHER = "Someone outside the run. If its operator attests, the record says so."
_A_COPY = "This copy has no button. %nbgate status says whether it is still to be attested."
_TONES = {Attribution.PASSED: Tone.GOOD, Attribution.REGRESSION: Tone.BAD, Attribution.NOT_RUN: Tone.PLAIN}


def _describe_result(result: Result | None) -> str:
    if result is None:
        return "not run"
    if result.passed:
        word = "passed"
    elif result.missing:
        word = "could not start"
    else:
        word = "failed"
    return f"{word}, through {result.via}" if result.via else word


def health_table(run: Run) -> list[Block]:
    """Draw each health check's baseline, final result and attribution, or nothing if the run has none."""
    state = run.closeout
    rows = tuple(
        (
            Text(one.id if one.required else f"{one.id} (optional)"),
            Text(_describe_result(state.baseline.get(one.id))),
            Text(_describe_result(state.final.get(one.id))),
            Text(state.attribution(one.id), _TONES.get(state.attribution(one.id), Tone.WARN)),
        )
        for one in state.health.values()
    )
    return [Table(("Health check", "Baseline", "Final", "Attribution"), rows)] if rows else []


def search_blocks(search: Search) -> list[Block]:
    """Draw one search for a way to get a check going: where nbgate looked, and what it tried."""
    found = search.found
    about = f"{found.program} is missing for cell {found.cell}" if found.program else f"Cell {found.cell} failed"
    places = tuple((Text(one.place), Text(one.finding), Text(one.evidence)) for one in found.places)
    blocks: list[Block] = [Text(f"{about}.")]
    if places:
        blocks.append(Table(("Place", "Result", "Evidence"), places))
    blocks += [Text(f"Tried {one.candidate}: {one.outcome}") for one in search.tried.values()]
    blocks += [
        Text(f"Not tried, since it needs authority: {candidate}", Tone.WARN) for candidate in sorted(search.asked)
    ]
    return blocks


def recoveries(run: Run) -> list[Block]:
    """Draw all of the run's recovery searches."""
    return [block for search in run.closeout.searches.values() for block in search_blocks(search)]


def final_gate(run: Run, wording: Wording = PLAIN, ways_on: Sequence[WayOn] = ()) -> Text:
    """Draw the one-line verdict on the run: PASS, FAIL, or skipped with the reason and the next command."""
    state, route = run.closeout, run.route
    started_and_failed = run.failure and run.current and run.current.status is StepStatus.FAILED
    if started_and_failed or state.having(Attribution.REGRESSION):
        return Text("Final gate: FAIL", Tone.BAD)
    if route in (Route.DONE, Route.NEEDS_VERIFICATION) and outcome.tested_nothing(run):
        return Text(f"Final gate: skipped ({TESTED_NOTHING}).", Tone.WARN)
    if route in (Route.DONE, Route.NEEDS_VERIFICATION):
        return Text("Final gate: PASS", Tone.GOOD)
    why = outcome.reason(run).partition("\n")[0].rstrip(".:")
    commands = ways_on or next_commands.for_the_record(run)
    way_on = f" Next: {wording.text(commands[0])}" if commands else ""
    return Text(f"Final gate: skipped ({why}).{way_on}", Tone.WARN)


def open_items(run: Run) -> list[Block]:
    """List what the run leaves for a person to deal with."""
    state = run.closeout
    items = _abandoned(run)
    if outcome.still_unresolved(run):
        items.append("The run is unresolved, and keeps its locks.")
    for one in state.having(*(set(Attribution) - {Attribution.PASSED, Attribution.NOT_RUN})):
        said = state.attested.get(one.id)
        why = f"{said.by} says: {said.reason}" if said else state.final[one.id].detail
        items.append(f"Health check {one.id}, {state.attribution(one.id)}: {why}")
    items += [f"Finished step {name} failed a later verification: {one.detail}" for name, one in state.lapsed.items()]
    items += [
        f"Nobody saw step {name} end. Outside its footprint, it or someone else changed {_paths(one.unexplained)}."
        for name, one in outcome.progress(run).items()
        if one.unexplained
    ]
    items += [text for _, text in excuses(run)]
    items += [*outcome.open_doubts(run), *_about_deviations(run)]
    items += [f"Check {name}: {text}." for name, text in run.doubted_checks.items()]
    for measured in (step.measured for step in run.started if step.measured):
        items += [
            f"The rollback of step {measured.step} brought back what step {name} had changed. Roll that back again."
            for name in measured.reinstated
        ]
    if paths := outcome.overwrote(run):
        items.append(f"A rollback changed {_paths(paths)}, which had changed after its step. That change may be lost.")
    since = {name: f"Run {link.run} says why." for link in run.links[-1:] for name in link.unproved}
    items += [
        f"The rollback of step {name} is not proved. {why}" for name, why in (since | outcome.unproved(run)).items()
    ]
    for obligation in outcome.owed_obligations(run):
        optional = "" if obligation.required else " (optional)"
        if not obligation.is_proof:  # That doubt is listed already.
            items.append(f"Obligation {obligation.id}{optional}: {obligation.text}")
    items += [
        f"Obligation {one.id} is self-attested. {_why_self_attested(one)}"
        for one in state.attested.values()
        if _is_own_word(run, one)
    ]
    items += [
        f"Request for authority, for cell {search.found.cell}: {candidate}"
        for search in state.searches.values()
        if not search.settled
        for candidate in sorted(search.asked)
    ]
    last = run.links[-1] if run.links else None  # A later resume owes the sign-off itself.
    all_undone = outcome.disposition(run) is Disposition.ROLLED_BACK
    if state.emergency_unreviewed or (state.awaits_signoff and last is None):
        items.append("Sign-off by another person.")
    elif state.awaits_signoff and last and last.kind is RunKind.ROLLBACK and not all_undone:
        items.append("The change is not wholly undone, and this run was never signed off.")
    return [Text(unjoined(item)) for item in items]  # The first release stored a check's colour codes.


def _is_own_word(run: Run, attested: Attested) -> bool:
    return is_self_attested(attested, run.opened, run.requesters)


def _why_self_attested(attested: Attested) -> str:
    return f"Someone outside the run owes it, and {attested.by} ran this change or asked for it."


def _about_deviations(run: Run) -> list[str]:
    found = [f"A cell outside the plan found {text}." for one in run.deviations.values() for text in one.differences]
    settled = (one.settled for one in run.deviations.values() if one.settled)
    return found + [
        f"A cell outside the plan: {doubts.left_running(name)}." for one in settled for name in one.left_running
    ]


def excuses(run: Run) -> list[tuple[Excuse, str]]:
    """Return each person's word that a change outside a step's footprint may stay, with a text that says so."""
    return [
        (one, f"{_paths(one.paths)} changed while step {name} ran, outside its footprint. {one.by} says: {one.reason}")
        for name, step in outcome.progress(run).items()
        for one in step.excuses
    ]


def _abandoned(run: Run) -> list[str]:
    """Return the open item for a change that was closed with some of its steps not undone, or none."""
    closed_here = bool(run.abandoned and (run.started or not run.steps))  # Else a notebook has only left it behind.
    if run.links:
        last = run.links[-1]
        was_closed = closed_here or any(link.disposition is Disposition.ABANDONED for link in run.links)
        if last.disposition is Disposition.ABANDONED:
            return [f"The change was closed as it stood after run {last.run}, whose report says what is left."]
        if was_closed and last.disposition is Disposition.PARTLY_APPLIED and not last.unresolved:
            return [f"The change was closed, and is still partly applied. Run {last.run} says what is left."]
        return []
    follows_a_close = run.started and outcome.left_unsettled(run) and not outcome.unresolved(run)
    steps: dict[str, list[str]] = {}
    for one in outcome.progress(run).values() if closed_here or follows_a_close else ():
        if one.status is not StepStatus.ROLLED_BACK:
            steps.setdefault(_standing(one), []).append(one.step)
    left = " ".join(f"{word}: {listed(names)}." for word, names in steps.items())
    opening = "The change was closed as it stood." if closed_here else "The change was closed before this run."
    return (
        [f"{opening} {left} That is as the steps left it: what was changed outside the plan is not counted."]
        if left
        else []
    )


def _standing(step: Progress) -> str:
    """Say where a step stands that has started and is not rolled back."""
    if step.status is StepStatus.VERIFIED:
        return "Applied"
    if step.status is StepStatus.UNKNOWN:
        return "Outcome unknown"
    return "Applied, and not shown to be undone" if step.was_verified else "Failed"


def _paths(paths: Sequence[KeyPath]) -> str:
    shown, more = paths[: LIMITS.shown_changes], len(paths) - LIMITS.shown_changes
    return ", ".join(map(show_place, shown)) + (f" and {more:,} more" if more > 0 else "")


def people(run: Run) -> list[Block]:
    """List the attestations and the sign-off."""
    state = run.closeout
    lines = [
        f"{one.by} attested to {one.id} at {show_moment(one.at)}{' (self-attested)' if _is_own_word(run, one) else ''}"
        f"{': ' + one.reason if one.reason else '.'}"
        for one in state.attested.values()
    ]
    if resume := outcome.resumed_by(run):
        lines += [
            f"Obligation {one.id} was still open when resume {resume} took over." for one in state.open_obligations
        ]
    if signoff := state.signoff:
        lines.append(f"{signoff.by} signed the change off{': ' + signoff.reason if signoff.reason else '.'}")
    return [Text(line) for line in lines]


def obligation_card(run: Run, obligation: Obligation, wording: Wording) -> Card:
    """Draw an obligation, with who attested to it or else how to do so."""
    attested = run.closeout.attested.get(obligation.id)
    if attested:
        identity = "signed" if attested.signature else "identity not authenticated"
        by = f"{attested.by} at {show_moment(attested.at)} ({identity})"
        rows = facts(("Accepts", obligation.text), ("Attested by", by), ("Reason", attested.reason))
        if _is_own_word(run, attested):
            return Card("SELF-ATTESTED", obligation.id, Tone.WARN, (Text(_why_self_attested(attested)), rows))
        return Card("ATTESTED", obligation.id, Tone.GOOD, (rows,))
    effect = "The run is not DONE until someone attests." if obligation.required else "It is optional."
    attest = NextCommand("attest", (run.id, obligation.id))
    rows = facts(
        ("Accepts", obligation.text),
        ("Owed by", _OWED_BY_ANOTHER if obligation.external else None),
        ("Until then", f"Step {obligation.holds} waits." if obligation.holds else effect),
        ("In a cell", Code(wording.for_a_notebook().text(attest))),
        ("In a terminal", Code(wording.for_a_terminal().text(attest))),
    )
    return Card("TO ATTEST", obligation.id, Tone.ASK, (rows,), without_buttons=_A_COPY)
