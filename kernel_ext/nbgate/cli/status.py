"""`status`, `pause`, `close`, `attest` and `signoff`."""

from dataclasses import asdict, replace

import click

from nbgate.cli import console
from nbgate.core.errors import BadInput, Exit, Reason, Refused, did_you_mean
from nbgate.core.run import outcome
from nbgate.core.times import show_moment
from nbgate.core.wording import PLAIN
from nbgate.runs import actions, lifecycle, requests, seals
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.views import parts
from nbgate.views.report import status_card

_RECENT = 15


def _answer(journal: RunJournal) -> console.Answer:
    for member in journal.home.ledger.chain(journal.state.root):
        if member != journal.id:
            seals.refresh_copy(RunJournal(journal.home, member))
    notebook = seals.seal(journal).path if journal.state.stop else None
    return replace(console.Answer.of_run(journal.state, notebook), exit=Exit.OK)


def _report(journal: RunJournal, as_json: bool) -> None:
    answer = _answer(journal)
    if as_json:
        console.print_json(answer)
        return
    console.show(status_card(journal.state, PLAIN))
    if answer.notebook:
        console.say(f"\nNotebook: {answer.notebook}")


@click.command()
@click.argument("prefix", metavar="[RUN]", required=False)
@console.json_option
def status(prefix: str | None, as_json: bool) -> None:
    """Show where a run stands, or list the recent and the unresolved ones."""
    home = Home()
    if prefix:
        _report(lifecycle.find(home, prefix), as_json)
        return
    holders = home.ledger.lock_holders()
    ids = dict.fromkeys([*home.ledger.recent_runs(_RECENT), *holders, *home.ledger.leased_runs()])
    runs = [lifecycle.find(home, run).state for run in ids]
    if as_json:
        console.print_json(console.Answer(), runs=[asdict(console.Answer.of_run(run, None)) for run in runs])
        return
    for run in runs:
        held = ", unresolved" if run.stop and run.id in holders else ""
        state = f"{run.route if run.stop else 'open'}, {outcome.disposition(run)}{held}"
        if run.stop and run.grant and not (run.started or run.closed):  # It only asked, and a later run goes on.
            asked = requests.find(home, run.grant.id)
            state = f"asked; its request is {asked.ending.told if asked.ending else asked.status(home.ledger.now())}"
        console.say(f"{run.id}  {show_moment(run.opened_at)}  {parts.title(run.brief)}: {state}")
    if not runs:
        console.say(f"No run is recorded. {home.strays()}".strip())


@click.command()
@click.argument("prefix", metavar="RUN")
@click.option("--reason", required=True, help="Why things stay as they are. It goes on the record.")
@console.json_option
def close(prefix: str, reason: str, as_json: bool) -> None:
    """Leave an unresolved run as it is, and release its locks."""
    if not reason.strip():
        raise BadInput("--reason needs some text.")
    home = Home()
    journal = lifecycle.head(home, lifecycle.find(home, prefix).state)
    run = journal.state
    lifecycle.require_idle(home, run)
    if run.closed and not outcome.unresolved(run):
        raise Refused(
            f"Run {run.id} is {run.route}, {outcome.disposition(run)}, and needs no closing.", code=Reason.NOTHING_TO_DO
        )
    lifecycle.abandon(journal, reason.strip())
    _report(journal, as_json)


@click.command()
@click.argument("prefix", metavar="RUN")
@console.reason_option
@console.json_option
def pause(prefix: str, reason: str, as_json: bool) -> None:
    """Stop a run between two steps. A running step is finished and verified."""
    journal = actions.latest(Home(), prefix)
    actions.pause(journal, reason.strip())
    _report(journal, as_json)


@click.command()
@click.argument("prefix", metavar="RUN")
@click.argument("name", metavar="ID")
@console.idle_yes_option
@console.reason_option
@console.key_option
@console.json_option
def attest(prefix: str, name: str, reason: str, key: str, as_json: bool) -> None:
    """Vouch for a %%manual obligation, or say why a health check's failure is unrelated."""
    home = Home()
    journal = lifecycle.find(home, prefix)
    if journal.state.links:
        journal = actions.latest(home, prefix)
    known = journal.state.closeout.attestable
    if name not in known:
        raise BadInput(f"Run {journal.id} has no obligation or health check {name}.{did_you_mean(name, known)}")
    actions.attest(journal, name, reason, key)
    _report(journal, as_json)


@click.command()
@click.argument("prefix", metavar="RUN")
@console.idle_yes_option
@console.reason_option
@console.key_option
@console.json_option
def signoff(prefix: str, reason: str, key: str, as_json: bool) -> None:
    """Sign off a change that someone else ran."""
    journal = actions.latest(Home(), prefix)
    actions.sign_off(journal, reason, key)
    _report(journal, as_json)
