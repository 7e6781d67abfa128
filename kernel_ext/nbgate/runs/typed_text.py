"""Masking what a person types for a run's record. `actions` and `requests` apply it to every note and reason."""

import contextlib
from pathlib import Path

from nbgate.core.errors import BadInput, NbgateError
from nbgate.core.runbook.contract import Contract, SecretSource
from nbgate.core.values.masking import Masker
from nbgate.files import read_text
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal


def masked(home: Home, run_id: str, text: str) -> str:
    """Return the text without the secrets that this process knows, or can read for the run's contract with no command.

    Outside the run's own kernel, a secret that a command fetches or that a cell has made stays as it was typed.
    """
    if not (text := text.strip()):
        return text
    masker = Masker()  # What the home's own masker knows would change how the run's cards are drawn.
    with contextlib.suppress(NbgateError):  # A damaged run must not hold up a rejection.
        opened = RunJournal(home, run_id).state.opened
        learn_secrets(masker, home, home.plan(opened.plan).contract, Path(opened.folder))
    return home.masker.mask(masker.mask(text))


def learn_secrets(masker: Masker, home: Home, contract: Contract, folder: Path) -> None:
    """Teach a masker those secrets of a contract that can be read here with no command."""
    for name, source in contract.secrets.items():
        if value := _read(home, source, folder):
            masker.learn(name, value)


def _read(home: Home, source: SecretSource, folder: Path) -> str:
    if source.kind == "env":
        return home.variables.get(source.reference, "")
    if source.kind == "file":
        with contextlib.suppress(BadInput, OSError, RuntimeError):
            path = folder / Path(source.reference).expanduser()
            if path.is_file():  # Reading a pipe would wait, and would take the secret from its reader.
                return read_text(path).rstrip("\n")
    return ""
