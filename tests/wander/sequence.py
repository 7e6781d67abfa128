"""One sequence: wander, then follow the page to an end, with the checks after every action."""

import json
import random
import shlex
from collections import Counter
from dataclasses import dataclass

from support.world import World
from wander import actions, advice, runbook
from wander.checks import Checks
from wander.page import ProtocolPage
from wander.sitting import Failure, Sitting

LENGTH = 25


@dataclass
class Outcome:
    seed: int
    wandered: list
    advised: list
    verdicts: Counter
    failure: str = ""
    page: str = ""

    def __str__(self):
        replay = f"python -m wander --seeds {self.seed} --replay {shlex.quote(json.dumps(self.wandered))}"
        return f"Seed {self.seed}: {self.failure}\n  Replay: {replay}\n  Then, as advised: {json.dumps(self.advised)}"


def play(seed, folder, *, script=None, length=LENGTH, open_page=ProtocolPage, prepare=lambda world: None):
    """Play one sequence in this empty folder. `script` takes the place of the seed's choice of actions."""
    rng, world = random.Random(seed), World(folder)
    try:
        world.configure(**dict.fromkeys(runbook.STEPS, 0))
        world.save(runbook.cells(rng))
        prepare(world)
        sitting = Sitting(world, open_page(world))
        checks, wandered = Checks(sitting, random.Random(seed)), None
        outcome = Outcome(seed, [], [], checks.verdicts)
        try:
            for action in (actions.choose(rng, sitting) for _ in range(length)) if script is None else script:
                sitting.do(action)
                checks.all()
            wandered = len(sitting.done)
            for action in advice.follow(sitting):
                sitting.do(action)
                checks.all()
            checks.a_calm_page_is_authentic()
        except Failure as failure:
            outcome.failure = str(failure)
        outcome.wandered = sitting.done[:wandered]
        outcome.advised = sitting.done[len(outcome.wandered) :]
        outcome.page = "\n".join(f"[{n}] {one.source}\n{one.text}" for n, one in enumerate(sitting.driver.cells()))
        return outcome
    finally:
        world.close()
