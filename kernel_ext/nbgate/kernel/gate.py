"""The wrapper around the kernel's `do_execute`, through which every request to run code must pass.

IPython's own hooks cannot refuse: an error in one is printed and the cell runs. Here any error, the
gate's own included, means that the cell does not run, and the client always gets a reply.
"""

import contextlib
import logging
import threading
from typing import Any

import msgspec

from nbgate.compat import ipykernel as ipykernel_compat
from nbgate.compat import ipython as ipython_compat
from nbgate.core.errors import NbgateError, Reason, Refused
from nbgate.core.runbook.headers import MAGICS, magic_of
from nbgate.core.runbook.notebook import Output, plain_source
from nbgate.core.wording import NextCommand
from nbgate.engine.conductor import CellError, Conductor
from nbgate.engine.outside import Incoming
from nbgate.engine.ports import Ports
from nbgate.execution.interrupts import Interrupts
from nbgate.kernel import background
from nbgate.kernel.bursts import Burst, sent_at
from nbgate.kernel.dispatch import Dispatcher
from nbgate.kernel.evaluator import IPythonEvaluator
from nbgate.kernel.idle import IdleWatch
from nbgate.kernel.link import Notes, own_link
from nbgate.kernel.operator import NotebookOperator
from nbgate.kernel.screen import Screen
from nbgate.runs import suspension
from nbgate.runs.home import Home
from nbgate.runs.launch import REPLY_KEY, ErrorReport, LaunchOptions
from nbgate.views.outputs import refusal_output

Reply = dict[str, Any]
_log = logging.getLogger(__name__)


class Gate:
    """Builds the engine's ports on an IPython kernel, and puts itself in front of that kernel's cells."""

    def __init__(self, ipython: Any, launch: LaunchOptions | None) -> None:
        self._ipython, self._kernel, self._headless = ipython, ipython.kernel, launch is not None
        home = Home()  # Each run finds its own policy and ledger, once its runbook is located.
        self._masker, self._interrupts = home.masker, Interrupts()
        feed = launch.feed if launch else ""
        self._screen = Screen(
            self._kernel, home.masker, self._store_output, self._has_a_run, unseen=self._headless, feed=feed
        )
        evaluator = IPythonEvaluator(ipython, self._screen, self._interrupts, home.masker)
        operator = NotebookOperator(self._kernel, self._screen, self._interrupts)
        self._conductor: Conductor = Conductor(Ports(evaluator, self._screen, operator), home)
        if not self._headless:
            self._screen.notes = Notes(self._conductor, own_link())
        operator.take_seat(self._conductor)
        self._dispatcher = Dispatcher(self._conductor, operator, launch, ipython_compat.sources_so_far(ipython))
        loading = ipykernel_compat.current_request(self._kernel)
        if not loading.get("content", {}).get("silent", True):
            self._conductor.sweep.note_loading(sent_at(loading))
        self._running: dict[str, Any] | None = None  # The request of the cell that is running.
        self._stock_execute = ipykernel_compat.replace_execute(self._kernel, self.do_execute)
        ipykernel_compat.after_comm_message(self._kernel, self._acknowledge)
        ipykernel_compat.before_abort(self._kernel, self._restore_cancelled)
        self._burst, self._idle = Burst(), IdleWatch(self._conductor, self._screen)
        ipykernel_compat.cancel_if(self._kernel, self._burst.is_behind_an_error)
        ipykernel_compat.keep_parents(self._kernel)
        ipykernel_compat.on_arrival(self._kernel, self._burst.note_arrival)
        ipykernel_compat.ignore_missing_comms()
        ipykernel_compat.end_children_promptly(self._kernel)
        suspension.watch()

    def _has_a_run(self) -> bool:
        # Another thread may print while the gate is still being built.
        return hasattr(self, "_conductor") and self._conductor.session is not None

    def _acknowledge(self, message: dict[str, Any]) -> None:
        """Tell a widget that its message was handled, which it waits for before it sends its next value.

        While a cell waits, ipykernel never says so, and all but the first typed character would be lost.
        """
        if self._running and threading.current_thread() is threading.main_thread():
            self._screen.send("status", {"execution_state": "idle"}, message)
            self._screen.send("status", {"execution_state": "busy"}, self._running)

    def _restore_cancelled(self, request: dict[str, Any]) -> None:
        """Give a cancelled cell its outputs back. The frontend cleared them when it queued the cell."""
        self._burst.note_stop(request)
        content = request["content"]
        if content.get("silent") or request["header"].get("subshell_id") or background.is_background(request, ""):
            return
        try:
            cell = Incoming(plain_source(content["code"]), cell_id=(request.get("metadata") or {}).get("cellId"))
            self._idle.note_cancelled(cell, request)
            with self._screen.cancelled_cell(request) as send:
                self._conductor.restore_cancelled(cell, send)
        except Exception:  # The kernel must go on to cancel the rest, and nbgate's own copy has the outputs.
            _log.debug("a cancelled cell did not get its outputs back", exc_info=True)

    def _store_output(self, data: bytes) -> str:
        home = self._conductor.home
        if self._has_a_run():
            with contextlib.suppress(NbgateError):
                return self._conductor.wording.text(NextCommand("show", (f"O-{home.vault.put(data)}",)))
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
        request, failed = ipykernel_compat.current_request(self._kernel), None
        try:
            if request["header"].get("subshell_id"):
                if self._has_a_run() or magic_of(code) in MAGICS:
                    message = "A subshell would run beside the gate, so it runs nothing during a run."
                    raise Refused(message, code=Reason.FORBIDDEN)
                return dict(await self._stock_execute(code, silent, store_history, user_expressions, allow_stdin))
            if code.strip():
                self._running = request
                count = ipython_compat.count_cell(self._ipython, code, store=store_history and not silent)
                cell = Incoming(plain_source(code), cell_id=cell_id, silent=silent, count=count, sent=sent_at(request))
                with self._idle.suspended(), self._interrupts.handled():
                    if background.is_background(request, cell.source):
                        await self._run_in_the_background(cell, request)
                    else:
                        # nbclient and papermill allow no input, which is how the kernel knows that nobody is there.
                        attended = (allow_stdin or silent) and not self._headless
                        failed = await self._handle(cell, request, attended=attended)
        except BaseException as escaped:
            failed = self._conductor.describe(escaped)
            with contextlib.suppress(Exception):
                self._screen.send("error", _content(failed.output), request)
        if self._running is request:
            self._running = None
        reply = {"execution_count": self._ipython.execution_count - 1, "payload": [], "user_expressions": {}}
        if failed:
            self._burst.note_stop(request)
            return reply | self._error_reply(failed)
        reply["payload"] = self._masker.mask_json(ipython_compat.take_payloads(self._ipython))
        unrun = Refused("nbgate does not evaluate user_expressions. Send a cell.", code=Reason.FORBIDDEN)
        answer = {"status": "error"} | _content(refusal_output(unrun))
        return reply | {"status": "ok", "user_expressions": dict.fromkeys(user_expressions or {}, answer)}

    async def _handle(self, cell: Incoming, request: dict[str, Any], *, attended: bool) -> CellError | None:
        cell.on_top = self._conductor.outside.has_run(cell) and await self._burst.is_on_top(request)
        try:
            with self._screen.cell(request, attended=attended):
                return await self._conductor.handle(cell, lambda: self._dispatcher.dispatch(cell))
        finally:
            self._idle.note_handled(cell, request)

    async def _run_in_the_background(self, cell: Incoming, request: dict[str, Any]) -> None:
        """Run a frontend's own code. Its outputs are masked, and the screen forgets that it came."""
        screen = self._screen
        with screen.cancelled_cell(request), screen.cell(request, attended=screen.attended):
            try:
                await background.run(self._conductor, cell.source, silent=cell.silent)
            finally:
                screen.take_outputs()

    def _error_reply(self, failed: CellError) -> Reply:
        reply = {"status": "error"} | _content(failed.output)
        if isinstance(failed.error, NbgateError):
            reply[REPLY_KEY] = msgspec.to_builtins(self._masker.mask_record(ErrorReport.of(failed.error)))
        return reply


def _content(error: Output) -> dict[str, Any]:
    return {key: error[key] for key in ("ename", "evalue", "traceback")}
