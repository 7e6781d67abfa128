"""`pending`, `show`, `approve`, `reject` and `revoke`."""

import sys
from dataclasses import replace
from typing import Any

import click

from nbgate.answer import Answer
from nbgate.cli import console, invocation, prompt
from nbgate.client import Client
from nbgate.core.model.events import Verdict
from nbgate.core.model.records import Request
from nbgate.core.run.grants import Grant, require_conditions
from nbgate.core.times import show_moment
from nbgate.core.wording import NextCommand
from nbgate.runs import actions, control, lifecycle
from nbgate.views import parts
from nbgate.views.report import status_card
from nbgate.views.request import scope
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


@click.command()
@console.json_option
def pending(as_json: bool) -> None:
    """List the requests that await a decision."""
    grants = invocation.client().pending()
    others = console.warn_of_other_ledgers(NextCommand("pending"))
    if as_json:
        console.print_json(Answer(next=tuple(others)), requests=[_summary(grant) for grant in grants])
        return
    if frozen := control.frozen(invocation.client().home):
        console.say(f"{frozen.by} has frozen all changes: {frozen.reason}")
    for request in (grant.request for grant in grants):
        console.say(f"{request.id}  {parts.title(request.brief)}: {scope(request)}")
        ticket = f", ticket {request.brief.ticket}" if request.brief.ticket else ""
        asked = f"asked by {request.requester} at {show_moment(request.filed)}"
        console.say(f"  risk {request.brief.risk}, {asked}{ticket}")
    approve = f"\nNext: {invocation.word('approve', 'ID')}, which shows the card first"
    console.say(approve if grants else "No request is pending.")


@click.command()
@click.argument("prefix", metavar="ID")
@console.json_option
def show(prefix: str, as_json: bool) -> None:
    """Print a request's card, a run's status, or an output that was cut."""
    client = invocation.client()
    home = client.home
    if prefix.startswith("O-"):
        sys.stdout.buffer.write(home.vault.get(prefix.removeprefix("O-")))
        return
    if prefix.upper().startswith("R-"):
        run = client.with_its_request(lifecycle.find(home, prefix).state)
        ways_on = control.ways_on(home, run)
        card = status_card(run, home.wording, ways_on, live=actions.carried_on_by(home, run))
        answer, more = replace(Answer.of_run(run, None), next=tuple(ways_on)), {}
    else:
        grant = client.request(prefix)
        card, answer = control.card(home, grant), client.answer_for(grant)
        more = _summary(grant) | {"run": answer.run}
    if as_json:
        console.print_json(answer, **more | {"card": to_text(card), "exit": 0})
    else:
        console.show(card)


def _decide(client: Client, request: Request, verdict: Verdict, reason: str, as_json: bool, **more: Any) -> None:
    grant = client.decide(request, verdict, via="terminal", reason=reason, **more)
    console.say(grant.explain(client.home.ledger.now()), aside=as_json)
    if as_json:
        console.print_json(client.answer_for(grant))


@click.command()
@click.argument("prefix", metavar="ID")
@click.option("-y", "--yes", is_flag=True, help="Skip the typed confirmation, and nothing else.")
@click.option("--if", "conditions", multiple=True, metavar="CHECK", help="Only if this check passes before each step.")
@console.reason_option
@console.key_option
@console.json_option
def approve(prefix: str, yes: bool, conditions: tuple[str, ...], reason: str, key: str, as_json: bool) -> None:
    """Show a request's card and approve it."""
    client = invocation.client()
    grant, now = client.request(prefix), client.home.ledger.now()
    grant.require_open(now)
    require_conditions(grant.request, conditions)
    card = control.card(client.home, grant)
    console.show(card, aside=as_json)
    prompt.confirm(NextCommand("approve", (grant.id, "--yes")), skip=yes)
    _decide(
        client, grant.request, Verdict.APPROVED, reason, as_json, shown=to_text(card), conditions=conditions, key=key
    )


@click.command()
@click.argument("prefix", metavar="ID")
@console.idle_yes_option
@console.reason_option
@console.key_option
@console.json_option
def reject(prefix: str, reason: str, key: str, as_json: bool) -> None:
    """Reject an open request."""
    client = invocation.client()
    _decide(client, client.request(prefix).request, Verdict.REJECTED, reason, as_json, key=key)


@click.command()
@click.argument("prefix", metavar="ID")
@console.idle_yes_option
@console.reason_option
@console.key_option
@console.json_option
def revoke(prefix: str, reason: str, key: str, as_json: bool) -> None:
    """Take a grant back. A running step finishes, and no other starts."""
    client = invocation.client()
    _decide(client, client.request(prefix).request, Verdict.REVOKED, reason, as_json, key=key)
