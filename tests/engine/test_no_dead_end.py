"""From every stopped state, the commands that are printed as Next, run as printed, lead to a resolved run.

Each seed draws a runbook, the faults that its cells meet, what other people do, and which printed command is taken.
Once the faults are over, an operator who works down the printed list must come to the end.
"""

import json
import os
import shlex
from collections import Counter

import pytest

from nbgate.core.run import outcome
from nbgate.core.runbook.items import group_of
from support.walks import GOAL, Walk

SEEDS = range(int(os.environ.get("WALKS", "30")))
TROUBLED_TURNS, MOST_TURNS = 7, 40


@pytest.mark.parametrize("seed", SEEDS)
def test_the_printed_commands_lead_to_a_resolved_run(world, seed):
    walk, ways = Walk(world, seed), ["nbgate run tune.ipynb"]
    chance = walk.chance
    for _ in range(TROUBLED_TURNS + chance.randrange(TROUBLED_TURNS * 2)):
        walk.set_faults(0.3)
        ways = walk.meddle(ways) if chance.random() < 0.15 and len(walk.told) > 1 else ways
        if not ways:
            break
        # Closing always ends it, and a command that asks must wait for the approval above it.
        choices = [way for way in ways if " close " not in way] or ways
        is_a_sequence = shlex.split(ways[0])[1] in ("approve", "unfreeze")
        ways = walk.follow(ways, ways[0] if is_a_sequence else chance.choice(choices), killed=chance.random() < 0.2)
    walk.set_faults(0)
    tried = Counter()
    for _ in range(MOST_TURNS):
        if not ways:
            break
        if (
            walk.meddled
            and not world.effects
            and walk.head.failure
            and walk.head.failure.cause == "precondition failed"
        ):
            return  # Someone has made the change by hand. Nothing has started, so there is nothing to resolve.
        here = (json.dumps(world.app), outcome.last_applied(walk.head), walk.head.route)
        way = min(ways, key=lambda way: tried[here, _gist(way)] // 3 if " approve " not in way else -1)
        tried[here, _gist(way)] += 1
        ways = walk.follow(ways, way)
    head = walk.head
    assert (ways, outcome.unresolved(head), list(world.home.ledger.lock_holders())) == ([], False, []), walk.story
    assert head.route == "DONE" or outcome.disposition(head) in ("abandoned", "rolled back"), walk.story
    if outcome.disposition(head) == "abandoned":  # Giving up is no way on, unless there is no way back.
        assert group_of(outcome.last_applied(head)) in head.opened.irreversible, walk.story
    vouched = any(one.unproved for one in outcome.progress(head).values())
    if not (walk.meddled or vouched) and outcome.disposition(head) in ("applied", "rolled back"):
        wanted = GOAL if outcome.disposition(head) == "applied" else 0
        assert [world.app[key] for key in walk.keys] == [wanted] * len(walk.keys), walk.story
    assert world.verify(world.record(head.id)).verdict == "authentic"


def _gist(way):
    return " ".join(word for word in shlex.split(way) if not word.startswith(("R-", "P-")))
