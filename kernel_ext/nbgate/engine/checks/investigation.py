"""A resume looks before it asks: at the state now, and at the verifications of the steps that have started."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nbgate.core.errors import BadInput
from nbgate.core.model import events as ev
from nbgate.core.model.records import Notice, Progress, Reading, RunKind, StepStatus
from nbgate.core.run import compare, next_commands, outcome
from nbgate.core.runbook import amendments
from nbgate.core.runbook.items import group_of, listed
from nbgate.core.runbook.plan import PlanCell, Step
from nbgate.core.values.diff import describe, touching
from nbgate.core.values.stretching import same_digest
from nbgate.core.wording import NextCommand
from nbgate.engine.checks import readers
from nbgate.engine.checks.recovery import CheckRunner
from nbgate.engine.checks.survey import another_target, set_baseline
from nbgate.engine.findings import Concern, Findings
from nbgate.engine.session import Session

_PUT_BACK = "Until this is put back, by hand or by a corrected cell, the step can count as neither done nor undone."


async def findings(session: Session) -> Findings:
    """Return what the investigation found. It is made when the run first needs it."""
    found = session.observations.findings
    if found is None:
        resumes = session.run.brief.kind is RunKind.RESUME
        found = await _investigate(session, await readers.snapshots(session)) if resumes else Findings()
        session.observations.note_findings(found)
    return found


async def before_closing(session: Session, last: PlanCell) -> None:
    """Investigate in a resume that has no step left. It asks for nothing, and must not close a change that is gone."""
    run = session.run
    if run.brief.kind is not RunKind.RESUME or run.steps:
        return
    session.restorer.catch_up()
    now = await readers.snapshots(session)
    # The last step may itself have changed what the target reads.
    if compare.moved_targets(run.last_seen, now) and (other := another_target(session, now)):
        session.fail(ev.Cause.PRECONDITION, f"{other}. The change was not closed.", last)
    session.observations.note_findings(await _investigate(session, now))
    _judge_failing_items(session, now)


def _judge_failing_items(session: Session, now: Sequence[Reading]) -> None:
    """Keep the doubt only about items whose result has changed since the last step.

    A later item may be why another fails, as in a ramp, and its verification may need what a new kernel lacks.
    """
    run, load = session.run, session.home.vault.shown
    others, chain = compare.between(run.last_seen, now, load), outcome.progress(run)
    for item in [name for name in run.closeout.doubted_steps if name not in run.closeout.overwritten]:
        changed = touching(others, compare.changed_places(chain[item], load))
        session.journal.record(ev.Overwritten(item, describe(changed)) if changed else ev.Tolerated(item))


async def redo_if_outdated(session: Session, now: Sequence[Reading]) -> Findings | None:
    """Investigate again if the state has moved since, and no step has started. Returns the findings that it drops."""
    old = session.observations.findings
    if old is None or session.run.started or not compare.moved(old.snapshots, now):
        return None
    session.observations.note_findings(await _investigate(session, await readers.snapshots(session)))
    return old


def due_again(session: Session, now: Sequence[Reading]) -> list[Progress]:
    """Return the finished steps that are doubted, or in whose footprint something has changed since the last step."""
    run, load = session.run, session.home.vault.shown
    if run.undoes or not run.started:
        return []
    others, doubted = compare.between(run.last_seen, now, load), run.closeout.doubted_steps
    if not (others or doubted):
        return []
    finished = [one for one in outcome.progress(run).values() if one.status is StepStatus.VERIFIED]

    def is_due(done: Progress) -> bool:
        reach = [*compare.changed_paths(done, now, load), *compare.patterns(_footprint(session, done.step))]
        return done.step in doubted or bool(touching(others, reach))

    return list(filter(is_due, finished))


async def verify_again(session: Session, due: Sequence[Progress], now: Sequence[Reading]) -> None:
    """Verify finished steps again, which may change an object in place.

    One that fails is an open item. If its own result was changed it is also doubted, until it passes here again or a
    person deals with it.
    """
    doubted = session.run.closeout.doubted_steps
    for done in due:
        if await _verify(session, session.plan.steps[done.step], done):
            if done.step not in doubted and (diff := _overwritten(session, done, now)):
                session.journal.record(ev.Overwritten(done.step, diff))
        elif done.step in session.run.closeout.lapsed:
            session.journal.record(ev.Reverified(done.step))


@contextlib.contextmanager
def _variables_kept(session: Session, step: Step) -> Iterator[None]:
    """Put every variable back after the block. An earlier step's item and verification must not reach the next step.

    A later step's verification may read the new ones. This step's own must not, or it could pass on an old finding.
    """
    namespace, observations, group = session.executor.namespace, session.observations, group_of(step.id)
    before, earlier = dict(namespace), itertools.takewhile(lambda name: name != group, session.plan.declared)
    lent = observations.variables_of(earlier)
    namespace.update(lent | before)
    for name in observations.made_by(group):
        namespace.pop(name, None)
    try:
        yield
    finally:
        new = {name: namespace.pop(name) for name in namespace.keys() - before}
        own = {name: value for name, value in new.items() if name not in lent or lent[name] is not value}
        observations.keep_variables(group, own)
        namespace.update(before)


def _overwritten(session: Session, finished: Progress, now: Sequence[Reading]) -> tuple[str, ...]:
    """Describe what was changed outside the plan in a finished step's result."""
    footprint, later = _footprint(session, finished.step), _later_steps(session, finished)
    return describe(compare.overwritten(finished, footprint, later, now, session.home.vault.shown))


def _later_steps(session: Session, finished: Progress) -> list[tuple[Progress, Sequence[str]]]:
    """Return the steps after this one that may still be in effect, each with its footprint."""
    chain = outcome.progress(session.run)
    later = list(chain.values())[list(chain).index(finished.step) + 1 :]
    applied = (one for one in later if one.status is not StepStatus.ROLLED_BACK or one.unproved)
    return [(one, _footprint(session, one.step)) for one in applied]


async def _investigate(session: Session, now: tuple[Reading, ...]) -> Findings:
    run, load = session.run, session.home.vault.shown
    found, lines = Findings(snapshots=now), []
    if others := compare.between(run.last_seen, now, load):
        found.add(Concern.OTHERS_CHANGES, "", Notice("Changed since the last step", "", describe(others)))
    for attempt in (one for one in run.opened.inherited if one.status is not StepStatus.ROLLED_BACK):
        step = session.plan.steps[attempt.step]
        failure = await _verify(session, step, attempt)
        verdict = f"its verification fails now: {failure}" if failure else "its verification passes now."
        if attempt.uncommitted:
            verdict = f"its database write was never committed, and {verdict}"
        lines.append(f"Step {step.id} ({attempt.status} in run {attempt.run}): {verdict}")
        if attempt.status is not StepStatus.VERIFIED:
            _judge(session, found, step, attempt, now, passes=not failure)
        elif failure:
            _note_lapse(session, found, attempt, now)
        elif step.id in run.closeout.lapsed:
            session.journal.record(ev.Reverified(step.id))
    found.notices.insert(0, Notice("Investigation", "\n".join(lines), warning=False))
    _compare_variables(session, found)
    return found


def _compare_variables(session: Session, found: Findings) -> None:
    """Add to `found` the variables that differ from the last request's, unless a finished step left them so."""
    opened, load = session.run.opened, session.home.vault.shown
    moved = compare.moved(opened.known, session.inputs.read(one.name for one in opened.known))
    readable = [(old, new) for old, new in moved if not new.unreadable]
    if not compare.changes(readable, load):
        return
    finished = (one for one in opened.inherited if one.status is StepStatus.VERIFIED)
    left = {one.name: one.digest for step in finished for one in step.variables}
    news = [(old, new) for old, new in readable if not same_digest(left.get(new.name, ""), new.digest)]
    changed = compare.changes(news, load)
    amended = " as amended" if opened.amendment else ""
    text = f"Set-up has run again{amended}, on a system that the first run changed."
    notice = Notice("Values that differ from the first run", text, describe(changed))
    found.add(Concern.OTHER_VALUES, "", notice if changed else None)


async def _verify(session: Session, step: Step, attempt: Progress) -> str:
    """Run a started step's verifications against its first baseline. Returns the first failure, or ""."""
    with _variables_kept(session, step):
        set_baseline(session, attempt.baseline)
        for cell in step.verifies:
            result, _ = await CheckRunner(session, cell, ev.Phase.INVESTIGATION, aside=False).run()
            session.stop_if_interrupted(cell)
            if not result.passed:
                return result.detail
    return ""


def _note_lapse(session: Session, found: Findings, finished: Progress, now: tuple[Reading, ...]) -> None:
    """Add the warning for a finished step that no longer verifies. If that came from outside the plan, record it."""
    if diff := _overwritten(session, finished, now):
        session.journal.record(ev.Overwritten(finished.step, diff))
        text = "Its result was changed outside the plan. It does not run again, and the run will end as NEEDS_REVIEW."
    elif later := compare.superseding(finished, _later_steps(session, finished), now, session.home.vault.shown):
        text = f"That may be because {listed(later)} changed the same values since. It does not run again."
        if finished.step not in session.run.closeout.spoiled_steps:
            found.expected.add(finished.step)
    else:
        text = "It does not run again."
    found.add(Concern.LAPSE, finished.step, Notice(f"Finished step {finished.step} no longer verifies", text, diff))


def _footprint(session: Session, step: str) -> tuple[str, ...]:
    """Return a step's footprint, or none, which allows any change, if its values are not known in this kernel."""
    try:
        return session.inputs.footprint(session.plan.steps[step].cell)
    except BadInput:
        return ()


def _judge(
    session: Session, found: Findings, step: Step, attempt: Progress, now: tuple[Reading, ...], *, passes: bool
) -> None:
    """Add to `found` what an unfinished step has changed so far, and whether it may count as in effect."""
    load, footprint = session.home.vault.shown, session.inputs.footprint(step.cell)
    so_far = compare.between(attempt.baseline, now, load)
    strays = compare.standing_strays(attempt, footprint, now, load)
    found.notices.append(
        Notice(
            f"Since the baseline of step {step.id}",
            "" if so_far else "No snapshot differs.",
            describe(so_far),
            warning=False,
        )
    )
    if strays:
        title = f"Changed outside its footprint while step {step.id} ran"
        text = _PUT_BACK + _how_to_excuse(session, attempt)
        found.add(Concern.STRAYS, step.id, Notice(title, text, describe(strays)))
    for concern, notice in leftover_notices(session, attempt, footprint, now).items():
        found.add(concern, step.id, notice)
    disturbed = compare.still_disturbed(attempt, now, load)
    if not passes or strays or disturbed or step.id in session.run.opened.redo:
        return
    first, title = session.program.steps[0], f"Step {step.id} cannot count as already in effect"
    if step is not first:  # What was found here may not hold once that one has run, nor may the variables it left.
        first_card, later_card = _repeat_texts(session, step, first)
        found.add(Concern.NOT_IN_EFFECT, step.id, Notice(title, first_card))
        found.repeats[step.id] = Notice(title, later_card)
    elif lost := _lost_without(session, step):
        text = f"It runs again, although its verification passes. Only it can make {'; '.join(lost)}."
        found.add(Concern.NOT_IN_EFFECT, step.id, Notice(title, text))
    else:
        found.in_effect = step.id
        if not attempt.seen_failing:
            amended = "An amended one counts as new. " if session.run.opened.amendment else ""
            text = f"{amended}So its passing may prove nothing. To run the step anyway, resume with --redo {step.id}."
            notice = Notice(f"Nothing shows that the verification of {step.id} ever failed", text)
            refuted = attempt.refuted or session.run.steps[step.id].refuted
            found.add(Concern.NEVER_FAILED, step.id, None if refuted else notice)


def _repeat_texts(session: Session, step: Step, first: Step) -> tuple[str, str]:
    """Return the warning that a step in effect may be applied twice, for the first card and for a later one."""

    def say(verb: str, *options: str) -> str:
        return session.home.wording.for_anyone(NextCommand(verb, (session.root, *options)), session.root)

    if step.rollback:
        way_on = f"reject this, and first roll it back: {say('rollback', '--step', step.id)}"
    else:
        way_on = (
            "it needs a card of its own, which says how to go on. If this one covers it, reject this, give the step "
            f"--separately, and resume: {say('resume', '--amend')}"
        )
    return (
        f"Its verification passes, but step {first.id} comes before it. So it runs again if this run reaches it. "
        f"If it must not be applied twice, {way_on}",
        f"Its verification passed before step {first.id} ran. It runs again if this run goes on. If it must not be "
        f"applied twice, reject this. A new resume looks at it again: {say('resume')}",
    )


def leftover_notices(
    session: Session, attempt: Progress, footprint: Sequence[str], now: Sequence[Reading]
) -> dict[Concern, Notice]:
    """Return the warnings about what retries, rollbacks and unseen ends have left outside a step's footprint."""
    load, notices = session.home.vault.shown, {}
    if disturbed := compare.still_disturbed(attempt, now, load):
        title = f"An earlier attempt moved something outside the footprint of {attempt.step}"
        notices[Concern.DISTURBED] = Notice(title, _PUT_BACK + _how_to_excuse(session, attempt), describe(disturbed))
    chain = session.run.opened.inherited
    doubts = compare.unexplained(attempt, footprint, chain, now, load)
    if doubts := compare.before_later_steps(attempt, doubts, chain, load):
        text = (
            "Nobody saw the last attempt end, so this may be its doing or someone else's. If it is the attempt's, put "
            "it back before you approve. Otherwise it stays on the record as an open item."
        )
        title = f"Changed outside the footprint of {attempt.step}"
        notices[Concern.UNEXPLAINED] = Notice(title, text, describe(doubts))
    return notices


def _how_to_excuse(session: Session, attempt: Progress) -> str:
    """Return the sentence that says how a change outside the footprint may stay, where that is still possible."""
    last = session.journal.state_of(session.run.brief.parent)
    if last.undoes or last.links or last.closeout.acceptable != attempt.step:
        return ""
    attest = next_commands.to_let_it_stay(last.id, attempt.step)
    return (
        f" If it is someone else's and must stay, say so first: {session.home.wording.for_anyone(attest, session.root)}"
    )


def _lost_without(session: Session, step: Step) -> list[str]:
    """Return the variables that later cells need and that only running this step would set."""
    program, executor = session.program, session.executor
    rest = replace(program, steps=program.steps[1:], skipped=program.skipped | {step.cell.number})
    return amendments.lost_variables(rest, outcome.progress(session.run), executor.to_python, executor.namespace)
