"""The guard inside a Python program that a read-only cell has started. It judges only what the drivers report."""

import contextlib
import os
from collections.abc import Iterable
from typing import Any

from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import Header
from nbgate.core.runbook.versions import Strict
from nbgate.core.tiers import Effect
from nbgate.execution.confinement import shim
from nbgate.execution.drivers import registry
from nbgate.execution.guard import Guard

_READ_ONLY = Header(Role.OBSERVE)
_until_exit = contextlib.ExitStack()


class _ScriptGuard(Guard):
    """Leaves files and programs to Landlock and the shims, and tells the kernel what it refuses."""

    def __init__(self) -> None:
        super().__init__()
        self._cell, _, self._address = os.environ.get(shim.BROKER, "").partition(":")

    def enforces(self, rule: Strict) -> bool:
        return rule is Strict.TRAFFIC

    def is_free(self, path: str) -> bool:
        return True

    def judge(self, effects: Iterable[Effect]) -> None:
        for effect in effects:
            if objection := self.permissions(_READ_ONLY).objection(effect):
                with contextlib.suppress(OSError, EOFError):  # Only the kernel knows the cell's header.
                    objection = str(shim.ask(self._address, (self._cell, effect.text, effect.why))["refused"])
                raise PermissionError(objection)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        return


def put_up() -> None:
    """Judge this process's traffic from now on."""
    guard = _ScriptGuard()
    registry.watch(guard)
    _until_exit.enter_context(guard.watching(_READ_ONLY))
