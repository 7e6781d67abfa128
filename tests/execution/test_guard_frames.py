"""The guard excuses housekeeping by the frames that lead to an event. It must look no further than the cell."""

import asyncio
import tempfile

from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import Header
from nbgate.core.values.masking import Masker
from nbgate.execution.guard import Forbidden
from nbgate.execution.interrupts import Interrupts
from support.host import ListDisplay, PlainEvaluator


def run_read_only(body):
    async def run():
        evaluator = PlainEvaluator(ListDisplay(Masker()), Interrupts(), Masker(), lambda _: None)
        return await evaluator.run(body, Header(Role.SETUP))

    return asyncio.run(run())


def test_nbgate_s_own_bash_and_watchdog_are_not_taken_for_the_cell_s():
    ran = run_read_only("!echo hello")
    assert (ran.error, ran.printed.text) == (None, "hello\n")


def test_a_housekeeping_module_that_called_the_evaluator_excuses_nothing(tmp_path):
    body = f"open({str(tmp_path / 'written')!r}, 'w')"
    ran = eval("run(body)", {"__name__": tempfile.__name__, "run": run_read_only, "body": body})
    assert (type(ran.error), list(tmp_path.iterdir())) == (Forbidden, [])
