"""Verifying finished steps again before a request, while others may still be changing the system."""

from dataclasses import dataclass, field

from nbgate.core.model.records import Notice
from nbgate.core.run import compare
from nbgate.core.runbook.plan import Step
from nbgate.core.values.diff import describe
from nbgate.core.values.keypaths import KeyPath
from nbgate.engine.checks import investigation
from nbgate.engine.checks.survey import Survey, survey
from nbgate.engine.session import Session

_MOST_PASSES = 4  # A verification that adds to a log moves a new value on every pass.
_STILL_MOVING = "A verification may have done this, or someone else. A finished step that passed may fail now."


@dataclass
class VerifiedAgain:
    """The steps that were verified again, a look from after that, and a warning if the state did not come to rest."""

    seen: Survey
    steps: list[str] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)


async def verify_finished_steps(session: Session, next_step: Step, seen: Survey) -> VerifiedAgain:
    """Verify the finished steps again where that is due, and once more if a value has moved meanwhile.

    A value that moves again may be moved by a verification, as a request counter is, so the passes end there. They
    never end before each step that the last look makes due has been verified.
    """
    found, restless = VerifiedAgain(seen), set[KeyPath]()
    passes, enough = 0, False
    while due := investigation.due_again(session, found.seen.snapshots):
        new = [done.step for done in due if done.step not in found.steps]
        if enough and not new:
            break
        before = found.seen.snapshots
        await investigation.verify_again(session, due, before)
        found.steps += new
        found.seen = await survey(session, next_step, again=False)
        moved = compare.between(before, found.seen.snapshots, session.home.vault.shown)
        found.notices = (
            [Notice("Changed during the last verification", _STILL_MOVING, describe(moved))] if moved else []
        )
        paths, passes = {change.path for change in moved}, passes + 1
        enough = paths <= restless or passes >= _MOST_PASSES
        restless |= paths
    return found
