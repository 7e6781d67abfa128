"""Single cells under the guard of a run, in the test's own process and with no lint before them."""

import asyncio

from nbgate.core.model.records import Role
from nbgate.core.runbook.contract import parse_contract
from nbgate.core.runbook.headers import Header
from nbgate.core.values.masking import Masker
from nbgate.execution.guard import Forbidden
from nbgate.execution.interrupts import Interrupts
from nbgate.rules import builtin_rules
from support import books
from support.host import ListDisplay, PlainEvaluator


class Cells:
    """One kernel's namespace. `read` and `step` return the value of a cell's last line, or raise its error."""

    def __init__(self, scratch, version=2):
        async def make():
            return PlainEvaluator(ListDisplay(Masker()), Interrupts(), Masker(), lambda _: None)

        self._loop = asyncio.new_event_loop()
        self.evaluator = self._loop.run_until_complete(make())
        self.names = self.evaluator.namespace
        self.names["scratch"] = scratch
        scratch.mkdir(exist_ok=True)
        self.open_run(version)

    def open_run(self, version):
        contract = parse_contract(books.head(version=version)[3].partition("\n")[2])
        self.evaluator.guard.configure(builtin_rules(), contract, self.names["scratch"])

    def close(self):
        self.open_run(1)
        self.read("None")
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()

    def between_cells(self, awaitable):
        return self._loop.run_until_complete(awaitable)

    def run(self, body, header):
        return self._loop.run_until_complete(self.evaluator.run(body, header))

    def read(self, body, header=Header(Role.OBSERVE)):  # noqa: B008
        ran = self.run(body, header)
        if ran.error:
            raise AssertionError(ran.message) from ran.error
        return ran.value

    def step(self, body):
        return self.read(body, Header(Role.STEP))

    def leave_open(self, body):
        """Leave a write uncommitted, as a cell with --read-only can and a step of version 2 cannot."""
        return self.read(body, Header(Role.OBSERVE, read_only="it is not committed"))

    def refused(self, body, role=Role.OBSERVE):
        """Return the message with which the cell was refused."""
        ran = self.run(body, Header(role))
        assert isinstance(ran.error, Forbidden), f"{body}: {ran.message or 'it ran'}"
        return ran.message
