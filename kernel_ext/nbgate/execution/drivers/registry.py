"""Which library has which hook. A hook is applied once its library is imported.

Those that find uncommitted writes are for every contract version. Those that judge traffic are only for version 2.
"""

import pkgutil
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from nbgate.core.errors import UnsupportedVersion
from nbgate.core.runbook.versions import Strict
from nbgate.execution import plug_ins
from nbgate.execution.drivers import hooks
from nbgate.execution.drivers.judging import Judge, read_only_guard
from nbgate.execution.guard import Guard

_BUILT_IN = {
    "botocore.client": "aws:hook",
    "http.client": "web:hook_http_client",
    "httpx": "web:hook_httpx",
    "httpx2": "web:hook_httpx",
    "psycopg": "psycopg3:hook",
    "psycopg2": "psycopg2:hook",
    "pymysql": "mysql:hook",
    "redis.asyncio.connection": "redis:hook_asyncio",
    "redis.connection": "redis:hook",
    "sqlalchemy": "sqlalchemy:hook",
    "sqlite3": "sqlite:hook",
    "urllib3.connection": "web:hook_urllib3",
}
_TRANSACTIONS = {  # Each is taken out as it is applied. It comes first, so the others' stand-ins build on it.
    "psycopg": "psycopg3",
    "psycopg2": "psycopg2",
    "pymysql": "mysql",
    "sqlalchemy.orm": "orm",
    "sqlite3": "sqlite",
}
_failures: dict[str, str] = {}  # Why a library could not be hooked.


def watch(guard: Guard) -> None:
    """Get ready for a cell of the guard's run: hook what has been imported, and what will be."""
    enforced = guard.enforces(Strict.TRAFFIC)
    hooks.show_stand_ins(enforced)
    if _FINDER in sys.meta_path:
        sys.meta_path.remove(_FINDER)
    _FINDER.judges = enforced
    waiting = [*_TRANSACTIONS, *_for_traffic()]  # That imports something, so it comes before the finder that asks it.
    sys.meta_path.insert(0, _FINDER)
    for name in [name for name in waiting if sys.modules.get(name)]:
        _apply(name, sys.modules[name])


def require_hooks() -> None:
    """Raise UnsupportedVersion if the running cell is read-only, and a library's hook has failed."""
    if _failures and read_only_guard():
        name, why = next(iter(_failures.items()))
        raise UnsupportedVersion(
            f"nbgate cannot watch what {name} sends, so this read-only cell was stopped. Its hook {why}.",
            f"install other versions of {name.partition('.')[0]} and its hook, and restart the kernel",
        )


@cache
def _waiting() -> dict[str, list[str]]:
    """Return the hooks that have not been applied, by the module that they wait for."""
    waiting = {name: [f"{__package__}.{hook}"] for name, hook in _BUILT_IN.items()}
    for name, hook in plug_ins.hooks():
        waiting.setdefault(name, []).append(hook)
    return waiting


def _for_traffic() -> dict[str, list[str]]:
    return _waiting() if _FINDER.judges else {}


def _apply(name: str, module: ModuleType) -> None:
    first = [f"nbgate.execution.drivers.transactions.{_TRANSACTIONS.pop(name)}:hook"] if name in _TRANSACTIONS else []
    for hook in (*first, *_for_traffic().pop(name, ())):
        try:
            pkgutil.resolve_name(hook)(module, Judge())
        except Exception as error:
            _failures[name] = f"{hook} failed with {type(error).__name__}: {error}"


class _Finder:
    """Finds a module as the other finders do, and has it hooked once it has loaded."""

    judges = False  # Whether the hooks that judge traffic are wanted.

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _TRANSACTIONS and name not in _for_traffic():
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _apply(self._spec.name, module)
        if self._spec.name in _failures:
            require_hooks()


_FINDER = _Finder()
