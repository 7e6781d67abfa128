"""`plan`, `run`, `resume` and `rollback`."""

import functools
import os
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from nbgate.cli import console, prompt
from nbgate.cli.parameters import Given, parameter_options
from nbgate.core.errors import BadInput, Exit
from nbgate.core.model.events import Opened
from nbgate.core.model.records import Route
from nbgate.core.times import parse_duration, parse_moment
from nbgate.headless import delivery
from nbgate.headless.progress import ProgressPrinter
from nbgate.preflight import read_plan
from nbgate.runs import linked, openings
from nbgate.runs.home import Home
from nbgate.runs.seals import stored_plan
from nbgate.views.report import closing_card
from nbgate.views.request import request_card


def _kernel_options(inner: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(inner)
    def with_context(ticket: str, on_behalf_of: str, emergency: str | None, key: str, at: str = "", **rest: Any) -> Any:
        if emergency is not None and not emergency.strip():
            raise BadInput("--emergency needs a reason.")
        said = (ticket.strip(), on_behalf_of.strip(), (emergency or "").strip(), key)
        return inner(context=openings.Context(*said, parse_moment(at) if at else None), **rest)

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


def _fresh(home: Home, runbook: Path, given: Given, cwd: Path | None, context: openings.Context) -> Opened:
    plan = read_plan(runbook)
    return openings.with_values(
        home, plan, runbook, given.values(plan), folder=(cwd or Path()).resolve(), context=context
    )


def _execute(
    home: Home,
    opened: Opened,
    *,
    as_json: bool,
    output: Path | None = None,
    wait: str = "",
    junit: Path | None = None,
    summary: Path | None = None,
    key: str = "",
    **more: Any,
) -> int:
    from nbgate.headless import runner

    for path in filter(None, (output, junit, summary)):
        delivery.check_output(path, Path(opened.path))
    plan_only = more.get("plan_only", False)
    ask = functools.partial(prompt.ask, home, key) if console.on_terminal() and not (as_json or plan_only) else None
    progress = ProgressPrinter(console.note, waits=bool(wait or ask))
    options = runner.Options(wait=parse_duration(wait) if wait else 0, on_progress=progress, ask=ask, **more)
    finished = runner.execute(home, opened, options)
    run = finished.run
    answer = console.Answer.of_run(run, delivery.deliver(home, finished, output))
    if output:
        again = ("nbgate run ", "nbgate resume ") if not run.undoes else ("nbgate rollback ",)
        keep = f" -o {shlex.quote(str(output))}" * (not delivery.is_record(run))
        answer = replace(answer, next=[way + keep * way.startswith(again) for way in answer.next])
    delivery.report(home, run, junit, summary)
    if run.route is Route.AWAITING_APPROVAL:
        if run.grant and not (ask or run.grant.ending):
            console.show(request_card(run.grant, home.ledger.now()), aside=as_json)
        console.say("\n".join(["", str(answer.reason), *(f"Next: {way}" for way in answer.next)]), aside=as_json)
        answer = replace(answer, exit=Exit.OK) if plan_only else answer
    else:
        console.show(closing_card(run), aside=as_json)
        console.say(f"\nNotebook: {answer.notebook}", aside=as_json)
    if as_json:
        console.print_json(answer)
    return answer.exit


@click.command()
@click.argument("runbook", type=Path)
@parameter_options
@click.option("--at", default="", metavar="TIME", help="Ask for a later time, such as 2030-01-31T22:00+01:00.")
@_kernel_options
def plan(runbook: Path, given: Given, cwd: Path | None, context: openings.Context, **options: Any) -> int:
    """Run up to the first step, file the request and print its card.

    It never runs a step.
    """
    home = Home(near=runbook)
    return _execute(home, _fresh(home, runbook, given, cwd, context), plan_only=True, key=context.key, **options)


@click.command()
@click.argument("runbook", type=Path)
@parameter_options
@_run_options
def run(runbook: Path, given: Given, cwd: Path | None, context: openings.Context, **options: Any) -> int:
    """Run a runbook under its grant.

    With no grant it files a request, and then asks on a terminal, waits, or exits 10.
    """
    home = Home(near=runbook)
    return _execute(home, _fresh(home, runbook, given, cwd, context), key=context.key, **options)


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
@click.option("--step", default="", metavar="ID", help="Undo this step only.")
@click.option("--run-id", default="", hidden=True)
@click.option("--tied", is_flag=True, hidden=True)
@click.option("--conditional", is_flag=True, hidden=True)
@_run_options
def rollback(
    prefix: str,
    amend: bool,
    runbook: Path | None,
    step: str,
    tied: bool,
    conditional: bool,
    cwd: Path | None,
    context: openings.Context,
    **options: Any,
) -> int:
    """Undo a run's steps in reverse order, and prove it.

    The plan and the baselines come from the ledger. It needs a grant of its own, as `run` does.
    """
    home, parent = Home(), os.getppid()
    if tied:  # A notebook started this, and shows its card. With that kernel gone, nobody is waiting.
        options["abandoned"] = lambda: os.getppid() != parent
    link = linked.LinkedStart(
        home, linked.idle_head(home, prefix), amend, runbook, cwd and cwd.resolve(), context=context
    )
    return _execute(home, linked.rollback(link, step, conditional=conditional), key=context.key, **options)


@click.command()
@_link_options
@click.option("--redo", multiple=True, metavar="STEP", help="Run this step again, even if it seems to be in effect.")
@parameter_options
@_run_options
def resume(
    prefix: str,
    amend: bool,
    runbook: Path | None,
    redo: tuple[str, ...],
    given: Given,
    cwd: Path | None,
    context: openings.Context,
    **options: Any,
) -> int:
    """Carry on a run that stopped. Finished steps never run again.

    It investigates first, and needs a grant of its own, as `run` does.
    """
    home = Home()
    head = linked.idle_head(home, prefix)
    values = given.values(replace(stored_plan(home, head), injected={}))
    link = linked.LinkedStart(home, head, amend, runbook, cwd and cwd.resolve(), given=values, context=context)
    return _execute(home, linked.resume(link, redo), key=context.key, **options)
