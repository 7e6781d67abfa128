"""Secrets with `scope: step`: fetched once the grant is spent, there for one step alone, and revoked afterwards."""

import asyncio
import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from nbgate.core.errors import BadInput, LedgerError
from nbgate.core.model import events as ev
from nbgate.core.run import credentials
from nbgate.core.runbook.contract import SecretSource
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.values.addresses import address_in
from nbgate.core.values.secret_parts import SHORTEST
from nbgate.engine import secrets
from nbgate.engine.session import Session
from nbgate.execution.keeper import Keeper
from nbgate.execution.page import Collected
from nbgate.execution.patching import environment_with
from nbgate.execution.result import Ran
from nbgate.execution.watchdog import GRACE_SECONDS
from nbgate.runs import heartbeat, receipts
from nbgate_widgets.card import Card, Text, Tone

_AFTER_A_FAILED_FETCH = "Run it in a terminal to see why. What it may have issued without printing it is not revoked."
_ECHO = 'printf %s "$NBGATE_SECRET"'  # The fetch of a keeper that is handed its secret.


def _wanted(session: Session, cell: PlanCell) -> dict[str, SecretSource]:
    """Return the secrets that the cell gets: those that it names, and those that go into its environment."""
    sources = session.plan.contract.step_secrets
    if not sources:
        return {}
    reach = session.inputs.reach(cell.body)
    return {name: one for name, one in sources.items() if one.as_env or name in reach.reads or name in reach.dollars}


def missing(session: Session, cell: PlanCell) -> str:
    """Say which of the cell's secrets is plainly not there, or return "". No grant should be spent on finding out."""
    for name, source in _wanted(session, cell).items():
        if source.kind == "env" and source.reference not in os.environ:
            return f"Secret {name} is not available: {source.reference} is not set where nbgate or Jupyter was started."
        if source.kind == "file" and not os.access(Path(source.reference).expanduser(), os.R_OK):
            return f"Secret {name} is not available: {source.reference} cannot be read."
    return ""


async def execute(session: Session, cell: PlanCell, step: str, request: str) -> Ran:
    """Run a granted cell with its secrets. If one cannot be had the cell does not run, and that is its error."""
    keepers: dict[str, Keeper] = {}  # By the id of what each must revoke.
    namespace, wanted = session.executor.namespace, _wanted(session, cell)
    try:
        try:
            values = {name: await _issue(session, name, one, step, request, keepers) for name, one in wanted.items()}
            variables = dict(pair for name, one in wanted.items() for pair in _as_variables(name, one, values[name]))
        except BadInput as error:
            return Ran(Collected(hidden=True), error=error, message=f"{error.reason} None of its code ran.")
        for name, address in ((name, address_in(value)) for name, value in values.items()):
            if address:
                session.home.masker.keep([address])
                session.journal.keep(ev.Noted("nbgate", f"The secret {name} of step {step} named {address}."))
        namespace.update(values)
        with environment_with(variables), heartbeat.guarding(session.run.id, step):
            return await session.execute(cell)
    finally:
        for name in wanted:
            namespace.pop(name, None)
        for keeper in keepers.values():
            keeper.release()
        for credential, keeper in keepers.items():
            _record(session, await _revocation(session, credential, keeper))


async def _issue(
    session: Session, name: str, source: SecretSource, step: str, request: str, keepers: dict[str, Keeper]
) -> str:
    """Fetch one secret. If it must be revoked, its keeper is added to `keepers`. Raises BadInput."""
    home, run = session.home, session.run
    variables = _about(run.id, step, request)
    if not source.revoke:
        with environment_with(variables):
            return await secrets.fetch(session.executor, home, name, source)
    fetch = source.reference
    if source.kind != "command":
        variables["NBGATE_SECRET"] = await secrets.fetch(session.executor, home, name, source)
        fetch = _ECHO
    credential = credentials.new_id(name, run.id, len(run.closeout.credentials) + 1)
    receipt = receipts.path_of(home, run.id, credential)
    with contextlib.suppress(OSError):  # Then only a crash goes unheard.
        receipt.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        receipt.touch()
    session.journal.record(ev.Issued(credential, name, step, request))
    keepers[credential] = keeper = Keeper(fetch, source.revoke, variables, receipt)
    await _until(lambda: keeper.fetched() is not None or session.operator.interrupted, secrets.COMMAND_SECONDS)
    status, value = keeper.fetched() or (None, "")
    if status != 0 or len(value) < SHORTEST:
        how = {None: "was stopped", 0: "printed no secret"}.get(status, f"exited with status {status}")
        raise BadInput(f"Secret {name} is not available: `{source.reference}` {how}. {_AFTER_A_FAILED_FETCH}")
    home.masker.learn(name, value)
    session.journal.record(ev.Held(credential, home.vault.put_tree(value, encrypt=True)))
    return value


def _about(run: str, step: str, request: str) -> dict[str, str]:
    """Return what the commands that fetch and revoke are told."""
    return {"NBGATE_REQUEST": request, "NBGATE_RUN": run, "NBGATE_STEP": step}


def _as_variables(name: str, source: SecretSource, value: str) -> Iterator[tuple[str, str]]:
    """Yield the environment variables of `as_env`. Raises BadInput."""
    for variable, path in source.as_env.items():
        try:
            found: Any = json.loads(value) if path else value
            for key in path.split(".") if path else ():
                found = found[key]
        except (ValueError, LookupError, TypeError):
            found = None
        if not isinstance(found, str | int) or "\0" in str(found):
            raise BadInput(f"Secret {name} has no text for {variable}: it must be JSON with a field {path}.")
        yield variable, str(found)


async def _until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.005)


async def _revocation(session: Session, credential: str, keeper: Keeper) -> ev.Revoked:
    """Wait for a keeper that has been released. An interrupt shortens that wait, and does not end it."""
    await _until(lambda: keeper.status is not None or session.operator.interrupted, secrets.COMMAND_SECONDS)
    await _until(lambda: keeper.status is not None, GRACE_SECONDS)
    if keeper.status is None:
        keeper.kill()
        return ev.Revoked(credential, "did not end in time")
    return receipts.read(session.home, session.run.id, credential) or receipts.revoked(credential, keeper.status)


def _record(session: Session, revoked: ev.Revoked) -> None:
    if session.journal.keep(revoked) and revoked.problem:
        text = session.run.closeout.obligations[revoked.id].text
        session.display.show(Card("NOT REVOKED", revoked.id, Tone.BAD, (Text(text),)))


async def revoke_leftovers(session: Session) -> None:
    """Revoke what earlier runs of the chain have left, as when their machine went down in the middle of a step."""
    owed = [one.id for one in session.run.closeout.open_obligations if one.is_revocation]
    runs = session.journal.chain_runs() if owed else []
    for run, earlier in [(each, one) for each in runs for one in each.closeout.credentials.values()]:
        issued = earlier.issued
        if issued.id not in owed:
            continue
        receipt = receipts.read(session.home, run.id, issued.id)
        source = session.plan.contract.step_secrets.get(issued.secret)
        if any(issued.id in other.closeout.revoked for other in runs) or (receipt and not receipt.problem):
            _record(session, ev.Revoked(issued.id))
        elif source and source.revoke and earlier.blob:
            try:
                value = session.home.vault.exact(earlier.blob)
            except LedgerError:
                continue  # Another runner has encrypted it, so it stays a person's job.
            session.home.masker.learn(issued.secret, value)
            variables = _about(run.id, issued.step, issued.request) | {"NBGATE_SECRET": value}
            keeper = Keeper(_ECHO, source.revoke, variables, None)
            keeper.release()
            _record(session, await _revocation(session, issued.id, keeper))
