"""An interrupt ends a cell's code wherever it lands."""

import asyncio
import signal
import time

from nbgate.execution.interrupts import Interrupts


def test_a_signal_that_lands_in_a_finalizer_still_ends_the_cell():
    reached = []

    class Finalized:  # As a Popen is, after every shell line.
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    async def body():
        try:
            Finalized()
            time.sleep(10)
            reached.append("the end")
        finally:
            reached.append(f"clean-up, with a timeout: {signal.getitimer(signal.ITIMER_REAL)[0] > 60}")

    async def run():
        interrupts = Interrupts()
        with interrupts.handled():
            return await interrupts.run(body, 600)

    assert isinstance(asyncio.run(run()), KeyboardInterrupt)
    assert reached == ["clean-up, with a timeout: True"]
