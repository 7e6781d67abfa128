"""`%load_ext nbgate`."""

import atexit
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand

from nbgate import logs
from nbgate.compat import ipykernel as ipykernel_compat
from nbgate.compat import ipython as ipython_compat
from nbgate.core.errors import NbgateError
from nbgate.core.runbook.headers import MAGICS
from nbgate.kernel.gate import Gate
from nbgate.runs.launch import take_launch_options


def install(ipython: Any) -> None:
    """Put the gate in front of this kernel, once. If anything that it needs is missing, nothing is patched."""
    kernel = getattr(ipython, "kernel", None)
    if kernel is None:
        raise UsageError("nbgate needs a Jupyter kernel. From a terminal, use: nbgate run RUNBOOK")
    launch = take_launch_options()
    try:
        if isinstance(ipykernel_compat.executor_of(kernel), Gate):
            return
        ipykernel_compat.check(kernel)
        ipython_compat.check(ipython)
        if log := launch.log if launch else logs.from_environment():
            atexit.register(logs.start(log, ipykernel_compat.own_standard_error()).close)
    except NbgateError as error:
        if launch:  # The runner knows an error by its class. A person gets one that shows no traceback.
            raise
        raise UsageError(str(error)) from None
    Gate(ipython, launch)
    # The gate handles these before IPython sees them. They are registered for completion and help, and
    # so that one reached by another way, such as under `%%time`, refuses.
    for role, (argument, options) in MAGICS.items():
        usage = " ".join([f"%%{role}", argument, *(f"[{option}]" for option in options)])
        _register(ipython, "cell", role.value, usage, f"%%{role} counts only as the first line of a cell.")
    _register(
        ipython,
        "line",
        "nbgate",
        "%nbgate status|note|pause|rollback|resume|new|inbox|attest|signoff|close|revoke",
        "%nbgate needs a cell of its own.",
    )


def _register(ipython: Any, kind: str, name: str, usage: str, refusal: str) -> None:
    def magic(line: str, cell: str | None = None) -> NoReturn:
        raise UsageError(f"{refusal} Nothing ran.")

    magic.__doc__ = usage
    ipython.register_magic_function(no_var_expand(magic), kind, name)
