"""Teaching the masker what a run must keep secret, and what it must leave whole."""

import os
from collections.abc import Iterator
from pathlib import Path

from nbgate.core.errors import BadInput
from nbgate.core.model.events import Opened
from nbgate.core.model.records import Role
from nbgate.core.runbook.contract import SecretSource
from nbgate.core.runbook.plan import Plan
from nbgate.core.values.secret_parts import SHORTEST
from nbgate.engine.ports import Executor
from nbgate.files import read_text
from nbgate.runs.home import Home

COMMAND_SECONDS = 120  # For a command that fetches or revokes a secret.


async def fetch(executor: Executor, home: Home, name: str, source: SecretSource) -> str:
    """Return a secret, which the masker knows from then on. Raises BadInput, and never with the value."""
    try:
        value = await _read_secret(executor, source)
    except BadInput as error:
        raise BadInput(f"Secret {name} is not available: {error}") from None
    if len(value) < SHORTEST:
        raise BadInput(f"Secret {name} is empty, or shorter than the {SHORTEST} characters that can be masked.")
    if source.for_steps:  # No digest may depend on it, since another job may never learn it.
        home.masker.learn(name, value)
    else:
        home.masker.declare(name, value)
    return value


def prepare(home: Home, plan: Plan, opened: Opened) -> None:
    """Get the masker ready for a run. Raises LedgerError if an earlier run's secret snapshot cannot be decrypted."""
    masker = home.masker
    masker.bind_by_name("\n".join(cell.body for cell in plan.having(Role.SETUP, Role.SNAPSHOT, Role.PREVIEW)))
    masker.keep(_public_names(home, plan, opened))
    secret = {cell.name for cell in plan.snapshots if cell.header.secret}
    attempts = [attempt for step in opened.inherited for attempt in step.all_attempts]
    earlier = [*opened.last_seen, *(one for attempt in attempts for one in (*attempt.before, *attempt.after))]
    for name, blob in dict.fromkeys((one.name, one.blob) for one in earlier if one.name in secret and one.blob):
        masker.learn_snapshot(name, home.vault.exact(blob))


def _public_names(home: Home, plan: Plan, opened: Opened) -> Iterator[str]:
    """Yield the names that messages and next commands hold. One that is a single word is known by what precedes it."""
    named = [(str(cell.role), cell.name) for cell in plan.cells if cell.name]
    named += [("parameter", name) for name in plan.parameters]
    for kind, name in [*named, ("runbook", plan.contract.id)]:
        yield from (name, f"{kind} {name}", f"{kind.capitalize()} {name}")
    for cell in plan.cells:
        yield from (*cell.header.changes, *cell.header.uses)
    yield from (step.id for step in opened.steps)
    paths = (opened.path, Path(opened.path).name, opened.folder, home.path, home.policy_file, home.wording.config)
    yield from (str(path) for path in paths if path)


async def _read_secret(executor: Executor, source: SecretSource) -> str:
    if source.kind == "env":
        if source.reference not in os.environ:
            raise BadInput(f"{source.reference} is not set. Set it where nbgate or Jupyter is started.")
        return os.environ[source.reference]
    if source.kind == "file":
        return read_text(Path(source.reference).expanduser()).rstrip("\n")
    result = await executor.read_command(source.reference, COMMAND_SECONDS)
    if isinstance(result, BaseException):
        how = f"was stopped ({type(result).__name__})"
    elif result.status:
        how = f"exited with status {result.status}"
    else:
        return result.stdout.rstrip("\r\n")
    # What it printed is not shown: nothing could mask a secret in it.
    raise BadInput(f"`{source.reference}` {how}. Run it in a terminal to see why.")
