"""`make bench`. Exits 1 if a bar is missed."""

import contextlib
import itertools
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from benchmarks import frames, history
from benchmarks.measuring import Cost, Row, cost_of, in_turns
from benchmarks.workloads import Workload
from support import books
from support.world import World

ROOT = Path(__file__).parents[1]
NewWorld = Callable[[], World]
_READ_ALL = """import sys, pathlib, nbformat
for path in pathlib.Path(sys.argv[1]).iterdir():
    nbformat.read(path, 4)"""


def python_steps(new: NewWorld, repeats: int) -> Iterator[Row]:
    few, many, most = (Workload(new(), steps) for steps in (10, 100, 1000))
    ours, peer, lean = in_turns(repeats, few.nbgate, few.papermill, few.lean_papermill)
    yield Row("10 Python steps", ours, "papermill", peer, 1.0)
    yield Row("The same", ours, "papermill, less one import", lean, None)
    ours, peer, long = in_turns(min(repeats, 3), many.nbgate, many.papermill, most.nbgate)
    yield Row("100 Python steps", ours, "papermill", peer, 0.4)
    yield Row("1,000 Python steps", long, "100 steps", ours, 11, ("under 400 MB", long.megabytes < 400))


def shell_steps(new: NewWorld, repeats: int) -> Iterator[Row]:
    work = Workload(new(), 20, shell=True)
    ansible = shutil.which("ansible-playbook", path=work.world.env["PATH"])
    if ansible is None:
        raise SystemExit("ansible-playbook is not installed. Use `make bench`, which installs it.")
    ours, papermill, playbook = in_turns(
        min(repeats, 3), work.nbgate, work.papermill, lambda: work.ansible(ansible, sys.executable)
    )
    yield Row("20 shell steps", ours, "papermill", papermill, 0.4)
    yield Row("20 shell steps", ours, "ansible-playbook", playbook, 0.2)


def commands(new: NewWorld, repeats: int) -> Iterator[Row]:
    work = Workload(new(), 10, shell=True)
    world = work.world
    work.nbgate()
    books.save(world.folder / "one.ipynb", ["1"])

    def timed(*command: object) -> Callable[[], Cost]:
        return lambda: cost_of(world.start(*command))

    def pending() -> Cost:
        work.plan()
        return timed("nbgate", "pending")()

    def approve() -> Cost:
        request = world.request().id
        cost = timed("nbgate", "approve", request, "--yes")()
        world.decide("revoked", request)
        return cost

    ours = {"pending": pending, "approve": approve, "verify": timed("nbgate", "verify", "out.ipynb")}
    ours["lint"] = timed("nbgate", "lint", world.runbook.name)
    peer, *costs = in_turns(repeats, timed("papermill", "one.ipynb", "one-out.ipynb"), *ours.values())
    for name, cost in zip(ours, costs, strict=True):
        yield Row(f"`{name}`", cost, "papermill, one cell", peer, 0.3)


def records(new: NewWorld, repeats: int) -> Iterator[Row]:
    world = (work := Workload(new(), 3)).world
    work.nbgate()
    few, many = (history.records(world, world.folder / "out.ipynb", count) for count in (1_000, 10_000))
    names = ("verify", "register")

    def over(name: str, folder: Path) -> Callable[[], Cost]:
        return lambda: cost_of(world.start("nbgate", name, folder))

    reading = (sys.executable, "-c", _READ_ALL, many)
    peer, *costs = in_turns(
        min(repeats, 3), lambda: cost_of(world.start(*reading)), *(over(n, f) for f in (many, few) for n in names)
    )
    for name, ours, small in zip(names, costs[:2], costs[2:], strict=True):
        growth = (ours.megabytes - small.megabytes) * 1024 / 9_000
        flat = (f"under 2 kB more a record ({growth:.1f})", growth < 2)
        yield Row(f"`{name}`, 10,000 records", ours, "`nbformat.read`", peer, 1.0, flat)


def ledger(new: NewWorld, repeats: int) -> Iterator[Row]:
    seed = Workload(new(), 1)
    seed.nbgate()
    history.pad_ledger(seed.world, 100_000)
    old = Workload(seed.world, 10)
    ours, peer = in_turns(repeats, old.nbgate, lambda: Workload(new(), 10).nbgate())
    yield Row("10 steps after 100,000 runs", ours, "an empty ledger", peer, 1.1)


def dataframes(new: NewWorld, repeats: int) -> Iterator[Row]:
    world = new()
    snapshot = "%%snapshot table\ntable(Path('changed').exists())"
    step = books.step("Path('changed').touch()", "--changes table", "assert Path('changed').exists()")
    world.save([*books.head(), frames.MAKE, snapshot, *step])
    done = world.apply()
    size = Path(done.json["notebook"]).stat().st_size

    def side(name: str) -> Callable[[], Cost]:
        return lambda: cost_of(world.start(sys.executable, "-m", "benchmarks.frames", name, cwd=ROOT))

    ours, peer = in_turns(repeats, side("nbgate"), side("pandas"))
    small = (f"notebook under 1 MB ({size // 1000} kB)", done.code == 0 and size < 10**6)
    yield Row("Diff of 1,000,000 rows", ours, "`DataFrame.compare`", peer, 3, small)
    ours, peer = in_turns(repeats, *frames.in_this_process())
    yield Row("The same, without imports and making the frames", ours, "`DataFrame.compare`", peer, None)


def clicks(new: NewWorld, repeats: int) -> Iterator[Row]:
    from benchmarks.clicking import click_and_empty_cell

    ours, peer = click_and_empty_cell(new(), 3 * repeats)
    yield Row("Click to the step's start", ours, "an empty cell", peer, 3)


CASES = {case.__name__: case for case in (python_steps, shell_steps, commands, records, ledger, dataframes, clicks)}


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--repeats", default=5, type=click.IntRange(1), help="Of each side. The long cases stop at 3.")
def main(cases: tuple[str, ...], repeats: int) -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed nbgate is compiled, as its peers are.
    click.echo(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n\n{Row.HEADER}")
    met = True
    for name in cases or CASES:
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch, contextlib.ExitStack() as stack:
            folders = (Path(scratch, str(number)) for number in itertools.count())

            def new(folders: Iterator[Path] = folders, stack: contextlib.ExitStack = stack) -> World:
                (folder := next(folders)).mkdir()
                return stack.enter_context(contextlib.closing(World(folder)))

            for row in CASES[name](new, repeats):
                click.echo(row)
                met &= row.met
    sys.exit(not met)


if __name__ == "__main__":
    main()
