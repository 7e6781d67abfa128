import json

import pytest

from support import books


def refused(world, *arguments):
    before = {path: path.read_bytes() for path in world.folder.iterdir() if path.is_file()}
    done = world.cli(*arguments, "--json")
    assert (done.code, done.json["run"]) == (2, None)
    assert {path: path.read_bytes() for path in world.folder.iterdir() if path.is_file()} == before
    return done.json["reason"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("", "it is empty"),
        ('{"cells": [', "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ('{"nbformat": 3, "worksheets": []}', "format 3"),
        ('{"nbformat": 4, "cells": [{"cell_type": "code", "source": 7}]}', "cell 1 is malformed"),
        (json.dumps(books.document(books.ONE_STEP, kernelspec={"name": "ir", "language": "R"})), "R notebook"),
        (json.dumps(books.document(["print(1)"])), "no %%runbook"),
        pytest.param(
            json.dumps(books.document(books.ONE_STEP, kernelspec={"name": "gone"})),
            "no kernel named gone",
            marks=pytest.mark.kernel,
        ),
    ],
    ids=range(9),
)
def test_a_notebook_that_cannot_run(world, content, cause):
    if content is not None:
        world.runbook.write_text(content)
    assert cause in refused(world, "run", "tune.ipynb", "-o", "out.ipynb")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-p", "wrokers", "4"], "Did you mean workers?"),
        (["-p", "workers", "many"], "'many' is not a whole number"),
        (["-f", "missing.yaml"], "No such file"),
        (["-y", "workers: [1"], "malformed"),
        (["--wait", "30"], "not a duration"),
        (["--force"], "No such option"),
        (["-o", "tune.ipynb"], "the runbook itself"),
        (["-o", "link.ipynb"], "the runbook itself"),
        (["-o", "app.json/out.ipynb"], "not a writable folder"),
        (["--cwd", "nowhere"], "does not exist"),
    ],
)
def test_a_wrong_argument(world, arguments, cause):
    world.save(books.ONE_STEP)
    (world.folder / "link.ipynb").hardlink_to(world.runbook)
    assert cause in refused(world, "run", "tune.ipynb", *arguments)


@pytest.mark.parametrize("command", ["show", "approve", "reject", "revoke", "rollback", "status"])
def test_an_unknown_id(world, command):
    assert "There is no" in refused(world, command, "%")


def test_a_corrupt_ledger_refuses(world):
    world.save(books.ONE_STEP)
    world.home.path.mkdir()
    (world.home.path / "ledger.sqlite").write_text("not a database, " * 100)
    done = world.run()
    assert (done.code, world.effects) == (11, [])
    assert "cannot be used" in done.json["reason"]


def test_a_working_folder_that_is_gone_still_gets_its_json(world):
    gone = world.call("sh", "-c", "mkdir gone && cd gone && rmdir ../gone && exec nbgate status --json")
    assert (gone.code, gone.json["code"]) == (1, "fault")
