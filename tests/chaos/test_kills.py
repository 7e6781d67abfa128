"""The short form of `make kills`, and proof that each check can fail."""

import copy
import json
import os
import sys

import pytest

from chaos import cases, checks, family, workers
from chaos.__main__ import main
from chaos.cases import Case, Kill

pytestmark = [
    pytest.mark.kernel,
    pytest.mark.skipif(sys.platform != "linux", reason="only on Linux can a process adopt orphans"),
]


def test_five_runs_are_killed_and_nothing_required_is_broken(capsys):
    assert main(["--runs", "5", "--jobs", "1"]) == 0, capsys.readouterr().out
    assert "5 of them killed, 0 with a violation" in capsys.readouterr().out


@pytest.fixture(scope="module")
def played():
    """A sixth: the runner dies while the second step, in Python, waits for a child. Then a resume."""
    kill = Kill("runner", "reserved", 2, 0.2, stalls=True)
    (result,) = workers.results([Case(0, "sqlite", "resume", ("line", "python", "script", "python"), (kill,))], 1, None)
    return result


def test_a_run_whose_runner_dies_in_a_long_step_is_resumed(played):
    assert played.violations == []
    assert [(one.command, one.landed) for one in played.facts.attempts] == [("run", "in a step"), ("resume", "")]
    assert (played.facts.effects[:2], played.facts.effects[-1]) == (["0 do a begin", "0 do a end"], "1 do d end")


def drop(facts, kind):
    lines = facts.journals[facts.attempts[0].run]
    lines.remove(next(line for line in lines if json.loads(line)["event"]["type"] == kind))


def unseen(facts, kind):
    """Lost before anyone had read it."""
    facts.attempts[0].seen.clear()
    drop(facts, kind)


def reuse_the_first_grant(facts):
    (first,), (second,), run = facts.attempts[0].approved, facts.attempts[1].approved, facts.attempts[1].run
    facts.journals[run] = [line.replace(second, first) for line in facts.journals[run]]


PLANTED = [
    (lambda facts: facts.effects.append("0 do d begin"), "no step without a grant", "has not reserved"),
    (lambda facts: facts.attempts[1].approved.clear(), "no step without a grant", "nobody approved"),
    (lambda facts: facts.effects.append("0 undo a begin"), "no step without a grant", "does not cover"),
    (reuse_the_first_grant, "no step without a grant", "alone"),
    (lambda facts: facts.effects.append("1 do d begin"), "no step twice", "2 times"),
    (lambda facts: facts.effects.append("1 do a begin"), "no step twice", "after it was verified"),
    (lambda facts: drop(facts, "settled"), "no settled event lost", "read before the kill"),
    (lambda facts: unseen(facts, "settled"), "no settled event lost", "has not settled"),
    (lambda facts: unseen(facts, "stopped"), "no settled event lost", "whole journal"),
    (lambda facts: setattr(facts.files[0], "text", facts.files[0].text[:-9]), "no truncated notebook", "ends after"),
    (lambda facts: facts.attempts[0].orphans.append("sleep 300"), "no orphan process", "sleep 300"),
    (lambda facts: setattr(facts.files[0], "verdict", "altered"), "every record verifies", "altered"),
    (lambda facts: facts.records.popitem(), "every record verifies", "has no record"),
    (lambda facts: facts.seals.pop(), "every record verifies", "does not know"),
    (lambda facts: facts.made.pop(), "the way on works", "are applied"),
    (lambda facts: setattr(facts.attempts[1], "code", 11), "the way on works", "exited 11"),
]


@pytest.mark.parametrize(("plant", "rule", "words"), PLANTED, ids=[words for _, _, words in PLANTED])
def test_a_planted_violation_is_caught(played, plant, rule, words):
    facts = copy.deepcopy(played.facts)
    plant(facts)
    assert any(broken == rule and words in text for broken, text in checks.violations(facts))


def test_a_planted_orphan_is_found_and_ended():
    with workers.pool(1) as pool:
        pool.submit(os.system, "setsid sleep 301 >/dev/null 2>&1 &").result()
        assert [line[-3:] for line in pool.submit(family.survivors, 1).result()] == ["301"]
        assert pool.submit(family.survivors, 0).result() == []


def test_a_violation_fails_the_command_and_names_its_replay(played, monkeypatch, capsys):
    broken = workers.Result(cases.draw(7, 2), played.facts, [("no orphan process", "sleep")], 0, played.folder)
    monkeypatch.setattr(workers, "results", lambda *_: [broken])
    assert main(["--seed", "7", "--case", "2"]) == 1
    assert "--seed 7 --case 2" in capsys.readouterr().out
