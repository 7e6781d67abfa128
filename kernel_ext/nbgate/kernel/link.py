"""The kernel's end of the link to the JupyterLab extension."""

import logging
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ipykernel.connect import get_connection_file
from msgspec.structs import replace

from nbgate.core.errors import NbgateError
from nbgate.core.runbook.notebook import Output, plain_source
from nbgate.core.values.masking import WIDGET_MIME
from nbgate.engine.conductor import Conductor
from nbgate.runs import leases
from nbgate.runs.home import LEDGER_VARIABLE, Home
from nbgate.runs.kernel_link import FromKernel, FromServer, KernelLink, LastCell, ledger_name

Request = dict[str, Any]
_PAUSE_SECONDS = 0.5  # Between two notes of a running cell's outputs.
_log = logging.getLogger(__name__)


def own_link() -> KernelLink:
    """Return the link of the kernel that this code runs in."""
    return KernelLink(Path(get_connection_file()))


def from_server() -> FromServer:
    """Return what the extension says now. With no extension it is empty."""
    return own_link().read(FromServer)


class Notes:
    """Keeps `FromKernel` up to date, from the first cell that a person sends. The screen calls it, under its lock."""

    def __init__(self, conductor: Conductor, link: KernelLink) -> None:
        self._conductor, self._link = conductor, link
        # The page goes on showing an earlier kernel's run until this one opens another.
        earlier, pid = link.read(FromKernel), os.getpid()
        self._note = FromKernel(
            pid=pid,
            born=leases.born(pid) or 0,
            python=sys.executable,
            folder=earlier.folder,
            environment=earlier.environment,
            run=earlier.run,
        )
        self._written: FromKernel | None = None
        self._wanted = False
        self._takes_outputs = False  # Whether a page's cell is running, and may still show more.
        self._changed = False
        self._not_before = 0.0
        self._comms: set[str] = set()

    def begin(self, request: Request, *, attended: bool) -> None:
        """Note that a request has begun to run."""
        self._wanted = self._wanted or attended or self._link.has(FromServer)
        if self._wanted and (cell_id := _cell_id(request)):
            # As the journal masks a cell's source, since this one is recorded if the kernel dies.
            source = self._conductor.home.masker.mask_name(plain_source(request["content"]["code"]))
            cell = LastCell(cell_id, source, request["header"]["session"], request["header"]["msg_id"])
            self._note = replace(self._note, cell=cell)
            self._takes_outputs = True
        self._write()

    def end(self) -> None:
        """Note that it has ended, and is in the ledger if a run is open."""
        self._takes_outputs = False
        if (cell := self._note.cell) and not cell.ended:
            self._note = replace(self._note, cell=replace(cell, ended=time.time()))
        self._write()

    def note_comm(self, comm_id: str, *, is_open: bool) -> None:
        """Note that a widget has been made, or closed."""
        if is_open:
            self._comms.add(comm_id)
        else:
            self._comms.discard(comm_id)

    def before_showing(self, output: Output) -> None:
        """Note a card's widget before any page has it, so that none takes it for an earlier kernel's."""
        model = output.get("data", {}).get(WIDGET_MIME, {}).get("model_id")
        if model in self._comms and model not in self._note.cards:
            still_open = (one for one in self._note.cards if one in self._comms)
            self._note, self._not_before = replace(self._note, cards=(*still_open, model)), 0
            self._write()

    def note_change(self) -> None:
        """Note that the running cell's outputs have changed."""
        self._changed = True

    def tick(self, outputs: Callable[[], list[Output]]) -> None:
        """Write the running cell's outputs, if they have changed and that is due. Call it often."""
        if self._changed and time.monotonic() >= self._not_before:
            self.keep(outputs(), is_final=False)
            self._write()
            self._not_before = time.monotonic() + _PAUSE_SECONDS

    def keep(self, outputs: list[Output], *, is_final: bool) -> None:
        """Take these as the running cell's outputs."""
        self._changed = False
        if self._takes_outputs and (cell := self._note.cell):
            self._note = replace(self._note, cell=replace(cell, outputs=tuple(outputs)))
            self._takes_outputs = not is_final

    def _write(self) -> None:
        if not self._wanted:
            return
        try:
            with self._conductor.ports.executor.guard.own_work():  # A read-only cell may be running.
                self._note = self._with_the_run(self._note)
                if self._written is None:
                    self._link.remove_those_of_ended_kernels()
                if self._note != self._written:
                    self._link.write(self._note)
                    self._written = self._note
        except (OSError, ValueError, TypeError, NbgateError):  # The run does not depend on it.
            _log.debug("the extension was not told what the kernel is doing", exc_info=True)

    def _with_the_run(self, note: FromKernel) -> FromKernel:
        session = self._conductor.session
        if session is None:
            return replace(note, is_open=False, awaited="")
        note = replace(note, awaited=session.awaited)
        if note.run == session.journal.id:
            return note
        folder, environment = str(session.home.folder), environment_to_tell(session.home, self._link)
        return replace(note, folder=folder, environment=environment, run=session.journal.id, is_open=True)


def environment_to_tell(home: Home, link: KernelLink) -> dict[str, str]:
    """Return the home's variables, less a ledger's URL with a password, unless the server has no other way to it."""
    environment = home.environment
    if name := ledger_name(home.address):
        if not home.variables.get(LEDGER_VARIABLE):
            environment[LEDGER_VARIABLE] = ""  # The policy names it.
        elif not link.has(FromServer) or link.read(FromServer).ledger == name:
            del environment[LEDGER_VARIABLE]
    return environment


def _cell_id(request: Request) -> str:
    """Return the id of the cell that a request comes from, or "" if no cell shows its outputs."""
    cell_id = (request.get("metadata") or {}).get("cellId")
    return cell_id if isinstance(cell_id, str) and not request["content"].get("silent") else ""
