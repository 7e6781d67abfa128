"""`status`, `pause`, `close`, `attest` and `signoff`."""

import click

from nbgate.answer import Answer
from nbgate.cli import console, invocation
from nbgate.core.model.records import Route
from nbgate.core.run import outcome
from nbgate.core.times import show_moment
from nbgate.core.wording import NextCommand
from nbgate.views import parts
from nbgate.views.report import status_card
from nbgate.views.summary import summary_card


def _report(answer: Answer, as_json: bool) -> None:
    if as_json:
        console.print_json(answer)
        return
    assert answer.state is not None
    console.show(status_card(answer.state, invocation.wording(), answer.next, live=answer.carried_on_by))
    if answer.notebook:
        console.say(f"\nNotebook: {answer.notebook}")
    if answer.carried_on_by:
        console.say(invocation.wording().with_next(f"\n{answer.reason}", answer.next))


def _confirm(what: str, answer: Answer, as_json: bool) -> None:
    """Say what has been recorded, and in short how the run stands now."""
    run = answer.state
    if as_json or not (run and run.stop):
        _report(answer, as_json)
        return
    console.say(f"Recorded: {what}\n")
    console.show(summary_card(run, with_output=False))
    if answer.notebook:
        console.say(f"Notebook: {answer.notebook}")
    console.say(f"Full report: {invocation.word('status', run.id)}")
    console.say_next(answer.next)
    if run.route is Route.BLOCKED and not (answer.next or outcome.still_unresolved(run)):
        console.say(
            f"Nothing more is needed. The run stays BLOCKED on the record, and the change is {answer.disposition}."
        )


@click.command()
@click.argument("prefix", metavar="[RUN]", required=False)
@console.json_option
def status(prefix: str | None, as_json: bool) -> None:
    """Show where a run stands, or list the recent and the unresolved ones."""
    client = invocation.client()
    if prefix:
        _report(client.status(prefix), as_json)
        return
    answers, home = client.recent(), client.home
    others = console.warn_of_other_ledgers(NextCommand("status"))
    if as_json:
        console.print_json(Answer(next=tuple(others)), runs=[answer.to_json(home.wording) for answer in answers])
        return
    runs, holders = [answer.state for answer in answers if answer.state], home.ledger.lock_holders()
    for run in runs:
        held = ", unresolved" if run.stop and run.id in holders else ""
        state = f"{parts.status(run) if run.stop else 'open'}, {parts.disposition(run)}{held}"
        if run.stop and run.grant and not (run.started or run.closed):  # It only asked, and a later run goes on.
            asked = client.request(run.grant.id)
            state = f"asked; its request is {asked.in_a_word(home.ledger.now())}"
        console.say(f"{run.id}  {show_moment(run.opened_at)}  {parts.title(run.brief)}: {state}")
    if not runs:
        console.say(f"No run is recorded. {home.unknown_runs_warning()}".strip())


@click.command()
@click.argument("prefix", metavar="RUN")
@click.option("--reason", required=True, help="Why things stay as they are. It goes on the record.")
@console.name_key_option
@console.json_option
def close(prefix: str, reason: str, key: str, as_json: bool) -> None:
    """Leave an unresolved run as it is, and release its locks."""
    _confirm("the run is closed, and its locks are released.", invocation.client().close(prefix, reason, key), as_json)


@click.command()
@click.argument("prefix", metavar="RUN")
@console.reason_option
@console.name_key_option
@console.json_option
def pause(prefix: str, reason: str, key: str, as_json: bool) -> None:
    """Stop a run between two steps. A running step is finished and verified."""
    _report(invocation.client().pause(prefix, reason, key), as_json)


@click.command()
@click.argument("prefix", metavar="RUN")
@click.argument("name", metavar="ID")
@console.idle_yes_option
@console.reason_option
@console.key_option
@console.json_option
def attest(prefix: str, name: str, reason: str, key: str, as_json: bool) -> None:
    """Vouch for a %%manual cell, or say why a failed health check, footprint or rollback proof may stand."""
    _confirm(f"your attestation to {name}.", invocation.client().attest(prefix, name, reason, key), as_json)


@click.command()
@click.argument("prefix", metavar="RUN")
@console.idle_yes_option
@console.reason_option
@console.key_option
@console.json_option
def signoff(prefix: str, reason: str, key: str, as_json: bool) -> None:
    """Sign off a change that someone else ran."""
    _confirm("your sign-off.", invocation.client().sign_off(prefix, reason, key), as_json)
