"""What an operator does in a notebook."""

import psutil
import pytest

from nbgate.core.model.records import Route
from support import books
from support.books import FIRST, ONE_STEP, SECOND, TWO_STEPS
from support.fleet import VERIFY, rolling
from support.frontend import Frontend
from support.world import runs, until

pytestmark = pytest.mark.kernel


def saved_verdict(world, kernel, cells=None):
    result = world.verify(kernel.save_as(world.root / "saved.ipynb", cells))
    return result.verdict, [str(difference) for difference in result.differences]


def test_run_all_waits_at_each_step_and_ends_with_a_record(world):
    world.save(TWO_STEPS)
    kernel = Frontend(world)
    queue = kernel.run_all()
    first = kernel.button("Approve")
    assert world.effects == []
    kernel.click("Approve")
    kernel.until(lambda: kernel.button("Approve") != first)
    kernel.button("Approve")
    assert world.effects == ["first"]
    world.cli("approve", world.request().id[:10], "--yes", "--reason", "ticket 12")
    kernel.wait(queue[-1])
    assert [sent.status for sent in queue] == ["ok"] * len(queue)
    assert world.effects == ["first", "second"]
    assert "self-approved, identity not authenticated): ticket 12" in kernel.latest[SECOND[0]].text
    assert "widget-view" not in str(kernel.latest[FIRST[0]].outputs)
    assert kernel.latest[SECOND[2]].outputs == []
    assert saved_verdict(world, kernel) == ("authentic", [])
    assert world.verify().verdict == "authentic"
    assert "[APPROVAL NEEDED]" in world.events("decided")[0]["shown"]


def test_rejecting_cancels_the_queue_and_run_all_asks_again(world):
    world.save(ONE_STEP)
    kernel = Frontend(world)
    queue = kernel.run_all()
    kernel.click("Reject")
    kernel.wait(queue[-1])
    assert [sent.status for sent in queue[-3:]] == ["error", "aborted", "aborted"]
    assert (world.effects, world.state().route) == ([], Route.BLOCKED)
    assert saved_verdict(world, kernel) == ("authentic", [])
    queue = kernel.run_all()
    world.approve()
    kernel.wait(queue[-1])
    assert world.effects == ["first"]
    assert saved_verdict(world, kernel) == ("authentic", [])


def test_interrupting_ends_only_the_wait_and_run_all_goes_on_where_it_stood(world):
    world.save(TWO_STEPS)
    kernel = Frontend(world)
    queue = kernel.run_all()
    request = world.request(but=[world.approve()])
    kernel.manager.interrupt_kernel()
    assert kernel.wait(queue[-1]).status == "aborted"
    look = "print(read())"
    assert "'workers': 8" in kernel.run(look).text
    status = kernel.run("%nbgate status").text
    assert "first   verified" in status
    assert "second  pending" in status
    assert f"approve request {request.id} in %nbgate inbox" in status
    queue = kernel.run_all()
    world.approve(request.id)
    assert kernel.wait(queue[-1]).status == "ok"
    assert world.effects == ["first", "second"]
    assert saved_verdict(world, kernel, [*TWO_STEPS, look, "%nbgate status"]) == ("authentic", [])
    assert saved_verdict(world, kernel) == ("authentic", [])


def test_drift_needs_a_new_approval_and_the_runs_own_changes_are_not_drift(world, opened):
    kernel = opened(TWO_STEPS)
    queue = kernel.run_all([*FIRST, *SECOND])
    single = world.request()
    kernel.click("Review all")
    whole = world.request(but=[single.id])
    world.configure(port=8080)
    world.approve(whole.id)
    again = world.request(but=[whole.id])
    assert again.request.notices[0].diff == ("~ conf.port: 80 → 8080",)
    assert world.effects == []
    world.approve(again.id)
    assert kernel.wait(queue[-1]).status == "ok"
    assert world.effects == ["first", "second"]


def test_a_click_from_a_reloaded_page_runs_nothing(world, opened):
    kernel = opened(ONE_STEP)
    sent = kernel.send(FIRST[0])
    kernel.click("Approve", session="another-page")
    kernel.shows("This page was reloaded")
    assert kernel.wait(sent).status == "error"
    assert (world.effects, len(world.pending())) == ([], 1)


def test_a_click_that_cannot_be_recorded_says_so_in_the_widget(world, opened):
    kernel = opened(ONE_STEP)
    kernel.run("import nbgate\nnbgate.runs.requests.decide = lambda *_, **__: {}['no ledger']")
    kernel.send(FIRST[0])
    kernel.click("Approve")
    kernel.shows("no ledger")
    assert (world.effects, len(world.pending())) == ([], 1)


def test_typed_over_parameters_are_bound_and_sealed(world):
    world.save(ONE_STEP)
    cells = [books.Parameters(c.replace("= 8", "= 12")) if c == books.PARAMETERS else c for c in ONE_STEP]
    kernel = Frontend(world)
    queue = kernel.run_all(cells)
    world.approve()
    kernel.wait(queue[-1])
    assert world.app["workers"] == 12
    assert saved_verdict(world, kernel, cells) == ("authentic", [])


def test_the_failure_card_rolls_back(world, opened):
    cells = [*books.head(), *books.step('write("only", {**read(), "port": 1})\n1 / 0')]
    kernel = opened(cells)
    assert "division by zero" in kernel.approve_step(cells[-3]).error
    failed = world.state().id
    kernel.click("Roll back")
    kernel.button("Approve")
    assert world.effects == ["only"]
    kernel.click("Approve")
    kernel.until(lambda: "rolled back" in kernel.latest[cells[-3]].outputs[-1]["data"]["text/plain"])
    assert (world.app, world.effects) == (books.APP, ["only", "undo only"])
    assert saved_verdict(world, kernel) == ("authentic", [])
    assert world.verify(world.record(failed)).predicate.disposition == "rolled back"


def test_rollback_in_the_middle_of_a_run(world, opened):
    kernel = opened(TWO_STEPS)
    kernel.approve_step(FIRST[0])
    kernel.run_each(FIRST[1:])
    assert kernel.approve_step("%nbgate rollback").status == "ok"
    assert world.effects == ["first", "undo first"]
    assert saved_verdict(world, kernel, [*TWO_STEPS, "%nbgate rollback"]) == ("authentic", [])


def test_running_the_closing_cell_again_keeps_the_evidence(world, opened):
    kernel = opened(ONE_STEP)
    kernel.approve_step(FIRST[0])
    kernel.run(FIRST[1])
    assert "is closed (DONE)" in kernel.run(FIRST[1]).error
    kernel.run("%nbgate note all quiet")
    assert saved_verdict(world, kernel, [*ONE_STEP, "%nbgate note all quiet"]) == ("authentic", [])
    assert world.state().notes[0].text == "all quiet"


def test_a_saved_command_cell_does_not_fire_in_run_all(world):
    world.save([*books.head(), "%nbgate new", *FIRST, "%nbgate rollback"])
    kernel = Frontend(world)
    queue = kernel.run_all()
    world.approve()
    assert "PASSED OVER" in kernel.wait(queue[-1]).text
    assert (world.effects, world.pending()) == (["first"], [])


def test_long_steps_and_polls_show_the_time(world, opened):
    body = "import time\nwhile not Path('go').exists(): time.sleep(0.02)"
    verify = "%%verify only --within 2m --every 50ms\nassert Path('ready').exists()"
    cells = [*books.head(), f"%%step only --irreversible why\n{body}", verify]
    kernel = opened(cells)
    step, poll = kernel.run_all(cells[-2:])
    world.approve()
    kernel.until(lambda: "elapsed" in step.text)
    (world.folder / "go").touch()
    kernel.until(lambda: "attempts" in poll.text and "elapsed" in poll.text)
    (world.folder / "ready").touch()
    assert "[DONE]" in kernel.wait(poll).text
    assert saved_verdict(world, kernel) == ("authentic", [])


def test_an_interrupted_step_has_an_unknown_outcome(world, opened):
    cells = [*books.head(), *books.step("import asyncio\nwrite('only', read())\nawait asyncio.sleep(300)")]
    kernel = opened(cells)
    sent = kernel.send(cells[-3])
    world.approve()
    kernel.until(lambda: world.effects)
    kernel.manager.interrupt_kernel()
    assert "outcome is unknown" in kernel.wait(sent).text
    assert world.state().steps["only"].status == "outcome unknown"


def test_awkward_output_is_sealed_as_the_frontend_holds_it(world, opened):
    body = r"""import os, sys, threading, time
from IPython.display import JSON, clear_output, display
print("gone"); clear_output()
print("10%\r50%\r100% 🚀"); print("a\r\nb"); print("xy\bz"); print("odd \udc80", file=sys.stderr)
os.write(1, "é".encode()[:1]); time.sleep(0.1); os.write(1, "é".encode()[1:] + b"\n")
display("one", display_id=True).update("two")
display(JSON({"n": 1.0, "big": 2**70}))
threading.Timer(0.2, print, ["late"]).start()
print("x" * 5_000_000)
21 * 2"""
    cells = [*books.head(), *books.step(body)]
    kernel = opened(cells)
    text = kernel.approve_step(cells[-3]).text
    assert "[APPROVED]" in text
    assert "100% 🚀\na\nb\nxz\n" in text.replace("\n\n", "\n")
    for expected in ("é", "'two'", "42", "output cut"):
        assert expected in text
    assert "\ngone" not in text
    assert len(text) < 150_000
    assert "x" * 5_000_000 in world.cli("show", text.split("nbgate show ")[1].split("]")[0]).out
    kernel.run_each(cells[-2:])
    assert saved_verdict(world, kernel) == ("authentic", [])
    assert "é" not in kernel.log.read_text()


def test_run_all_after_a_failure_leads_back_to_it_and_keeps_the_record(world):
    world.save([*books.head(), *FIRST, *books.step("1 / 0")])
    kernel = Frontend(world)
    queue = kernel.run_all()
    world.approve(world.request(but=[world.approve()]).id)
    kernel.wait(queue[-1])
    kernel.wait(kernel.run_all()[-1])
    assert "[BLOCKED]" in kernel.latest[world.cells[-3]].text
    assert world.effects == ["first"]
    assert saved_verdict(world, kernel) == ("authentic", [])


def test_a_look_around_cannot_move_the_goal_of_a_verification(world, opened):
    cells = [*books.head(), "want = 9", *books.step("pass", verify="assert read()['workers'] == want")]
    kernel = opened(cells)
    kernel.approve_step(cells[-3])
    kernel.run("want = 2")
    assert "changed from 9 to 2" in kernel.run(cells[-2]).error
    assert world.state().steps["only"].status == "ran, not verified"


def test_a_parameter_may_share_its_name_with_a_magic_and_be_rebound_by_set_up(world, opened):
    cells = ["%load_ext nbgate", books.Parameters('env: str = "prod"'), books.CONTRACT, "env = [env]"]
    kernel = opened([*cells, *books.step("pass", verify="assert env")])
    assert "env = 'prod'" in kernel.run(books.CONTRACT).text


def test_a_paused_run_resumes_from_the_next_cell(world, opened):
    kernel = opened(TWO_STEPS)
    kernel.approve_step(FIRST[0])
    assert "PAUSING" in kernel.run("%nbgate pause").text
    assert "[PARTIAL]" in kernel.run(FIRST[1]).text
    assert "run on from cell 10 (step second)" in kernel.run("%nbgate resume").text
    kernel.approve_step(SECOND[0])
    assert "[DONE]" in kernel.run(SECOND[1]).text
    assert world.effects == ["first", "second"]
    assert saved_verdict(world, kernel, [*TWO_STEPS, "%nbgate pause", "%nbgate resume"]) == ("authentic", [])


def test_after_a_restart_the_notebook_resumes_the_run_that_is_in_its_way(world, opened):
    first = opened(TWO_STEPS)
    first.approve_step(FIRST[0])
    first.manager.provisioner.process.kill()
    kernel = Frontend(world)
    (killed,) = world.home.ledger.lock_holders()
    refused = [kernel.wait(sent) for sent in kernel.run_all()]
    assert any("unresolved" in sent.text for sent in refused)
    kernel.run_each(["%nbgate resume"])
    assert any(f"carries on run {killed}, with that run's parameters" in sent.text for sent in refused)
    queue = kernel.run_all()
    assert world.request().request.steps[0].in_effect
    world.approve(world.request(but=[world.approve()]).id)
    assert kernel.wait(queue[-1]).status == "ok"
    assert world.effects == ["first", "second"]
    assert saved_verdict(world, kernel, [*TWO_STEPS, "%nbgate resume"]) == ("authentic", [])


def test_in_a_notebook_the_cell_asks_for_its_items_and_draws_their_progress(world, opened):
    cells = rolling(world, "--canary 1")
    kernel = opened(cells)
    sent = kernel.send(cells[-3])
    canary = kernel.until(world.pending)[0].id
    world.approve(canary)
    rest = kernel.until(lambda: [one for one in world.pending() if one.id != canary])[0]
    assert (world.effects, len(rest.request.steps)) == (["a"], 2)
    world.approve(rest.id)
    assert "3 verified" in kernel.wait(sent).text
    assert "for 3 items" in kernel.run(VERIFY).text
    assert world.verify(kernel.save_as(world.folder / "saved.ipynb")).predicate.status == "DONE"


def test_a_refusal_in_the_notebook_names_its_magics(world, opened):
    kernel = opened([*books.head(), *books.step("write('only', read())\n1 / 0")])
    kernel.approve_step(world.cells[-3])
    run, ways_on = world.state().id, kernel.run("%nbgate new").error.split("\nNext: ")[1:]
    assert ways_on[:2] == [f"%nbgate resume {run}", f"%nbgate rollback {run}"]
    assert ways_on[2].startswith(f"%nbgate close {run}")
    assert "RESUMING" in kernel.run(ways_on[0]).text


def test_command_cells_at_the_end_spoil_neither_a_failed_record_nor_its_resume(world):
    new, resume = "%nbgate new --ticket CHG-7", "%nbgate resume"
    cells = [*books.head(), *books.setting("first", "workers", "workers // Path('fixed').exists()"), new]
    cells[-3] = "%%verify first\nassert read()['workers'] == 8"
    world.save(cells)
    kernel = Frontend(world)
    kernel.run_each(["%load_ext nbgate", new])
    queue = kernel.run_all()
    world.approve()
    assert kernel.wait(queue[-1]).status == "aborted"
    assert world.verify(kernel.save_as(world.folder / "failed.ipynb")).verdict == "authentic"
    (world.folder / "fixed").touch()
    kernel.run_each([resume])
    queue = kernel.run_all([*cells, resume])
    world.approve()
    assert ["PASSED OVER" in kernel.wait(sent).text for sent in queue[-2:]] == [True, True]
    saved = world.verify(kernel.save_as(world.folder / "done.ipynb", [*cells, resume]))
    assert (saved.verdict, saved.predicate.status) == ("authentic", "DONE")


@pytest.mark.parametrize(("place", "resolved"), [(2, False), (2, True), (1, True)])
def test_run_all_follows_a_resume_past_a_new_command_above_the_contract(world, place, resolved):
    cells = [*books.head(), *books.setting("a", "workers", "8"), *books.setting("b", "label", "'blue'")]
    if not resolved:
        cells[-3] = cells[-3].replace("\n", "\nassert Path('fixed').exists()\n", 1)
    cells.insert(place, "%nbgate new --ticket CHG-7")
    world.save(cells)
    kernel = Frontend(world)
    kernel.run("%load_ext nbgate")
    queue = kernel.run_all()
    root = kernel.until(world.pending)[0].request.run
    world.approve()
    kernel.wait(queue[-5])
    world.approve()
    kernel.wait(queue[-1])
    (world.folder / "fixed").touch()
    if resolved:
        world.approved("rollback", root, "--step", "b")
    kernel.run_each(["%nbgate resume"])
    kernel.wait(kernel.run_all(cells[1:3])[-1])  # A Run All that is stopped before the contract.
    queue = kernel.run_all([*cells, "%nbgate resume"])
    assert "PASSED OVER" in kernel.wait(queue[place - 1]).text
    world.approve()
    kernel.wait(queue[-1])
    saved = world.verify(kernel.save_as(world.folder / "done.ipynb", [*cells, "%nbgate resume"]))
    assert (saved.verdict, saved.predicate.status, world.effects.count("a")) == ("authentic", "DONE", 1)


def test_a_pause_is_not_passed_over_after_the_first_cell_has_run_again(world):
    world.save(books.TWO_STEPS)
    kernel = Frontend(world)
    queue = kernel.run_all(books.TWO_STEPS[:8])
    world.approve()
    kernel.wait(queue[-1])
    kernel.run("%load_ext nbgate")
    assert "PARTIAL" in kernel.run("%nbgate pause").text


@pytest.mark.parametrize("closed", [False, True], ids=["open run", "closed run"])
def test_a_kernel_that_dies_in_an_unplanned_change_leaves_no_lock(world, opened, closed):
    kernel = opened(ONE_STEP)
    for cell in FIRST[:2] if closed else []:
        sent = kernel.send(cell)
        if cell is FIRST[0]:
            world.approve(kernel.until(world.pending)[0].id)
        kernel.wait(sent)
    kernel.send("%%step fix\nimport os\nPath('pid').write_text(f'{os.getpid()}.')\nos._exit(1)")
    world.approve(kernel.until(world.pending)[0].id)
    pid = world.folder / "pid"
    until(lambda: pid.exists() and pid.read_text().endswith("."))
    until(lambda: not runs(psutil.Process(int(pid.read_text()[:-1]))))
    assert world.home.ledger.lock_holders()
    assert (world.apply("-p", "workers", "3").code, world.home.ledger.lock_holders()) == (0, [])


def test_a_rollback_that_is_amended_on_the_page_leaves_it_authentic(world, opened):
    cells, look = [*books.head(), *FIRST[:2], "%%rollback first\npass"], "print(read())"
    kernel = opened(cells)
    kernel.approve_step(FIRST[0])
    kernel.run_each([*cells[-2:], look])
    page = [*ONE_STEP, look, "%nbgate rollback --amend"]
    world.save(page)
    sent = kernel.send(page[-1])
    asked = kernel.until(world.pending)[0]
    assert [line for line in asked.request.notices[0].diff if look in line] == []
    world.approve(asked.id)
    assert (kernel.wait(sent).status, world.app) == ("ok", books.APP)
    kernel.latest[FIRST[2]] = kernel.latest[cells[-1]]
    saved = kernel.save_as(world.root / "saved.ipynb", page)
    verified = world.cli("verify", saved)
    assert (verified.code, "amended it" in verified.text) == (0, True)
    saved.write_text(saved.read_text().replace('write(\\"undo first', 'write(\\"other'))
    assert world.verify(saved).verdict == "altered"


def test_run_all_follows_a_resume_of_a_finished_run_that_was_partly_undone(world):
    world.save(TWO_STEPS)
    kernel = Frontend(world)
    kernel.run_each(books.head())
    for step, verify, _ in (FIRST, SECOND):
        kernel.approve_step(step)
        kernel.run(verify)
    run = world.state().id
    assert kernel.approve_step("%nbgate rollback --step second").status == "ok"
    kernel.run_each(["%nbgate resume"])
    resumed = world.state().id
    queue = kernel.run_all()
    kernel.until(lambda: queue[-1].reply or world.pending())
    world.approve()
    assert kernel.wait(queue[-1]).status == "ok"
    assert world.effects == ["first", "second", "undo second", "second"]
    assert "'workers': 8" in kernel.latest[books.SNAPSHOT].text
    assert (world.state().id, world.state().root, world.state().route) == (resumed, run, Route.DONE)
