"""One sequence: wander, then follow the page to an end, with the checks after every action."""

import json
import random
import shlex
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from support.world import World
from wander import actions, advice, runbook
from wander.checks import Checks
from wander.page import ProtocolPage
from wander.sitting import Failure, Sitting

LENGTH = 25


@dataclass(frozen=True)
class Operator:
    """How a person uses a page, and what they may expect of it. By default they have only the cards."""

    sitting: type[Sitting] = Sitting
    checks: type[Checks] = Checks
    choose: Callable = actions.choose
    follow: Callable = advice.follow
    command: str = "python -m wander"


WITH_CARDS = Operator()


@dataclass
class Outcome:
    seed: int
    wandered: list
    advised: list
    verdicts: Counter
    command: str
    failure: str = ""
    page: str = ""

    def __str__(self):
        replay = f"{self.command} --seeds {self.seed} --replay {shlex.quote(json.dumps(self.wandered))}"
        return f"Seed {self.seed}: {self.failure}\n  Replay: {replay}\n  Then, as advised: {json.dumps(self.advised)}"


def play(seed, folder, *, script=None, length=LENGTH, open_page=ProtocolPage, operator=WITH_CARDS, prepare=None):
    """Play one sequence in this empty folder. `script` takes the place of the seed's choice of actions."""
    rng, world = random.Random(seed), World(folder)
    try:
        world.configure(**dict.fromkeys(runbook.STEPS, 0))
        world.save(runbook.cells(rng))
        if prepare:
            prepare(world)
        sitting = operator.sitting(world, open_page(world))
        checks, wandered = operator.checks(sitting, random.Random(seed)), None
        outcome = Outcome(seed, [], [], checks.verdicts, operator.command)
        try:
            for action in (operator.choose(rng, sitting) for _ in range(length)) if script is None else script:
                sitting.do(action)
                checks.all()
            wandered = len(sitting.done)
            for action in operator.follow(sitting):
                sitting.do(action)
                checks.all()
            checks.at_the_end()
        except Failure as failure:
            outcome.failure = str(failure)
        outcome.wandered = sitting.done[:wandered]
        outcome.advised = sitting.done[len(outcome.wandered) :]
        outcome.page = "\n".join(f"[{n}] {one.source}\n{one.text}" for n, one in enumerate(sitting.driver.cells()))
        return outcome
    finally:
        world.close()
