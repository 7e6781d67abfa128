"""The commands in a text, each with the folder and the variables that the text itself gives it.

This reads loosely, by words, so that it also finds a program behind any wrapper and in a script of any shell.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

_BETWEEN_COMMANDS = re.compile(r"""("(?:\\.|[^"\\])*"|'[^']*')|(?<!\S)#[^\n]*|\$\(|&&|[|;()`\n]""")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Command:
    """One command's words. Its program is among them."""

    words: list[str]
    folder: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)


def words_of(command: str) -> list[str]:
    """Split a shell command, or the Python call that starts one, into words."""
    if re.match(r"[\w.]+\(", command):
        return re.findall(r"""[^\s'",\[\]()]+""", command)
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


def _marked(found: re.Match[str]) -> str:
    """Return a quoted text as it is, and a NUL for what ends a command. A substitution leaves a `$` as its value."""
    return found[1] or ("$\0" if found[0] == "$(" else "\0")


def in_shell(script: str) -> Iterator[Command]:
    """Yield the commands of a shell text in order."""
    folder, exported = "", dict[str, str]()
    marked = _BETWEEN_COMMANDS.sub(_marked, script.replace("\\\n", " "))
    for words in filter(None, map(words_of, marked.split("\0"))):
        assigned = {found[1]: found[2] for word in words if (found := _ASSIGNMENT.fullmatch(word))}
        if words[0] in ("cd", "pushd"):
            folder = posixpath.join(folder, words[-1])
        elif words[0] == "export" or len(assigned) == len(words):
            exported |= assigned
        else:
            yield Command(words, folder, exported | assigned)


def of_call(call: str) -> Command:
    """Return the command that a Python call, such as `subprocess.run([...], cwd="a")`, starts."""
    folder = re.search(r"\bcwd=(?:'([^']*)'|(\w))", call)
    variables = re.findall(r"'?([A-Z][A-Z0-9_]+)'?(?:: |=)(?:'([^']*)'|\w)", call.partition("env=")[2])
    # A `$` marks what is known only when the code runs, as it does in a shell.
    return Command(words_of(call), (folder[1] or "$") if folder else "", {name: v or "$" for name, v in variables})
