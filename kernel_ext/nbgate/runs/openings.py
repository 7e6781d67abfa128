"""The opening event of a run, and the note that a runner hands to its kernel."""

import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

import nbgate
from nbgate.core import program, values
from nbgate.core.events import Opened
from nbgate.core.plan import Plan
from nbgate.core.program import Program
from nbgate.core.records import Brief, Kind, Reading, RunKind
from nbgate.core.showing import show
from nbgate.preflight import find_policy
from nbgate.runs.home import Home, user

HANDOFF_VARIABLE = "NBGATE_HANDOFF"


class Handoff(msgspec.Struct, frozen=True):
    run: str
    opened: str  # The blob of the opening event.
    plan_only: bool = False
    wait: float = 0
    ask_again: bool = False


@dataclass(frozen=True)
class Context:
    """What the person who starts a run says about it."""

    ticket: str = ""

    def over(self, earlier: Brief) -> "Context":
        """A linked run keeps its chain's, unless it is given its own."""
        return Context(self.ticket or earlier.ticket)

    @property
    def arguments(self) -> list[str]:
        return [word for key, value in vars(self).items() if value for word in (f"--{key.replace('_', '-')}", value)]


NO_CONTEXT = Context()


def take_handoff() -> Handoff | None:
    """Taken out of the environment, so that a kernel which a step starts does not find it."""
    text = os.environ.pop(HANDOFF_VARIABLE, "")
    return msgspec.json.decode(text, type=Handoff) if text else None


def fresh(home: Home, plan: Plan, path: Path, bound: Mapping[str, Any], **rest: Any) -> Opened:
    return of(home, program.forward(plan), path, bound, **rest)


def of(
    home: Home,
    cells: Program,
    path: Path,
    bound: Mapping[str, Any],
    *,
    folder: Path,
    parameters_source: str = "",
    injected: str = "",
    context: Context = NO_CONTEXT,
) -> Opened:
    plan = cells.plan
    contract, policy = plan.contract, find_policy(path)
    trees = {name: values.encode(value) for name, value in bound.items()}
    parameters = tuple(
        Reading(Kind.PARAMETER, name, values.tree_digest(tree), show(tree), home.vault.put_tree(tree))
        for name, tree in trees.items()
    )
    brief = Brief(
        RunKind.RUN,
        *(contract.id, contract.title, contract.outcome, contract.risk, plan.fingerprint, parameters),
        *(contract.systems, contract.constraints, contract.non_goals, contract.sources),
        ticket=context.ticket,
        policy=policy.digest,
        secrets=tuple(f"{name}, from {one.kind} {one.reference}" for name, one in contract.secrets.items()),
        overrides=tuple(f"{cell.label}: {cell.header.read_only}" for cell in plan.cells if cell.header.read_only),
        authority=tuple(f"{key}: {', '.join(given)}" for key, given in vars(contract.authority).items() if given),
    )
    saved = {name: one.default for name, one in plan.parameters.items()} | plan.injected
    arguments = [word for name, value in bound.items() if value != saved[name] for word in _argument(name, value)]
    return Opened(
        brief=brief,
        ledger=home.ledger.id,
        operator=user(),
        host=socket.gethostname(),
        nbgate=nbgate.__version__,
        plan=home.put_notebook(plan.notebook),
        outline=cells.outline,
        steps=tuple(map(cells.step_outline, cells.steps)),
        total_steps=len(plan.steps),
        irreversible=tuple(name for name, step in plan.steps.items() if step.rollback is None),
        health=cells.health,
        obligations=cells.obligations,
        independent_verifier=contract.independent_verifier and not cells.undoes,
        path=str(path.absolute()),
        folder=str(folder),
        policy=policy.text,
        arguments=(*arguments, *context.arguments),
        parameters_source=parameters_source,
        injected_source=injected,
    )


def _argument(name: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, str | int | float):
        return ("-p", name, str(value))
    return ("-y", msgspec.json.encode({name: value}).decode())
