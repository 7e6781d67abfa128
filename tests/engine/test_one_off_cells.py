"""A cell that ran outside a plan, and was saved with the notebook, never joins the runbook unannounced."""

import pytest

from nbgate.core.model.events import Shown
from nbgate.core.runbook.amendments import mere_looks
from nbgate.files import to_python
from nbgate.preflight import read_plan
from nbgate.runs.journals import RunJournal
from support import books
from support.engine import Sitting

ONE_OFF, WARNING = "print('looked at', read()['port'])", "is now part of the runbook"
RUNBOOK = [*books.head(), *books.step("write('only', read())")]


@pytest.mark.parametrize("approved", [True, False], ids=["during a change", "after a rejection"])
def test_the_next_change_s_card_shows_it(world, approved):
    sitting = Sitting(world, RUNBOOK).run_each(books.head())
    sitting.on_request = lambda request: world.decide("approved" if approved else "rejected", request)
    sitting.run(RUNBOOK[-3])
    assert sitting.run(ONE_OFF) is None
    sitting.run(RUNBOOK[-2])
    earlier = world.state().id
    world.save([*RUNBOOK, ONE_OFF, "added_on_purpose = 1"])
    card = world.cli("plan", "tune.ipynb").out
    assert (f"One-off cell 10 {WARNING}" in card, f"+ {ONE_OFF}" in card, earlier in card) == (True, True, True)
    assert "One-off cell 11" not in card


def test_it_is_no_news_once_a_change_has_been_approved_with_it(world):
    Sitting(world, RUNBOOK).run_each([*RUNBOOK[:-1], ONE_OFF])
    world.save([*RUNBOOK, ONE_OFF])
    assert WARNING in world.cli("show", world.apply().json["request"]).out
    world.save([*RUNBOOK, ONE_OFF, "added_on_purpose = 1"])
    planned = world.cli("plan", "tune.ipynb")
    assert (len(world.pending()), WARNING in planned.out) == (1, False)


def test_an_amended_resume_in_another_kernel_shows_it(world):
    failing = [*books.head(), *books.step("1 / 0", verify="assert read()['port'] == 81")]
    sitting = Sitting(world, failing).run_each(books.head())
    assert (sitting.run(failing[-3]) is not None, sitting.run(ONE_OFF)) == (True, None)
    world.save([*failing, ONE_OFF])
    assert WARNING in world.cli("resume", world.state().id, "--amend").out


@pytest.mark.parametrize("one_off", ["%%observe\nread()", "len('hush-hush')"], ids=["%%observe", "with a secret"])
def test_other_kinds_of_one_off_are_shown_too(world, one_off):
    world.env["TOKEN"] = "hush-hush"
    runbook = [*books.head("secrets: {token: {env: TOKEN}}"), *RUNBOOK[-3:]]
    Sitting(world, runbook).run_each([*runbook[:-1], one_off])
    world.save([*runbook, one_off])
    card = world.cli("plan", "tune.ipynb").out
    assert (WARNING in card, "hush-hush" in card) == (True, False)


def test_a_later_change_s_report_does_not_take_it_for_its_own(world):
    sitting = Sitting(world, RUNBOOK).run_each([*RUNBOOK[:-1], ONE_OFF])
    sitting.run_each([*RUNBOOK[3:-3], "len('its own')", *RUNBOOK[-3:-1]])
    assert world.cli("report", world.record(), "-o", "report.md").code == 0
    own, _, earlier = (world.folder / "report.md").read_text().partition("did not run in this run")
    assert ("its own')" in own, "looked at" in own, "looked at" in earlier) == (True, False, True)


def test_the_card_names_the_run_of_the_chain_in_which_it_ran(world):
    failing = [*books.head(), *books.step("1 / 0", verify="assert read()['port'] == 81")]
    world.save(failing)
    run = world.apply().json["run"]
    resume = RunJournal(world.home, world.approved("resume", run).json["run"])
    resume.record(Shown("", 4, key="typed", source=ONE_OFF))
    world.save([*failing, ONE_OFF])
    assert f"outside the plan of run {resume.id}" in " ".join(world.cli("resume", run, "--amend").out.split())


DEVIATION = "!echo once >> by-hand.txt"
NEEDS_A_FILE = [
    *books.head(),
    *books.step("open('ready').close()\nwrite('only', read())", verify="assert Path('effects.txt').exists()"),
]


def stopped_after(world, one_off, decision="approved"):
    """Fail the step, run a cell outside the plan, and save it with the notebook. Returns the run."""
    sitting = Sitting(world, NEEDS_A_FILE).run_each(books.head())
    sitting.on_request = lambda request: world.decide(decision, request)
    assert (sitting.run(one_off) is None) == (decision == "approved")
    sitting.on_request = world.approve
    assert sitting.run(NEEDS_A_FILE[-3]) is not None
    world.save([*NEEDS_A_FILE, one_off])
    (world.folder / "ready").touch()
    return world.state().id


@pytest.mark.parametrize(("one_off", "options"), [(ONE_OFF, ()), (DEVIATION, ()), (DEVIATION, ("--amend",))])
def test_a_resume_in_another_kernel_goes_on_without_it(world, one_off, options):
    resumed = world.approved("resume", stopped_after(world, one_off), *options).json
    assert (resumed["status"], world.state().opened.amendment, world.effects) == ("DONE", (), ["only"])
    assert world.verify(resumed["notebook"]).verdict == "authentic"
    if one_off == DEVIATION:
        assert (world.folder / "by-hand.txt").read_text() == "once\n"


def test_a_real_edit_beside_it_is_refused_by_its_cell(world):
    run = stopped_after(world, ONE_OFF)
    world.save([*NEEDS_A_FILE, ONE_OFF, "added_on_purpose = 1"])
    refused = world.cli("resume", run, "--json").json
    assert (refused["code"], world.effects) == ("runbook_changed", [])
    assert "look at cell 11 (set-up). Nothing ran." in refused["reason"]


@pytest.mark.parametrize(
    "correction", ["from pathlib import PosixPath as Path\nprint(Path)", "import os\nos.chdir('.')"]
)
def test_one_that_may_be_a_correction_is_not_dropped(world, correction):
    run = stopped_after(world, correction)
    assert (world.cli("resume", run, "--json").json["code"], world.effects) == ("runbook_changed", [])


def test_an_amendment_keeps_the_correction_and_leaves_out_the_deviation(world):
    correction = "print(ready := Path('ready').exists())"
    run = stopped_after(world, DEVIATION)
    world.save([*NEEDS_A_FILE, DEVIATION, correction])
    assert world.approved("resume", run, "--amend").code == 0
    amendment = "\n".join(world.state().opened.amendment)
    assert (correction in amendment, DEVIATION in amendment) == (True, False)


def test_a_deviation_that_is_made_into_a_step_is_an_amendment(world):
    by_hand = "%%step --separately by-hand\nPath('by-hand.txt').touch()"
    run = stopped_after(world, by_hand)
    cells = [*NEEDS_A_FILE, by_hand, "%%verify by-hand\nassert read()"]
    world.save(cells)
    assert "needs either a" in world.cli("resume", run, "--amend").text
    world.save([*cells, "%%rollback by-hand\npass"])
    assert (world.cli("resume", run, "--json").json["code"], world.effects) == ("runbook_changed", [])


def test_a_deviation_that_was_rejected_is_left_out_too(world):
    assert world.approved("resume", stopped_after(world, DEVIATION, "rejected"), "--amend").code == 0
    assert not (world.folder / "by-hand.txt").exists()


def test_a_fault_of_an_amendment_is_not_blamed_on_a_deviation(world):
    run = stopped_after(world, DEVIATION)
    world.save([*books.head(), DEVIATION, *books.step("pass", "--after absent")])
    told = world.cli("resume", run, "--amend").text
    assert ("absent" in told, "changes something" in told) == (True, False)


@pytest.mark.parametrize("source", ["names = ['a']", "HOST = 'staging'"])
def test_a_name_that_only_a_header_or_a_helper_reads_makes_it_no_mere_look(world, source):
    set_up = "names, HOST = ['a', 'b'], 'prod'\ndef deploy():\n    write(HOST, read())"
    world.save([*books.head(), set_up, *books.step("deploy()", "--each name in names")])
    plan = read_plan(world.folder / "tune.ipynb")
    assert mere_looks([source, "other = 1"], plan, to_python) == ["other = 1"]
