"""A person at a notebook, with the kernel's own commands and widgets, in the test's process."""

import asyncio
import html
import re
from types import SimpleNamespace
from unittest import mock

from ipywidgets.widgets import widget

from nbgate.engine.conductor import Conductor
from nbgate.engine.outside import Incoming
from nbgate.engine.ports import Ports
from nbgate.kernel import link
from nbgate.kernel.commands import Commands
from nbgate.kernel.operator import NotebookOperator
from nbgate.preflight import read_plan
from nbgate.runs import openings
from nbgate.runs.kernel_link import FromServer
from support import books
from support.engine import Sitting
from support.host import Host

VIEW = "application/vnd.jupyter.widget-view+json"


class Person(Sitting):
    """`start` begins a cell that may wait, and `finish` returns its error. Time passes only within these methods."""

    def __init__(self, world, cells):
        self.page, self.panel, self.views = "", FromServer(), []  # Who clicks; the panel's settings; widgets shown.
        patch = mock.patch.object(link, "from_server", side_effect=lambda: self.panel)
        patch.start()
        world.cleanups.append(patch.stop)
        super().__init__(world, cells)

    async def _host(self, home):
        host = Host(home, self._open, None)
        display, stock_show = host.display, host.display.show
        display.attended, display.feed = True, None

        def show(what):
            if isinstance(what, dict) and VIEW in what.get("data", {}):
                self.views.append(widget._instances[what["data"][VIEW]["model_id"]])
            return stock_show(what)

        display.show = show
        kernel = SimpleNamespace(get_parent=lambda _: {"header": {"session": self.page}})
        host.operator = NotebookOperator(kernel, display, host._interrupts)
        host.conductor = Conductor(Ports(host.conductor.ports.executor, display, host.operator), home)
        host.operator.take_seat(host.conductor)
        self._commands = Commands(host.conductor, host.operator)
        host.operator.seat.run_unseen = None  # That takes a real kernel.
        return host

    async def _open(self, conductor):
        conductor.prepare_to_open()
        path, namespace = self.world.runbook, conductor.ports.executor.namespace
        home = conductor.home.for_runbook(path)
        plan = read_plan(path, home.policy)
        bound = {name: namespace[name] for name in plan.parameters}
        context = self.host.operator.seat.filled_in(conductor.context, home, path)
        await conductor.open(home, openings.fresh(home, plan, path, bound, folder=path.parent, context=context), plan)

    async def _send(self, source):
        if not source.startswith("%nbgate"):
            return await self.host.send(source)
        line = source.removeprefix("%nbgate")
        return await self.host.conductor.handle(Incoming(source), lambda: self._commands.run(line))

    def start(self, source):
        self.begin(self._send(source))

    def begin(self, work):
        self._task = self._runner.get_loop().create_task(work)

    def finish(self):
        self.until(self._task.done)
        return self._task.result()

    def run(self, source):
        self.start(source)
        return self.finish()

    def approve_each(self, cells):
        """Run these cells, and click Approve where one waits. Returns the last one's error."""
        for source in (one for one in cells if not isinstance(one, books.Prose)):
            self.start(source)
            while not self._task.done():
                if self.until(lambda: self._task.done() or "Approve" in self.buttons) and "Approve" in self.buttons:
                    self.click("Approve")
        return self.finish()

    def until(self, condition):
        async def wait():
            async with asyncio.timeout(60):
                while not (result := condition()):
                    await asyncio.sleep(0.002)
            return result

        return self._runner.run(wait())

    def answer(self, source):
        """Run a command, and return what it shows."""
        assert (failed := self.run(source)) is None, failed.output
        return " ".join(word for one in self.host.display.cells[-1] for word in one["data"]["text/plain"].split())

    def refusal(self, source):
        return self.run(source).output["evalue"]

    def widgets(self, kind):
        def walk(one):
            yield one
            for child in getattr(one, "children", ()):
                yield from walk(child)

        return [one for view in self.views for one in walk(view) if type(one).__name__ == kind]

    @property
    def buttons(self):
        return [one.description for one in self.widgets("Button") if not one.disabled]

    @property
    def text(self):
        return html.unescape(re.sub("<style>[^<]*|<[^>]*>", "", " ".join(one.value for one in self.widgets("HTML"))))

    def sees(self, text):
        return self.until(lambda: text in self.text)

    def click(self, label, reason="", times=1):
        self.until(lambda: any(label in one for one in self.buttons))
        button = [one for one in self.widgets("Button") if label in one.description and not one.disabled][-1]
        if reason:
            self.widgets("Text")[-1].value = reason
        for _ in range(times):
            button.click()
