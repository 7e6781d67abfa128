"""The arguments and options of a `%nbgate` command."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from nbgate.core.errors import BadInput
from nbgate.runs import identity
from nbgate.runs.openings import Context

CONTEXT = ("--ticket", "--emergency", "--key")
_ACTIONS = {"--amend": "store_true", "--redo": "append", "--step": "append"}
_VALUES = {"--reason": "TEXT", "--key": "FILE", "--config": "FILE", "--ticket": "ID", "--emergency": "REASON"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        usage = " ".join(self.format_usage().removeprefix("usage: ").split())
        raise BadInput(f"{self.prog}: {message}.", usage)


def parse(name: str, rest: str, *accepted: str) -> argparse.Namespace:
    """Read what follows a command's name. Raises BadInput.

    `accepted` are its options, such as `--key`, and its arguments, such as `NAME`, or `[RUN]` for an optional one.
    """
    parser = _Parser(f"%nbgate {name}", add_help=False, allow_abbrev=False)
    for one in accepted:
        word = one.strip("[]")
        if one in _ACTIONS:
            parser.add_argument(one, action=_ACTIONS[one])
        elif one in _VALUES:
            parser.add_argument(one, metavar=_VALUES[one], default="")
        else:
            parser.add_argument(word.lower(), nargs=None if word == one else "?", metavar=word)
    try:
        words = shlex.split(rest)
    except ValueError:
        raise BadInput(f"%nbgate {name}: a quote is not closed.") from None
    return parser.parse_intermixed_args(words)


def key_file(given: str, *, signs: bool = True) -> str:
    """Return the path of a `--key`, or "". Raises BadInput unless it is a key, and one that can sign if it `signs`."""
    if not given:
        return ""
    key = str(Path(given).expanduser().absolute())  # Set-up may change the folder before a rollback needs the key.
    identity.require_key(key, signs=signs)
    return key


def with_options(context: Context, arguments: argparse.Namespace) -> Context:
    """Return the context with what the command's `--ticket`, `--emergency` and `--key` say. Raises BadInput."""
    return replace(
        context,
        ticket=arguments.ticket.strip() or context.ticket,
        emergency=arguments.emergency.strip() or context.emergency,
        key=key_file(arguments.key) or context.key,
    )
