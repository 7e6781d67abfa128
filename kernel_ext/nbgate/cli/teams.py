"""`policy`, `freeze`, `unfreeze` and `ledger`."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from nbgate.answer import Answer
from nbgate.cli import console, invocation
from nbgate.cli.parameters import Given, parameter_options
from nbgate.core.errors import BadInput, Exit, Reason, Refused
from nbgate.core.policy.rules import Subject
from nbgate.core.runbook import parameters
from nbgate.core.runbook.build import build_plan
from nbgate.core.wording import NextCommand, WayOn
from nbgate.files import read_notebook
from nbgate.ledger.moving import move, open_ledger
from nbgate.runs import control, leases
from nbgate.views.policy import explanation
from nbgate.views.request import request_card
from nbgate_widgets.text import to_text


@click.group()
def policy() -> None:
    """Explain the policy, or change the one that the ledger has pinned."""


@policy.command()
@click.argument("runbook", type=Path)
@click.option("--emergency", default="", metavar="REASON", help="As it would be in an emergency.")
@parameter_options
@console.json_option
def explain(runbook: Path, emergency: str, given: Given, as_json: bool) -> None:
    """Say which rules apply to a runbook, and why."""
    plan, findings = build_plan(read_notebook(runbook))
    if not plan.contract.id:
        raise BadInput(f"{runbook} has no usable contract: {findings[0]}")
    values = {name: one.default for name, one in plan.parameters.items()} | given.values(plan)
    parameters.bind({name: plan.parameters[name] for name in given.values(plan)}, given.values(plan))
    subject = Subject(plan.contract.id, plan.contract.risk, values, bool(emergency))
    in_force = invocation.client(runbook).home.policy
    card = explanation(in_force, subject, plan.contract.version)
    if as_json:
        requirement = msgspec.to_builtins(in_force.requirement(subject))
        console.print_json(Answer(), card=to_text(card), requirement=requirement)
    else:
        console.show(card)


@policy.command()
@console.key_option
@click.option("--on-behalf-of", default="", metavar="NAME", help="The person behind a pipeline.")
@console.json_option
def change(key: str, on_behalf_of: str, as_json: bool) -> int:
    """Pin the policy in force here, once the pinned one has approved that. Exit 10 until then."""
    home = invocation.client().home
    grant = control.change(home, home.policy, key, on_behalf_of)
    answer = Answer("DONE", reason=None)
    if grant:
        commands = (NextCommand("approve", (grant.id,)), NextCommand("policy", ("change",)))
        why = grant.explain(home.ledger.now())
        answer = Answer(
            "AWAITING_APPROVAL",
            request=grant.id,
            reason=why,
            code=Reason.AWAITING_APPROVAL,
            next=commands,
            exit=Exit.WAITING,
        )
        console.show(request_card(grant, home.ledger.now()), aside=as_json)
    told = answer.reason or "The ledger is pinned to the policy in force here."
    console.say(home.wording.with_next(told, answer.next), aside=as_json)
    if as_json:
        console.print_json(answer)
    return answer.exit


def _done(text: str, as_json: bool, ways_on: Sequence[WayOn] = ()) -> None:
    console.say(text, aside=as_json)
    if as_json:
        console.print_json(Answer("DONE", next=tuple(ways_on)))


@click.command()
@click.option("--reason", default="no reason given", help="It goes on the record, and in every refusal.")
@console.name_key_option
@console.json_option
def freeze(reason: str, key: str, as_json: bool) -> None:
    """Stop all new steps on this ledger. Running ones finish."""
    home = invocation.client().home
    others = console.warn_of_other_ledgers(NextCommand("freeze", ("--reason", reason)))
    try:
        control.freeze(home, reason, key)
    except Refused as error:
        raise Refused(error.reason, *error.ways_on, *others, code=error.code) from None
    _done(f"Froze the ledger {home.ledger.name}.\nNo step starts until: {invocation.word('unfreeze')}", as_json, others)


@click.command()
@console.reason_option
@console.key_option
@console.json_option
def unfreeze(reason: str, key: str, as_json: bool) -> None:
    """Lift the freeze."""
    control.unfreeze(invocation.client().home, reason, key)
    _done("Steps may start again.", as_json)


@click.group()
def ledger() -> None:
    """Move the ledger, or read its own journal."""


@ledger.command()
@click.argument("target", metavar="URL")
@console.json_option
def copy(target: str, as_json: bool) -> None:
    """Move this home's SQLite ledger to an empty PostgreSQL database, and retire it here."""
    path = invocation.client().home.path / "ledger.sqlite"
    if not path.exists():
        raise BadInput(f"There is no ledger {path} to copy.")
    with contextlib.closing(open_ledger(str(path), moving=True)) as source:
        if run := next((run for run in source.leased_runs() if leases.alive(source, run)), ""):
            raise Refused(
                f"Run {run} is open in a live kernel. Nothing was copied.",
                NextCommand("status", (run,)),
                code=Reason.RUN_IS_LIVE,
            )
        with contextlib.closing(open_ledger(target, moving=True)) as destination:
            counts = move(source, destination)
    told = f"Copied {counts['runs']} runs and {counts['requests']} requests to {destination.name}, and retired {path}."
    _done(f"{told}\nNext: set `ledger` in nbgate.toml, or NBGATE_LEDGER.", as_json)


@ledger.command()
def log() -> None:
    """Print the ledger's own journal: policies pinned, freezes and unfreezes."""
    home = invocation.client().home
    control.current(home)
    for line in home.ledger.lines(home.ledger.id):
        console.say(line.decode())
