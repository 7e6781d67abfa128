"""Measures what eight waiting runs cost PostgreSQL, and how soon each notices its approval."""

import contextlib
import random
import tempfile
import time
from pathlib import Path

import psycopg

from support import books
from support.team import Postgres, use_ledger
from support.world import World, until

RUNS, SETTLING_SECONDS, SECONDS = 8, 15, 30


def waiting_run(world, address, name):
    use_ledger(world, address)
    world.save([cell.replace("id: tune", f"id: {name}") if "%%runbook" in cell else cell for cell in books.ONE_STEP])
    process = world.start("nbgate", "run", "tune.ipynb", "--wait", "10m")
    [grant] = until(lambda: [one for one in world.pending() if one.request.brief.runbook == name])
    return world, process, grant.id


def transactions(address):
    server, _, name = address.rpartition("/")
    with psycopg.connect(f"{server}/postgres") as connection:
        query = "SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = %s"
        return connection.execute(query, [name]).fetchone()[0]


def seconds_to_the_step(world, process, request):
    time.sleep(random.random())
    world.approve(request)
    approved = time.monotonic()
    until(lambda: world.effects)
    took = time.monotonic() - approved
    world.finish(process)
    return took


def main():
    with contextlib.ExitStack() as stack:
        address = stack.enter_context(contextlib.closing(Postgres())).database()
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(RUNS)]
        worlds = [stack.enter_context(contextlib.closing(World(folder))) for folder in folders]
        waiting = [waiting_run(world, address, f"tune{number}") for number, world in enumerate(worlds)]
        time.sleep(SETTLING_SECONDS)
        before = transactions(address)
        time.sleep(SECONDS)
        print(f"{(transactions(address) - before) / SECONDS:.0f} transactions a second")
        took = [seconds_to_the_step(*one) for one in waiting]
        print(f"From an approval to its step: mean {sum(took) / RUNS:.2f} s, longest {max(took):.2f} s")


if __name__ == "__main__":
    main()
