"""In every state, each button that the panel offers works, and its buttons alone lead to a resolved change.

Each seed draws a runbook and its faults. Every offer is tried in a transaction that is then undone.
"""

import contextlib
import os
from collections import Counter
from unittest import mock

import pytest

from nbgate.core.run import outcome
from nbgate.runs import linked
from nbgate.runs.openings import Context
from nbgate.server import settings
from support.places import ask, click, offers_in, panel, place_of
from support.team import Team
from support.walks import Walk

SEEDS = range(int(os.environ.get("WALKS", "4")))
TROUBLED_TURNS, MOST_TURNS = 6, 30
STARTS = {"run-all": "run", "resume": "resume", "roll-back": "rollback"}


class Undo(Exception):
    pass


class Operator:
    def __init__(self, world, seed):
        self.walk = Walk(world, seed)
        self.world, self.chance, self.troubled, self.seen = world, self.walk.chance, True, []
        self.people, self.key = ["", "colleague"], ()
        if seed % 4 == 3:
            team = Team(world, "[[rule]]\napprovals = 1\n")
            self.key = team.key("asker")
            for person, key in zip(self.people, ("asker", "first"), strict=True):
                ask(world, "panel/set", person=person, name="key", value=str(team.folder / key))

    def look(self):
        """Try all that either person is offered, and return it with that person."""
        found = []
        for person in self.people:
            view = panel(self.world, person=person, busy=bool(self.world.home.ledger.leased_runs()))
            self.seen.append(f"{view['headline']}: {[offer['label'] for offer in offers_in(view)]}")
            for offer in offers_in(view):
                with contextlib.suppress(Undo), place_of(self.world, person=person) as place:
                    self.rehearse(place, offer)
                found.append((person, offer))
        return found

    def rehearse(self, place, offer):
        with place.home.ledger.transaction():
            if offer["action"] in ("resume", "roll-back"):
                head, context = linked.idle_head(place.home, offer["target"]), Context(key=settings.said(place).key)
                link = linked.LinkedStart(place.home, head, amend=offer["amend"], context=context)
                assert linked.resume(link) if offer["action"] == "resume" else linked.rollback(link, offer["name"])
            elif offer["action"] != "run-all":
                click(place, offer)
            raise Undo

    def take(self, person, offer):
        self.seen.append(f"  {person or 'operator'} takes {offer['label']}")
        if offer["action"] not in STARTS:
            with place_of(self.world, person=person) as place:
                click(place, offer)
            return
        words = [STARTS[offer["action"]], offer["target"] or "tune.ipynb", *["--amend"] * offer["amend"]]
        words += ["--step", offer["name"]] if offer["name"] else []
        waits = ["--wait", "1m"] if self.chance.random() < 0.8 else []
        self.world.meanwhile = [self.look]
        with mock.patch.object(self.world, "_on_wait", self.while_it_waits):
            done = self.world.cli(*words, *self.key, "--ask-again", "--json", *waits)
        assert done.code not in (1, 2), done.text

    def while_it_waits(self):
        wanted = ["approve", "attest"] + ["reject", "pause"] * (self.troubled and self.chance.random() < 0.4)
        if choices := [(person, offer) for person, offer in self.look() if offer["action"] in wanted]:
            self.take(*self.chance.choice(choices))
        return bool(choices)


@pytest.mark.parametrize("seed", SEEDS)
def test_each_offer_works_and_they_lead_to_the_end(world, seed):
    operator, tried = Operator(world, seed), Counter()
    for turn in range(MOST_TURNS):
        operator.troubled = turn < TROUBLED_TURNS
        operator.walk.set_faults(0.3 * operator.troubled)
        offered = [(person, offer) for person, offer in operator.look() if offer["action"] not in ("note", "reject")]
        if turn and outcome.progress(operator.walk.head) and not panel(world)["needed_by"] and not operator.troubled:
            break
        if operator.troubled:
            offered = [one for one in offered if one[1]["action"] != "close"] or offered
            operator.chance.shuffle(offered)
        else:
            offered.sort(key=lambda one: tried[one[1]["label"]] // 2)
        assert offered, "\n".join(operator.seen)
        if offered[0][1]["label"] == "Run again":
            break
        tried[offered[0][1]["label"]] += not operator.troubled
        operator.take(*offered[0])
    assert not outcome.unresolved(operator.walk.head), "\n".join(operator.seen)
    assert world.home.ledger.lock_holders() == []
