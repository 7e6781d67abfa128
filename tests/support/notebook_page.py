"""A notebook's page and its kernel in the test's own process: Run All, single cells, edits, saves and restarts."""

import asyncio
import contextlib
import copy
import itertools
import json
from datetime import UTC, datetime, timedelta
from unittest import mock

from nbgate.engine.outside import Incoming
from nbgate.kernel.dispatch import Dispatcher
from nbgate.kernel.seat import Seat
from nbgate.runs.kernel_link import KernelLink
from support import books
from support.engine import _as_a_kernel
from support.host import Host


class NotebookPage:
    """Cells are named by their sources. `on_request` is what becomes of each request."""

    def __init__(self, world, cells, *, saved=True):
        self.world, self.path, self.on_request = world, world.runbook, world.approve
        self.cells, self._ids = books.document(cells)["cells"], (f"new{n}" for n in itertools.count())
        self._now, self._runner, self._kernel = datetime.now(UTC), asyncio.Runner(), contextlib.ExitStack()
        world.cleanups += [self._runner.close, self._kernel.close]
        if saved:
            self.save()
        self.restart()

    def restart(self):
        """Start a kernel that is told the notebook's name as it is now."""
        self._kernel.close()
        variables = self.world.env | {"JPY_SESSION_NAME": str(self.path)}
        home = self._kernel.enter_context(_as_a_kernel(self.world.folder, variables))
        no_extension = KernelLink(self.world.root / "kernel.json")
        self._kernel.enter_context(mock.patch("nbgate.kernel.link.own_link", return_value=no_extension))
        self._reports, self._drawn = {}, []
        self.host = self._runner.run(self._start(home))
        self._kernel.enter_context(mock.patch.object(self.host.display, "show_report", self._show_report))
        self._dispatcher = Dispatcher(self.host.conductor, self.host.operator, None, [])
        return self

    async def _start(self, home):
        host = Host(home, None, self._on_wait, attended=True)
        host.operator.seat = Seat(None, host.display, None, host.conductor)
        return host

    async def _on_wait(self):
        self.on_request(self.host.operator.offered[-1])
        return True

    def interrupt(self, _request=None):
        self.host.operator.interrupted = True

    def _show_report(self, display_id, output, *, new):
        if new:
            self._reports[display_id] = copy.deepcopy(output)
            self._drawn.append(self._reports[display_id])
        else:
            self._reports[display_id].update(copy.deepcopy(output))

    def cell(self, source):
        return next(cell for cell in self.cells if cell["source"] == source)

    def add(self, source, below=None):
        """Type a new cell, by default at the end."""
        place = self.cells.index(self.cell(below)) + 1 if below else len(self.cells)
        self.cells.insert(place, books.document([source])["cells"][0] | {"id": next(self._ids)})

    def edit(self, source, new):
        self.cell(source)["source"] = new

    def save(self):
        self.path.write_text(json.dumps(books.document([]) | {"cells": self.cells}))
        return self.path

    def shows(self, source):
        outputs = self.cell(source)["outputs"]
        texts = (one.get("text") or one.get("evalue") or one["data"]["text/plain"] for one in outputs)
        return " ".join(" ".join(texts).split())

    def _handle(self, incoming):
        self.host.operator.interrupted, self._drawn = False, []
        return self._runner.run(self.host.conductor.handle(incoming, lambda: self._dispatcher.dispatch(incoming)))

    def _send(self, cells):
        """Send these cells in one go. Returns the first error's message, or ""."""
        self._now += timedelta(hours=1)
        error = ""
        for cell in cells:
            incoming = Incoming(cell["source"], cell["id"], sent=self._now)
            cell["outputs"], self._drawn = [], []
            if error:
                self.host.conductor.restore_cancelled(incoming, cell["outputs"].append)
            else:
                failed = self._handle(incoming)
                error, cell["outputs"] = failed.output["evalue"] if failed else "", [*self.host.display.cells[-1]]
            cell["outputs"] += self._drawn
        return error

    def run_all(self):
        return self._send([cell for cell in self.cells if cell["cell_type"] == "code"])

    def run(self, source):
        """Run one cell by itself. Returns its error's message, or ""."""
        return self._send([self.cell(source)])

    def type(self, source, below=None):
        self.add(source, below)
        return self.run(source)

    def unseen(self, command):
        """Give a command as a button does. Returns its error's message, or ""."""
        self._handle(Incoming("%load_ext nbgate", silent=True))
        failed = self._handle(Incoming(command, silent=True))
        return failed.output["evalue"] if failed else ""

    def verdict(self):
        result = self.world.verify(self.save())
        return result.verdict, *map(str, result.differences)
