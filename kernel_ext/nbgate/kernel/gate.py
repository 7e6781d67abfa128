"""The wrapper around the kernel's `do_execute`, through which every request to run code must pass.

IPython's own hooks cannot refuse: an error in one is printed and the cell runs. Here any error, the
gate's own included, means that the cell does not run, and the client always gets a reply.
"""

import contextlib
import threading
import traceback
from typing import Any

from nbgate.core.errors import LedgerError, NbgateError, Reason, Refused
from nbgate.core.runbook.headers import MAGICS, magic_of
from nbgate.core.runbook.notebook import Output, plain_source
from nbgate.execution.guard import Guard
from nbgate.execution.interrupts import Interrupts
from nbgate.kernel.dispatch import Dispatcher, Incoming
from nbgate.kernel.evaluator import Evaluator
from nbgate.kernel.inputs import Inputs
from nbgate.kernel.screen import Screen
from nbgate.kernel.session import CellFailed, Tools
from nbgate.runs.home import Home
from nbgate.views.outputs import error_output, refusal_output

Reply = dict[str, Any]


class Gate:
    def __init__(self, ipython: Any) -> None:
        self._ipython, self._kernel = ipython, ipython.kernel
        home, interrupts = Home(), Interrupts()
        self._screen, guard = Screen(self._kernel, self._store_output, home.masker), Guard()
        evaluator = Evaluator(ipython, self._screen, interrupts, guard, home.masker)
        self._tools = Tools(home, self._screen, interrupts, guard, evaluator, Inputs(evaluator, home, guard))
        self._dispatcher = Dispatcher(self._tools)
        self._screen.unseen = self._dispatcher.headless
        self._stock_execute = self._kernel.do_execute
        self._kernel.do_execute = self.do_execute
        self._running: dict[str, Any] | None = None  # The request of the cell that is running.
        self._stock_comm = self._kernel.shell_handlers["comm_msg"]
        self._kernel.shell_handlers["comm_msg"] = self._comm_msg

    def _comm_msg(self, stream: Any, ident: Any, message: dict[str, Any]) -> None:
        """A widget sends its next value only once the kernel has gone idle after the last one.

        While a cell waits, ipykernel never says so, and all but the first typed character would be lost.
        """
        self._stock_comm(stream, ident, message)
        if self._running and threading.current_thread() is threading.main_thread():
            self._screen.send("status", {"execution_state": "idle"}, message)
            self._screen.send("status", {"execution_state": "busy"}, self._running)

    def _store_output(self, data: bytes) -> str:
        with contextlib.suppress(NbgateError):
            return self._tools.home.vault.put(data) if self._dispatcher.session else ""
        return ""

    async def do_execute(
        self,
        code: str,
        silent: bool,
        store_history: bool = True,
        user_expressions: dict[str, str] | None = None,
        allow_stdin: bool = False,
        *,
        cell_meta: dict[str, Any] | None = None,
        cell_id: str | None = None,
    ) -> Reply:
        parent = self._kernel.get_parent("shell")
        try:
            if parent["header"].get("subshell_id"):
                if self._dispatcher.session or magic_of(code) in MAGICS:
                    raise Refused(
                        "A subshell would run beside the gate, so it runs nothing during a run.", code=Reason.FORBIDDEN
                    )
                return dict(await self._stock_execute(code, silent, store_history, user_expressions, allow_stdin))
            error = None
            if code.strip():
                self._running = parent
                count = self._count(code, store_history and not silent)
                error = await self._run(Incoming(plain_source(code), cell_id, silent, count), parent, allow_stdin)
        except BaseException as escaped:
            error = self._tools.home.masker.mask_output(_as_output(escaped))
            with contextlib.suppress(Exception):
                self._screen.send("error", _content(error), parent)
        if self._running is parent:
            self._running = None
        reply = {"execution_count": self._ipython.execution_count - 1, "payload": [], "user_expressions": {}}
        if error:
            return reply | {"status": "error"} | _content(error)
        payloads = self._ipython.payload_manager
        reply["payload"] = self._tools.home.masker.mask_data(payloads.read_payload())
        payloads.clear_payload()
        unrun = _content(
            refusal_output(Refused("nbgate does not evaluate user_expressions. Send a cell.", code=Reason.FORBIDDEN))
        )
        reply["user_expressions"] = {name: {"status": "error"} | unrun for name in user_expressions or {}}
        return reply | {"status": "ok"}

    def _count(self, code: str, keep: bool) -> int:
        count: int = self._ipython.execution_count
        if keep:
            self._ipython.history_manager.store_inputs(count, code, code)
            self._ipython.execution_count += 1
        return count

    async def _run(self, cell: Incoming, parent: dict[str, Any], allow_stdin: bool) -> Output | None:
        """The cell's error, which has been shown, or None."""
        tools, dispatcher = self._tools, self._dispatcher
        tools.client = parent["header"].get("session", "")
        error: BaseException | None = None
        output = None
        # nbclient and papermill allow no input, which is how the kernel knows that nobody is there.
        with tools.interrupts.handled(), self._screen.cell(parent, attended=allow_stdin and not dispatcher.headless):
            try:
                await dispatcher.run(cell)
                dispatcher.require_done()
            except BaseException as raised:
                error, output = raised, tools.home.masker.mask_output(_as_output(raised))
                self._screen.show(output)
            try:
                if error:
                    dispatcher.note_error(error)
                    await dispatcher.offer_the_way_back()
                dispatcher.finish(error)
            except NbgateError as unrecorded:
                if not isinstance(error, LedgerError) and (output is None or output["evalue"] != str(unrecorded)):
                    raise
        return output


def _as_output(error: BaseException) -> Output:
    if isinstance(error, CellFailed):
        return error.output
    if isinstance(error, NbgateError):
        return refusal_output(error)
    message = f"A fault in nbgate stopped this cell: {type(error).__name__}: {error}"
    return error_output("GateFault", message, [*traceback.format_exception(error), message])


def _content(error: Output) -> dict[str, Any]:
    return {key: error[key] for key in ("ename", "evalue", "traceback")}
