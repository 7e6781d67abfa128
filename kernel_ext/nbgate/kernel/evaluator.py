"""The evaluator in an IPython kernel, where bodies may hold magics and `!` lines, and values have rich displays."""

import ast
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from IPython.utils.text import SList

from nbgate.compat import ipython as ipython_compat
from nbgate.core.values.masking import Masker
from nbgate.execution.evaluator import Capture, Evaluator
from nbgate.execution.interrupts import Interrupts
from nbgate.kernel import shell
from nbgate.kernel.magics import StrictMagics


class IPythonEvaluator(Evaluator):
    """Runs cells in IPython's namespace, with its syntax and its way of showing values."""

    def __init__(self, ipython: Any, capture: Capture, interrupts: Interrupts, masker: Masker) -> None:
        super().__init__(ipython.user_ns, capture, interrupts, masker)
        self._ipython = ipython
        self.guard.profile = ipython_compat.profile_folder(ipython)
        self._magics = StrictMagics(ipython, self._rewrite_nested)
        shell.connect(ipython, self.shell)

    def _display(self, body: str, value: object) -> None:
        ipython_compat.show_value(self._ipython, body, value)

    def to_python(self, body: str) -> str:
        """Return the body as lint reads it. Only a line that is no use as Python, such as `cd x`, may be a magic."""
        source = ipython_compat.without_magic_syntax(self._ipython, body)
        if "\n" in source.strip():
            return source
        with contextlib.suppress(SyntaxError, ValueError):
            statements = ast.parse(source).body
            if not (len(statements) == 1 and isinstance(statements[0], ast.Expr)):
                return source
        return str(self._ipython.transform_cell(body))

    def restored(self, value: Any, subclass: str) -> Any:
        return SList(value) if subclass == "SList" else value

    def _file_name(self, source: str, body: str) -> str:
        return ipython_compat.register_source(self._ipython, source, body)

    def _transformed(self, tree: ast.Module) -> ast.Module:
        return ipython_compat.transformed(self._ipython, tree)

    @contextlib.contextmanager
    def _around_a_body(self, on_printed_error: Callable[[BaseException], None]) -> Iterator[None]:
        with self._magics.in_a_cell(on_printed_error):
            yield
