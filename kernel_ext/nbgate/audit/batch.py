"""One job over many files, on all cores, with the results in order and only a few in memory."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_CHUNK = 32
_MOST_WORKERS = 8
_job: Callable[[Any], Any]  # In a worker.


def each(job: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`job` and its results must pickle. A few items are not worth another process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, _MOST_WORKERS, len(items) // _CHUNK)
    if workers < 2:
        yield from map(job, items)
        return
    from concurrent.futures import Future, ProcessPoolExecutor

    try:
        pool = ProcessPoolExecutor(workers, initializer=_adopt, initargs=(job,))
    except (OSError, NotImplementedError):  # A sandbox may have no semaphores.
        yield from map(job, items)
        return
    under_way: deque[Future[list[Result]]] = deque()
    try:
        for start in range(0, len(items), _CHUNK):
            under_way.append(pool.submit(_work, items[start : start + _CHUNK]))
            if len(under_way) > 2 * workers:
                yield from under_way.popleft().result()
        while under_way:
            yield from under_way.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _adopt(job: Callable[[Any], Any]) -> None:
    import multiprocessing
    import threading

    def end_with_the_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    global _job
    _job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    threading.Thread(target=end_with_the_parent, daemon=True).start()


def _work(items: Sequence[Any]) -> list[Any]:
    return [_job(item) for item in items]
