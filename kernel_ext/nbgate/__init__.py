"""nbgate runs Jupyter notebooks as gated runbooks.

The public surface is `%load_ext nbgate`, the `nbgate` command, the papermill engine, `nbgate.audit`,
`nbgate.probes` and the `rehearse` fixture. The other modules are internal.
"""

from importlib import import_module

__version__ = "0.1.0"
__all__ = ["__version__", "load_ipython_extension"]


def load_ipython_extension(shell: object) -> None:
    """Put the gate in front of this kernel. IPython calls this for `%load_ext nbgate`."""
    # Imported late, so that the command line does not pay for IPython.
    import_module("nbgate.kernel.extension").install(shell)
