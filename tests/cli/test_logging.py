"""The diagnostic log is off by default, masked, and never part of a cell's output."""

import pytest

from support import books

LOUD = "import logging\nlogging.basicConfig(level=logging.DEBUG)"
CELLS = [*books.head("secrets: {token: {env: TOKEN}}"), *books.step("!true {token}\n!printf 'a\\n\\033b' >/dev/null")]


@pytest.fixture(autouse=True)
def _a_runbook_with_a_secret(world):
    world.env["TOKEN"] = "hush-hush"
    world.save(CELLS)


def test_it_is_off_by_default(world):
    assert "nbgate.runs" not in world.apply().text
    assert "nbgate.runs" not in world.cli("status", env=world.env | {"NBGATE_LOG": "0"}).text


@pytest.mark.parametrize("way", [("--verbose", "status"), ("status", "--verbose"), ("ledger", "log", "--verbose")])
def test_verbose_stands_before_or_after_the_command_and_holds_for_it_alone(world, way):
    assert f"nbgate.runs.home: ledger {world.home.address}, policy none" in world.cli(*way).err
    assert world.cli("status").err == ""


def test_a_file_gets_masked_lines_and_is_private(world):
    world.env["NBGATE_LOG"] = "log.txt"
    done, log = world.apply(), world.folder / "log.txt"
    assert (done.code, "nbgate.runs" in done.text, log.stat().st_mode & 0o777) == (0, False, 0o600)
    assert "true <secret token>" in log.read_text()
    assert "hush-hush" not in log.read_text()


def test_a_file_that_cannot_be_written_is_bad_input(world):
    world.env["NBGATE_LOG"] = "no/such/folder/log"
    refused = world.apply()
    assert (refused.code, "NBGATE_LOG names" in refused.json["reason"], world.pending()) == (2, True, [])


@pytest.mark.kernel
def test_the_kernel_s_lines_reach_the_terminal_and_not_the_record(world):
    world.save([*CELLS[:-3], LOUD, *CELLS[-3:]])
    done = world.apply("--verbose")
    assert (done.code, "true <secret token>" in done.err, "hush-hush" in done.text) == (0, True, False)
    assert "nbgate.engine" not in world.record().read_text()


@pytest.mark.parametrize("variable", ["", "1"])
def test_in_a_notebook_it_goes_to_the_server_s_log(world, opened, variable):
    world.env["NBGATE_LOG"] = variable
    kernel = opened([*CELLS[:-3], LOUD, *CELLS[-3:]])
    assert "nbgate.engine" not in kernel.approve_step(CELLS[-3]).text
    assert ("true <secret token>" in kernel.log.read_text()) == bool(variable)
    assert "hush-hush" not in kernel.log.read_text()
