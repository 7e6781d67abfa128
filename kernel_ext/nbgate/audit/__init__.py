"""For auditors: what ran, who approved it, and whether the record is whole. Nothing here needs a kernel.

    from nbgate import audit

    audit.runs()                                    # from the ledger
    audit.steps("evidence/", trust="signers")       # from executed notebooks
    audit.load("evidence/").approvals               # all four tables in one reading

The names in `__all__` are public, and the modules are not. pandas is loaded when one is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nbgate.audit.frames import Tables, approvals, checks, load, runs, sample, steps

__all__ = ["Tables", "approvals", "checks", "load", "runs", "sample", "steps"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("nbgate.audit.frames"), name)


def __dir__() -> list[str]:
    return list(__all__)
