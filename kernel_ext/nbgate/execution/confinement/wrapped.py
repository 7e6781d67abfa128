"""Finds a database client behind a wrapper such as `sudo`, past which neither its shim nor a variable would get."""

import re
import shlex
from collections.abc import Callable, Collection, Sequence
from pathlib import PurePosixPath

Rewrap = Callable[[list[str]], list[str]]  # Returns the whole command, with another one in the client's place.
_NAMES_A_USER = ("-u", "--user", "-g", "--group")
_GIVES_A_LINE = re.compile(r"-[a-z]*c|--(session-)?command")
_PLAINLY_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*\"""")
_SHELL_SYNTAX = re.compile(r"""[|&;<>()$`\\~#\n'"]""")


def find_client(argv: Sequence[str], clients: Collection[str]) -> tuple[list[str], Rewrap] | None:
    """Return the client's own command, and how to put it back. Returns None if it is part of a longer shell line."""
    for index, word in enumerate(argv):
        before = list(argv[:index])
        if PurePosixPath(word).name in clients and not _is_a_user(before):
            return list(argv[index:]), before.__add__
        if before and _GIVES_A_LINE.fullmatch(before[-1]) and " " in word:
            return _in_a_line(before, word, argv[index + 1 :], clients)
    return None


def _is_a_user(before: list[str]) -> bool:
    """Tell whether the word after these names a user, as `mysql` may."""
    if before[:1] in (["su"], ["runuser"]) and not any(word.startswith(("-u", "--user")) for word in before):
        return True
    return bool(before) and before[-1] in _NAMES_A_USER


def _in_a_line(
    before: list[str], line: str, after: Sequence[str], clients: Collection[str]
) -> tuple[list[str], Rewrap] | None:
    if _SHELL_SYNTAX.search(_PLAINLY_QUOTED.sub("", line.strip())):
        return None
    words = shlex.split(line)
    if not (found := find_client(["env", *words] if "=" in words[0] else words, clients)):
        return None
    client, rewrap = found
    return client, lambda other: [*before, shlex.join(rewrap(other)), *after]
