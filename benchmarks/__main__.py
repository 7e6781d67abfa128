"""`make bench`. Exits 1 if a bar is missed."""

import itertools
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import click

from benchmarks import frames, history
from benchmarks.measuring import Cost, Row, in_turns
from benchmarks.workloads import LEAN_PAPERMILL, SignedWorld, Workload
from support import books, newest
from support.world import BIN

ROOT = Path(__file__).parents[1]
NewWorld = Callable[..., SignedWorld]
LEAN = "papermill, less one import"
_READ_ALL = """import sys, pathlib, nbformat
for path in pathlib.Path(sys.argv[1]).iterdir():
    nbformat.read(path, 4)"""


def python_steps(new: NewWorld, repeats: int) -> Iterator[Row]:
    few, many, most = (Workload(new(), steps) for steps in (10, 100, 1000))
    ours, peer, lean = in_turns(repeats, few.nbgate, few.papermill, few.lean_papermill)
    yield Row("10 Python steps", ours, "papermill", peer, 1.0)
    yield Row("The same", ours, LEAN, lean, None)
    ours, peer, long = in_turns(min(repeats, 3), many.nbgate, many.papermill, most.nbgate)
    yield Row("100 Python steps", ours, "papermill", peer, 0.4)
    yield Row("1,000 Python steps", long, "100 steps", ours, 11, ("under 400 MB", long.megabytes < 400))


def shell_steps(new: NewWorld, repeats: int) -> Iterator[Row]:
    work = Workload(new(), 20, shell=True)
    ours, peer, lean, playbook = in_turns(
        min(repeats, 3), work.nbgate, work.papermill, work.lean_papermill, work.ansible
    )
    yield Row("20 shell steps", ours, "papermill", peer, 0.4)
    yield Row("The same", ours, LEAN, lean, None)
    yield Row("20 shell steps", ours, "ansible-playbook", playbook, 0.2)


def commands(new: NewWorld, repeats: int) -> Iterator[Row]:
    work = Workload(new(), 10, shell=True)
    world = work.world
    work.nbgate()
    books.save(world.folder / "one.ipynb", ["1"])

    def pending() -> Cost:
        work.plan()
        return world.timed("nbgate", "pending")()

    def approve() -> Cost:
        request = world.request().id
        cost = world.timed(*world.approving(request))()
        world.decide("revoked", request)
        return cost

    ours = {"pending": pending, "approve": approve, "verify": world.timed("nbgate", "verify", "out.ipynb")}
    ours["lint"] = world.timed("nbgate", "lint", world.runbook.name)
    peers = (world.timed(*command, "one.ipynb", "one-out.ipynb") for command in (["papermill"], LEAN_PAPERMILL))
    peer, lean, *costs = in_turns(repeats, *peers, *ours.values())
    for name, cost in zip(ours, costs, strict=True):
        yield Row(f"`{name}`", cost, "papermill, one cell", peer, 0.3)
    yield Row("The slowest of those four", max(costs, key=lambda cost: cost.seconds), LEAN, lean, None)


def records(new: NewWorld, repeats: int) -> Iterator[Row]:
    world = (work := Workload(new(), 3)).world
    work.nbgate()
    few, many = (history.records(world, world.folder / "out.ipynb", count) for count in (1_000, 10_000))
    names = ("verify", "register")

    sides = [world.timed("nbgate", name, folder) for folder in (many, few) for name in names]
    peer, *costs = in_turns(min(repeats, 3), world.timed(sys.executable, "-c", _READ_ALL, many), *sides)
    for name, ours, small in zip(names, costs[:2], costs[2:], strict=True):
        growth = (ours.megabytes - small.megabytes) * 1024 / 9_000
        flat = (f"under 2 kB more a record ({growth:.1f})", growth < 2)
        yield Row(f"`{name}`, 10,000 records", ours, "`nbformat.read`", peer, 1.0, flat)
    if shutil.which("taskset"):
        core = min(os.sched_getaffinity(0))
        (ours,) = in_turns(min(repeats, 3), world.timed("taskset", "-c", core, "nbgate", "verify", many))
        yield Row("`verify` on one core", ours, "`nbformat.read`", peer, None)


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
    world.save([*newest.HEAD, frames.MAKE, snapshot, *step])
    done = world.apply()
    size = Path(done.json["notebook"]).stat().st_size

    sides = (world.timed(sys.executable, "-m", "benchmarks.frames", name, cwd=ROOT) for name in ("nbgate", "pandas"))
    ours, peer = in_turns(repeats, *sides)
    small = (f"notebook under 1 MB ({size // 1000} kB)", done.code == 0 and size < 10**6)
    yield Row("Diff of 1,000,000 rows", ours, "`DataFrame.compare`", peer, 3, small)
    ours, peer = in_turns(repeats, *frames.in_this_process())
    yield Row("The same, without imports and making the frames", ours, "`DataFrame.compare`", peer, None)


def clicks(new: NewWorld, repeats: int) -> Iterator[Row]:
    from benchmarks.clicking import click_and_empty_cell

    ours, peer = click_and_empty_cell(new("[[rule]]\nself_approval = true\n"), 3 * repeats)
    yield Row("Click to the step's start", ours, "an empty cell", peer, 3)


CASES = {case.__name__: case for case in (python_steps, shell_steps, commands, records, ledger, dataframes, clicks)}
NEEDS = {"shell_steps": ("ansible-playbook",), "clicks": ("chromium",)}


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--repeats", default=5, type=click.IntRange(1), help="Of each side. The long cases stop at 3.")
def main(cases: tuple[str, ...], repeats: int) -> None:
    for program in ("ssh-keygen", *(program for name in cases or CASES for program in NEEDS.get(name, ()))):
        if not shutil.which(program, path=f"{BIN}{os.pathsep}{os.environ['PATH']}"):
            raise click.ClickException(f"{program} is not installed. docs/speed.md says what the benchmarks need.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed nbgate is compiled, as its peers are.
    click.echo(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n\n{Row.HEADER}")
    met = True
    for name in cases or CASES:
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch, ExitStack() as stack:
            folders = (Path(scratch, str(number)) for number in itertools.count())

            def new(policy: str = "", folders: Iterator[Path] = folders, stack: ExitStack = stack) -> SignedWorld:
                (folder := next(folders)).mkdir()
                return stack.enter_context(closing(SignedWorld(folder, policy)))

            for row in CASES[name](new, repeats):
                click.echo(row)
                met &= row.met
    sys.exit(not met)


if __name__ == "__main__":
    main()
