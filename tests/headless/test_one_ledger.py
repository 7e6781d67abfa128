"""Every way to start a run finds the same policy and the same ledger."""

import re
import shlex
import shutil
from pathlib import Path
from unittest import mock

import pytest

from support import books
from support.beside import RUNBOOK, put_policy_beside
from support.frontend import Frontend

pytestmark = pytest.mark.kernel

PLAIN_PAPERMILL = ("papermill", RUNBOOK, "out.ipynb")
ENTRIES = {
    "nbgate run": ("nbgate", "run", RUNBOOK),
    "the engine": ("papermill", "--engine", "nbgate", RUNBOOK, "out.ipynb"),
    "plain papermill": PLAIN_PAPERMILL,
}


@pytest.fixture
def frozen(world):
    """The runbook's own ledger is frozen."""
    policy = put_policy_beside(world, books.ONE_STEP)
    assert world.cli("freeze", "--reason", "incident", cwd=policy.parent).code == 0
    return world


def nothing_happened(world):
    return world.effects == [] and not (world.home.path / "ledger.sqlite").exists()


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_freeze_beside_the_runbook_holds_from_the_parent_folder(frozen, entry):
    refused = frozen.call(*ENTRIES[entry])
    assert (refused.code != 0, "frozen all changes" in refused.text, nothing_happened(frozen)) == (True, True, True)


def test_a_copy_outside_the_policy_does_not_let_plain_papermill_past_it(frozen):
    shutil.copy(frozen.runbook, frozen.folder / "a-copy.ipynb")
    assert ("frozen all changes" in frozen.call(*PLAIN_PAPERMILL).text, nothing_happened(frozen)) == (True, True)


def test_it_holds_in_a_notebook_whose_kernel_started_in_the_parent_folder(frozen):
    kernel = Frontend(frozen)
    kernel.run_each(books.head())
    assert ("frozen all changes" in kernel.run(books.FIRST[0]).error, nothing_happened(frozen)) == (True, True)


def test_it_holds_for_the_run_copy_that_open_makes(frozen):
    with mock.patch("subprocess.Popen") as lab, mock.patch("signal.signal"):
        lab.return_value.__enter__.return_value.returncode = 0
        assert frozen.cli("open", RUNBOOK).code == 0
    frozen.runbook = next(frozen.folder.glob("*.run.ipynb"))
    assert frozen.run().json["code"] == "frozen"
    kernel = Frontend(frozen)
    kernel.run_each(books.head())
    refused = kernel.run(books.FIRST[0])
    assert ("frozen all changes" in refused.error, nothing_happened(frozen)) == (True, True)
    assert "nbgate unfreeze --config" in refused.text


@pytest.mark.parametrize("entry", ["the engine", "plain papermill"])
def test_the_approval_that_papermill_prints_works_where_it_was_printed(world, entry):
    put_policy_beside(world, books.ONE_STEP)
    approve = re.search(r"nbgate approve P-.*", world.call(*ENTRIES[entry]).err)[0]
    assert world.call(*shlex.split(approve), "--yes").code == 0
    assert (world.call(*ENTRIES[entry]).code, world.effects) == (0, ["first"])


def test_copies_under_different_policies_are_refused(world):
    put_policy_beside(world, books.ONE_STEP)
    shutil.copytree(world.runbook.parent, world.folder / "staging")
    refused = world.call(*PLAIN_PAPERMILL, env=world.env | {"NBGATE_RUNBOOKS": "runbooks:staging"})
    assert ("under different policies" in refused.err, world.pending()) == (True, [])


@pytest.mark.parametrize(
    ("entry", "start", "cells"),
    [
        ("nbgate run", "work/runbooks", "elsewhere"),
        ("the engine", "work/runbooks", "elsewhere"),
        ("the engine", "elsewhere", "work/runbooks"),
    ],
)
def test_cwd_is_no_way_past_it(frozen, entry, start, cells):
    (frozen.root / "elsewhere").mkdir()
    shutil.copy(frozen.folder / "app.json", frozen.root / cells)
    if start == "elsewhere":
        (frozen.root / "elsewhere/nbgate.toml").touch()
    outside = shutil.copy(frozen.runbook, frozen.root / "outside.ipynb")
    command = [outside if word == RUNBOOK else word for word in ENTRIES[entry]]
    refused = frozen.call(*command, "--cwd", frozen.root / cells, cwd=frozen.root / start)
    assert (refused.code, "frozen all changes" in refused.text, nothing_happened(frozen)) == (11, True, True)


def test_each_run_of_a_kernel_finds_the_policy_of_the_folder_that_it_starts_in(world, opened):
    (world.folder / "prod").mkdir()
    (world.folder / "prod/nbgate.toml").write_text("[[rule]]\nticket = true")
    kernel = opened(books.ONE_STEP)
    kernel.run_each(["%nbgate new", "%cd prod", books.PARAMETERS])
    assert ("--ticket" in kernel.run(books.CONTRACT).error, world.pending()) == (True, [])


def test_a_cut_output_is_printed_by_the_command_that_its_notice_gives(world):
    put_policy_beside(world, [*books.head(), "%%observe\nprint('x' * 2_000_000)", *books.FIRST])
    record = world.cli("plan", RUNBOOK, "--json").json["notebook"]
    command = re.search(r"nbgate (show O-[^]]*)", Path(record).read_text())[1]
    assert "x" * 2_000_000 in world.cli(*shlex.split(command)).out


def test_but_a_folder_that_set_up_has_moved_to_does_not_count(world, opened):
    (world.folder / "nbgate.toml").write_text('ledger = "team.sqlite"')
    (world.folder / "service").mkdir()
    (world.folder / "service/nbgate.toml").touch()
    shutil.copy(world.folder / "app.json", world.folder / "service")
    cells = [*books.head(), f"import os\nos.chdir({str(world.folder / 'service')!r})", *books.FIRST]
    kernel = opened(cells)
    world.cli("freeze")
    kernel.run_each(["%nbgate new", *cells[:-3]])
    assert "frozen all changes" in kernel.run(books.FIRST[0]).error
    assert nothing_happened(world)
    assert not (world.folder / "service/effects.txt").exists()
