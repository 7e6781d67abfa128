"""`%load_ext nbgate`."""

from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand

from nbgate.core.runbook.headers import MAGICS
from nbgate.kernel.gate import Gate

_OLDEST_KERNEL = (7, 4)


def install(ipython: Any) -> None:
    kernel = getattr(ipython, "kernel", None)
    if kernel is None:
        raise UsageError("nbgate needs a Jupyter kernel. From a terminal, use: nbgate run RUNBOOK")
    from ipykernel._version import __version__, version_info

    if tuple(version_info[:2]) < _OLDEST_KERNEL:
        raise UsageError(f"nbgate needs ipykernel 7.4 or later, and this is {__version__}. Upgrade it.")
    if isinstance(getattr(kernel.do_execute, "__self__", None), Gate):
        return
    Gate(ipython)
    # The gate handles these before IPython sees them. They are registered for completion and help, and
    # so that one reached by another way, such as under `%%time`, refuses.
    for role, (argument, options) in MAGICS.items():
        usage = " ".join([f"%%{role}", argument, *(f"[{option}]" for option in options)])
        _register(ipython, "cell", role.value, usage, f"%%{role} counts only as the first line of a cell.")
    _register(
        ipython,
        "line",
        "nbgate",
        "%nbgate status|note|pause|rollback|resume|new|inbox",
        "%nbgate needs a cell of its own.",
    )


def _register(ipython: Any, kind: str, name: str, usage: str, refusal: str) -> None:
    def magic(line: str, cell: str | None = None) -> NoReturn:
        raise UsageError(f"{refusal} Nothing ran.")

    magic.__doc__ = usage
    ipython.register_magic_function(no_var_expand(magic), kind, name)
