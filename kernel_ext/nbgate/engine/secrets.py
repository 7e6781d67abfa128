"""Fetching the contract's secrets, and teaching them to the masker."""

import os
from pathlib import Path

from nbgate.core.errors import BadInput
from nbgate.core.runbook.contract import SecretSource
from nbgate.core.values.secret_parts import SHORTEST, secrets_in
from nbgate.engine.ports import Executor
from nbgate.files import read_text
from nbgate.runs.home import Home

_COMMAND_SECONDS = 120


async def fetch(executor: Executor, home: Home, name: str, source: SecretSource) -> str:
    """Return a secret, which the masker knows from then on. Raises BadInput, and never with the value."""
    try:
        value = await _read_secret(executor, source)
    except BadInput as error:
        raise BadInput(f"Secret {name} is not available: {error}") from None
    if len(value) < SHORTEST:
        raise BadInput(f"Secret {name} is empty, or shorter than the {SHORTEST} characters that can be masked.")
    learn(home, name, value)
    return value


def learn(home: Home, name: str, value: str) -> None:
    """Mask a secret from now on, and its parts: the fields of JSON, the password in a URL."""
    home.masker.add(name, value)
    for part in secrets_in(name, value):
        home.masker.add(*part)


async def _read_secret(executor: Executor, source: SecretSource) -> str:
    if source.kind == "env":
        if source.reference not in os.environ:
            raise BadInput(f"{source.reference} is not set. Set it where nbgate or Jupyter is started.")
        return os.environ[source.reference]
    if source.kind == "file":
        return read_text(Path(source.reference).expanduser()).rstrip("\n")
    result = await executor.read_command(source.reference, _COMMAND_SECONDS)
    if isinstance(result, BaseException):
        how = f"was stopped ({type(result).__name__})"
    elif result.status:
        how = f"exited with status {result.status}"
    else:
        return result.stdout.rstrip("\r\n")
    # What it printed is not shown: nothing could mask a secret in it.
    raise BadInput(f"`{source.reference}` {how}. Run it in a terminal to see why.")
