"""What holds for one run of the command: the options that every command takes, and its `Client`."""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nbgate import logs
from nbgate.core.wording import NextCommand, Wording

if TYPE_CHECKING:
    from nbgate.client import Client
    from nbgate.runs.home import Home


@dataclass
class _Invocation:
    cleanup: contextlib.ExitStack
    client: "Client | None" = None
    config: str = ""


_current: ContextVar[_Invocation] = ContextVar("invocation")


@contextlib.contextmanager
def scope() -> Iterator[None]:
    """Hold one invocation. It outlasts the command itself, so that an error can be worded for its client."""
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_current.reset, _current.set(_Invocation(cleanup)))
        yield


def client(near: Path | None = None) -> "Client":
    """Make the command's client. `near` is its runbook, beside which the policy may be."""
    from nbgate.client import Client
    from nbgate.runs import actions
    from nbgate.runs.home import Home

    made = _current.get().client = Client(Home(near=near))
    _current.get().cleanup.callback(made.home.close)
    actions.record_postponed_if_free(made.home)
    _current.get().cleanup.callback(_warn_of_postponed, made.home)
    return made


def _warn_of_postponed(home: "Home") -> None:
    from nbgate.runs import postponed

    if warning := postponed.warning(home):
        click.echo(warning, err=True)


def home() -> "Home":
    """Return the home of the client that the command has made."""
    made = _current.get().client
    assert made is not None
    return made.home


def wording() -> Wording:
    """Return the wording in which a printed command finds the same policy and ledger as this one did."""
    made = _current.get().client
    if made:
        with contextlib.suppress(OSError):  # The current folder is gone, and that may be the error to word.
            return made.home.wording
    return Wording(config=_current.get().config)


def word(verb: str, *arguments: str) -> str:
    """Return a command in that wording."""
    return wording().text(NextCommand(verb, arguments))


def start_log(to: str) -> None:
    """Send the log to a destination for the rest of the invocation, unless it has one already."""
    _current.get().cleanup.enter_context(logs.start(to))


def shared_options() -> list[click.Option]:
    """Return the options that stand before or after any command's name."""
    config = click.Option(
        ["--config"],
        metavar="FILE",
        expose_value=False,
        callback=_use_policy,
        help="The policy file, and so its ledger.",
    )
    verbose = click.Option(
        ["--verbose"], is_flag=True, expose_value=False, callback=_be_verbose, help="Log to standard error."
    )
    return [config, verbose]


def _use_policy(_: click.Context, __: click.Parameter, path: str | None) -> None:
    """Set NBGATE_CONFIG, which is the one thing that every search for a policy, and every child, looks at first."""
    if path:
        from nbgate.preflight import BY_OPTION_VARIABLE, POLICY_VARIABLE

        config = _current.get().config = str(Path(path).expanduser().absolute())
        _set_variable(POLICY_VARIABLE, config)
        _set_variable(BY_OPTION_VARIABLE, "yes")


def _set_variable(name: str, value: str) -> None:
    cleanup = _current.get().cleanup
    if name in os.environ:
        cleanup.callback(os.environ.update, {name: os.environ[name]})
    else:
        cleanup.callback(os.environ.pop, name, None)
    os.environ[name] = value


def _be_verbose(_: click.Context, __: click.Parameter, verbose: bool) -> None:
    if verbose:
        start_log(logs.STANDARD_ERROR)
