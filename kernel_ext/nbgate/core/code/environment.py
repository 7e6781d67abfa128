"""The environment variables that code reads, found without running it."""

import ast
import re
from collections.abc import Iterator, Mapping

from nbgate.core.code import braces, python

COMPUTED = ""  # Stands for a name that is known only when the code runs.
# Bash sets these itself.
_BASH = re.compile(r"_|BASH.*|RANDOM|SECONDS|LINENO|PPID|E?UID|IFS|REPLY|OPT(ARG|IND)|PIPESTATUS|FUNCNAME|EPOCH.*")
# These describe the machine or the job, and `plan` and `run` may be different jobs.
_OF_THE_JOB = re.compile(
    r"PATH|HOME|(OLD)?PWD|USER|LOGNAME|HOSTNAME|SHELL|TERM|LANG|LC_.*|TMPDIR|XDG_.*|SSH_AUTH_SOCK|VIRTUAL_ENV|NBGATE_.*"
    r"|CI|CI_(JOB|PIPELINE|RUNNER)_.*|CI_PROJECT_DIR|RUNNER_.*|BUILD_(ID|NUMBER|TAG|URL)|WORKSPACE"
    r"|GITHUB_(RUN_.*|JOB|ACTOR|OUTPUT|ENV|STEP_SUMMARY|WORKSPACE)"
)
_SINGLE_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*")|'[^'\n]*'|(?<!\S)#.*""")
_ASSIGNED = re.compile(r"(?:^|[\s;(])(\w+)\+?=|\b(?:for|select) (\w+)|\b(?:read|mapfile|local)((?: +-?\w+)+)")


def describes_the_job(name: str) -> bool:
    """Tell whether a variable is expected to differ between the job that asks and the job that runs."""
    return bool(_OF_THE_JOB.fullmatch(name))


def in_shell(script: str) -> list[str]:
    """Return the variables that a script takes from its environment, and does not set first."""
    # Inside single quotes a `$` is another program's, unless that is a shell again.
    plain = script if re.search(r"\b(ba)?sh\b.* -\w*c\b", script) else _SINGLE_QUOTED.sub(r"\1", script)
    set_at: dict[str, int] = {}
    for found in _ASSIGNED.finditer(plain):
        word_end = re.compile(r"\S*").match(plain, found.end())  # As in `X=${X:-1}`, which reads X before it sets it.
        for name in " ".join(filter(None, found.groups())).split():
            set_at.setdefault(name, word_end.end() if word_end else found.end())
    named = braces.shell_variables(plain)
    named = [name for name in named if name not in set_at or name in braces.shell_variables(plain[: set_at[name]])]
    return [name for name in [*named, *re.findall(r"\bprintenv +(\w+)", plain)] if not _BASH.fullmatch(name)]


def in_python(tree: ast.AST, known: Mapping[str, object]) -> Iterator[str]:
    """Yield the variables that Python code reads, and COMPUTED for each that it does not spell out."""
    for node in python.nodes(tree):
        match node:
            case ast.Subscript(value=owner, slice=key, ctx=ast.Load()) if _is_environ(owner):
                yield _name(key, known)
            case ast.Compare(left=key, ops=[ast.In() | ast.NotIn()], comparators=[owner]) if _is_environ(owner):
                yield _name(key, known)
            case ast.Call(func=ast.Attribute(value=owner, attr="get" | "setdefault" | "pop"), args=[key, *_]) if (
                _is_environ(owner)
            ):
                yield _name(key, known)
            case ast.Call(func=ast.Attribute(attr="getenv") | ast.Name(id="getenv"), args=[key, *_]):
                yield _name(key, known)
            case ast.Call(func=ast.Attribute(attr="expandvars") | ast.Name(id="expandvars"), args=[text]):
                spelt = _name(text, known)
                yield from braces.shell_variables(spelt) if spelt else [COMPUTED]


def _is_environ(node: ast.expr) -> bool:
    return getattr(node, "attr", None) == "environ" or getattr(node, "id", None) == "environ"


def _name(node: ast.expr, known: Mapping[str, object]) -> str:
    value = known.get(node.id) if isinstance(node, ast.Name) else getattr(node, "value", None)
    return value if isinstance(value, str) else COMPUTED
