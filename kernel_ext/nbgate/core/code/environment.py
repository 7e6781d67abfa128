"""The environment variables that code reads, found without running it."""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from typing import cast

from nbgate.core.code import braces, python

COMPUTED = ""  # Stands for a name that is known only when the code runs.
# Bash sets these itself.
_BASH = re.compile(r"_|BASH.*|RANDOM|SECONDS|LINENO|PPID|E?UID|IFS|REPLY|OPT(ARG|IND)|PIPESTATUS|FUNCNAME|EPOCH.*")
# These describe the machine or the job, and `plan` and `run` may be different jobs.
_OF_THE_JOB = re.compile(
    r"PATH|HOME|(OLD)?PWD|USER|LOGNAME|HOSTNAME|SHELL|TERM|LANG|LC_.*|TMPDIR|XDG_.*|SSH_AUTH_SOCK|VIRTUAL_ENV|NBGATE_.*"
    r"|CI|CI_(JOB|PIPELINE|RUNNER)_.*|CI_PROJECT_DIR|RUNNER_.*|BUILD_(ID|NUMBER|TAG|URL)"
    r"|GITHUB_(RUN_.*|JOB|ACTOR|OUTPUT|ENV|STEP_SUMMARY|WORKSPACE)"
)
_SINGLE_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*")|'[^'\n]*'|(?<!\S)#.*""")
_WITHOUT_A_DOLLAR = re.compile(r"\(\(.{0,200}?\)\)|\[ -v \w+")  # Arithmetic, and the test for a variable.
_BARE_NAME = re.compile(r"(?<![\w${])[A-Z][A-Z0-9_]*\b(?!\+?=[^=])")
_WHOLE_ENVIRONMENT = re.compile(r"(dict\(|\{\*\*)?(os\.)?(environ(\.copy\(\)|\.get$|[,)}]| \||$)|getenv$)")
_MAY_BE_SKIPPED = re.compile(r"^[ \t]|&&|\|\||\)|\b(then|else|do)\b")  # What stands before such an assignment.
_ASSIGNED = re.compile(r"(?:^|[\s;(])(\w+)\+?=|\b(?:for|select) (\w+)|\b(?:read|mapfile|local)((?: +-?\w+)+)")

# As awk, Ruby, Perl, jq, yq, Node, `python -c`, psql and Ansible spell it.
_IN_TOOLS = re.compile(
    r"""(?:\b(?:ENVIRON|ENV|os\.environ)[\[{]|\b(?:getenv|environ\.get|strenv)\(|\$ENV\.|(?<![\w./-])(?:process\.)?env[.(]"""
    r"""|\\getenv +\w+ +|lookup\(\W*(?:ansible\.builtin\.)?env\W+)[\\"']*([A-Z][A-Z0-9_]*)\b"""
)
_PSQL_BACKTICKS = re.compile(r"(?m)^[ \t]*\\\w+ [^`\n]*`([^`\n]*)`")
_FILL_IN = ("format", "format_map", "substitute", "safe_substitute", "render")
_OF_MAKE = re.compile(r"MAKE.*|CURDIR|SHELL")


def describes_the_job(name: str) -> bool:
    """Tell whether a variable is expected to differ between the job that asks and the job that runs."""
    return bool(_OF_THE_JOB.fullmatch(name))


def in_shell(script: str) -> list[str]:
    """Return the variables that a script takes from its environment, and does not set first."""
    # Inside single quotes a `$` is another program's, unless that is a shell again.
    plain = script if re.search(r"\b(ba)?sh\b.* -\w*c\b", script) else _SINGLE_QUOTED.sub(r"\1", script)
    plain = _WITHOUT_A_DOLLAR.sub(lambda found: _BARE_NAME.sub(r"$\g<0>", found[0]), plain)
    set_at: dict[str, int] = {}
    for found in _ASSIGNED.finditer(plain):
        word_end = re.compile(r"\S*").match(plain, found.end())  # As in `X=${X:-1}`, which reads X before it sets it.
        lead = plain[plain.rfind("\n", 0, found.start() + 1) + 1 : found.start(1)] if found[1] else ""
        if found[1] and found[1].isupper() and _MAY_BE_SKIPPED.search(lead):
            continue
        for name in " ".join(filter(None, found.groups())).split():
            set_at.setdefault(name, word_end.end() if word_end else found.end())
    named = braces.shell_variables(plain)
    named = [name for name in named if name not in set_at or name in braces.shell_variables(plain[: set_at[name]])]
    return [name for name in [*named, *re.findall(r"\bprintenv +(\w+)", plain)] if not _BASH.fullmatch(name)]


def in_tools(text: str) -> list[str]:
    """Return the variables that a command or a script looks up in another language than the shell's."""
    in_backticks = (name for command in _PSQL_BACKTICKS.findall(text) for name in in_shell(command))
    return [*_IN_TOOLS.findall(text), *in_backticks]


def in_makefile(text: str) -> list[str]:
    """Return the variables that a makefile uses, and gives no value of its own or only a default."""
    own = set(re.findall(r"(?m)^(?:export +|override +)?(\w+) *[:!]*=", text))
    names = re.findall(r"(?<!\$)\$\(([A-Z][A-Z0-9_]*)\)", text)
    return [name for name in names if name not in own and not _OF_MAKE.fullmatch(name)]


def in_python(trees: Sequence[ast.AST], known: Mapping[str, object], aliases: Collection[str]) -> list[str]:
    """Return the variables that Python code reads, and COMPUTED for each that it does not spell out.

    `aliases` are other names that `os.environ` has, or its `get`.
    """
    nodes = [node for tree in trees for node in python.nodes(tree)]
    copies = _environments(nodes, aliases)
    names = [name for node in nodes for name in _read_by(node, known, copies)]
    if any(map(_uses_a_shell, nodes)):
        own_lines = {id(one) for node in nodes if python.ipython_call(node) for one in ast.walk(node)}
        texts = (one.value for one in nodes if isinstance(one, ast.Constant) and id(one) not in own_lines)
        names += [name for text in texts if isinstance(text, str) for name in in_shell(text) if name.isupper()]
    return names


def computed_in(trees: Sequence[ast.AST], known: Mapping[str, object], aliases: Collection[str]) -> list[ast.expr]:
    """Return the expressions for which `in_python` gives COMPUTED."""
    nodes = [node for tree in trees for node in python.nodes(tree)]
    copies = _environments(nodes, aliases)
    found = (node for node in nodes if COMPUTED in _read_by(node, known, copies))
    return [node.iter if isinstance(node, ast.For | ast.comprehension) else cast(ast.expr, node) for node in found]


def _environments(nodes: Sequence[ast.AST], aliases: Collection[str]) -> set[str]:
    return {"environ", "getenv", *aliases, *(name for node in nodes for name in _copies_made_by(node))}


def _copies_made_by(node: ast.AST) -> list[str]:
    """Return the names that are given the whole environment, as in `env = os.environ.copy()`, or the way to read it."""
    given: list[tuple[str, ast.expr | None]] = []
    match node:
        case ast.alias(name="environ" | "getenv", asname=str(name)):
            return [name]
        case ast.Assign(targets=targets, value=value):
            given = [(_last_name(target), value) for target in targets]
        case ast.AnnAssign(target=target, value=value):
            given = [(_last_name(target), value)]
        case ast.arguments():
            positional = reversed([*node.posonlyargs, *node.args])
            pairs = (
                *zip(positional, reversed(node.defaults), strict=False),
                *zip(node.kwonlyargs, node.kw_defaults, strict=True),
            )
            given = [(argument.arg, default) for argument, default in pairs]
    likely = ((name, one) for name, one in given if name and one and not isinstance(one, ast.Subscript | ast.Constant))
    return [name for name, value in likely if _WHOLE_ENVIRONMENT.match(ast.unparse(value))]


def _last_name(node: ast.expr) -> str:
    """Return `env` for `env` and for `self.env`."""
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _uses_a_shell(node: ast.AST) -> bool:
    if isinstance(node, ast.keyword):
        return node.arg == "shell"
    is_call = isinstance(node, ast.Attribute) and node.attr in ("system", "popen", "getoutput")
    return is_call and getattr(getattr(node, "value", None), "id", "") in ("os", "subprocess")


def _read_by(node: ast.AST, known: Mapping[str, object], copies: Collection[str]) -> list[str]:
    def is_environ(owner: ast.expr) -> bool:
        return _last_name(owner) in copies

    match node:
        case ast.Subscript(value=owner, slice=key, ctx=ast.Load()) if is_environ(owner):
            return [_name(key, known)]
        case ast.Compare(left=key, ops=[ast.In() | ast.NotIn()], comparators=[owner]) if is_environ(owner):
            return [_name(key, known)]
        case ast.Call(func=ast.Attribute(value=owner, attr="get" | "setdefault"), args=[key, *_]) if is_environ(owner):
            return [_name(key, known)]
        case ast.Call(func=ast.Attribute(value=owner, attr="items" | "keys" | "values")) if is_environ(owner):
            return [COMPUTED]
        case ast.For(iter=owner) | ast.comprehension(iter=owner) if is_environ(owner):
            return [COMPUTED]
        case ast.Call(func=function, args=[key, *_]) if is_environ(function):
            return [_name(key, known)]
        case ast.Call(func=ast.Attribute(value=template, attr=method)) if method in _FILL_IN and any(
            is_environ(one) for one in (*node.args, *(keyword.value for keyword in node.keywords))
        ):
            return re.findall(r"\{(\w+)", _name(template, known)) or [COMPUTED]
        case ast.Call(func=ast.Attribute(attr="expandvars") | ast.Name(id="expandvars"), args=[text]):
            return braces.shell_variables(spelt) if (spelt := _name(text, known)) else [COMPUTED]
    return []


def _name(node: ast.expr, known: Mapping[str, object]) -> str:
    value = known.get(node.id) if isinstance(node, ast.Name) else getattr(node, "value", None)
    return value if isinstance(value, str) else COMPUTED
