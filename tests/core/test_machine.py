import pytest
from msgspec.structs import replace

from nbgate.core.errors import RuleBroken
from nbgate.core.model import events as ev
from nbgate.core.model.records import Disposition, Route
from nbgate.core.run import outcome
from support.simulator import BRIEF, REQUEST, START, events, replay, request, state


def test_a_whole_run_is_done_and_applied():
    run = replay(events(), {"reserve a": 59, "settle a": 600, "reserve b": 59})
    assert (run.route, outcome.disposition(run), outcome.exit_code(run)) == (Route.DONE, Disposition.APPLIED, 0)


@pytest.mark.parametrize("dropped", list(events())[:-1])
def test_every_event_is_needed(dropped):
    with pytest.raises(RuleBroken):
        replay({name: event for name, event in events().items() if name != dropped})


@pytest.mark.parametrize(
    ("name", "change", "rule"),
    [
        ("approve", {"verdict": ev.Verdict.REJECTED}, "rejected"),
        ("claim", {"run": "R-2"}, "has no grant"),
        ("request", {"request": request(steps="ba")}, "does not cover step a"),
        ("request", {"request": request(steps="a")}, "does not cover step b"),
        ("request", {"request": replace(request(), ledger="L-2")}, "another ledger"),
        ("request", {"request": replace(request(), brief=replace(BRIEF, fingerprint="x"))}, "another runbook"),
        ("reserve a", {"readings": state("drifted")}, "not as it was approved"),
        ("reserve b", {"readings": state("0")}, "not as it was approved"),
        ("reserve b", {"step": "a"}, "Step a is verified"),
        ("measure a", {"violations": ("~ conf.port",)}, "Step a is failed"),
        ("verify b", {"result": replace(events()["verify b"].result, passed=False)}, "Step b is failed"),
        ("check b", {"result": replace(events()["check b"].result, passed=False)}, "Check up failed"),
    ],
)
def test_one_wrong_event_breaks_its_rule(name, change, rule):
    with pytest.raises(RuleBroken, match=rule):
        replay(events() | {name: replace(events()[name], **change)})


@pytest.mark.parametrize(
    ("inserted", "rule"),
    [
        (ev.Decided(REQUEST, ev.Verdict.REVOKED, "op", START, "terminal"), "revoked"),
        (ev.Failed(ev.Cause.CELL, "boom"), "frozen"),
        (ev.Paused("op"), "paused"),
        (ev.Claimed(REQUEST, "R-2"), "already spent"),
    ],
)
def test_what_keeps_the_second_step_from_starting(inserted, rule):
    named = list(events().items())
    at = list(events()).index("check b")
    with pytest.raises(RuleBroken, match=rule):
        replay(dict([*named[:at], ("inserted", inserted), *named[at:]]))


@pytest.mark.parametrize("late", ["claim", "reserve a", "reserve b"])
def test_an_idle_grant_lapses(late):
    with pytest.raises(RuleBroken, match="lapsed after 1h idle"):
        replay(events(), {late: 61})


def test_a_request_is_open_for_a_day():
    too_late = replace(events()["approve"], at=START.replace(day=2, minute=1))
    with pytest.raises(RuleBroken, match="expired"):
        replay(events() | {"approve": too_late})
