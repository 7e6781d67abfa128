"""Fetching the contract's secrets into the namespace."""

import os
from pathlib import Path

from nbgate.core.errors import BadInput
from nbgate.core.runbook.contract import SecretSource
from nbgate.core.values.masking import SHORTEST
from nbgate.execution import processes
from nbgate.files import read_text
from nbgate.kernel.session import Tools

_COMMAND_SECONDS = 120


async def fetch(tools: Tools, sources: dict[str, SecretSource]) -> None:
    """Raises BadInput, and never with the value."""
    for name, source in sources.items():
        try:
            value = await _read(tools, source)
        except BadInput as error:
            raise BadInput(f"Secret {name} is not available: {error}") from None
        if len(value) < SHORTEST:
            raise BadInput(f"Secret {name} is empty, or shorter than the {SHORTEST} characters that can be masked.")
        tools.home.masker.add(name, value)
        tools.evaluator.namespace[name] = value


async def _read(tools: Tools, source: SecretSource) -> str:
    if source.kind == "env":
        if source.reference not in os.environ:
            raise BadInput(f"{source.reference} is not set. Set it where nbgate or Jupyter is started.")
        return os.environ[source.reference]
    if source.kind == "file":
        return read_text(Path(source.reference).expanduser()).rstrip("\n")
    done: list[processes.ShellResult] = []

    async def command() -> None:
        done.append(processes.run(source.reference, {}, keep_stdout=True, keep_stderr=True))

    error = await tools.interrupts.run(command, _COMMAND_SECONDS)
    if error or done[0].status:
        # What it printed is not shown: nothing could mask a secret in it.
        how = f"was stopped ({type(error).__name__})" if error else f"exited with status {done[0].status}"
        raise BadInput(f"`{source.reference}` {how}. Run it in a terminal to see why.")
    return done[0].stdout.rstrip("\r\n")
