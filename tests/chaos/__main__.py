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
    parser.add_argument("--runs", type=_positive, default=500, help="how many killed runs (default: 500)")
    parser.add_argument("--seed", type=int, default=1, help="what the cases are drawn from (default: 1)")
    # A case spends part of its time waiting for processes to end.
    parser.add_argument("--jobs", type=_positive, default=(os.cpu_count() or 1) + 1, help="cases side by side")
    parser.add_argument("--first", type=int, default=0, metavar="N", help="the first case's number (default: 0)")
    parser.add_argument("--case", type=int, metavar="N", help="play only this case")
    options = parser.parse_args(arguments)
    if sys.platform != "linux":
        parser.error("it needs Linux, to find the processes that a killed run leaves behind")
    compileall.compile_dir(nbgate.__path__[0], quiet=2)  # Else PYTHONDONTWRITEBYTECODE has each process do it.
    first, wanted = (options.first, options.runs) if options.case is None else (options.case, 1)
    most, start = 2 * wanted if options.case is None else 1, time.monotonic()
    kills, ways, cpu, failed, done, killed = Counter(), Counter(), 0, 0, 0, 0
    shared = most > 1 or cases.draw(options.seed, first).ledger == "postgresql"
    with contextlib.closing(Postgres()) if shared else contextlib.nullcontext() as postgres:
        # A run that ended before its kill was due does not count, and another case takes its place.
        while numbers := range(first + done, first + min(done + wanted - killed, most)):
            for result in workers.results([cases.draw(options.seed, n) for n in numbers], options.jobs, postgres):
                attempts = result.facts.attempts if result.facts else []
                kills.update((one.landed, one.victim, result.case.ledger) for one in attempts if one.landed)
                ways.update(one.command for one in attempts[1:])
                cpu, failed, done = cpu + result.cpu, failed + bool(result.violations), done + 1
                killed += any(one.landed in PLACES for one in attempts)
                if result.violations:
                    _complain(result, options.seed)
                if done % 25 == 0:
                    print(f"{killed} of {wanted}", file=sys.stderr, flush=True)
    _summarise(kills, ways)
    print(f"{time.monotonic() - start:.0f} s with {options.jobs} jobs; {cpu / done:.1f} CPU seconds a case.")
    print(f"Seed {options.seed}: {done} cases, {killed} of them killed, {failed} with a violation.")
    return int(bool(failed) or killed < wanted)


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
