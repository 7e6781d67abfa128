"""What a cell's code reads, sets and hands to the shell, found without running it."""

import ast
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from nbgate.core.code import braces

ToPython = Callable[[str], str]  # IPython's syntax to plain Python, passed in to keep IPython out of the core.

SCRIPT_MAGICS = ("bash", "sh")
CAPTURE_MAGICS = ("sx", "system", "!")
ALIASES = ("cat", "cp", "ls", "mkdir", "mv", "rm", "rmdir")  # IPython hands `%rm x` to the shell.
_WRAPPING_MAGICS = ("time", "timeit", "capture", "prun")
_MUTATORS = {"append", "extend", "insert", "pop", "popitem", "remove", "clear", "sort", "reverse", "update"}
_MUTATORS |= {"add", "discard", "setdefault"}


@dataclass(frozen=True)
class ShellText:
    """A `!` line or a script that a cell hands to the shell."""

    text: str
    script: bool = False  # A `%%bash` body, in which braces are bash's own.


@dataclass
class Code:
    """The names that a piece of code reads and sets, and the shell texts and magics in it.

    `reads` are names used before the code binds them; `sets` are bound or changed in place.
    """

    reads: dict[str, None] = field(default_factory=dict)  # Kept in order of first use.
    sets: set[str] = field(default_factory=set)
    dollars: dict[str, None] = field(default_factory=dict)  # `$name`: a Python variable, if there is one.
    shell: list[ShellText] = field(default_factory=list)
    magics: list[tuple[str, str]] = field(default_factory=list)  # Name and line of every other magic.
    bodies: dict[tuple[str, str], str] = field(default_factory=dict)  # What stands below each of those.
    trees: list[ast.AST] = field(default_factory=list)  # The code, then any body nested in a magic.


def parse(body: str, to_python: ToPython) -> ast.Module:
    """Return the syntax tree of a cell's body, which may use IPython's syntax. Raises SyntaxError."""
    try:
        return ast.parse(to_python(body))
    except (ValueError, RecursionError, MemoryError, RuntimeError) as error:
        raise SyntaxError(str(error) or "it is nested too deeply") from None


@lru_cache(maxsize=1024)
def analyse_body(body: str, to_python: ToPython) -> Code:
    """Parse and analyse a cell's body. The result is shared: do not change it. Raises SyntaxError."""
    return analyse(parse(body, to_python), to_python)


@lru_cache(maxsize=1024)
def nodes(tree: ast.AST) -> tuple[ast.AST, ...]:
    """Return the nodes of a shared tree, as `ast.walk` gives them. Lint and the cards go over each many times."""
    return tuple(ast.walk(tree))


def analyse(tree: ast.AST, to_python: ToPython) -> Code:
    """Return what the code reads, sets and hands to the shell. Raises SyntaxError."""
    walker = _Walker(to_python)
    walker.code.trees.append(tree)
    try:
        walker.visit(tree)
    except RecursionError:
        raise SyntaxError("it is nested too deeply") from None
    return walker.code


def definitions(tree: ast.Module) -> list[ast.stmt]:
    """Return the cell's imports and undecorated functions. A later kernel can repeat those without running the cell."""
    return [
        node
        for node in tree.body
        if isinstance(node, ast.Import | ast.ImportFrom)
        or (isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not node.decorator_list)
    ]


def imported_names(tree: ast.AST) -> set[str]:
    """Return the names that imports bind, at any depth."""
    return {one.asname or one.name.partition(".")[0] for one in ast.walk(tree) if isinstance(one, ast.alias)}


def function_lines(tree: ast.AST) -> Iterator[tuple[ast.AST, range]]:
    """Yield each function and lambda with the lines that it spans, counting its decorators."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            first = min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
            yield node, range(first, (node.end_lineno or first) + 1)


def ipython_call(node: ast.AST) -> tuple[str, list[str]] | None:
    """Return the method and the arguments of `get_ipython().method("...")`, or None for any other node.

    IPython turns `!` and `%` lines into such calls.
    """
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Name(id="get_ipython")), attr=method)):
            texts = [a.value for a in node.args if isinstance(a, ast.Constant) and isinstance(a.value, str)]
            return (method, texts) if texts and len(texts) == len(node.args) else None
    return None


def script_arguments(magic: str, line: str) -> str | None:
    """Return the line's arguments if this cell magic runs its body in bash, and None if not.

    `%%bash`, `%%sh` and `%%script bash` do.
    """
    if magic in SCRIPT_MAGICS:
        return line
    program, _, rest = line.strip().partition(" ")
    return rest if magic == "script" and program.rpartition("/")[2] in SCRIPT_MAGICS else None


def _root_name(node: ast.AST) -> str | None:
    """Return the variable at the start of `a.b[c]`, or None if it starts with something else."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


class _Walker(ast.NodeVisitor):
    """A visitor that fills in a `Code`.

    It goes in the order of evaluation, so that `x = 1; print(x)` reads no outer `x`.
    """

    def __init__(self, to_python: ToPython) -> None:
        self.to_python = to_python
        self.code = Code()
        self.bound: set[str] = set()
        self.local: set[str] | None = None  # Inside a function or comprehension: its own names.

    def read(self, name: str) -> None:
        if name not in self.bound:
            self.code.reads[name] = None

    def change(self, name: str | None) -> None:
        if name and (self.local is None or name not in self.local):
            self.code.sets.add(name)

    def bind(self, name: str | None) -> None:
        if name:
            self.change(name)
            self.bound.add(name)

    def visit_all(self, *nodes: ast.AST | None) -> None:
        for node in nodes:
            if node is not None:
                self.visit(node)

    def visit_branch(self, nodes: Iterable[ast.AST | None], own: set[str] | None = None) -> set[str]:
        """Visit code that may not run, or that has `own` names, and return the names that it would leave bound."""
        bound, local = self.bound, self.local
        self.bound = bound | (own or set())
        if own is not None:
            self.local = (local or set()) | own
        self.visit_all(*nodes)
        after, self.bound, self.local = self.bound, bound, local
        return after

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Load):
            self.read(node.id)
        else:
            self.bind(node.id)

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> None:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            self.change(_root_name(node))

    visit_Subscript = visit_Attribute

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit_all(node.value, *node.targets)

    def visit_AnnAssign(self, node: ast.AnnAssign | ast.NamedExpr) -> None:
        if node.value:
            self.visit_all(node.value, node.target)

    visit_NamedExpr = visit_AnnAssign

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if name := _root_name(node.target):
            self.read(name)
        self.visit_all(node.value, node.target)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            self.bind(alias.asname or alias.name.partition(".")[0])

    visit_ImportFrom = visit_Import

    def visit_If(self, node: ast.If | ast.While) -> None:
        self.visit(node.test)
        self.bound = self.visit_branch(node.body) & self.visit_branch(node.orelse)

    visit_While = visit_If

    def visit_For(self, node: ast.For | ast.AsyncFor) -> None:
        self.visit(node.iter)
        self.visit_branch([node.target, *node.body, *node.orelse])

    visit_AsyncFor = visit_For

    def visit_Try(self, node: ast.Try | ast.TryStar) -> None:
        ends = [self.visit_branch([*node.body, *node.orelse]), *(self.visit_branch([one]) for one in node.handlers)]
        self.bound = set.intersection(*ends)
        self.visit_all(*node.finalbody)

    visit_TryStar = visit_Try

    def visit_ExceptHandler(self, node: ast.ExceptHandler | ast.MatchAs | ast.MatchStar) -> None:
        self.bind(node.name)
        self.generic_visit(node)

    visit_MatchAs = visit_MatchStar = visit_ExceptHandler

    def visit_match_case(self, node: ast.match_case) -> None:
        self.visit_branch([node.pattern, node.guard, *node.body])

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> None:
        self.visit_all(*node.args.defaults, *node.args.kw_defaults)
        if not isinstance(node, ast.Lambda):
            self.visit_all(*node.decorator_list)
            self.bind(node.name)
        inside = list(ast.walk(node))
        own = {one.arg for one in inside if isinstance(one, ast.arg)}
        own |= {one.id for one in inside if isinstance(one, ast.Name) and not isinstance(one.ctx, ast.Load)}
        own -= {name for one in inside if isinstance(one, ast.Global) for name in one.names}
        self.visit_branch([node.body] if isinstance(node, ast.Lambda) else node.body, own)

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self.visit_all(*node.decorator_list, *node.bases, *node.keywords)
        self.bind(node.name)
        self.visit_branch(node.body, set())

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> None:
        self.visit(node.generators[0].iter)
        own = {n.id for loop in node.generators for n in ast.walk(loop.target) if isinstance(n, ast.Name)}
        self.visit_branch(ast.iter_child_nodes(node), own)

    visit_SetComp = visit_GeneratorExp = visit_DictComp = visit_ListComp

    def visit_Call(self, node: ast.Call) -> None:
        match ipython_call(node):
            case ("system" | "getoutput", [line]):
                self.add_shell(ShellText(line))
            case ("run_line_magic", [name, line]):
                self.add_magic(name, line, None)
            case ("run_cell_magic", [name, line, body]):
                self.add_magic(name, line, body)
            case _:
                self.generic_visit(node)
                in_place = any(keyword.arg == "inplace" for keyword in node.keywords)
                if isinstance(node.func, ast.Attribute) and (in_place or node.func.attr in _MUTATORS):
                    self.change(_root_name(node.func))

    def add_shell(self, text: ShellText) -> None:
        self.code.shell.append(text)
        self.read_shell_variables(text)

    def read_shell_variables(self, text: ShellText) -> None:
        """Note the Python variables that the text uses as `{name}` or `$name`."""
        if not text.script:
            for hole in braces.holes(text.text):
                used = self.code.dollars if hole.optional else self.code.reads
                for name in sorted(hole.names - self.bound):
                    used[name] = None
        for name in braces.shell_variables(text.text):
            if name not in self.bound:
                self.code.dollars[name] = None

    def add_magic(self, name: str, line: str, body: str | None) -> None:
        if body is not None and script_arguments(name, line) is not None:
            self.read_shell_variables(ShellText(line))
            self.add_shell(ShellText(body, script=True))
            words = line.split()
            for flag, variable in itertools.pairwise(words):
                if flag in ("--out", "--err"):
                    self.bind(variable)
        elif name in CAPTURE_MAGICS:
            self.add_shell(ShellText(line if body is None else body))
        elif name in ALIASES and body is None:
            self.add_shell(ShellText(f"{name} {line}"))
        elif name in _WRAPPING_MAGICS:
            line = re.sub(r"^(\s*-[nrp]\s*[0-9]+|\s*--?[a-z-]+(?=\s))+", "", line)
            tree = parse(line if body is None else body, self.to_python)
            self.code.trees.append(tree)
            self.visit(tree)
        else:
            self.code.magics.append((name, line))
            self.code.bodies[name, line] = body or ""
            self.read_shell_variables(ShellText(line))


def imported_by(tree: ast.AST) -> frozenset[str]:
    """Return the top-level names of the modules in the code's import statements."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return frozenset(name.partition(".")[0] for name in names)
