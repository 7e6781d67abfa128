"""What the runbook's code would do, judged from its source: its cells, and the modules that lie beside it."""

import ast
import linecache
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from types import CodeType

import nbgate
from nbgate.core.tiers import Effect
from nbgate.core.tiers.cells import Evaluate, Reader
from nbgate.engine.inputs.reachable import functions_at
from nbgate.engine.ports import Executor

_NOT_THE_RUNBOOK_S = (sysconfig.get_path("stdlib"), str(Path(nbgate.__file__).parent))


class Looks:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._reader = Reader(executor.guard.rules, executor.to_python)
        self._remembered = 0
        self._functions: dict[CodeType, list[Effect]] = {}

    def of_body(self, body: str, known: Mapping[str, object], evaluate: Evaluate) -> list[Effect]:
        """Return the effects of a cell, given the values that are known. Raises SyntaxError."""
        return self._caught_up().read(body, known, evaluate)

    def of_function(self, code: CodeType) -> list[Effect]:
        """Return the effects of one function's own lines. Those of an installed library are not looked at."""
        if code not in self._functions:
            tree, reader = self._executor.trees.get(code.co_filename), self._caught_up()
            if tree is None:
                tree, reader = _local_module(code.co_filename), Reader(reader.rules, str)
                reader.remember(tree)
            functions = functions_at(tree, code.co_firstlineno) if tree.body else ()
            self._functions[code] = [effect for function in functions for effect in reader.read_function(function)]
        return self._functions[code]

    def _caught_up(self) -> Reader:
        """Return the reader, once it knows the rules in force and every cell that has run."""
        self._reader.rules = self._executor.guard.rules
        for tree in list(self._executor.trees.values())[self._remembered :]:
            self._reader.remember(tree)
        self._remembered = len(self._executor.trees)
        return self._reader


def _local_module(file_name: str) -> ast.Module:
    """Parse a source file, unless it is installed or cannot be read."""
    installed = file_name.startswith(_NOT_THE_RUNBOOK_S) or {"site-packages", "dist-packages"} & set(
        Path(file_name).parts
    )
    try:
        return ast.parse("" if installed else "".join(linecache.getlines(file_name)))
    except (SyntaxError, ValueError):
        return ast.Module([], [])
