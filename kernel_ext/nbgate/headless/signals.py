"""What the runner does with the signals that it gets while a kernel runs."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Iterator

from nbgate.headless import kernels

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)  # The last is left alone under nohup.


class SignalForwarder:
    """Passes signals on as interrupts, so that the run ends its step and seals itself. The third kills the kernel."""

    def __init__(self) -> None:
        self._signals = 0

    @property
    def interrupted(self) -> bool:
        """Whether a signal has asked the run to end."""
        return self._signals > 0

    @contextlib.contextmanager
    def forwarding(self, kernel: kernels.Kernel) -> Iterator[None]:
        """Handle this process's signals on behalf of `kernel`. Call it in a running event loop."""
        loop, manager, tasks = asyncio.get_running_loop(), kernel.manager, []

        async def pass_on() -> None:
            with contextlib.suppress(RuntimeError):
                if self._signals < 3:
                    await manager.interrupt_kernel()
                else:
                    await manager.signal_kernel(signal.SIGKILL)

        def on_signal() -> None:
            self._signals += 1
            tasks.append(loop.create_task(pass_on()))

        main = threading.current_thread() is threading.main_thread()
        earlier = {number: signal.getsignal(number) for number in _ENDING if main}
        earlier = {number: old for number, old in earlier.items() if number != signal.SIGHUP or old != signal.SIG_IGN}
        for number in earlier:
            loop.add_signal_handler(number, on_signal)
        try:
            yield
        finally:
            for number, handler in earlier.items():
                loop.remove_signal_handler(number)
                signal.signal(number, handler)
