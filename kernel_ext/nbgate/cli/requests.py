"""`pending`, `show`, `approve`, `reject` and `revoke`."""

import sys
from typing import Any

import click

from nbgate.cli import console, prompt
from nbgate.core.errors import BadInput, Reason, Refused, did_you_mean
from nbgate.core.model.events import Verdict
from nbgate.core.model.records import Request
from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.core.times import show_moment
from nbgate.core.wording import PLAIN, NextCommand
from nbgate.runs import lifecycle, requests
from nbgate.runs.home import Home
from nbgate.views import parts
from nbgate.views.report import status_card
from nbgate.views.request import request_card, scope
from nbgate_widgets.text import to_text


def _summary(grant: Grant) -> dict[str, Any]:
    request = grant.request
    return {
        "request": request.id,
        "run": request.run,
        "kind": request.brief.kind,
        "runbook": request.brief.runbook,
        "title": request.brief.title,
        "risk": request.brief.risk,
        "steps": [step.id for step in request.steps],
        "requester": request.requester,
        "filed": request.filed.isoformat(),
    }


def _answer(home: Home, grant: Grant) -> console.Answer:
    status = grant.status(home.ledger.now())
    reason = None if status is RequestStatus.OPEN else grant.explain(home.ledger.now())
    return console.Answer(status, grant.claimed_by or grant.request.run, grant.id, reason=reason)


@click.command()
@console.json_option
def pending(as_json: bool) -> None:
    """List the requests that await a decision."""
    grants = requests.pending(Home())
    if as_json:
        console.print_json(console.Answer(), requests=[_summary(grant) for grant in grants])
        return
    for request in (grant.request for grant in grants):
        console.say(f"{request.id}  {parts.title(request.brief)}: {scope(request)}")
        console.say(f"  risk {request.brief.risk}, asked by {request.requester} at {show_moment(request.filed)}")
    console.say("\nNext: nbgate approve ID, which shows the card first" if grants else "No request is pending.")


@click.command()
@click.argument("prefix", metavar="ID")
@console.json_option
def show(prefix: str, as_json: bool) -> None:
    """Print a request's card, a run's status, or an output that was cut."""
    home = Home()
    if prefix.startswith("O-"):
        sys.stdout.buffer.write(home.vault.get(prefix.removeprefix("O-")))
        return
    if prefix.upper().startswith("R-"):
        run = lifecycle.find(home, prefix).state
        card, answer, more = status_card(run, PLAIN), console.Answer.of_run(run, None), {}
    else:
        grant = requests.find(home, prefix)
        card, answer = request_card(grant, home.ledger.now()), _answer(home, grant)
        more = _summary(grant) | {"run": answer.run}
    if as_json:
        console.print_json(answer, **more | {"card": to_text(card), "exit": 0})
    else:
        console.show(card)


def require_checks(request: Request, conditions: tuple[str, ...]) -> None:
    checks = [slot.name for slot in request.conditions]
    for name in set(conditions) - set(checks):
        raise BadInput(f"--if takes one of the runbook's checks, and {name} is none.{did_you_mean(name, checks)}")


def _decide(home: Home, request: Request, verdict: Verdict, reason: str, as_json: bool, **more: Any) -> None:
    grant = requests.decide(home, request, verdict, via="terminal", reason=reason, **more)
    console.say(grant.explain(home.ledger.now()), aside=as_json)
    if as_json:
        console.print_json(_answer(home, grant))


@click.command()
@click.argument("prefix", metavar="ID")
@click.option("-y", "--yes", is_flag=True, help="Skip the typed confirmation, and nothing else.")
@click.option("--if", "conditions", multiple=True, metavar="CHECK", help="Only if this check passes before each step.")
@console.reason_option
@console.key_option
@console.json_option
def approve(prefix: str, yes: bool, conditions: tuple[str, ...], reason: str, key: str, as_json: bool) -> None:
    """Show a request's card and approve it."""
    home = Home()
    grant = requests.find(home, prefix)
    if grant.status(home.ledger.now()) is not RequestStatus.OPEN:
        raise Refused(
            f"{grant.explain(home.ledger.now())} It cannot be approved now.",
            NextCommand("pending"),
            code=Reason.NOT_OPEN,
        )
    require_checks(grant.request, conditions)
    card = request_card(grant, home.ledger.now())
    console.show(card, aside=as_json)
    prompt.confirm(f"nbgate approve {grant.id} --yes", skip=yes)
    _decide(home, grant.request, Verdict.APPROVED, reason, as_json, shown=to_text(card), conditions=conditions, key=key)


@click.command()
@click.argument("prefix", metavar="ID")
@console.idle_yes_option
@console.reason_option
@console.key_option
@console.json_option
def reject(prefix: str, reason: str, key: str, as_json: bool) -> None:
    """Reject an open request."""
    home = Home()
    _decide(home, requests.find(home, prefix).request, Verdict.REJECTED, reason, as_json, key=key)


@click.command()
@click.argument("prefix", metavar="ID")
@console.idle_yes_option
@console.reason_option
@console.key_option
@console.json_option
def revoke(prefix: str, reason: str, key: str, as_json: bool) -> None:
    """Take a grant back. A running step finishes, and no other starts."""
    home = Home()
    _decide(home, requests.find(home, prefix).request, Verdict.REVOKED, reason, as_json, key=key)
