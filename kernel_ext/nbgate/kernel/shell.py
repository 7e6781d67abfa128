"""Every way that IPython has to run a shell command, led to the one strict runner."""

import functools
from collections.abc import Callable
from typing import Any

from IPython.core.magic import no_var_expand
from IPython.utils.text import SList

from nbgate.compat import ipython as ipython_compat
from nbgate.core.code.python import CAPTURE_MAGICS, SCRIPT_MAGICS, script_arguments
from nbgate.execution.shell import Shell


def connect(ipython: Any, shell: Shell) -> None:
    """Send `!` lines, aliases, `%sx`, `%%bash` and the like to `shell`."""

    def getoutput(line: str, split: bool = True, depth: int = 0) -> Any:
        text = shell.capture_line(line)
        if not split:
            return text
        return SList(text.removesuffix("\n").split("\n") if text else [])

    def script_magic(name: str) -> Callable[[str, str], Any]:
        stock = ipython.find_cell_magic(name)

        def magic(line: str, body: str) -> Any:
            arguments = script_arguments(name, line)
            if arguments is None:  # It names another interpreter than a shell.
                return stock(ipython.var_expand(line), body)
            return shell.run_script(arguments, body)

        return no_var_expand(functools.wraps(stock)(magic))  # So `magics` knows whose complaints to listen for.

    ipython_compat.replace_shell_lines(ipython, shell.run_line, getoutput)
    register = ipython.register_magic_function
    for name in CAPTURE_MAGICS:
        register(no_var_expand(lambda line, cell=None: getoutput(cell or line)), "line_cell", name)
    for name in (*SCRIPT_MAGICS, "script"):
        register(script_magic(name), "cell", name)
    for alias in ipython_compat.aliases(ipython):
        no_var_expand(alias)
