"""`plan`, `run`, `resume` and `rollback`."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from nbgate.answer import Answer
from nbgate.cli import console, invocation, prompt
from nbgate.cli.parameters import Given, parameter_options
from nbgate.client import Client
from nbgate.core.errors import BadInput
from nbgate.core.model.records import Route
from nbgate.core.run.grants import Grant
from nbgate.core.runbook.program import the_one_step
from nbgate.core.times import parse_duration, parse_moment
from nbgate.headless.options import RunOptions
from nbgate.headless.progress import ProgressPrinter
from nbgate.headless.terminal import Terminal
from nbgate.runs import control, openings


def _kernel_options(inner: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(inner)
    def with_context(ticket: str, on_behalf_of: str, emergency: str | None, key: str, at: str = "", **rest: Any) -> Any:
        if emergency is not None and not emergency.strip():
            raise BadInput("--emergency needs a reason.")
        context = openings.Context(
            ticket=ticket.strip(),
            on_behalf_of=on_behalf_of.strip(),
            emergency=(emergency or "").strip(),
            key=key,
            at=parse_moment(at) if at else None,
        )
        return inner(context=context, **rest)

    command: Callable[..., Any] = with_context
    for option in (
        console.key_option,
        click.option(
            "--emergency", envvar="NBGATE_EMERGENCY", metavar="REASON", help="Follow the policy's [emergency] table."
        ),
        click.option(
            "--on-behalf-of",
            default="",
            envvar="NBGATE_ON_BEHALF_OF",
            metavar="NAME",
            help="The person behind a pipeline.",
        ),
        click.option("--ticket", default="", envvar="NBGATE_TICKET", help="The change's ticket. The grant binds it."),
        click.option("--cwd", type=Path, metavar="FOLDER", help="The folder that the cells run in."),
        click.option("-k", "--kernel", default="", metavar="NAME", help="A kernel other than the notebook's."),
        click.option("-q", "--quiet", is_flag=True, help="Leave out the cells' output."),
        console.json_option,
    ):
        command = option(command)
    return command


def _run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--ask-again", is_flag=True, help="File a new request after a rejected, revoked or expired one."),
        click.option("--wait", default="", metavar="DURATION", help="Wait this long for a decision, such as 30m."),
        click.option("--junit", type=Path, metavar="FILE", help="Write the result as JUnit XML."),
        click.option("--summary", type=Path, metavar="FILE", help="Append the card, as Markdown."),
        click.option("-o", "--output", type=Path, metavar="FILE", help="Write the executed notebook here too."),
    ):
        command = option(command)
    return _kernel_options(command)


def _options(
    client: Client,
    as_json: bool,
    *,
    context: openings.Context,
    cwd: Path | None,
    quiet: bool,
    wait: str = "",
    asks: bool = True,
    **more: Any,
) -> RunOptions:
    """Turn the command's options into a run's. On a terminal, a run that `asks` puts its requests to the person."""
    output = sys.stderr if as_json else sys.stdout
    terminal = Terminal(sys.stderr, None if quiet else output)

    async def ask(grant: Grant) -> bool:
        terminal.settle()
        return await prompt.ask(client, context.key, grant)

    asks = asks and not as_json and console.on_terminal()
    progress = ProgressPrinter(terminal, client.word, waits=bool(wait) or asks)
    seconds = parse_duration(wait) if wait else 0
    return RunOptions(
        context=context,
        folder=cwd,
        wait=seconds,
        on_progress=progress,
        progress=progress,
        ask=ask if asks else None,
        **more,
    )


def _carry_out(client: Client, make_the_run: Callable[[], Answer], options: RunOptions, as_json: bool) -> int:
    """Make a run, print how it ended, and return its exit code."""
    assert options.progress is not None
    with contextlib.closing(options.progress) as progress:
        answer = make_the_run()
    run = answer.state
    assert run is not None
    with contextlib.suppress(OSError):  # As when the log's disk is full. The exit code must still be the run's.
        if run.route is Route.AWAITING_APPROVAL:
            if run.grant and not (options.ask or run.grant.ending):
                console.show(control.card(client.home, run.grant), aside=as_json)
            console.say(f"\n{answer.reason}", aside=as_json)
        else:
            console.say("", aside=as_json)
            console.show(progress.summary(run), aside=as_json)
            console.say(f"Notebook: {answer.notebook}", aside=as_json)
            console.say(f"Full report: {invocation.word('status', run.id)}", aside=as_json)
        console.say_next(answer.next, aside=as_json)
    if as_json:
        with contextlib.suppress(OSError):
            console.print_json(answer)
    return answer.exit


@click.command()
@click.argument("runbook", type=Path)
@parameter_options
@click.option("--at", default="", metavar="TIME", help="Ask for a later time, such as 2030-01-31T22:00+01:00.")
@_kernel_options
def plan(runbook: Path, given: Given, as_json: bool, **rest: Any) -> int:
    """Run up to the first step, file the request and print its card.

    It never runs a step.
    """
    client = invocation.client(runbook)
    options = _options(client, as_json, asks=False, **rest)
    return _carry_out(client, lambda: client.plan(runbook, given.values, options), options, as_json)


@click.command()
@click.argument("runbook", type=Path)
@parameter_options
@_run_options
def run(runbook: Path, given: Given, as_json: bool, **rest: Any) -> int:
    """Run a runbook under its grant.

    With no grant it files a request, and then asks on a terminal, waits, or exits 10.
    """
    client = invocation.client(runbook)
    options = _options(client, as_json, **rest)
    return _carry_out(client, lambda: client.run(runbook, given.values, options), options, as_json)


def _link_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--runbook", type=Path, metavar="FILE", help="Where the runbook is now, if it has moved."),
        click.option("--amend", is_flag=True, help="Accept a corrected runbook, if its finished steps are unchanged."),
        click.argument("prefix", metavar="RUN"),
    ):
        command = option(command)
    return command


@click.command()
@_link_options
@click.option("--step", multiple=True, metavar="ID", help="Undo this step only.")
@click.option("--run-id", default="", hidden=True)
@click.option("--feed", default="", hidden=True)
@click.option("--tied", is_flag=True, hidden=True)
@click.option("--conditional", is_flag=True, hidden=True)
@_run_options
def rollback(
    prefix: str,
    amend: bool,
    runbook: Path | None,
    step: tuple[str, ...],
    tied: bool,
    conditional: bool,
    as_json: bool,
    **rest: Any,
) -> int:
    """Undo a run's steps in reverse order, and prove it.

    The plan and the baselines come from the ledger. It needs a grant of its own, as `run` does.
    """
    client, parent = invocation.client(runbook), os.getppid()
    if tied:  # A notebook started this, and shows its card. With that kernel gone, nobody is waiting.
        rest |= {"tied": True, "abandoned": lambda: os.getppid() != parent}
    options = _options(client, as_json, **rest)
    undo = functools.partial(
        client.rollback, amend=amend, runbook=runbook, step=the_one_step(step), conditional=conditional
    )
    return _carry_out(client, lambda: undo(prefix, options), options, as_json)


@click.command()
@_link_options
@click.option("--redo", multiple=True, metavar="STEP", help="Run this step again, even if it seems to be in effect.")
@parameter_options
@_run_options
def resume(
    prefix: str, amend: bool, runbook: Path | None, redo: tuple[str, ...], given: Given, as_json: bool, **rest: Any
) -> int:
    """Carry on a run that stopped. Finished steps never run again.

    It investigates first, and needs a grant of its own, as `run` does.
    """
    client = invocation.client(runbook)
    options = _options(client, as_json, **rest)
    go_on = functools.partial(client.resume, amend=amend, runbook=runbook, redo=redo, values=given.values)
    return _carry_out(client, lambda: go_on(prefix, options), options, as_json)
