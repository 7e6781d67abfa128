"""Opening a run: fetch its secrets, record its opening, and set the guard and the namespace up for it."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from nbgate.core.errors import LedgerError
from nbgate.core.model.events import Opened
from nbgate.core.run.machine import Run
from nbgate.core.runbook.plan import Plan
from nbgate.core.runbook.versions import Strict
from nbgate.core.wording import NextCommand
from nbgate.engine import secrets
from nbgate.engine.ports import Ports
from nbgate.engine.session import Session
from nbgate.execution import confinement
from nbgate.preflight import policy_from
from nbgate.runs import lifecycle, openings, outputs
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.launch import LaunchOptions
from nbgate.runs.vault import is_encrypted


def launched(home: Home, launch: LaunchOptions) -> tuple[Home, Opened, Plan]:
    """Return the home, the opening and the plan that a runner has prepared."""
    opened = msgspec.json.decode(home.vault.get(launch.opened), type=Opened)
    home = home.for_runbook(Path(opened.path), Path(launch.started_in) if launch.started_in else None)
    home.wording = launch.wording
    return home, opened, home.plan(opened.plan)


def last_change(home: Home, opened: Opened) -> list[Run]:
    """Return the chain of runs that this notebook's page was last the record of."""
    last = outputs.owner(home, Path(opened.path))
    return list(RunJournal(home, last).chain_runs()) if last else []


async def open_session(
    ports: Ports, home: Home, opened: Opened, plan: Plan, context: openings.Context, launch: LaunchOptions | None
) -> Session:
    """Record the opening, and return the session that runs it. Raises NbgateError, and then no run is open."""
    executor = ports.executor
    for name, source in plan.contract.secrets.items():
        if name not in plan.contract.step_secrets:
            executor.namespace[name] = await secrets.fetch(executor, home, name, source)
    if plan.contract.enforces(Strict.CONFINED):
        opened = replace(opened, unconfined=confinement.unavailable())
    secrets.prepare(home, plan, opened)
    for one in opened.inherited:  # Opening them teaches the masker any secret that was rotated since.
        around = [reading for attempt in one.attempts for reading in (*attempt.before, *attempt.after)]
        for reading in (*one.baseline, *one.after, *around):
            if is_encrypted(reading.blob):
                home.vault.exact(reading.blob)
        for reading in one.variables:  # Under another runner's key these stop nothing, unless one must be restored.
            if is_encrypted(reading.blob):
                home.vault.shown(reading.blob)
    run_id = launch.run if launch else lifecycle.new_run_id()
    scratch = home.scratch_path(opened.root or run_id)
    try:
        scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise LedgerError(f"{scratch} cannot be made: {error.strerror}. Nothing ran.", NextCommand("doctor")) from None
    journal = lifecycle.open_run(home, run_id, opened)
    rules = policy_from(opened.policy).rules(openings.subject_of(home, opened.brief))
    executor.guard.configure(rules, plan.contract, scratch)
    executor.namespace["scratch"] = scratch
    return Session(ports, journal, plan, context, launch)
