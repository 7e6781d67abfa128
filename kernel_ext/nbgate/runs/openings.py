"""The opening event of a run, and the note that a runner hands to its kernel."""

import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

import nbgate
from nbgate.core import outcome, program, values
from nbgate.core.events import Opened
from nbgate.core.parameters import injected_source
from nbgate.core.plan import Plan
from nbgate.core.program import Program
from nbgate.core.records import Brief, Kind, Reading, RunKind
from nbgate.core.showing import show
from nbgate.preflight import find_policy
from nbgate.runs import lifecycle
from nbgate.runs.home import Home, user
from nbgate.runs.sealing import stored_plan

HANDOFF_VARIABLE = "NBGATE_HANDOFF"


class Handoff(msgspec.Struct, frozen=True):
    run: str
    opened: str  # The blob of the opening event.
    plan_only: bool = False
    wait: float = 0
    ask_again: bool = False


def take_handoff() -> Handoff | None:
    """Taken out of the environment, so that a kernel which a step starts does not find it."""
    text = os.environ.pop(HANDOFF_VARIABLE, "")
    return msgspec.json.decode(text, type=Handoff) if text else None


def fresh(
    home: Home,
    plan: Plan,
    path: Path,
    bound: Mapping[str, Any],
    *,
    folder: Path,
    parameters_source: str = "",
    injected: str = "",
) -> Opened:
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
        policy=policy.digest,
        secrets=tuple(f"{name}, from {one.kind} {one.reference}" for name, one in contract.secrets.items()),
        overrides=tuple(f"{cell.label}: {cell.header.read_only}" for cell in plan.cells if cell.header.read_only),
        authority=tuple(f"{key}: {', '.join(given)}" for key, given in vars(contract.authority).items() if given),
    )
    saved = {name: one.default for name, one in plan.parameters.items()} | plan.injected
    arguments = [word for name, value in bound.items() if value != saved[name] for word in _argument(name, value)]
    return _opened(
        home,
        program.forward(plan),
        brief,
        path=str(path.absolute()),
        folder=str(folder),
        policy=policy.text,
        arguments=tuple(arguments),
        parameters_source=parameters_source,
        injected_source=injected,
    )


def _argument(name: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, str | int | float):
        return ("-p", name, str(value))
    return ("-y", msgspec.json.encode({name: value}).decode())


def rollback(home: Home, prefix: str, only: str = "", folder: Path | None = None) -> Opened:
    """The opening of a run that undoes the chain of this one. Raises Refused."""
    head = lifecycle.head(home, lifecycle.find(home, prefix).state).state
    lifecycle.require_idle(home, head)
    chain = outcome.progress(head)
    undo = program.backward(stored_plan(home, head), chain, head.root, only)
    bound = {one.name: values.decode(home.vault.exact(one.blob)) for one in head.brief.parameters}
    original, policy = Path(head.opened.folder), find_policy(Path(head.opened.path))
    return _opened(
        home,
        undo,
        msgspec.structs.replace(head.brief, kind=RunKind.ROLLBACK, parent=head.id, policy=policy.digest),
        policy=policy.text,
        path=head.opened.path,
        folder=str(folder or (original if original.is_dir() else Path.cwd())),
        injected_source=injected_source(bound) if bound else "",
        root=head.root,
        inherited=tuple(chain.values()),
        last_seen=head.last_seen,
        locks=head.locks,
        unresolved=outcome.unresolved(head),
        only=only,
        stops_at=undo.stops_at,
    )


def _opened(home: Home, cells: Program, brief: Brief, **rest: Any) -> Opened:
    return Opened(
        brief=brief,
        ledger=home.ledger.id,
        operator=user(),
        host=socket.gethostname(),
        nbgate=nbgate.__version__,
        plan=home.put_notebook(cells.plan.notebook),
        outline=cells.outline,
        steps=tuple(map(cells.step_outline, cells.steps)),
        total_steps=len(cells.plan.steps),
        **rest,
    )
