"""What a `try`, a `with` or a function does with a test that fails inside it, as far as its text shows."""

import ast
import re
from dataclasses import dataclass
from functools import cached_property

from nbgate.core.code import flow, python

Block = ast.Try | ast.TryStar | ast.With | ast.AsyncWith | flow.Function
Loop = ast.For | ast.AsyncFor | ast.While

_EXPECTS_AN_ERROR = re.compile(r"raises|RaisesGroup|assert_?[rR]aises\w*")
_SHELL_TEST = re.compile(r"\s*(test|\[\[?|grep|cmp|diff)\s")
_DRAWS_AN_ITEM = ("pop", "popleft", "popitem", "get_nowait", "next")
_READS_A_FAILURE = {(None, ".exception"), (None, "return_exceptions="), (None, ".raises"), (None, ".assertRaises")}


@dataclass(frozen=True)
class Catch:
    """A block, with the function or the cell that it stands in, and the loops around it from the inside out."""

    block: Block
    scope: flow.Scope
    loops: tuple[Loop, ...]

    @cached_property
    def handlers(self) -> list[ast.stmt]:
        return [one for handler in getattr(self.block, "handlers", ()) for one in handler.body]

    @cached_property
    def _on_success(self) -> list[ast.stmt]:
        return [*self.block.body, *getattr(self.block, "orelse", ())]

    @cached_property
    def _attempt(self) -> list[ast.stmt]:
        """The statements that an error skips. A handler that says `continue` skips the rest of the loop's body too."""
        continues = self.loops and any(isinstance(one, ast.Continue) for one in self.handlers)
        return [*self._on_success, *(_after(self.block, self.loops[0]) if continues else ())]

    @cached_property
    def retry_loop(self) -> Loop | None:
        """The loop around the block, if it ends as soon as the block has succeeded."""
        loop = next(iter(self.loops), None)
        if loop is None:
            return None
        after, ends = _after(self.block, loop), self._attempt
        if isinstance(loop, ast.While) or flow.called(loop.iter) in ("range", "count"):  # As in `if ready: break`.
            ends = [*ends, *(inner for one in ends if isinstance(one, ast.If) for inner in one.body)]
        if any(isinstance(one, ast.Break | ast.Return) for one in ends):
            return loop
        if isinstance(loop, ast.While):
            conditions = [loop.test]
        else:  # As in `for attempt in Retrying(): with attempt:`.
            conditions = []
            if any(ast.unparse(one.context_expr) in flow.sets(loop) for one in getattr(self.block, "items", ())):
                return loop
        conditions += [one.test for one in after if isinstance(one, ast.If) and isinstance(one.body[-1], ast.Break)]
        flags = {name for one in self._on_success if _sets_a_constant(one) for name in flow.sets(one)}
        return loop if any(flags & flow.reads(one) for one in conditions) else None

    @cached_property
    def retries_a_test(self) -> bool:
        """Whether the block is one attempt at a test, so that any error in it means that the test has not passed."""
        return self.retry_loop is not None and flow.can_fail(self._attempt)

    @cached_property
    def abandoned(self) -> ast.AST:
        """The code whose tests have not passed if the block's last run has failed."""
        loop = self.retry_loop
        skipped = self._attempt[len(self._on_success) :]
        return loop if loop and not loop.orelse and flow.can_fail(skipped) else self.block

    @cached_property
    def catches_everything(self) -> bool:
        """Whether a handler takes any error, and not one that the author had in mind."""
        kinds = [handler.type for handler in getattr(self.block, "handlers", ())]
        return any(kind is None or ast.unparse(kind) in ("Exception", "BaseException") for kind in kinds)

    def skips_an_assert(self, line: int) -> bool:
        """Tell whether the handler of an error in this line leaves an assert undecided."""
        rest = flow.walk(self._from(line) if self.handlers else ())
        return any(isinstance(one, ast.Assert) for one in rest)

    def is_repeated(self, line: int) -> bool:
        """Tell whether what failed in this line is done once more after the retry loop, with nothing to catch it."""
        loop, rest = self.retry_loop, self._from(line)
        if loop is None or not rest:
            return False
        later = [*loop.orelse, *(one for node in ast.walk(self.scope) for one in _after(loop, node))]
        wanted = [rest[0], *(one for one in rest if flow.can_fail([one]))]
        return set(map(_without_message, wanted)) <= set(map(_without_message, later))

    @cached_property
    def subject(self) -> tuple[list[str], list[str]]:
        """The variables that tell one host from the next: those that the block depends on, and others around it.

        A value that is computed on the way is a result, which a second attempt should change. So its sources count.
        """
        repeated = set(flow.walk([self.retry_loop] if self.retry_loop else self.block.body))
        setters = [node for node in flow.walk(self.scope.body) if flow.sets(node)]
        given, used = flow.parameters(self.scope), {name for one in self.block.body for name in flow.reads(one)}
        while more := {name for one in setters if flow.sets(one) & used for name in flow.sources(one)} - used:
            used |= more
        results = {name for one in setters for name in flow.sets(one)} - given
        items = {name for one in setters if one not in repeated and _takes_an_item(one) for name in flow.sets(one)}
        around = given | {name for loop in self.loops if loop is not self.retry_loop for name in flow.sets(loop)}
        return sorted(used - (results - items)), sorted(around - used)

    def expects(self, line: int) -> bool:
        """Tell whether the code wants the statement in this line to fail, and would fail itself if that did not."""
        if any(_EXPECTS_AN_ERROR.fullmatch(flow.called(one.context_expr)) for one in getattr(self.block, "items", ())):
            return True
        if any(flow.always_fails(one) and one.lineno > line for one in self._on_success):
            return True
        if not self.handlers or self.retry_loop:
            return False
        leaves = self.handlers[-1]
        if isinstance(leaves, ast.Break) and self.loops:  # It waits for something to stop working.
            return flow.can_fail(self.loops[0].orelse) or isinstance(getattr(self.loops[0], "test", None), ast.Constant)
        around = self.loops[0].body if isinstance(leaves, ast.Continue) and self.loops else self.scope.body
        return isinstance(leaves, ast.Return | ast.Continue) and flow.always_fails(around[-1])

    def handles(self, line: int, *, command: bool) -> bool:
        """Tell whether the handler tests something else instead, looks at the error, or has a default for the value.

        `command` says that what failed was a command or a request. After an assert, a command may only gather logs.
        """
        if self.retry_loop:
            return False
        errors = {handler.name for handler in getattr(self.block, "handlers", ())}
        fetched = {name for one in self._from(line)[:1] for name in flow.sets(one)}
        for node in flow.walk(self.handlers):
            shell = python.ipython_call(node)
            if flow.called(node).startswith("assert") or (shell and _SHELL_TEST.match(shell[1][0])):
                return True
            if isinstance(node, ast.If) and errors & flow.reads(node.test) and flow.can_fail([node]):
                return True
            if command and ((flow.is_test(node) and not shell) or flow.sets(node) & fetched):
                return True
            if command and shell and any(map(python.ipython_call, flow.walk(self._from(line)[:1]))):
                return _program(shell[1][0]) in map(_program, _shell_lines(self.block.body))
        return False

    def reports(self, line: int, judged: set[flow.Variable]) -> bool:
        """Tell whether the outcome is put into a variable, or returned, and the cell's verdict depends on that."""
        rest = self._from(line)
        marks = [*rest[:1], *filter(_keeps_count, flow.walk(rest)), *flow.walk(self.handlers)]
        names = {name for one in (*marks, *getattr(self.block, "items", ())) for name in flow.sets(one)}
        if any(flow.variable(self.scope, name) in judged for name in names):
            return True
        returns = any(isinstance(one, ast.Return) and one.value for one in flow.walk([*rest, *self.handlers]))
        return returns and not isinstance(self.scope, ast.Module) and flow.is_judged(self.scope, judged)

    def holds(self, other: "Catch") -> bool:
        """Tell whether the other block stands inside this one's body."""
        return other.block in flow.walk(self.block.body)

    def _from(self, line: int) -> list[ast.stmt]:
        """Return the statement in this line, and those that would have followed it."""
        return [one for one in self._on_success if (one.end_lineno or one.lineno) >= line]


def find(tree: ast.Module, line: int, column: int) -> Catch | None:
    """Return the block that starts at this place."""

    def search(node: ast.AST, scope: flow.Scope, loops: tuple[Loop, ...]) -> Catch | None:
        if isinstance(node, flow.Function):
            scope, loops = node, ()
        if isinstance(node, Block) and (node.lineno, node.col_offset) == (line, column):
            return Catch(node, scope, loops)
        inside = (node, *loops) if isinstance(node, Loop) else loops
        return next(filter(None, (search(child, scope, inside) for child in ast.iter_child_nodes(node))), None)

    return search(tree, tree, ())


def reads_failures(judged: set[flow.Variable]) -> bool:
    """Tell whether the verdict depends on errors that a library has caught and handed over, as a future does."""
    return bool(judged & _READS_A_FAILURE)


def _after(statement: ast.stmt, parent: ast.AST) -> list[ast.stmt]:
    """Return the statements that follow this one in the parent's body."""
    body = getattr(parent, "body", None)
    return body[body.index(statement) + 1 :] if isinstance(body, list) and statement in body else []


def _without_message(statement: ast.stmt) -> str:
    return ast.dump(statement.test if isinstance(statement, ast.Assert) else statement)


def _shell_lines(nodes: list[ast.stmt]) -> list[str]:
    return [call[1][0] for call in map(python.ipython_call, flow.walk(nodes)) if call]


def _program(line: str) -> list[str]:
    return line.split()[:1]


def _sets_a_constant(node: ast.AST) -> bool:
    return isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant | ast.Name)


def _keeps_count(node: ast.AST) -> bool:
    into_a_table = isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript)
    return into_a_table or _sets_a_constant(node) or isinstance(node, ast.AugAssign | ast.Expr)


def _takes_an_item(node: ast.AST) -> bool:
    drawn = isinstance(node, ast.Assign | ast.NamedExpr) and flow.called(node.value) in _DRAWS_AN_ITEM
    return drawn or isinstance(node, ast.For | ast.AsyncFor | ast.AugAssign)
