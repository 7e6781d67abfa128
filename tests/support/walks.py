"""A seeded runbook with seeded faults, and an operator who takes the commands that are printed."""

import json
import random
import shlex
from unittest import mock

from nbgate.core.run import next_commands
from nbgate.core.wording import PLAIN
from nbgate.runs import lifecycle
from nbgate.views.report import sealed_card, status_card
from nbgate.views.request import request_card
from support import books
from support.cards import only_for_a_terminal, ways_on_in
from support.host import ScriptedOperator

GOAL = 1

SET_UP = """def put(mark, key, value):
    fault = json.loads(Path("faults.json").read_text()).get(mark)
    if fault == "fails first":
        raise OSError("connection refused")
    extra = {"stray": {"port": read()["port"] + 1}, "sickens": {"label": "sick"}}.get(fault, {})
    write(mark, {**read(), key: read()[key] if fault == "does nothing" else value, **extra})
    if fault == "fails after":
        raise OSError("connection reset")
    if fault == "is cut off":
        raise KeyboardInterrupt"""
FAULTS = ("fails first", "fails after", "does nothing", "stray", "is cut off", "sickens")
CONTRACTS = ("", "", "on_failure: rollback\n", "independent_verifier: true\n")
SHAPES = ("plain", "plain", "separately", "irreversible", "after", "items", "unproved", "leaves a trace")


def draw_step(chance, name, earlier):
    """Return a step's cells, and the keys that it sets."""
    shape = chance.choice(SHAPES)
    keys, key, cells = [name], repr(name), []
    options = {"separately": "--separately", "irreversible": "--irreversible 'it is sent'"}.get(shape, "")
    if shape == "after" and earlier:
        options = f"--after {earlier}"
    if shape == "items":
        keys, key = [f"{name}1", f"{name}2"], "item"
        cells, options = [f"{name}_items = {keys}"], f"--each item in {name}_items --canary 1"
    footprint = {"items": "conf.{item}", "unproved": "conf.workers"}.get(shape, f"conf.{name}")
    if chance.random() < 0.2:
        cells.append(f"%%manual told_{name} {chance.choice(['', '--external'])}\nThe team knows.")
    if shape == "unproved":
        keys, step, verify, undo = [], "pass", "\nassert read()", "pass"
    else:
        step, undo = f"put({key}, {key}, {GOAL})", f"put('undo ' + {key}, {key}, 0)"
        verify = f"{chance.choice(['', '--before fails'])}\nassert read()[{key}] == {GOAL}"
    cells += [f"%%step {name} --changes {footprint} {options}\n{step}", f"%%verify {name} {verify}"]
    if shape == "leaves a trace":  # No snapshot sees it, and the rollback leaves it.
        cells[-2] += f"\nPath('trace-{name}').touch()"
        cells.append(f"%%verify {name} --before fails\nassert Path('trace-{name}').exists()")
    return cells + ([] if shape == "irreversible" else [f"%%rollback {name}\n{undo}"]), keys


class Walk:
    def __init__(self, world, seed):
        self.world, self.chance, self.keys, self.told = world, random.Random(seed), [], []
        head = books.head(self.chance.choice(CONTRACTS), self.chance.choice((1, 2)))[:-1]
        cells = [
            *head,
            SET_UP,
            "%%snapshot conf --ignore label\nread()",
            "%%health well\nassert read()['label'] != 'sick'",
        ]
        names = "abc"[: self.chance.randint(2, 3)]
        for earlier, name in zip(("", *names), names, strict=False):
            step, keys = draw_step(self.chance, name, earlier)
            cells += step
            self.keys += keys
        world.save(cells)
        world.configure(**dict.fromkeys(self.keys, 0))
        self.meddled = False

    def set_faults(self, likelihood):
        marks = [*self.keys, *(f"undo {key}" for key in self.keys)]
        faults = {mark: self.chance.choice(FAULTS) for mark in marks if self.chance.random() < likelihood}
        (self.world.folder / "faults.json").write_text(json.dumps(faults))

    def take(self, printed, *, killed=False):
        """Run a command as it was printed. Only the typed yes and the second person are added."""
        words = shlex.split(printed)[1:]
        env = self.world.env | ({"LOGNAME": "colleague", "USER": "colleague"} if words[0] == "signoff" else {})
        dying = property(lambda _: killed, lambda _, __: None)
        with mock.patch.object(ScriptedOperator, "terminated", dying, create=True):
            done = self.world.cli(*words, "--json", *(["--yes"] if words[0] == "approve" else []), env=env)
        self.told.append(f"{printed} -> {done.code} {done.json['code']} {done.json['next']}\n    {done.json['reason']}")
        assert done.code not in (1, 2), self.story
        self.check_the_advice(done.json)
        assert done.code != 11 or done.json["code"] not in (
            "nothing_to_do",
            "not_open",
            "rule_broken",
            "irreversible",
            "has_dependant",
        ), self.story
        return done.json

    def check_the_advice(self, answer):
        """Whatever state this is, a notebook's user is told what to click or type there."""
        run = self.world.state(answer["run"])
        cards = [status_card(run, PLAIN.for_a_notebook(run.root)), *([sealed_card(run, PLAIN)] if run.stop else [])]
        cards += [request_card(grant, grant.request.filed) for grant in run.grants.values()]
        assert [line for card in cards for line in only_for_a_terminal(card)] == [], self.story
        assert len(ways_on_in(cards[0])) == len(next_commands.for_run(run)) or not run.stop, self.story

    def follow(self, ways, way, *, killed=False):
        """Take one way on, and return the next ones. An approval or a thaw comes before the rest of its list."""
        answer = self.take(way, killed=killed)
        if shlex.split(way)[1] in ("approve", "unfreeze"):
            return ways[ways.index(way) + 1 :]
        return answer["next"]

    def meddle(self, ways):
        """Have someone else act. Returns the ways on that the operator then sees."""
        world, what = self.world, self.chance.choice(["changes", "rejects", "pauses", "freezes"])
        run = world.state()
        if what == "changes":
            self.meddled = True
            world.configure(**{self.chance.choice([*self.keys, "port"]): self.chance.choice([0, GOAL, 7])})
        elif what == "freezes":
            world.cli("freeze")
        elif what == "rejects" and world.pending():
            world.decide("rejected")
            ways = world.cli("status", run.id, "--json").json["next"]
        elif what == "pauses" and run.started and (paused := world.cli("pause", run.id, "--json")).code == 0:
            ways = paused.json["next"]
        self.told.append(f"someone {what}: {world.app}")
        return ways

    @property
    def head(self):
        return lifecycle.head(self.world.home, self.world.state()).state

    @property
    def story(self):
        return "\n".join([*self.world.cells[3:4], *(c.partition("\n")[0] for c in self.world.cells[7:]), *self.told])
