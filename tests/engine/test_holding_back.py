"""A correction that is saved while a step or a rollback waits holds it back."""

import json

import pytest

from support import books
from support.books import FIRST, ONE_STEP
from support.notebook_page import NotebookPage


@pytest.mark.parametrize("then", ["keep it", "undo it"])
@pytest.mark.parametrize(("edited", "waiting"), [(0, 0), (1, 0), (1, 1)], ids=["first", "queued", "second"])
def test_a_step_that_is_corrected_and_saved_behind_run_all_does_not_run_its_old_text(world, edited, waiting, then):
    page, names = NotebookPage(world, books.TWO_STEPS), ["first", "second"]
    old = (books.FIRST, books.SECOND)[edited][0]
    new = old.replace(f'write("{names[edited]}"', 'write("corrected"')

    def correct_and_approve(request):
        if len(world.effects) == waiting:
            world.runbook.write_text(world.runbook.read_text().replace(json.dumps(old), json.dumps(new)))
        world.approve(request)

    page.on_request = correct_and_approve
    assert ('+ write("corrected"' in page.run_all(), world.effects) == (True, names[:edited])
    page.on_request = world.approve
    if then == "keep it":
        page.edit(old, new)
        names[edited] = "corrected"
    page.save()
    if then == "keep it" and edited:
        assert page.unseen("%nbgate resume --amend") == ""
    assert (page.run_all(), world.effects, page.verdict()) == ("", names, ("authentic",))


def test_a_correction_holds_back_the_remaining_items(world):
    step = books.step("write(name, read())", "--each name in names --canary 1")
    page = NotebookPage(world, [*books.head(), "names = ['a', 'b', 'c']", *step])

    def correct_and_approve(request):
        if world.effects:
            world.runbook.write_text(world.runbook.read_text().replace("write(name,", "write(name * 2,"))
        world.approve(request)

    page.on_request = correct_and_approve
    assert ("+ write(name * 2," in page.run_all(), world.effects) == (True, ["a"])
    page.on_request = world.approve
    page.save()
    assert (page.run_all(), world.effects) == ("", ["a", "b", "c"])


@pytest.mark.parametrize("change", ["made raw", "with the contract"])
def test_a_step_is_held_back_by_any_save_that_takes_it_away(world, change):
    page = NotebookPage(world, ONE_STEP)

    def change_and_approve(request):
        cells = books.document(ONE_STEP)
        contract, step = cells["cells"][3], cells["cells"][6]
        if change == "made raw":
            cells["cells"][6] = {"id": step["id"], "cell_type": "raw", "source": step["source"], "metadata": {}}
        else:
            contract["source"] += "# tonight"
            step["source"] += "  # with care"
        world.runbook.write_text(json.dumps(cells))
        world.approve(request)

    page.on_request = change_and_approve
    assert ("Step first did not run" in page.run_all(), world.effects) == (True, [])


def test_a_file_that_comes_back_under_the_notebook_s_old_name_holds_nothing_back(world):
    page = NotebookPage(world, ONE_STEP)
    old = world.runbook.read_text()
    page.path = page.path.rename(world.folder / "tonight.ipynb")
    page.edit(FIRST[0], FIRST[0].replace('write("first"', 'write("corrected"'))
    page.save()
    page.on_request = lambda request: (world.runbook.write_text(old), world.approve(request))
    assert (page.run_all(), world.effects) == ("", ["corrected"])


@pytest.mark.parametrize("steps_done", [0, 1])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("int = 8", "int = 9"),
        ("import json", "import json, os"),
        ("== label", "in [label]"),
        ("undo second", "undo it"),
    ],
    ids=["parameter", "set-up", "verification", "rollback"],
)
def test_a_step_is_held_back_for_the_cells_that_it_rests_on(world, old, new, steps_done):
    page = NotebookPage(world, [*books.head(), *FIRST[: 3 * steps_done], *books.SECOND])

    def correct_and_approve(request):
        if len(world.effects) == steps_done:
            world.runbook.write_text(world.runbook.read_text().replace(old, new))
        world.approve(request)

    page.on_request = correct_and_approve
    refusal = page.run_all()
    assert ("Step second did not run" in refusal, new.replace("int = ", "→ ") in refusal, len(world.effects)) == (
        True,
        True,
        steps_done,
    )
    page.on_request = world.approve
    page.save()
    assert (page.run_all(), world.effects[-1], page.verdict()) == ("", "second", ("authentic",))


def test_a_value_that_is_typed_before_run_all_and_saved_in_the_wait_is_no_correction(world):
    page = NotebookPage(world, ONE_STEP)
    page.edit(books.PARAMETERS, books.PARAMETERS.replace("8", "9"))

    def save_and_approve(request):
        page.save()
        world.approve(request)

    page.on_request = save_and_approve
    assert (page.run_all(), world.app["workers"]) == ("", 9)


@pytest.mark.parametrize(("when", "undone"), [("before", "undo first"), ("in the wait", "undo it")])
def test_a_page_s_rollback_is_held_back_only_by_a_correction_that_it_has_not_seen(world, when, undone):
    world.save(ONE_STEP)
    run = world.apply().json["run"]

    def correct():
        world.runbook.write_text(world.runbook.read_text().replace("undo first", "undo it"))

    def correct_and_approve(request):
        correct()
        world.approve(request)

    if when == "before":
        correct()
    answer = world.answering(correct_and_approve, "rollback", run, "--ask-again", "--tied").json
    if when != "before":
        assert (answer["code"], world.effects) == ("runbook_changed", ["first"])
        assert f"nbgate rollback {run} --amend" in answer["next"][0]
        assert world.approved("rollback", run, "--amend").code == 0
    assert world.effects == ["first", undone]


def saving(page, change, steps_done=0):
    """Have the person make a change and save it while a request waits, which is then approved."""

    def on_request(request):
        if len(page.world.effects) == steps_done:
            page.on_request = page.world.approve
            change()
            page.save()
        page.world.approve(request)

    page.on_request = on_request


@pytest.mark.parametrize("where", ["put back", "injected", "beside a copy"])
def test_an_edit_counts_though_the_file_still_has_the_text_that_was_read(world, where):
    page = NotebookPage(world, [*books.head(), "port = 81", *FIRST])
    old, new = {
        "put back": (books.PARAMETERS.replace("8", "9"), books.PARAMETERS),
        "injected": ("# Parameters\nworkers = 12\n", "# Parameters\nworkers = 4\n"),
        "beside a copy": ("port = 81", "port = 82"),
    }[where]
    if where == "put back":
        page.edit(new, old)
    elif where == "injected":
        page.add(old, below=books.PARAMETERS)
        page.cell(old)["metadata"] = {"tags": ["injected-parameters"]}
        page.save()
    saving(page, lambda: (page.edit(old, new), where == "beside a copy" and page.add(old)))
    assert ("Step first did not run" in page.run_all(), world.effects) == (True, [])


def test_a_value_that_is_edited_in_a_resume_s_wait_holds_its_step_back(world):
    page = NotebookPage(world, books.TWO_STEPS)
    page.on_request = lambda request: page.interrupt() if world.effects else world.approve(request)
    page.run_all()
    assert (page.type("%nbgate pause"), page.unseen("%nbgate resume")) == ("", "")
    saving(page, lambda: page.edit(books.PARAMETERS, books.PARAMETERS.replace("blue", "green")), steps_done=1)
    assert ("a change keeps its values" in page.run_all(), world.effects) == (True, ["first"])


def test_a_correction_may_bring_a_new_parameter(world):
    page = NotebookPage(world, books.TWO_STEPS)

    def correct():
        page.edit(books.PARAMETERS, f"{books.PARAMETERS}\nextra: int = 1\n")
        page.edit(books.SECOND[0], f"{books.SECOND[0]}\nassert extra == 1")

    saving(page, correct, steps_done=1)
    assert ("%nbgate resume --amend" in page.run_all(), world.effects) == (True, ["first"])
    assert (page.unseen("%nbgate resume --amend"), page.run_all(), world.effects) == ("", "", ["first", "second"])


@pytest.mark.parametrize("back", ["blue", "red"])
def test_a_value_that_is_put_back_in_a_resume_s_wait_is_a_correction_like_any_other(world, back):
    page, wrong = NotebookPage(world, books.TWO_STEPS), books.PARAMETERS.replace("blue", "green")
    page.on_request = lambda request: page.interrupt() if world.effects else world.approve(request)
    page.run_all()
    page.type("%nbgate pause")
    page.edit(books.PARAMETERS, wrong)
    page.save()
    assert page.unseen("%nbgate resume --amend") == ""
    saving(page, lambda: page.edit(wrong, wrong.replace("green", back)), steps_done=1)
    refusal = page.run_all()
    assert ("a change keeps its values" in refusal, world.effects) == (back == "red", ["first"])
    if back == "blue":
        assert ("%nbgate resume --amend" in refusal, page.unseen("%nbgate resume --amend")) == (True, "")
        assert (page.run_all(), world.app["label"], page.verdict()) == ("", "blue", ("authentic",))
