"""Parameters from the command line: `-p NAME VALUE`, `-f FILE` and `-y YAML`, as in papermill."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

from nbgate.core.errors import BadInput
from nbgate.core.runbook import parameters
from nbgate.core.runbook.plan import Plan
from nbgate.core.runbook.yamltext import parse_yaml
from nbgate.files import read_text


@dataclass(frozen=True)
class Given:
    """The parameters of a command line, not yet read by their declared types."""

    pairs: tuple[tuple[str, str], ...] = ()
    files: tuple[Path, ...] = ()
    texts: tuple[str, ...] = ()

    def values(self, plan: Plan) -> dict[str, Any]:
        """Read the values by their declared types.

        `-p` wins over `-y`, that over `-f`, and that over an injected cell.
        """
        values = dict(plan.injected)
        for where, text in [*((str(path), read_text(path)) for path in self.files), *(("-y", t) for t in self.texts)]:
            try:
                if where != "-y" and not text.strip():
                    raise BadInput("the file is empty. Write `name: value` lines in it, or leave out -f.")
                table = parse_yaml(text)
                if table is not None and not isinstance(table, dict):
                    raise BadInput("parameters are lines of `name: value`.")
                for name, value in (table or {}).items():
                    values[name] = parameters.from_yaml(parameters.find(plan.parameters, name), value)
            except BadInput as error:
                raise BadInput(f"{where}: {error}") from None
        first: dict[str, str] = {}
        for name, text in self.pairs:
            value = parameters.from_text(parameters.find(plan.parameters, name), text)
            if first.setdefault(name, text) != text and repr(value) != repr(values[name]):
                raise BadInput(f"-p gives {name} twice, as {first[name]!r} and as {text!r}. Keep one.")
            values[name] = value
        return values


def parameter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the three options, and pass them on as one argument, `given`."""

    @click.option(
        "-p", "-r", "--parameters", "pairs", nargs=2, multiple=True, metavar="NAME VALUE", help="A parameter."
    )
    @click.option(
        "-f",
        "--parameters-file",
        "files",
        multiple=True,
        type=Path,
        metavar="FILE",
        help="Parameters in a YAML or JSON file.",
    )
    @click.option("-y", "--parameters-yaml", "texts", multiple=True, metavar="YAML", help="Parameters as YAML.")
    @wraps(command)
    def with_given(pairs: Any, files: Any, texts: Any, **rest: Any) -> Any:
        return command(given=Given(pairs, files, texts), **rest)

    return with_given
