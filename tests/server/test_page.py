"""What a page is told to show: its outputs, its labels, and what needs a person."""

import copy
import dataclasses
import functools
import json
import os
import time
from unittest import mock

import pytest
from msgspec.structs import replace

from nbgate.core.errors import Refused
from nbgate.core.evidence.content import EVIDENCE_MIME
from nbgate.runs import leases, openings
from nbgate.runs.kernel_link import FromKernel, FromServer, LastCell
from nbgate.runs.outputs import adopt
from nbgate.server.page import routes
from nbgate.server.page.messages import Asking, Following, PageCell
from support import books
from support.books import ONE_STEP, TWO_STEPS
from support.engine import Sitting
from support.notebook_page import NotebookPage
from support.places import ask, labels, link_of, place_of

VIEW = "application/vnd.jupyter.widget-view+json"
FAILING = [*books.head(), *books.step("print('so far')\nwrite('only', read())\n1 / 0"), *books.SECOND]
TO_ATTEST = [*ONE_STEP, "%%manual looked\nThe graphs look fine."]
PRINTED = {"output_type": "stream", "name": "stdout", "text": "half way\n"}
CARD = {"output_type": "display_data", "data": {VIEW: {"model_id": "m1"}}, "metadata": {"nbgate": "card"}}


class Page:
    """Does with the server's answers what the extension does. It is loaded from the world's file."""

    def __init__(self, world, *, kernel=True):
        self.world, self.seen, self.document = world, None, json.loads(world.runbook.read_text())
        self.has_a_kernel = kernel
        self.cells = self.document["cells"]
        for number, cell in enumerate(self.cells):
            cell.setdefault("id", f"random-{number}")

    def call(self, route, arguments):
        with place_of(self.world, kernel=self.has_a_kernel) as place:
            return route(place, arguments)

    def look(self, **more):
        self.view = self.call(routes.follow, Following(tuple(map(_described, self.cells)), "me", self.seen, **more))
        self.seen = self.view.seen
        for fill in self.view.fills:
            if fill.source is not None:
                self.cells.append({"id": fill.cell, "cell_type": "code", "source": fill.source, "metadata": {}})
            self[fill.cell].update(outputs=fill.outputs, execution_count=fill.count)
        for new in self.view.reports:
            outputs = (new.output if _is_report(one) else one for one in self[new.cell]["outputs"])
            self[new.cell]["outputs"] = list(filter(None, outputs))
        return self

    def __getitem__(self, cell_id):
        return next(cell for cell in self.cells if cell["id"] == cell_id)

    def save(self, *, later=True):
        self.world.runbook.write_text(json.dumps(self.document))
        if later:
            os.utime(self.world.runbook, (time.time() + 60,) * 2)
        return self.world.verify(self.world.runbook)

    @property
    def labels(self):
        return {one.cell: f"{one.role}: {one.state}".removesuffix(": ") for one in self.view.labels}

    @property
    def notice(self):
        return self.view.notice and self.view.notice.text


def _is_report(output):
    return EVIDENCE_MIME in output.get("data", {})


def _described(cell):
    outputs = cell.get("outputs", [])
    return PageCell(
        id=cell["id"],
        type=cell["cell_type"],
        source=cell["source"],
        tags=tuple(cell["metadata"].get("tags", ())),
        metadata=tuple(one["metadata"] for one in outputs if "nbgate" in one.get("metadata", {})),
        reports=tuple(filter(_is_report, outputs)),
        widgets=tuple(one["data"][VIEW]["model_id"] for one in outputs if VIEW in one.get("data", {})),
    )


def tell(world, cell=None, *, alive=True, **more):
    """Write the note that a kernel with the world's last run would."""
    runs = world.home.ledger.recent_runs(1)
    born = leases.born(os.getpid()) if alive else -100
    note = FromKernel(pid=os.getpid(), born=born, run=runs[0] if runs else "", is_open=bool(runs), cell=cell)
    link_of(world).write(replace(note, **more))


def running(world, number, *outputs):
    return LastCell(f"c{number}", world.cells[number - 1], "gone", "request", outputs)


def sit(world, cells, upto=None):
    sitting = Sitting(world, cells)
    for source in cells[1:upto]:
        if sitting.run(source):
            break
    tell(world)
    return sitting


def record(world, cells=TO_ATTEST):
    """Return the sitting, and a page that has followed it and is saved."""
    sitting, page = sit(world, cells), Page(world).look()
    assert page.save().verdict == "authentic"
    return sitting, page


def test_before_any_run_cells_have_roles_as_they_are_typed_and_no_ledger_is_made(world):
    world.save(ONE_STEP)
    page = Page(world, kernel=False)
    for number, source in enumerate(["%nbgate status", "", "%%step", "%%check disk\nassert ("]):
        page.cells.append({"id": f"new{number}", "cell_type": "code", "source": source, "metadata": {}})
    page.call(routes.news, Asking("me"))
    labels = page.look().labels
    assert [labels[f"c{number}"] for number in (2, 3, 4, 5, 7, 9)] == [
        *("load", "parameters", "runbook", "set-up", "step: not run", "rollback: not run")
    ]
    assert (labels["new0"], labels["new3"]) == ("command", "check")
    assert not {"c1", "new1"} & set(labels)
    assert (page.view.fills, page.notice, world.home.path.exists()) == ([], None, False)


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize(
    "cells", [TWO_STEPS, FAILING, [*ONE_STEP, "%%observe\nprint(read())", "%%observe\nprint(read())"]]
)
def test_a_page_that_was_away_for_the_whole_run_saves_an_authentic_record(world, cells, has_ids):
    sit(world, cells)
    if not has_ids:
        document = books.document(cells)
        for cell in document["cells"]:
            del cell["id"]
        world.runbook.write_text(json.dumps(document))
    page = Page(world).look()
    assert page.save().verdict == "authentic"
    assert [cell["source"] for cell in page.cells] == cells
    assert any(map(_is_report, page[page.view.target.cell]["outputs"]))
    assert (page.look().view.fills, page.view.target) == ([], None)


def test_an_earlier_record_in_the_file_gives_way_to_the_run_that_is_open(world):
    sitting, _ = record(world, ONE_STEP)
    world.configure(workers=2)
    sitting.host.conductor.prepare_to_open()
    sitting.run_each(books.head())
    tell(world)
    page = Page(world).look()
    assert not any(_is_report(one) for cell in page.cells for one in cell.get("outputs", ()))
    assert (page["c7"]["outputs"], page.labels["c7"]) == ([], "step: not run")
    assert world.state().id in str(page["c4"]["outputs"])


@pytest.mark.parametrize("kernel", [True, False])
def test_the_closing_report_follows_a_new_seal(world, kernel):
    record(world)
    page = Page(world, kernel=kernel).look()
    assert (page.view.fills, page.view.target, page.notice) == ([], None, "Waiting")
    assert page.labels["c10"] == "manual: awaits attestation"
    token = page.call(routes.news, Asking("me")).token
    assert page.call(routes.news, Asking("me")).token == token
    world.cli("attest", world.state().id, "looked", "--reason", "all green")
    assert page.call(routes.news, Asking("me")).token != token
    assert page.look().save().predicate.status == "DONE"
    assert (page.save().verdict, page.notice, page.labels["c10"]) == ("authentic", None, "manual: attested")


def _change_an_output(page):
    page["c6"]["outputs"][0]["data"]["text/plain"] = "forged"


def _change_the_report(page):
    page["c10"]["outputs"][-1]["data"]["text/plain"] = "DONE"


def _change_the_journal(page):
    evidence = page["c10"]["outputs"][-1]["data"][EVIDENCE_MIME]
    evidence["journal"] = evidence["journal"][:-1]


def _break_the_evidence(page):
    page["c10"]["outputs"][-1]["data"][EVIDENCE_MIME] = 7


def _add_beside_the_report(page):
    page["c10"]["outputs"].insert(0, PRINTED)


def _clear_all(page):
    for cell in page.cells[1:]:
        cell["outputs"] = []


@pytest.mark.parametrize(
    "alter",
    [
        _change_an_output,
        _change_the_report,
        _change_the_journal,
        _break_the_evidence,
        _add_beside_the_report,
        _clear_all,
    ],
)
def test_a_record_that_differs_is_repaired_only_when_a_person_asks(world, alter):
    _, page = record(world)
    alter(page)
    verdict = page.save().verdict
    assert verdict != "authentic"
    page = Page(world)
    as_opened = copy.deepcopy(page.cells)
    assert page.look().cells == as_opened
    world.cli("attest", world.state().id, "looked", "--reason", "all green")
    assert page.look().save().verdict == verdict
    assert page.look(restore=True).save().verdict == "authentic"


def test_a_copy_is_left_alone_until_a_person_asks_and_a_stranger_is_refused(world):
    record(world)
    world.runbook = world.runbook.rename(world.folder / "archived.ipynb")
    world.cli("attest", world.state().id, "looked", "--reason", "all green")
    page = Page(world, kernel=False).look()
    assert (page.view.fills, page.view.reports, page.labels["c7"]) == ([], [], "step")
    assert page.look(restore=True).save().predicate.status == "DONE"

    books.save(world.runbook, ["%%runbook\nid: other", "print(1)"])
    stranger = Page(world)  # It has been given the same kernel.
    assert stranger.look().view.fills == []
    with pytest.raises(Refused, match="no run of this notebook"):
        stranger.look(restore=True)


def test_outputs_that_a_person_clears_stay_cleared_unless_their_answers_were_lost(world):
    _, page = record(world)
    page["c6"]["outputs"] = []
    assert page.look()["c6"]["outputs"] == []
    assert page.look(missed=("c6",)).save().verdict == "authentic"


def test_a_cell_that_was_never_saved_comes_back_only_if_it_carries_the_report(world):
    sitting = sit(world, TWO_STEPS, upto=9)
    sitting.run("print('lost')")
    world.cli("pause", world.state().id)
    sitting.run("print('carries it')")
    page = Page(world).look()
    assert [cell["source"] for cell in page.cells[len(TWO_STEPS) :]] == ["print('carries it')"]
    assert (page.save().verdict, page.notice, page.view.target.cell) == ("authentic", "Paused", page.cells[-1]["id"])
    assert Page(world).look(restore=True).cells == page.cells


def test_a_wait_is_shown_once_and_the_cell_is_finished_from_the_ledger(world):
    sitting, page = sit(world, TWO_STEPS, upto=6), Page(world)

    def meanwhile(request):
        tell(world, running(world, 7, CARD), cards=("m1",))
        assert page.call(routes.news, Asking("me")).is_at_work
        assert link_of(world).read(FromServer).pages == ("me",)
        assert (page.look()["c7"]["outputs"], page.view.target.cell, page.view.target.waits) == ([CARD], "c7", True)
        assert (page.look().view.target, page.view.dead) == (None, {})
        assert (page.notice, page.labels["c7"]) == ("Waiting", "step: waiting")
        old, token = page["c7"]["source"], page.call(routes.news, Asking("me")).token
        page["c7"]["source"] += "  # corrected"
        assert page.look().labels["c7"] == "step: edited: save, or its old text runs"
        world.runbook.unlink()
        assert page.look().labels["c7"] == "step: edited: save, or its old text runs"
        page.save()
        assert page.call(routes.news, Asking("me")).token != token
        assert page.look().labels["c7"] == "step: edited: its old text will not run"
        page["c7"]["source"] = old
        page.save(later=False)
        world.approve(request)

    sitting.on_request = meanwhile
    assert sitting.run(books.FIRST[0]) is None
    assert (page.look().notice, page.labels["c7"]) == (None, "step: running")  # The note lags behind the ledger.
    tell(world, running(world, 8))
    assert page.look()["c7"]["outputs"] == world.home.outputs(world.state().shown[7].outputs)
    assert page.labels["c7"] == "step: ran, not verified"


@pytest.mark.parametrize("is_saved", [True, False])
def test_the_page_saves_itself_only_if_a_reload_would_lose_the_values_that_the_run_took(world, is_saved):
    world.save(ONE_STEP)
    page, typed = Page(world).look(), books.PARAMETERS.replace("8", "9")
    page["c3"]["source"] = typed
    with mock.patch.object(openings, "fresh", functools.partial(openings.fresh, parameters_source=typed)):
        sit(world, [*ONE_STEP[:2], books.Parameters(typed), *ONE_STEP[3:]], upto=4)
    if not is_saved:
        world.save(ONE_STEP)
    tell(world, LastCell("c4", ONE_STEP[3], "me", "request", ended=1))
    assert page.look().view.save is not is_saved
    assert not page.look().view.save


def test_a_form_waits_with_no_run_and_is_dead_once_its_kernel_is(world):
    world.save(ONE_STEP)
    tell(world, running(world, 4, CARD), cards=("m1",))
    page = Page(world).look()
    assert (page.notice, page["c4"]["outputs"], page.view.target.cell) == ("Waiting", [CARD], "c4")
    tell(world, running(world, 4, CARD), cards=("m1",), alive=False)
    assert (page.look().notice, list(page.view.dead), page.view.running) == (None, ["m1"], "")


def test_what_a_step_printed_before_its_kernel_died_is_kept_and_sealed(world):
    sit(world, TWO_STEPS, upto=6)
    tell(world, running(world, 7, CARD, PRINTED), alive=False)
    ledger = world.home.ledger
    with ledger.transaction():
        lease = ledger.lease(world.state().id)
        ledger.drop_lease(lease.run)
        ledger.set_lease(dataclasses.replace(lease, born=-100))
    page = Page(world).look()
    assert page["c7"]["outputs"][:-1] == [PRINTED]
    assert page.save().verdict == world.verify().verdict == "authentic"
    events = ledger.event_count([world.state().id])
    assert (page.look().view.fills, ledger.event_count([world.state().id])) == ([], events)


def test_labels_follow_a_failure_an_edit_and_a_rollback(world):
    _, page = record(world, FAILING)
    assert page.notice == "Failed"
    assert [page.labels[f"c{number}"] for number in (5, 7, 8, 9, 10)] == [
        *("set-up: ran", "step: failed", "verify: not run", "rollback: not run", "step: not run")
    ]
    world.approved("rollback", world.state().id)
    assert (page.look().notice, page.labels["c7"], page.labels["c9"]) == (
        None,
        "step: rolled back but not proved",
        "rollback: verified",
    )
    assert page.save().predicate.disposition == "rolled back"
    page["c7"]["source"] += "\n# mended"
    assert page.look().labels["c7"] == "step: edited"


def test_a_step_with_items_counts_them(world):
    sitting = sit(world, books.CANARY, upto=7)
    answers = iter(["approved", "rejected"])
    sitting.on_request = lambda request: world.decide(next(answers), request)
    sitting.run(books.CANARY[7])
    page = Page(world).look()
    assert (page.labels["c8"], page.notice) == ("step: 1 of 2 verified", "Stopped")


def test_with_the_ledger_away_no_state_is_shown_and_nothing_is_missed(world):
    sitting = sit(world, ONE_STEP, upto=6)
    page = Page(world).look()
    sitting.run_each(books.FIRST)
    policy = world.folder / "nbgate.toml"
    policy.write_text("not a policy")
    assert (page.look().notice, page.labels["c7"], page.view.fills) == ("No ledger", "step", [])
    policy.unlink()
    assert page.look().save().verdict == "authentic"


def test_only_the_outputs_of_the_pages_own_kernel_are_trusted(world):
    sitting = Sitting(world, TWO_STEPS)
    for source in TWO_STEPS[1:8]:
        sitting.run(source)
    run = world.state()
    adopt(world.home, run, world.runbook, whole=False)
    world.runbook.write_text(json.dumps(json.loads(world.runbook.read_text()) | {"metadata": {"names": run.id}}))

    def trust(**more):
        return {fill.trusted for fill in Page(world).look(**more).view.fills}

    assert trust() == trust(restore=True) == {False}
    assert not {"Run All", "Resume", "Roll back"} & {*labels(ask(world, "panel", person="colleague")["content"])}
    tell(world, alive=False)
    assert trust() == trust(restore=True) == {True}


def test_a_page_keeps_its_run_when_the_kernel_is_shut_down_before_any_save(world):
    sit(world, ONE_STEP, upto=6)
    adopt(world.home, world.state(), world.runbook, whole=False)
    page = Page(world).look()
    page.has_a_kernel = False
    assert page.look().seen.run == world.state().id
    assert Page(world, kernel=False).look().seen.run == ""


def _clear_the_report(page):
    for cell in page.cells:
        cell.get("outputs", [])[:] = [one for one in cell.get("outputs", []) if not _is_report(one)]


@pytest.mark.parametrize("alter", [_change_an_output, _clear_the_report])
def test_a_restore_puts_back_the_run_that_the_banner_speaks_of_and_not_a_later_one(world, alter):
    _, page = record(world, ONE_STEP)
    first = world.state().id
    world.configure(**books.APP)
    record(world, ONE_STEP)
    adopt(world.home, world.state(), world.runbook, whole=False)
    alter(page)
    page.save()
    banner = ask(world, "file/verdict", kernel=False)
    restored = Page(world, kernel=False).look(restore=True, run=banner["run"]).save()
    assert (restored.verdict, restored.run.id, world.state().id != first) == ("authentic", first, True)


def test_a_step_that_is_not_proved_is_not_labelled_green(world):
    sit(world, [*books.head(), *books.step("write('only', read())", "--changes conf.port")])
    [label] = [one for one in Page(world).look().view.labels if one.role == "step"]
    assert (label.state, label.tone) == ("verified but not proved", "warn")


def test_a_corrected_rollback_cell_that_has_run_is_not_labelled_edited(world):
    _, page = record(world, ONE_STEP)
    page["c9"]["source"] = "".join(page["c9"]["source"]).replace("undo first", "undo it")
    page.save()
    assert page.look().labels["c9"] == "rollback: edited"
    world.approved("rollback", world.state().id, "--amend")
    assert page.look().labels["c9"] == "rollback: verified"


def test_a_cell_that_has_changed_something_by_hand_is_not_labelled_a_look_around(world):
    notebook = NotebookPage(world, ONE_STEP)
    notebook.run_all()
    for source in ("!echo by hand >> effects.txt", "print(1)"):
        notebook.type(source)
    notebook.save()
    tell(world)
    assert list(Page(world).look().labels.values())[-2:] == ["one-off change", "look-around"]
