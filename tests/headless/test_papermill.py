import pytest

from support import books
from support.books import ONE_STEP, TWO_STEPS

pytestmark = pytest.mark.kernel

ENGINE = ("papermill", "--engine", "nbgate", "tune.ipynb")


def test_the_engine_is_nbgate_run(world):
    world.save(TWO_STEPS)
    command = (*ENGINE, "out.ipynb", "-p", "workers", "6")
    asked = world.call(*command)
    assert (asked.code, f"-o {world.folder / 'out.ipynb'}" in asked.err) == (10, True)
    assert not (world.folder / "out.ipynb").exists()
    assert world.effects == []
    assert world.run("-p", "workers", "6").json["request"] == world.approve()
    assert world.call(*command).code == 0
    assert world.app["workers"] == 6
    assert world.cli("verify", "out.ipynb", "--require-done").code == 0


def test_the_engine_hands_papermill_the_record_for_an_output_that_is_no_file(world):
    world.save(ONE_STEP)
    world.approve(world.run().json["request"])
    done = world.call(*ENGINE, "-")
    (world.folder / "printed.ipynb").write_text(done.out)
    assert (done.code, world.cli("verify", "printed.ipynb", "--require-done").code) == (0, 0)


def test_the_engine_writes_a_failed_run_without_papermills_cells(world):
    world.save([*books.head(), *books.step("import sys\nsys.exit(0)")])
    world.approve(world.run().json["request"])
    command = ("papermill", "--engine", "nbgate", "work/tune.ipynb", "out.ipynb", "--cwd", "work")
    assert world.call(*command, cwd=world.root).code == 13
    assert "papermill-error-cell" not in (world.root / "out.ipynb").read_text()
    assert world.verify(world.root / "out.ipynb").verdict == "authentic"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["out.ipynb", "-p", "label", "007"], "-r label"),
        (["out.ipynb", "-p", "wrokers", "4"], "Did you mean workers?"),
        (["tune.ipynb"], "the runbook itself"),
    ],
)
def test_the_engine_refuses_bad_input(world, arguments, cause):
    before = world.save(ONE_STEP).read_bytes()
    done = world.call(*ENGINE, *arguments)
    assert (done.code, world.effects, world.runbook.read_bytes()) == (2, [], before)
    assert cause in done.err


@pytest.mark.parametrize(
    "command",
    [
        ("papermill", "tune.ipynb", "out.ipynb", "-p", "workers", "8"),
        ("jupyter", "execute", "tune.ipynb", "--output=out"),
    ],
    ids=["papermill", "jupyter execute"],
)
def test_other_runners_are_gated_too(world, command):
    world.save(TWO_STEPS)
    unapproved = world.call(*command)
    assert unapproved.code != 0
    assert f"nbgate approve {world.pending()[0].id}" in unapproved.err
    assert world.effects == []
    if command[0] == "papermill":
        assert world.verify(world.folder / "out.ipynb").differences == []
    world.approve()
    assert world.call(*command).code == 0
    assert world.effects == ["first", "second"]
    assert world.verify(world.folder / "out.ipynb").differences == []


def test_plain_papermill_cannot_inject_an_undeclared_name(world):
    world.save([source for source in ONE_STEP[:6] if source != books.PARAMETERS] + books.step("write('only', {})"))
    done = world.call("papermill", "tune.ipynb", "out.ipynb", "-p", "write", "4")
    assert "There is no parameter write" in done.err
    assert (world.effects, world.pending()) == ([], [])


def test_the_engine_from_python_as_airflow_calls_it(world):
    world.save(ONE_STEP)
    call = (
        "execute_notebook('tune.ipynb', 'out.ipynb', {'workers': 4}, engine_name='nbgate', ticket='CHG-2', wait='2m')"
    )
    process = world.start("python", "-c", f"from papermill import execute_notebook; {call}")
    world.approve()
    assert (world.finish(process).code, world.app["workers"]) == (0, 4)
    assert world.verify(world.folder / "out.ipynb").run.brief.ticket == "CHG-2"


def test_plain_papermill_fails_when_the_close_is_not_done(world):
    world.save([*books.head(), "%%health low\nassert read()['workers'] < 5", *books.FIRST])
    world.approve(world.run().json["request"])
    assert world.call("papermill", "tune.ipynb", "out.ipynb").code != 0
    assert world.verify(world.folder / "out.ipynb").predicate.status == "BLOCKED"
