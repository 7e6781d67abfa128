"""After a reload or a restart the closing report cannot be redrawn, and a second one keeps the page authentic."""

import json

import pytest

from nbgate.core.evidence.content import EVIDENCE_MIME
from support import books
from support.books import FIRST, ONE_STEP
from support.frontend import Frontend

pytestmark = pytest.mark.kernel
STATUS, LOOK = "%nbgate status", "print(6 * 7)"


def finished(world, opened, how, cells=ONE_STEP):
    """Run to the end and save. Returns the frontend after a reload or a restart, which still shows the outputs."""
    before = opened(cells)
    before.approve_step(FIRST[0])
    before.run_each(cells[-2:])
    before.save_as(world.runbook)
    if how == "reload":
        before.reload()
        return before
    kernel = Frontend(world)
    kernel.latest |= before.latest
    kernel.run("%load_ext nbgate")
    return kernel


def verified(world, kernel, cells):
    result = world.verify(kernel.save_as(world.root / "saved.ipynb", cells))
    assert (result.verdict, result.differences) == ("authentic", [])
    return result


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_an_amended_rollback_and_a_look_around_are_sealed(world, opened, how):
    wrong = "%%rollback first\npass"
    kernel = finished(world, opened, how, [*ONE_STEP[:-1], wrong])
    run = world.state().id
    if how == "restart":
        assert f"Next: %nbgate rollback {run}," in kernel.run("%nbgate rollback").text
    kernel.run(LOOK)
    page = [*ONE_STEP, LOOK, f"%nbgate rollback {run} --amend"]
    kernel.latest[FIRST[2]] = kernel.latest[wrong]
    kernel.save_as(world.runbook, page)
    assert (kernel.approve_step(page[-1]).status, world.app) == ("ok", books.APP)
    assert verified(world, kernel, [*page, "%load_ext nbgate"]).predicate.disposition == "rolled back"
    kernel.run_each(["%nbgate note undone", page[-2]])
    assert verified(world, kernel, [*page, "%nbgate note undone"]).run.notes[0].text == "undone"


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_the_next_run_takes_the_second_report_off_the_page(world, opened, how):
    kernel = finished(world, opened, how)
    earlier, cells = world.state().id, [STATUS, *ONE_STEP]
    kernel.run_each([STATUS, STATUS])
    assert verified(world, kernel, cells).run.id == earlier
    world.configure(**books.APP)
    kernel.run_each(books.head())
    kernel.approve_step(FIRST[0])
    kernel.run_each(FIRST[1:])
    assert verified(world, kernel, cells).run.id != earlier


def test_neither_report_can_be_changed_or_repeated(world, opened):
    kernel = finished(world, opened, "reload")
    kernel.run(STATUS)
    saved = kernel.save_as(world.root / "saved.ipynb", [*ONE_STEP, STATUS])
    assert "cell 8: the closing report in cell 10 supersedes this one" in world.cli("verify", saved).text
    genuine = saved.read_text()
    alterations = [
        lambda outputs: outputs[-1]["data"].update({"text/plain": "All is well."}),
        lambda outputs: outputs[-1]["data"][EVIDENCE_MIME]["journal"].pop(),
        lambda outputs: outputs[-1]["data"][EVIDENCE_MIME].update(version="2"),
        lambda outputs: outputs.append(outputs[-1]),
        lambda outputs: outputs[0]["data"].update({"text/plain": "All is well."}),
    ]
    for cell in (7, 9):
        for alter in alterations:
            document = json.loads(genuine)
            alter(document["cells"][cell]["outputs"])
            saved.write_text(json.dumps(document))
            assert world.verify(saved).verdict == "altered"
    document = json.loads(genuine)
    document["cells"][5]["outputs"].append(document["cells"][9]["outputs"][-1])
    saved.write_text(json.dumps(document))
    assert world.verify(saved).verdict == "altered"
    document = json.loads(genuine)
    document["cells"][9]["outputs"].pop()
    saved.write_text(json.dumps(document))
    assert f"`nbgate status {world.state().id}` names nbgate's own copy" in world.cli("verify", saved).text


@pytest.mark.parametrize(
    "head",
    [
        books.head("secrets: {token: {env: TOKEN}}"),
        [*books.head(), "%%snapshot token --secret\nimport os\nos.getenv('TOKEN')"],
    ],
    ids=["contract", "snapshot"],
)
def test_a_new_kernel_that_cannot_mask_the_run_s_secrets_records_nothing(world, opened, head):
    world.env["TOKEN"] = "hush-hush"
    kernel = finished(world, opened, "restart", [*head, *FIRST])
    before = world.home.ledger.lines(world.state().id)
    kernel.run("import os; print(os.environ['TOKEN'])")
    assert "NOT SEALED" in kernel.run(STATUS).text
    assert kernel.run("%nbgate note hush-hush").status == "error"
    assert world.home.ledger.lines(world.state().id) == before


@pytest.mark.parametrize("saved", ["<<<<<<< ours", json.dumps(books.document(ONE_STEP))], ids=["broken", "unsaved"])
def test_a_rollback_works_although_the_saved_page_has_no_report(world, opened, saved):
    kernel, run = finished(world, opened, "restart"), world.state().id
    world.runbook.write_text(saved)
    undone = kernel.approve_step(f"%nbgate rollback {run}")
    assert (undone.status, world.app) == ("ok", books.APP)
    assert str(world.record(run)) in "".join(undone.text.split())
    kernel.run_each(["%nbgate note undone"])
    assert world.verify(world.record(run)).run.notes[0].text == "undone"


def test_the_next_run_s_parameters_stay_out_of_the_old_record(world, opened):
    kernel = finished(world, opened, "restart")
    kernel.run_each([STATUS, books.PARAMETERS.replace("8", "4096"), STATUS])
    assert "= 4096" not in world.record(world.state().id).read_text()


def test_a_status_cell_may_be_deleted_and_the_closing_cell_cancelled(world, opened):
    kernel = finished(world, opened, "reload")
    again = f"{STATUS} {world.state().id}"
    kernel.run_each([STATUS, LOOK, again])
    verified(world, kernel, [*ONE_STEP, LOOK, again])
    failing = "import time; time.sleep(1); 1 / 0"
    assert kernel.wait(kernel.run_all([failing, FIRST[1]])[-1]).status == "aborted"
    verified(world, kernel, [*ONE_STEP, LOOK, again, failing])


def test_a_command_whose_output_the_page_has_missed_is_named_with_its_remedy(world, opened):
    kernel, page = opened(books.ONE_STEP), [*books.ONE_STEP, "%nbgate note seen"]
    kernel.approve_step(books.FIRST[0])
    kernel.run_each([*books.FIRST[1:], page[-1]])
    kernel.latest[page[-1]].outputs[0]["data"]["text/plain"] = "as it was before the reload"
    stale = world.cli("verify", kernel.save_as(world.root / "page.ipynb", page))
    assert (stale.code, "clear its output or delete it" in " ".join(stale.text.split())) == (21, True)
    kernel.latest[page[-1]].outputs.clear()
    assert world.cli("verify", kernel.save_as(world.root / "page.ipynb", page)).code == 0


def test_a_resume_after_a_terminals_rollback_still_shows_the_finished_steps_outputs(world, opened):
    page = [*books.TWO_STEPS, *books.step("1 / 0")]
    kernel = opened(page)
    for step in (books.FIRST, books.SECOND):
        kernel.approve_step(step[0])
        kernel.run_each(step[1:2])
    kernel.approve_step(page[len(books.TWO_STEPS)])
    run, before = world.state().id, kernel.latest[books.FIRST[1]].text
    world.approved("rollback", run, "--step", "only")
    assert world.state().undoes
    kernel.run_each([f"%nbgate resume {run}"])
    assert "PASSED" in before
    assert kernel.run(books.FIRST[1]).text == before
