"""The opening event of a run: what it is about, who starts it, and what the policy demands of it."""

import os
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

import nbgate
from nbgate.core.errors import Reason, Refused
from nbgate.core.model.events import Opened
from nbgate.core.model.records import Brief, Kind, Reading, RunKind
from nbgate.core.policy.rules import Subject
from nbgate.core.runbook import parameters, program
from nbgate.core.runbook.plan import Plan
from nbgate.core.runbook.program import Program
from nbgate.core.runbook.versions import NEWEST
from nbgate.core.values import trees
from nbgate.core.values.text import show
from nbgate.core.wording import NextCommand
from nbgate.runs import control
from nbgate.runs.home import Home, user


@dataclass(frozen=True)
class Context:
    """What the person who starts a run says about it."""

    ticket: str = ""
    on_behalf_of: str = ""
    emergency: str = ""
    key: str = ""
    at: datetime | None = None  # For a later window.

    @classmethod
    def from_environment(cls) -> "Context":
        said = [os.environ.get(f"NBGATE_{name}", "").strip() for name in ("TICKET", "ON_BEHALF_OF", "EMERGENCY")]
        return cls(said[0], said[1], said[2])

    def over(self, earlier: Brief) -> "Context":
        """Fill in from an earlier run what was not said, since a linked run keeps its chain's."""
        return replace(
            self,
            ticket=self.ticket or earlier.ticket,
            on_behalf_of=self.on_behalf_of or earlier.on_behalf_of,
            emergency=self.emergency or earlier.emergency,
        )

    def key_alone(self) -> "Context":
        """Return only who is speaking, for a run that the rest was not said about."""
        return Context(key=self.key)

    @property
    def arguments(self) -> list[str]:
        """The options that say the same to a command."""
        given = {key.replace("_", "-"): value for key, value in vars(self).items() if value and key != "at"}
        return [word for key, value in given.items() for word in (f"--{key}", value)]


NO_CONTEXT = Context()


def fresh(home: Home, plan: Plan, path: Path, bound: Mapping[str, Any], **rest: Any) -> Opened:
    """Return the opening of a fresh run, whose parameters are bound already."""
    return for_program(home, program.forward(plan), path, bound, **rest)


def with_values(home: Home, plan: Plan, path: Path, given: Mapping[str, Any], **rest: Any) -> Opened:
    """Return the opening of a fresh run whose values come from outside, and are injected as papermill does it."""
    bound = parameters.bind(plan.parameters, given)
    injected = parameters.injected_source({name: bound[name] for name in given}) if given else ""
    return fresh(home, plan, path, bound, injected=injected, **rest)


def for_program(
    home: Home,
    cells: Program,
    path: Path,
    bound: Mapping[str, Any],
    *,
    folder: Path,
    parameters_source: str = "",
    injected: str = "",
    context: Context = NO_CONTEXT,
    kind: RunKind = RunKind.RUN,
    parent: str = "",
    options: Sequence[str] = (),
) -> Opened:
    """Return the opening event for a program. Raises Refused for a run that the policy would not even let ask."""
    plan = cells.plan
    contract, policy = plan.contract, home.policy
    subject = Subject(contract.id, contract.risk, bound, bool(context.emergency))
    policy = policy.for_rehearsal(subject) if home.rehearses else policy
    control.require_pinned(home, policy.content.text)
    has_target = any(cell.header.target for cell in plan.snapshots)
    version = NEWEST if parent else contract.version  # A change that has begun must be able to end.
    if unmet := list(dict.fromkeys(policy.unmet(subject, context.ticket, has_target=has_target, version=version))):
        raise Refused(
            f"Against the policy: {'; '.join(unmet)}. Nothing ran.",
            NextCommand("policy", ("explain", str(path))),
            code=Reason.AGAINST_POLICY,
        )
    encoded = {name: trees.encode(value) for name, value in bound.items()}
    # A parameter is saved with the notebook as it is, so there is nothing to gain from encrypting it.
    readings = tuple(
        Reading(
            Kind.PARAMETER,
            name,
            trees.tree_digest(tree),
            home.masker.mask_name(show(tree)),
            home.vault.put(trees.dump(tree)),
        )
        for name, tree in encoded.items()
    )
    brief = Brief(
        kind=kind,
        runbook=contract.id,
        title=contract.title,
        outcome=contract.outcome,
        risk=contract.risk,
        fingerprint=plan.fingerprint,
        parameters=readings,
        systems=contract.systems,
        constraints=contract.constraints,
        non_goals=contract.non_goals,
        sources=contract.sources,
        ticket=context.ticket,
        on_behalf_of=context.on_behalf_of,
        emergency=context.emergency,
        parent=parent,
        rehearsal=home.rehearses,
        policy=policy.digest,
        secrets=tuple(f"{name}, {one.describe()}" for name, one in contract.secrets.items()),
        overrides=tuple(f"{cell.label}: {cell.header.read_only}" for cell in plan.cells if cell.header.read_only),
        authority=tuple(f"{key}: {', '.join(given)}" for key, given in vars(contract.authority).items() if given),
    )
    saved = {name: one.default for name, one in plan.parameters.items()} | plan.injected
    arguments = [word for name, value in bound.items() if value != saved[name] for word in _argument(name, value)]
    requirement = policy.requirement(subject)
    asker = control.asker(home, requirement, brief, context.key)
    demanded = any(one.independent_verifier for one in policy.demands(subject))
    return Opened(
        brief=brief,
        ledger=home.ledger.id,
        operator=asker.name if asker else user(),
        host=socket.gethostname(),
        nbgate=nbgate.__version__,
        masks_past_colour=True,
        plan=home.put_notebook(plan.notebook),
        outline=cells.outline,
        steps=tuple(map(cells.step_outline, cells.steps)),
        total_steps=len(plan.steps),
        irreversible=tuple(name for name, step in plan.declared.items() if step.rollback is None),
        expansions=plan.expansions,
        health=cells.health,
        obligations=cells.obligations,
        independent_verifier=(contract.independent_verifier or demanded) and not cells.undoes,
        path=str(path.absolute()),
        folder=str(folder),
        policy=policy.content.text,
        requirement=requirement,
        asker=asker,
        not_before=context.at,
        arguments=(*arguments, *context.arguments),
        options=tuple(options),
        parameters_source=parameters_source,
        injected_source=injected,
    )


def _argument(name: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, str | int | float):
        return ("-p", name, str(value))
    return ("-y", msgspec.json.encode({name: value}).decode())


def subject_of(home: Home, brief: Brief) -> Subject:
    """Return what the policy's rules are matched against, for a run that has opened."""
    return Subject(brief.runbook, brief.risk, home.parameters(brief), bool(brief.emergency))
