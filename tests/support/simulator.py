"""A two-step run as a list of events, for breaking one thing at a time."""

from datetime import UTC, datetime, timedelta

from nbgate.core.model import events as ev
from nbgate.core.model.journal import Chain
from nbgate.core.model.records import (
    Brief,
    Kind,
    Listing,
    Proposal,
    Reading,
    Request,
    Result,
    Role,
    Route,
    RunKind,
    Slot,
    StepOutline,
    StepStatus,
)
from nbgate.core.run.machine import Run

START = datetime(2025, 1, 1, tzinfo=UTC)
RUN, REQUEST = "R-1", "P-1"
BRIEF = Brief(RunKind.RUN, "tune", "Tune", "Tuned", "low", "fingerprint")


def state(value):
    return (Reading(Kind.SNAPSHOT, "conf", value, value),)


def request(request_id=REQUEST, steps="ab", seen="0", at=START):
    proposals = tuple(Proposal(name, 1, Listing(1, "")) for name in steps)
    day = at + timedelta(days=1)
    return Request(
        request_id, "key", "L-1", RUN, BRIEF, "op", "host", "/", at, day, 3_600_000, proposals, 2, state(seen)
    )


def opened():
    outline = (Slot(1, Role.STEP, "a"), Slot(2, Role.VERIFY, "a"), Slot(4, Role.STEP, "b"), Slot(5, Role.VERIFY, "b"))
    steps = (StepOutline("a", 1, verifies=(2,)), StepOutline("b", 4, checks=(3,), verifies=(5,)))
    return ev.Opened(BRIEF, "L-1", "op", "host", "tune.ipynb", "/", "0", "", outline, steps, 2)


def step(name, cell, before, after):
    return {
        f"reserve {name}": ev.Reserved(name, REQUEST, state(before)),
        f"settle {name}": ev.Settled(name, StepStatus.RAN),
        f"pass {name}": ev.Passed(cell),
        f"verify {name}": ev.Checked(ev.Phase.IN_PLACE, Result(cell + 1, Role.VERIFY, name, True)),
        f"measure {name}": ev.Measured(name, state(after)),
        f"pass verify {name}": ev.Passed(cell + 1),
    }


def events():
    return {
        "open": opened(),
        "request": ev.Requested(request()),
        "approve": ev.Decided(REQUEST, ev.Verdict.APPROVED, "op", START, "terminal"),
        "claim": ev.Claimed(REQUEST, RUN),
        **step("a", 1, "0", "1"),
        "check b": ev.Checked(ev.Phase.BEFORE_STEP, Result(3, Role.CHECK, "up", True)),
        **step("b", 4, "1", "2"),
        "spend": ev.Ended(REQUEST, ev.Ending.SPENT),
        "stop": ev.Stopped(Route.DONE),
    }


def lines(named, delays=None):
    chain, at, written = Chain(RUN), START, []
    for name, event in named.items():
        at += timedelta(minutes=(delays or {}).get(name, 0))
        written.append(chain.line_for(event, at))
        chain.follow(written[-1])
    return written


def replay(named, delays=None):
    chain = Chain(RUN)
    first, *rest = [chain.follow(line) for line in lines(named, delays)]
    run = Run(first)
    for entry in rest:
        run.apply(entry)
    return run
