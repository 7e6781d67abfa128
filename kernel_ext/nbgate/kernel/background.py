"""Code that a frontend runs for itself, such as a variable viewer's. It is on no page and in no record.

VS Code wants the answers, so it does not send these as silent. It keeps them out of the history, gives them no cell id,
and has the queue go on after their errors. A cell is never sent with all three.
"""

import asyncio
import threading
import time
from typing import Any

from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import Header
from nbgate.core.runbook.notebook import Cell
from nbgate.core.runbook.plan import COMMAND, PlanCell, only_loads
from nbgate.engine.approval import deviations
from nbgate.engine.conductor import Conductor
from nbgate.engine.session import CellFailed

_THREAD_SECONDS = 2  # VS Code's completions answer from a thread, and output between cells is dropped.
_POLL_SECONDS = 0.01


def is_background(request: dict[str, Any], source: str) -> bool:
    """Tell whether a frontend has sent this for itself. A silent command is a person's, through a button."""
    content = request["content"]
    if content.get("silent"):
        return not (COMMAND.fullmatch(source) or only_loads(source))
    is_a_cell = (request.get("metadata") or {}).get("cellId")
    return not (is_a_cell or content.get("store_history", True) or content.get("stop_on_error", True))


async def run(conductor: Conductor, source: str, *, silent: bool) -> None:
    """Run it as a cell that may only look, and can ask for no grant. Raises CellFailed or NbgateError."""
    with conductor.sweep.in_the_background():
        await _run(conductor, source, silent=silent)


async def _run(conductor: Conductor, source: str, *, silent: bool) -> None:
    executor, session = conductor.ports.executor, conductor.session
    cell, threads = PlanCell(0, Cell("code", source), Header(Role.OBSERVE), source), set(threading.enumerate())
    if session:
        ran = await deviations.run_unplanned(session, cell)
    else:
        ran = await deviations.run_without_a_run(executor, conductor.home, cell)
    if ran.error:
        raise CellFailed(executor.error_output(ran))
    if not silent:
        executor.show_value(source, cell.header, ran.value)
        deadline = time.monotonic() + _THREAD_SECONDS
        while set(threading.enumerate()) - threads and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
