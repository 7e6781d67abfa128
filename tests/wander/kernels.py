"""Real kernels that start in a tenth of a second, since they are forked from a process that has done their imports."""

import contextlib
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading

import zmq
from jupyter_client.blocking import BlockingKernelClient
from jupyter_client.connect import write_connection_file

from support import kinds

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "ipykernel.kernelapp", "nbgate.kernel.extension", "psutil", "traitlets"])


def _end_with_the_tests():
    multiprocessing.parent_process().join()
    os.killpg(0, signal.SIGKILL)


def _serve(connection, folder, environment, log):
    from ipykernel.kernelapp import IPKernelApp

    os.setsid()
    threading.Thread(target=_end_with_the_tests, daemon=True).start()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    sys.argv = ["ipykernel"]
    IPKernelApp.launch_instance(["-f", connection, "--HistoryManager.hist_file=:memory:"])


class Kernel:
    """A kernel as Jupyter's server starts it for the world's runbook, and a client of it."""

    def __init__(self, world):
        kinds.starting("kernel")
        self._sockets = tempfile.mkdtemp(prefix="k")
        connection, _ = write_connection_file(f"{self._sockets}/c", transport="ipc", ip=f"{self._sockets}/k", key=b"k")
        environment = world.env | {"JPY_SESSION_NAME": str(world.runbook), "JPY_PARENT_PID": "0"}
        self._process = _FORKS.Process(
            target=_serve, args=(connection, world.folder, environment, world.root / "kernel.log"), daemon=True
        )
        self._process.start()
        self.client = BlockingKernelClient(connection_file=connection)
        self.client.load_connection_file()
        self.client.context.setsockopt(zmq.RECONNECT_IVL, 10)  # The sockets are not there yet.
        self.client.start_channels(hb=False, stdin=False, control=False)

    @property
    def is_alive(self):
        return self._process.is_alive()

    def interrupt(self):
        os.killpg(self._process.pid, signal.SIGINT)

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()
        self._process.close()
        self.client.stop_channels()
        shutil.rmtree(self._sockets, ignore_errors=True)
