"""What the runbook's code would do, judged from its source: its cells, and the modules that lie beside it."""

import ast
import linecache
from collections.abc import Mapping
from types import CodeType

from nbgate.core.code import python
from nbgate.core.tiers import Effect
from nbgate.core.tiers.cells import Evaluate, Reader
from nbgate.engine.ports import Executor
from nbgate.execution import imports


class SourceEffects:
    """Works out from source alone what a cell, or one line of a function, would do."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._reader = Reader(executor.guard.rules, executor.to_python)
        self._remembered = 0
        self._functions: dict[CodeType, dict[int, list[Effect]]] = {}

    def of_cell(self, body: str, known: Mapping[str, object], evaluate: Evaluate) -> list[Effect]:
        """Return the effects of a cell, given the values that are known. Raises SyntaxError."""
        return self._caught_up().read(body, known, evaluate)

    def of_line(self, code: CodeType, line: int) -> list[Effect]:
        """Return the effects of the Python calls on one line of a function. Installed libraries are not looked at."""
        if code not in self._functions:
            self._functions[code] = self._by_line(code)
        return self._functions[code].get(line, [])

    def _by_line(self, code: CodeType) -> dict[int, list[Effect]]:
        tree, reader = self._executor.trees.get(code.co_filename), self._caught_up()
        if tree is None:
            tree, reader = _local_module(code.co_filename), Reader(reader.rules, str)
            reader.remember(tree)
        found: dict[int, list[Effect]] = {}
        # A comprehension has code of its own, so the function is the one that holds the line, not starts on it.
        for function in (node for node, lines in python.function_lines(tree) if code.co_firstlineno in lines):
            effects = reader.read_function(function)
            for call in (node for node in ast.walk(function) if effects and isinstance(node, ast.Call)):
                own = [effect for effect in effects if effect.text == ast.unparse(call)]
                for line in range(call.lineno, (call.end_lineno or call.lineno) + 1):
                    found.setdefault(line, []).extend(own)
        return found

    def _caught_up(self) -> Reader:
        """Return the reader, once it knows the rules in force and every cell that has run."""
        self._reader.rules = self._executor.guard.rules
        for tree in list(self._executor.trees.values())[self._remembered :]:
            self._reader.remember(tree)
        self._remembered = len(self._executor.trees)
        return self._reader


def _local_module(file_name: str) -> ast.Module:
    """Parse a source file, unless it is installed or cannot be read."""
    try:
        return ast.parse("".join(linecache.getlines(file_name)) if imports.is_local(file_name) else "")
    except (SyntaxError, ValueError):
        return ast.Module([], [])
