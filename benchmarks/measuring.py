"""Whole-process wall time and peak memory, taken in turns so that a noisy moment hits both sides."""

import contextlib
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

import psutil

_SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float = 0


def _resident(process: psutil.Process) -> int:
    total = 0
    with contextlib.suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += member.memory_info().rss
    return total


def cost_of(process: "subprocess.Popen[str]") -> Cost:
    """Of a process that has just been started. Memory is summed over it and its descendants."""
    start, peak, ended, watched = time.perf_counter(), 0, threading.Event(), psutil.Process(process.pid)

    def sample() -> None:
        nonlocal peak
        while not ended.wait(_SAMPLE_SECONDS):
            peak = max(peak, _resident(watched))

    threading.Thread(target=sample, daemon=True).start()
    out, err = process.communicate()
    seconds = time.perf_counter() - start
    ended.set()
    if process.returncode:
        raise SystemExit(f"{process.args!r} exited {process.returncode}:\n{out[-2000:]}{err[-2000:]}")
    return Cost(seconds, peak / 2**20)


def median(costs: Sequence[Cost]) -> Cost:
    """The median time, and the highest peak."""
    return Cost(statistics.median(c.seconds for c in costs), max(c.megabytes for c in costs))


def in_turns(repeats: int, *contenders: Callable[[], Cost]) -> list[Cost]:
    rounds = [[contender() for contender in contenders] for _ in range(repeats)]
    return [median(costs) for costs in zip(*rounds, strict=True)]


@dataclass(frozen=True)
class Row:
    work: str
    ours: Cost
    peer_name: str
    peer: Cost
    bar: float | None  # None for a row that only informs.
    also: tuple[str, bool] = ("", True)  # A second condition, and whether it holds.

    HEADER = "| Work | nbgate | Against | Time ratio | Memory ratio | Bar | |\n|---|---|---|---|---|---|---|"

    @property
    def met(self) -> bool:
        return (self.bar is None or self.ours.seconds <= self.bar * self.peer.seconds) and self.also[1]

    def __str__(self) -> str:
        def said(cost: Cost) -> str:
            return (
                f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" if cost.megabytes else f"{cost.seconds * 1000:.0f} ms"
            )

        ratios = [
            f"{ours / peer:.2f}" if peer else ""
            for ours, peer in zip(astuple(self.ours), astuple(self.peer), strict=True)
        ]
        bar = "; ".join(filter(None, [f"{self.bar:g}" if self.bar else "", self.also[0]]))
        verdict = "" if not bar else "met" if self.met else "**missed**"
        cells = (self.work, said(self.ours), f"{self.peer_name}: {said(self.peer)}", *ratios, bar, verdict)
        return f"| {' | '.join(cells)} |"
