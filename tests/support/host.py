"""The engine's three ports in the test's own process: plain Python, a list of outputs, and a script."""

import asyncio
import atexit
import contextlib
import functools
import io
import os
import tempfile
import threading

from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import Header, magic_of, split_header
from nbgate.engine.conductor import Conductor
from nbgate.engine.outside import Incoming
from nbgate.engine.ports import Controls, Ports
from nbgate.execution.evaluator import Evaluator
from nbgate.execution.interrupts import Interrupts
from nbgate.execution.page import Page
from nbgate.files import to_python
from nbgate.views.outputs import card_output
from nbgate_widgets.card import Card

_COMPILED, _ANALYSED, _TREES = {}, {}, {}  # For all runs in this process, since most of their cells are the same.
_NAMES = {1: "stdout", 2: "stderr"}


@functools.cache
def _spool(number):
    """Where child processes write. Nobody watches here, so it takes no pipe and no thread to show it live."""
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    atexit.register(file.close)
    return file


class ListDisplay:
    frontend = ""

    def __init__(self, masker, feed=None):
        self._masker, self._feed, self._lock = masker, feed, threading.RLock()
        self._page = self._new_page()
        self.cells, self.report = [], None  # Each finished cell's outputs; the closing report.

    def _new_page(self):
        return Page(lambda _kind, _content: None, lambda _: "", self._masker, self._feed)

    @contextlib.contextmanager
    def collecting(self, *, hidden):
        with (
            self._page.collecting(hidden=hidden) as collected,
            contextlib.redirect_stdout(_Stream(self, "stdout")),
            contextlib.redirect_stderr(_Stream(self, "stderr")),
        ):
            saved = {number: os.dup(number) for number in _NAMES}
            for number in _NAMES:
                os.dup2(_spool(number).fileno(), number)
            try:
                yield collected
            finally:
                self.drain()
                for number, descriptor in saved.items():
                    os.dup2(descriptor, number)
                    os.close(descriptor)

    def drain(self):
        for number, name in _NAMES.items():
            if (spool := _spool(number)).tell():
                spool.seek(0)
                self.write(spool.read().decode(errors="replace"), name)
                spool.seek(0)
                spool.truncate()

    def write(self, text, name="stdout"):
        with self._lock:
            self._page.write(name, text)

    def announce(self, source):
        if self._feed:
            self._page.end_lines()
            self._feed.begin(source)

    def relay(self, kind, content):
        self._page.relay(kind, content)

    def show(self, what):
        return self._page.show(card_output(what) if isinstance(what, Card) else what)

    def update(self, display_id, what):
        self._page.update(display_id, card_output(what) if isinstance(what, Card) else what)

    def elapsed(self, title, detail=str):
        return contextlib.nullcontext()

    def share_timers(self, share, on_tick=None):
        """There are no timers. A test may play one."""
        self.on_tick = on_tick or (lambda: None)

    def take_outputs(self):
        page, self._page = self._page, self._new_page()
        page.flush()
        self.cells.append(page.outputs)
        return page.outputs

    def show_report(self, display_id, output, *, new):
        self.report = output


class _Stream(io.TextIOBase):
    def __init__(self, display, name):
        self._display, self._name = display, name

    def write(self, text):
        self._display.write(text, self._name)
        return len(text)


class PlainEvaluator(Evaluator):
    """Plain Python, and `!` lines. It borrows IPython's parser for those alone."""

    to_python = staticmethod(to_python)  # One function for all runs, so that they share what has been parsed.

    def __init__(self, display, interrupts, masker, before_body):
        super().__init__({"__name__": "__main__", "get_ipython": lambda: self}, display, interrupts, masker)
        self._compiled, self._analysed = _COMPILED, _ANALYSED
        self._before_body, self.system = before_body, self.shell.run_line

    def _compile(self, body):
        code, value = super()._compile(body)
        name = code.co_filename
        self.trees[name] = _TREES.setdefault(name, self.trees.get(name))
        return code, value

    def _file_name(self, source, body):
        return f"<cell {len(_TREES)}>"

    def getoutput(self, line):
        return self.shell.capture_line(line).splitlines()

    def _display(self, body, value):
        result = {"data": {"text/plain": repr(value)}, "metadata": {}, "execution_count": None}
        self._capture.relay("execute_result", result)

    async def run(self, body, header, **options):
        self._before_body(header)
        return await super().run(body, header, **options)


class ScriptedOperator:
    """`on_wait` is what the people do whenever the engine waits."""

    def __init__(self, on_wait, roll_back, attended):
        self._on_wait, self._roll_back, self.attended = on_wait, roll_back, attended
        self.interrupted = self.terminated = False
        self.offered, self.controls = [], None  # What has been offered, and the last request's buttons.

    def saved_page(self, opened_as):
        from nbgate.kernel import locate  # It needs IPython, and only a person at a page comes here.

        return locate.saved_page(opened_as)

    async def sleep(self, seconds):
        if not await self._on_wait():
            await asyncio.sleep(seconds)

    def offer_decision(self, journal, grant, context, set_size):
        self.offered.append(grant.id)
        self.controls = Controls({}, redraw=lambda _: None, close=lambda _: None)
        return self.controls

    def offer_attestation(self, journal, obligation, context):
        self.offered.append(obligation.id)
        return Controls({}, redraw=lambda _: None, close=lambda _: None)

    def offer_pause(self, journal):
        return Controls({}, redraw=lambda _: None, close=lambda _: None)

    def offer_ways_on(self, home, run, *, just_stopped=True):
        self.offered.append("ways on")

    async def roll_back_on_failure(self, home, run, context):
        self._roll_back(run.root)


class Host:
    """A conductor on those ports. `open_run` is awaited for the contract's cell."""

    def __init__(
        self, home, open_run, on_wait, *, roll_back=None, before_body=lambda _: None, attended=False, feed=None
    ):
        self._open_run, self._interrupts = open_run, Interrupts()
        self.display, self.operator = ListDisplay(home.masker, feed), ScriptedOperator(on_wait, roll_back, attended)
        evaluator = PlainEvaluator(self.display, self._interrupts, home.masker, before_body)
        self.conductor = Conductor(Ports(evaluator, self.display, self.operator), home)

    async def send(self, source):
        """Handle one cell, and return its error or None."""
        cell, self.operator.interrupted = Incoming(str(source), count=len(self.display.cells) + 1), False
        on_main_thread = threading.current_thread() is threading.main_thread()
        with self._interrupts.handled() if on_main_thread else contextlib.nullcontext():
            return await self.conductor.handle(cell, lambda: self._sort(cell))

    async def _sort(self, cell):
        conductor = self.conductor
        if magic_of(cell.source) == Role.RUNBOOK:
            await self._open_run(conductor)
        elif conductor.sequence and (planned := conductor.sequence.identify(cell.source, None)):
            await conductor.run_planned(planned)
        elif cell.source.startswith("%load_ext"):
            cell.planned = 0
        elif conductor.session:
            await conductor.run_unplanned(*split_header(cell.source))
        else:
            await conductor.run_unplanned(Header(Role.SETUP), cell.source)
