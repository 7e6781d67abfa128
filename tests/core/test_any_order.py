"""The invariants, under any order of request, approve, revoke, lapse, drift, crash, resume and rollback.

A reckless executor tries everything at any time. The core must admit exactly what a small model allows, and the
model shares no code with it.
"""

from dataclasses import dataclass, field
from datetime import timedelta
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from msgspec.structs import replace

from chaos import effort
from nbgate.core.errors import RuleBroken
from nbgate.core.model import events as ev
from nbgate.core.model.journal import Chain, Entry
from nbgate.core.model.records import Kind, Reading, Result, Role, Route, RunKind, Slot, StepOutline, StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from support import simulator

CELLS = {"a": 10, "b": 20, "c": 30}  # Each step's check stands in the cell before, and its verification after.
IDLE, OPEN = 60, 24 * 60  # Minutes.
INPUTS = (Kind.VARIABLE, Kind.FILE)  # Each step reads one of each.


@dataclass
class Ask:
    id: str
    subject: tuple[str, bool]  # The fingerprint and the parameter, and whether it is for a rollback.
    steps: list[str]  # Those not yet spent.
    world: int  # As it must be for the next of them.
    inputs: tuple[int, ...]
    since: int  # When it was filed, approved, or last at work.
    standing: str = "open"  # Or "approved", "denied", "ended".
    owner: str = ""


@dataclass
class Kernel:
    id: str
    subject: tuple[str, bool]
    todo: list[str]
    met: list[Ask] = field(default_factory=list)
    phase: str = "idle"  # Or "running", "ran", "stuck".
    failed: bool = False
    started: bool = False


@dataclass
class Model:
    kernel: Kernel
    now: int = 0
    world: int = 0
    inputs: tuple[int, ...] = (0, 0)
    asks: list[Ask] = field(default_factory=list)
    status: dict[str, str] = field(default_factory=dict)
    baseline: dict[str, int] = field(default_factory=dict)

    @property
    def undoes(self):
        return self.kernel.subject[1]

    @property
    def ask(self):
        return self.kernel.met[-1] if self.kernel.met else None

    def may_decide(self, verdict):
        if verdict == "revoked":
            return self.ask.standing in ("open", "approved")
        return self.ask.standing == "open" and self.now - self.ask.since <= OPEN

    def may_start(self, step, ask, check):
        kernel = self.kernel
        granted = ask is self.ask and ask.standing == "approved" and self.now - ask.since <= IDLE
        unchanged = (ask.world, ask.inputs) == (self.world, self.inputs) and check == "passes"
        in_order = ask.owner in ("", kernel.id) and ask.steps[:1] == kernel.todo[:1] == [step]
        return granted and unchanged and in_order and kernel.phase == "idle" and not kernel.failed

    def start(self, step):
        self.ask.owner, self.ask.steps = self.kernel.id, self.ask.steps[1:]
        self.kernel.phase, self.kernel.started = "running", True
        if not self.undoes and self.status.get(step, "rolled back") == "rolled back":
            self.baseline[step] = self.world
        self.status[step] = "outcome unknown"
        self.world += 1

    def prove(self, proved):
        step = self.kernel.todo[0]
        self.status[step] = "failed" if not proved else "rolled back" if self.undoes else "verified"
        self.kernel.phase = "idle" if proved else "stuck"
        if proved:
            self.kernel.todo.pop(0)
            self.kernel.met[-1].world, self.kernel.met[-1].since = self.world, self.now

    def work_for(self, undoes):
        if undoes:
            return [step for step in reversed(self.status) if self.status[step] != "rolled back"]
        return [step for step in CELLS if self.status.get(step) != "verified"]


def replayed(entries):
    run = Run(entries[0])
    for entry in entries[1:]:
        run.apply(entry)
    return run


class AnyOrder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.model = Model(Kernel("R-0", ("first 1", False), list(CELLS)))
        self.requests = {}  # Each request's own journal.
        self.kernels = 0
        self.open(RunKind.RUN, ())

    @property
    def now(self):
        return simulator.START + timedelta(minutes=self.model.now)

    @property
    def readings(self):
        return simulator.state(str(self.model.world))

    @property
    def inputs(self):
        return tuple(Reading(kind, "x", str(n), str(n)) for kind, n in zip(INPUTS, self.model.inputs, strict=True))

    def open(self, kind, inherited):
        kernel, outline, steps = self.model.kernel, [], []
        for name in kernel.todo:
            cell = CELLS[name]
            outline += [Slot(cell, Role.ROLLBACK if self.model.undoes else Role.STEP, name)]
            outline += [Slot(cell + 1, Role.VERIFY, name)]
            steps += [StepOutline(name, cell, checks=(cell - 1,), verifies=(cell + 1,))]
        fingerprint, value = kernel.subject[0].split()
        parameters = (Reading(Kind.PARAMETER, "workers", value, value),)
        brief = replace(simulator.BRIEF, kind=kind, fingerprint=fingerprint, parameters=parameters)
        opened = replace(simulator.opened(), brief=brief, outline=tuple(outline), steps=tuple(steps))
        opened = replace(opened, total_steps=len(CELLS), inherited=inherited)
        self.entries = [Entry(1, kernel.id, 0, "", self.now, opened)]
        self.run = replayed(self.entries)

    def dated(self, events):
        return [Entry(1, self.run.id, 0, "", self.now, event) for event in events]

    def offer(self, allowed, *events):
        """All or nothing, as a ledger's transaction is."""
        entries = self.dated(events)
        try:
            for entry in entries:
                self.run.apply(entry)
        except RuleBroken as error:
            refusal, self.run = error.reason, replayed(self.entries)
        else:
            refusal, self.entries = "", self.entries + entries
        assert allowed != bool(refusal), refusal or f"The core admitted {events}."
        for event in events if allowed else ():
            if isinstance(event, ev.Decided | ev.Claimed | ev.Ended) and event not in self.requests[event.request]:
                self.requests[event.request].append(event)
        return allowed

    def let_go(self):
        ask = self.model.ask
        if ask and ask.owner == self.run.id and ask.standing != "ended":
            self.offer(True, ev.Ended(ask.id, ev.Ending.RELEASED))
            ask.standing = "ended"

    @precondition(lambda self: self.model.kernel.todo and self.model.kernel.phase in ("idle", "stuck"))
    @rule(most=st.sampled_from([3, 1, 2]), skipped=st.integers(0, 1), approved=st.booleans())
    def request(self, most, skipped, approved):
        model, kernel = self.model, self.model.kernel
        steps = kernel.todo[skipped:][:most] or kernel.todo[:]
        ask = Ask(f"P-{len(model.asks)}", kernel.subject, steps, model.world, model.inputs, model.now)
        request = replace(simulator.request(ask.id, steps, str(model.world), self.now), brief=self.run.brief)
        request = replace(request, steps=tuple(replace(step, readings=self.inputs) for step in request.steps))
        self.let_go()
        self.requests[ask.id] = [ev.Requested(request)]
        self.offer(True, ev.Requested(request))
        model.asks.append(ask)
        kernel.met.append(ask)
        if approved:
            self.decide("approved")

    @precondition(lambda self: self.model.asks and self.model.kernel.phase == "idle")
    @rule(back=st.integers(0, 2))
    def take_up_an_earlier_request(self, back):
        ask, kernel = self.model.asks[::-1][back % len(self.model.asks)], self.model.kernel
        self.let_go()
        if self.offer(ask.subject == kernel.subject and ask not in kernel.met, *self.requests[ask.id]):
            kernel.met.append(ask)

    @precondition(lambda self: self.model.ask)
    @rule(verdict=st.sampled_from(["approved", "revoked", "rejected"]))
    def decide(self, verdict):
        ask = self.model.ask
        if self.offer(self.model.may_decide(verdict), ev.Decided(ask.id, ev.Verdict(verdict), "op", self.now, "test")):
            ask.standing, ask.since = "approved" if verdict == "approved" else "denied", self.model.now

    @rule(minutes=st.sampled_from([31, IDLE, IDLE + 1, OPEN, OPEN + 1]))
    def wait(self, minutes):
        self.model.now += minutes

    @rule()
    def drift(self):
        self.model.world += 1

    @rule(inputs=st.tuples(st.integers(0, 1), st.integers(0, 1)))
    def change_what_the_steps_read(self, inputs):
        self.model.inputs = inputs

    @precondition(lambda self: self.model.ask)
    @rule()
    def start(self):
        """The one start that might be right."""
        model = self.model
        if model.kernel.todo and self.try_to_start(model.kernel.todo[0], model.ask, "passes"):
            model.start(model.kernel.todo[0])

    def try_to_start(self, step, ask, check):
        checked = ev.Checked(ev.Phase.BEFORE_STEP, Result(CELLS[step] - 1, Role.CHECK, "up", check == "passes"))
        return self.offer(
            self.model.may_start(step, ask, check),
            *[ev.Claimed(ask.id, self.run.id)] * (ask.owner != self.run.id),
            *[checked] * (check != "skipped"),
            ev.Reserved(step, ask.id, self.readings + self.inputs),
        )

    @precondition(lambda self: self.model.kernel.phase == "running")
    @rule(status=st.sampled_from([StepStatus.RAN, StepStatus.FAILED, StepStatus.UNKNOWN]))
    def settle(self, status):
        kernel = self.model.kernel
        step, ran = kernel.todo[0], status is StepStatus.RAN
        self.offer(True, ev.Settled(step, status))
        self.offer(ran, ev.Passed(CELLS[step]))
        kernel.phase = "ran" if ran else "stuck"
        self.model.status[step] = "failed" if status is StepStatus.FAILED else "outcome unknown"

    @precondition(lambda self: self.model.kernel.phase == "ran")
    @rule(how=st.sampled_from(["passes", "fails", "skipped", "strays"]))
    def verify(self, how):
        *results, passed = self.verification(how)
        self.offer(True, *results)
        self.offer(how == "passes", passed)
        self.model.prove(how == "passes")

    def verification(self, how):
        step = self.model.kernel.todo[0]
        checked = ev.Checked(ev.Phase.IN_PLACE, Result(CELLS[step] + 1, Role.VERIFY, step, how != "fails"))
        measured = ev.Measured(step, self.readings, violations=("~ other",) * (how == "strays"))
        return *[checked] * (how != "skipped"), measured, ev.Passed(CELLS[step] + 1)

    @rule()
    def fail(self):
        self.offer(True, ev.Failed(ev.Cause.CELL, "boom"))
        self.model.kernel.failed = True
        if self.model.kernel.phase != "idle":
            self.model.kernel.phase = "stuck"

    @rule(undoes=st.booleans(), subject=st.sampled_from(["first 1", "first 1", "first 2", "amended 1"]))
    def crash_and_then_resume_or_roll_back(self, undoes, subject):
        """The dead run is not even buried, so nothing but the rules keeps its grant from the next."""
        model = self.model
        undoes = undoes and bool(model.work_for(True))
        self.kernels += 1
        model.kernel = Kernel(f"R-{self.kernels}", (subject, undoes), model.work_for(undoes))
        kind = RunKind.ROLLBACK if undoes else RunKind.RESUME if model.status else RunKind.RUN
        self.open(kind, tuple(outcome.progress(self.run).values()))

    @rule(moves=st.integers(1, 8), minutes=st.sampled_from([0, 25]))
    def carry_on(self, moves, minutes):
        """What a careful executor and a willing approver would do. It takes the search into deep states."""
        for _ in range(moves):
            self.wait(minutes)
            kernel, ask = self.model.kernel, self.model.ask
            if kernel.phase == "running":
                self.settle(StepStatus.RAN)
            elif kernel.phase == "ran":
                self.verify("passes")
            elif ask and self.model.may_decide("approved"):
                self.decide("approved")
            elif kernel.todo and ask and self.model.may_start(kernel.todo[0], ask, "passes"):
                self.start()
            elif kernel.todo:
                self.request(3, 0, approved=False)

    @invariant()
    def no_other_start_is_admitted(self):
        model = self.model
        for ask in model.kernel.met[-2:]:
            tries = [(step, "passes") for step in CELLS]
            tries += [(step, check) for step in model.kernel.todo[:1] for check in ("fails", "skipped")]
            for step, check in tries:
                if not model.may_start(step, ask, check):
                    self.try_to_start(step, ask, check)

    @invariant()
    def no_grant_serves_another_kernel_or_another_runbook(self):
        kernel = self.model.kernel
        for ask in [ask for ask in self.model.asks if ask not in kernel.met][-2:]:
            request = self.requests[ask.id][0].request
            step = request.steps[0].id
            if ask.subject != kernel.subject:
                self.offer(False, ev.Requested(request))
            elif ask.owner:
                checked = ev.Checked(ev.Phase.BEFORE_STEP, Result(CELLS[step] - 1, Role.CHECK, "up", True))
                reserved = ev.Reserved(step, ask.id, request.snapshots + request.steps[0].readings)
                self.offer(False, *self.requests[ask.id], ev.Claimed(ask.id, kernel.id), checked, reserved)

    @invariant()
    def a_twin_of_this_kernel_could_not_claim_its_grant(self):
        if (ask := self.model.ask) and ask.owner:
            twin = [replace(self.entries[0], run="R-twin"), *self.dated(self.requests[ask.id])]
            with pytest.raises(RuleBroken, match="already spent"):
                replayed([*twin, *self.dated([ev.Claimed(ask.id, "R-twin")])])

    @invariant()
    def no_step_passes_without_its_proof(self):
        for how in ("fails", "skipped", "strays") if self.model.kernel.phase == "ran" else ():
            unproved = replayed([*self.entries, *self.dated(self.verification(how)[:-1])])
            assert outcome.progress(unproved)[self.model.kernel.todo[0]].status == "failed"

    @invariant()
    def a_start_that_is_right_would_not_be_after_a_lapse_or_drift(self):
        model = self.model
        if model.ask and model.kernel.todo and model.may_start(step := model.kernel.todo[0], model.ask, "passes"):
            variable, file = model.inputs
            drifts = (("world", -1), ("inputs", (-1, file)), ("inputs", (variable, -1)))
            for name, change in (("now", model.ask.since + IDLE + 1), *drifts):
                with mock.patch.object(model, name, change):
                    assert not self.try_to_start(step, model.ask, "passes")

    @invariant()
    def only_a_verified_step_counts_and_each_keeps_its_first_baseline(self):
        progress = outcome.progress(self.run)
        assert {step: one.status for step, one in progress.items()} == self.model.status
        assert {step: int(one.baseline[0].text) for step, one in progress.items()} == self.model.baseline

    @invariant()
    def only_finished_work_is_done(self):
        kernel = self.model.kernel
        assert (self.run.route is Route.DONE) == (not kernel.todo and not kernel.failed)
        if kernel.todo or kernel.failed:
            self.offer(False, ev.Stopped(Route.DONE))
        if kernel.started:
            assert outcome.unresolved(self.run) == bool(kernel.todo or (kernel.failed and self.model.work_for(True)))

    def teardown(self):
        """The journal, written out and read again, adds up to the same."""
        chain = Chain(self.run.id)
        read = replayed([chain.follow(chain.line_for(entry.event, entry.at)) for entry in self.entries])
        assert (read.route, outcome.progress(read)) == (self.run.route, outcome.progress(self.run))


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(max_examples=effort.times(60), stateful_step_count=30)
