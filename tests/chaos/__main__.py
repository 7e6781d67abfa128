"""Kill runs at random moments, resume them or roll them back, and check what is left."""

import argparse
import compileall
import contextlib
import os
import sys
import time
from collections import Counter

import nbgate
from chaos import cases, workers
from support.team import Postgres

PLACES = (
    "start-up",
    "before the first step",
    "in a step",
    "in a verification",
    "between steps",
    "closing",
    "sealing and delivery",
)


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m chaos", description=__doc__)
    parser.add_argument("--runs", type=_positive, default=500, help="how many cases (default: 500)")
    parser.add_argument("--seed", type=int, default=1, help="what the cases are drawn from (default: 1)")
    # A case spends part of its time waiting for processes to end.
    parser.add_argument("--jobs", type=_positive, default=(os.cpu_count() or 1) + 1, help="cases side by side")
    parser.add_argument("--case", type=int, metavar="N", help="play only this case")
    options = parser.parse_args(arguments)
    if sys.platform != "linux":
        parser.error("it needs Linux, to find the processes that a killed run leaves behind")
    compileall.compile_dir(nbgate.__path__[0], quiet=2)  # Else PYTHONDONTWRITEBYTECODE has each process do it.
    numbers = range(options.runs) if options.case is None else [options.case]
    drawn, start = [cases.draw(options.seed, number) for number in numbers], time.monotonic()
    kills, ways, cpu, failed = Counter(), Counter(), 0, 0
    shared = any(case.ledger == "postgresql" for case in drawn)
    with contextlib.closing(Postgres()) if shared else contextlib.nullcontext() as postgres:
        for done, result in enumerate(workers.results(drawn, options.jobs, postgres), 1):
            attempts = result.facts.attempts if result.facts else []
            kills.update((one.landed, one.victim, result.case.ledger) for one in attempts if one.landed)
            ways.update(one.command for one in attempts[1:])
            cpu, failed = cpu + result.cpu, failed + bool(result.violations)
            if result.violations:
                _complain(result, options.seed)
            if done % 25 == 0:
                print(f"{done} of {len(drawn)}", file=sys.stderr, flush=True)
    _summarise(kills, ways)
    print(f"{time.monotonic() - start:.0f} s with {options.jobs} jobs; {cpu / len(drawn):.1f} CPU seconds a case.")
    print(f"Seed {options.seed}: {len(drawn)} cases, {failed} with a violation.")
    return int(bool(failed))


def _positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def _complain(result, seed):
    print(f"VIOLATION in {result.case}", *(f"  {rule}: {text}" for rule, text in result.violations), sep="\n")
    print(
        f"  Kept in {result.folder}. Replay: make kills CHAOS='--seed {seed} --case {result.case.number}'", flush=True
    )


def _summarise(kills, ways):
    columns = [(victim, ledger) for victim in ("kernel", "runner") for ledger in ("sqlite", "postgresql")]
    print(f"{'Where the kills landed':24}", *(f"{' '.join(column):>18}" for column in columns))
    for place in PLACES:
        print(f"{place:24}", *(f"{kills[place, *column]:18}" for column in columns))
    late = sum(count for (place, _, _), count in kills.items() if place not in PLACES)
    print(f"{kills.total() - late} kills; {late} more came after the process had ended.")
    print(f"Then {ways['resume']} resumes, {ways['rollback']} rollbacks and {ways['run']} fresh starts.")


if __name__ == "__main__":
    sys.exit(main())
