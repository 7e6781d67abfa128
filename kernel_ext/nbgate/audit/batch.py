"""One job over many files, on all cores, with the results in order and only a few in memory."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_CHUNK_SIZE = 32
_MOST_WORKERS = 8
_job: Callable[[Any], Any]  # Set in each worker process.


def each(job: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `job(item)` for each item, in order, using worker processes if there are enough items.

    `job` and its results must be picklable.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, _MOST_WORKERS, len(items) // _CHUNK_SIZE)
    if workers < 2:
        yield from map(job, items)
        return
    from concurrent.futures import Future, ProcessPoolExecutor

    try:
        pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(job,))
    except (OSError, NotImplementedError):  # A sandbox may have no semaphores.
        yield from map(job, items)
        return
    pending: deque[Future[list[Result]]] = deque()
    try:
        for start in range(0, len(items), _CHUNK_SIZE):
            pending.append(pool.submit(_run_chunk, items[start : start + _CHUNK_SIZE]))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(job: Callable[[Any], Any]) -> None:
    """Set up a worker process: keep the job, ignore Ctrl-C, and exit when the parent does."""
    import multiprocessing
    import threading

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    global _job
    _job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _run_chunk(items: Sequence[Any]) -> list[Any]:
    return [_job(item) for item in items]
