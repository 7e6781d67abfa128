"""What nbgate patches in IPython's shell, and which of its undocumented names it uses.

The gate runs each body itself and never calls `run_cell`, so it does that method's chores here.
"""

import ast
import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from nbgate.compat import require
from nbgate.execution.patching import patched

NEEDS = {
    # The stock ones ignore the exit status, and expand values without quoting them.
    "system": "to run `!` lines strictly",
    "getoutput": "to run `x = !` lines strictly",
    "alias_manager.aliases": "to keep IPython from expanding values in an alias such as `%ls`",
    # `exit()` would end the kernel, and magics such as `%run` only print their error.
    "ask_exit": "to make `exit()` fail the cell",
    "showtraceback": "to notice an error that a magic only prints",
    "showsyntaxerror": "to notice an error that a magic only prints",
    "_find_with_lazy_load": "to stop a cell at a magic that only prints its error",
    "dir_stack": "to take back a `%pushd` that has failed",
    "builtin_trap": "to give a cell `get_ipython` and `display`",
    "input_transformer_manager.transform_cell": "to read a cell as lint does",
    "compile.cache": "to show a cell's source in a traceback",
    "transform_ast": "to apply other extensions' changes to a cell",
    "events.trigger": "to let matplotlib and others draw after a cell",
    "displayhook.semicolon_at_end_of_expression": "to show a cell's last value as IPython would",
    "history_manager.input_hist_raw": "to find the parameters that papermill put above `%load_ext`",
    "history_manager.store_inputs": "to number the cells",
    "payload_manager.read_payload": "to pass on the pager's text",
    "payload_manager.clear_payload": "to pass on the pager's text",
    "profile_dir.location": "to let read-only cells write IPython's own state",
}


def check(shell: Any) -> None:
    """Check that this shell has all that the gate relies on. Raises Refused."""
    require("IPython", shell, NEEDS)


def replace_shell_lines(shell: Any, system: Callable[..., Any], getoutput: Callable[..., Any]) -> None:
    """Send `!command` to `system`, and `x = !command` to `getoutput`."""
    shell.system, shell.getoutput = system, getoutput


def aliases(shell: Any) -> list[Any]:
    """Return the line magics that stand for shell commands."""
    return [shell.find_line_magic(name) for name, _ in shell.alias_manager.aliases]


def pushed_folders(shell: Any) -> list[str]:
    """Return the list that `%pushd` and `%popd` keep."""
    folders: list[str] = shell.dir_stack
    return folders


def profile_folder(shell: Any) -> Path:
    """Return the folder in which IPython keeps its history and its start-up files."""
    return Path(shell.profile_dir.location).resolve()


def without_magic_syntax(shell: Any, body: str) -> str:
    """Return the body as Python, without taking a bare word such as `ls` for a magic."""
    return str(shell.input_transformer_manager.transform_cell(body))


def register_source(shell: Any, python: str, body: str) -> str:
    """Keep a cell's source for tracebacks, and return the file name to compile it under."""
    return str(shell.compile.cache(python, shell.execution_count, raw_code=body))


def transformed(shell: Any, tree: ast.Module) -> ast.Module:
    """Apply the AST transformers that other extensions have registered."""
    changed: ast.Module = shell.transform_ast(tree)
    return changed


@contextlib.contextmanager
def running_a_cell(shell: Any, on_printed_error: Callable[[BaseException], None]) -> Iterator[None]:
    """Do what IPython does around a cell. Meanwhile `exit()` raises, and errors are reported and not printed."""
    with patched(shell, ask_exit=sys.exit), _reporting_errors(shell, on_printed_error), shell.builtin_trap:
        shell.events.trigger("pre_execute")
        yield
        shell.events.trigger("post_execute")


def _reporting_errors(shell: Any, on_error: Callable[[BaseException], None]) -> contextlib.AbstractContextManager[None]:
    def note_error(details: Any = None, *_: object, **__: object) -> None:
        on_error((details[1] if details else sys.exception()) or RuntimeError("a magic failed"))

    return patched(shell, showtraceback=note_error, showsyntaxerror=lambda *_, **__: note_error())


def wrapping_magics(shell: Any, wrap: Callable[[str, Any], Any]) -> contextlib.AbstractContextManager[None]:
    """Pass each magic that is looked up in the block through `wrap`, with its name.

    Wrapping `run_line_magic` would add a frame, and IPython counts frames to find the caller's variables.
    """
    stock = shell._find_with_lazy_load

    def find(kind: str, name: str) -> Any:
        magic = stock(kind, name)
        return magic and wrap(f"%%{name}" if kind == "cell" else f"%{name}", magic)

    return patched(shell, _find_with_lazy_load=find)


@contextlib.contextmanager
def running_a_magic(
    shell: Any, rewrite: Callable[[ast.Module], ast.Module], on_error: Callable[[BaseException], None]
) -> Iterator[list[object]]:
    """Have the code that a magic runs rewritten, and its errors reported. Yields the values of its cells."""
    stock, values = type(shell), []

    def run_cell(*arguments: Any, **options: Any) -> Any:
        result = stock.run_cell(shell, *arguments, **options)
        if error := result.error_before_exec or result.error_in_exec:
            on_error(error)
        values.append(result.result)
        return result

    def transform_ast(tree: ast.Module) -> ast.Module:
        return rewrite(stock.transform_ast(shell, tree))

    with _reporting_errors(shell, on_error), patched(shell, run_cell=run_cell, transform_ast=transform_ast):
        yield values


def show_value(shell: Any, body: str, value: object) -> None:
    """Show a cell's last value, unless the cell ends in a semicolon."""
    if not shell.displayhook.semicolon_at_end_of_expression(body):
        shell.displayhook(value)


def sources_so_far(shell: Any) -> list[str]:
    """Return the cells that ran before the gate was loaded."""
    return [source + "\n" for source in shell.history_manager.input_hist_raw]


def count_cell(shell: Any, source: str, *, store: bool) -> int:
    """Return the cell's execution count. With `store`, the cell enters the history and uses that count up."""
    count: int = shell.execution_count
    if store:
        shell.history_manager.store_inputs(count, source, source)
        shell.execution_count += 1
    return count


def take_payloads(shell: Any) -> list[dict[str, Any]]:
    """Return and clear what the cell has left for its reply, such as the text of `name?`."""
    payloads = list(shell.payload_manager.read_payload())
    shell.payload_manager.clear_payload()
    return payloads
