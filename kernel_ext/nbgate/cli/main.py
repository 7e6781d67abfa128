"""The entry point: finds the command, and turns errors into messages and exit codes."""

import atexit
import contextlib
import gc
import sys
import traceback
from importlib import import_module

import click

import nbgate
from nbgate.core.errors import BadInput, Exit, NbgateError, Reason
from nbgate.headless.outlet import outlive_the_reader

# A command's module is imported only when it is used.
_GROUPS = {
    "Start": {"demo": "demo", "open": "demo"},
    "Write": {"init": "new", "new": "new", "import": "new", "lint": "lint"},
    "Run": {"plan": "run", "run": "run", "rollback": "run", "resume": "run"},
    "Steer": dict.fromkeys(("status", "pause", "close", "attest", "signoff"), "status"),
    "Decide": dict.fromkeys(("pending", "show", "approve", "reject", "revoke"), "requests"),
    "Audit": {
        "verify": "verify",
        "check": "verify",
        "report": "report",
        "export": "report",
        "register": "register",
        "key": "verify",
    },
    "Teams": dict.fromkeys(("policy", "freeze", "unfreeze", "ledger"), "teams")
    | {"request": "request_files", "doctor": "doctor"},
}
_YOUNG_OBJECTS = 50_000  # At the default of 700, imports spend much of their time in the collector.
_MODULES = {name: module for group in _GROUPS.values() for name, module in group.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(import_module(f"nbgate.cli.{_MODULES[cmd_name]}")).values()
        command = next(one for one in members if isinstance(one, click.Command) and one.name == cmd_name)
        for one in command.commands.values() if isinstance(command, click.Group) else [command]:
            _add_shared_options(one)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _GROUPS.items():
            commands = [command for name in names if (command := self.get_command(ctx, name))]
            with formatter.section(title):
                formatter.write_dl([(str(one.name), one.get_short_help_str(70)) for one in commands])


def _add_shared_options(command: click.Command) -> None:
    from nbgate.cli import invocation

    names = {one.name for one in command.params}
    command.params += [one for one in invocation.shared_options() if one.name not in names]


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(nbgate.__version__, prog_name="nbgate")
def cli() -> None:
    """Run Jupyter notebooks as gated runbooks. Start with `nbgate demo`."""


def run(arguments: list[str]) -> int:
    """Run one command in this process, and return its exit code."""
    from nbgate.cli import invocation

    _add_shared_options(cli)
    with invocation.scope():
        return _run_and_report(arguments)


def _run_and_report(arguments: list[str]) -> int:
    from nbgate import logs
    from nbgate.answer import Answer
    from nbgate.cli import console, invocation

    as_json = "--json" in arguments
    try:
        if "--verbose" not in arguments:
            invocation.start_log(logs.from_environment())
        return int(cli.main(arguments, "nbgate", standalone_mode=False) or Exit.OK)
    except click.ClickException as usage:
        usage.show()
        if as_json:
            console.print_json(Answer.of_error(BadInput(usage.format_message())))
        return Exit.BAD_INPUT
    except (click.Abort, KeyboardInterrupt):
        error = NbgateError("Interrupted.", code=Reason.INTERRUPTED)
    except NbgateError as refusal:
        error = refusal
    except Exception as fault:
        traceback.print_exc()
        error = NbgateError(f"A fault in nbgate: {type(fault).__name__}: {fault}")
    console.note(f"nbgate: {error.text(invocation.wording())}")
    if as_json:
        console.print_json(Answer.of_error(error))
    return error.exit


def main() -> None:
    """Run the `nbgate` command, and exit with its code."""
    # Where JupyterLab has installed it, jsonschema spends over a second importing this grammar for a
    # format that notebooks do not use. It treats a failed import as the package being absent.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    outlive_the_reader()
    gc.set_threshold(_YOUNG_OBJECTS)
    if len(sys.argv) > 2 and sys.argv[1] in _GROUPS["Run"]:
        from nbgate.headless import prestart

        with contextlib.suppress(OSError):  # The run meets the same error, and reports it.
            prestart.warm_up()
        atexit.register(prestart.discard_unused)
    try:
        code = int(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("nbgate: Interrupted.")
    gc.freeze()
    sys.exit(code)
