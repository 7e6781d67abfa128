"""What the run panel says and offers, and what its buttons do to the ledger."""

import os
import subprocess
import sys
import threading
from unittest import mock

import pytest

from nbgate.core.errors import BadInput, NbgateError, Refused
from nbgate.runs import leases, outputs
from nbgate.runs.kernel_link import FromKernel, FromServer, LastCell
from nbgate.runs.rollback_process import RollbackResult
from nbgate.server.panel import rollbacks
from support import books
from support.engine import Sitting, interrupted_in_its_wait
from support.notebook_page import NotebookPage
from support.places import ask, labels, link_of, panel, press
from support.team import TWO_OTHERS, Team, make_key
from support.world import until

FAILING = [*books.head(), *books.FIRST, *books.step("raise OSError('<b>no</b> \\x1b[2J')", "--changes conf.port")]


def states(view):
    return {step["name"]: step["state"] for step in view["steps"]}


def test_before_a_run_it_offers_run_all_and_makes_nothing(world):
    world.save(books.ONE_STEP)
    view = panel(world)
    assert (view["headline"], labels(view), view["needed_by"]) == ("Not started", ["Run All"], "")
    assert view["surroundings"]["ledger"].endswith("ledger.sqlite (not made yet)")
    assert labels(panel(world, busy=True)) == []
    for route, arguments in [("panel/review", {"request": "P-1"}), ("panel/act", {"action": "pause", "target": "R-1"})]:
        with pytest.raises(BadInput, match=r"(?s)There is no ledger.*No policy is in or above.*Next: open the runbook"):
            ask(world, route, **arguments)
    assert not world.home.path.exists()


def test_an_answer_that_the_page_has_is_not_sent_again(world):
    world.save(FAILING)
    world.apply()
    panel(world)
    stamp = ask(world, "panel")["stamp"]
    assert ask(world, "panel", stamp=stamp)["content"] is None
    press(world, panel(world), "Note", "seen")
    assert ask(world, "panel", stamp=stamp)["content"]["notes"][0].endswith(": seen")
    assert world.verify().verdict == "authentic"


def test_a_failure_leads_with_resume_and_closing_releases_the_lock(world):
    world.save(FAILING)
    world.apply()
    view = panel(world)
    assert (view["headline"], labels(view)) == ("Step only failed", ["Resume", "Roll back", "Close", "Note"])
    assert "<b>no</b>" in view["detail"]
    assert "\x1b" not in view["detail"]
    assert (states(view), view["needed_by"]) == ({"first": "verified", "only": "failed"}, world.state().id)
    busy = panel(world, busy=True)
    assert (busy["first"], labels(busy)) == (None, ["Roll back", "Close", "Note"])
    with pytest.raises(BadInput, match="Say why"):
        press(world, view, "Close", " ")
    assert world.home.ledger.lock_holders()
    press(world, view, "Close", "mended by hand")
    assert (panel(world)["headline"], world.home.ledger.lock_holders()) == ("Closed", [])


def test_a_fresh_run_that_an_unresolved_one_blocks_does_not_hide_it(world):
    world.save(FAILING)
    failed = world.apply().json["run"]
    assert world.run().json["code"] == "unresolved_run"
    view = panel(world)
    assert (view["run"], view["first"]["label"], view["first"]["target"]) == (failed, "Resume", failed)


def test_a_renamed_notebook_keeps_its_run_and_its_ticket_with_no_kernel(world):
    world.save(FAILING)
    run = world.apply().json["run"]
    outputs.adopt(world.home, world.state(), world.runbook, whole=False)
    ask(world, "panel/set", name="ticket", value="CHG-4", kernel=False)
    outputs.write(world.runbook, world.state(), None, world.home.wording)
    renamed = world.runbook.rename(world.folder / "renamed.ipynb")
    ask(world, "panel/tell", renamed, kernel=False, old="tune.ipynb")
    world.save(books.ONE_STEP)
    views = [ask(world, "panel", path, kernel=False)["content"] for path in (renamed, world.runbook)]
    assert [(view["run"], view["surroundings"]["ticket"]) for view in views] == [(run, "CHG-4"), ("", "")]
    assert (outputs.status_files(world.runbook), len(outputs.status_files(renamed))) == ([], 1)

    books.save(renamed, [one.replace("id: tune", "id: other") if "id: tune" in one else one for one in books.ONE_STEP])
    assert "Roll back" in labels(ask(world, "panel", renamed, kernel=False)["content"])
    world.cli("close", run, "--reason", "mended by hand")
    assert ask(world, "panel", renamed, kernel=False)["content"]["headline"] == "Not started"


def test_a_run_that_stands_between_two_steps_leads_with_resume_once_a_correction_is_saved(world):
    page = NotebookPage(world, books.TWO_STEPS)
    page.on_request = lambda request: page.interrupt() if world.effects else world.approve(request)
    page.run_all()
    page.add(books.Prose("Waiting for the approver."))
    page.save()
    assert labels(panel(world))[0] == "Run All"
    page.edit(books.SECOND[0], typo := books.SECOND[0].replace('write("second"', 'write(("corrected"'))
    page.save()
    assert ("Resume" in labels(panel(world)), "Mend the file or undo the edit" in str(panel(world))) == (False, True)
    page.edit(typo, typo.replace("((", "("))
    page.save()
    assert labels(panel(world)) == ["Resume", "Pause", "Note"]
    page.on_request = world.approve
    assert (page.unseen(f"%nbgate resume {world.state().id} --amend"), page.run_all()) == ("", "")
    assert world.effects == ["first", "corrected"]


def test_a_newer_settings_file_is_not_overwritten(world):
    world.save(books.ONE_STEP)
    ask(world, "panel/set", name="ticket", value="CHG-4")
    (path,) = world.root.glob("jupyter/nbgate/*.json")
    path.write_text(newer := '{"version": 2, "notebooks": []}')
    with pytest.raises(BadInput, match="needs a newer nbgate"):
        ask(world, "panel/set", name="ticket", value="CHG-5")
    assert path.read_text() == newer


def test_a_team_is_told_to_sign_the_end_of_a_freeze_and_then_that_it_has_ended(world):
    team = Team(world, TWO_OTHERS)
    key = team.folder / "asker"
    world.save(books.ONE_STEP)
    world.cli("freeze", "--reason", "incident 7")
    ask(world, "panel/set", name="key", value=str(key))
    assert world.cli("run", world.runbook, "--key", key, "--json").json["code"] == "frozen"
    view = panel(world)
    assert (f"nbgate unfreeze --key {key}" in view["surroundings"]["freeze"], view["notices"]) == (True, [])
    assert world.cli("unfreeze", "--key", key).code == 0
    assert "has been lifted" in str(panel(world)["notices"])


def test_a_freeze_is_shown_and_nothing_that_it_would_refuse_is_offered(world):
    world.save(FAILING)
    world.apply()
    world.cli("freeze", "--reason", "incident 7")
    view = panel(world)
    assert "incident 7" in view["surroundings"]["freeze"]
    assert labels(view) == ["Close", "Note"]
    world.cli("unfreeze")
    assert (panel(world)["surroundings"]["freeze"], labels(panel(world))[0]) == ("", "Resume")


def test_an_interrupted_wait_leads_with_run_all_and_a_running_one_with_approve(world):
    interrupted_in_its_wait(world)
    view = panel(world)
    assert (view["headline"], labels(view)[:2]) == ("The wait was interrupted", ["Run All", "Approve"])
    # After a reload the page does not know that a cell is running, and the kernel's note does.
    pid, cell = os.getpid(), LastCell("c7", "", "page", "request")
    link_of(world).write(FromKernel(pid=pid, born=leases.born(pid), run=world.state().id, cell=cell))
    view = ask(world, "panel")["content"]
    assert (view["headline"], labels(view)) == ("Waiting for approval", ["Approve", "Reject", "Pause", "Note"])


def test_a_dead_kernel_is_said_with_the_step_that_it_left(world):
    Sitting(world, books.TWO_STEPS).run_each([*books.head(), books.FIRST[0]])
    assert panel(world)["headline"] == "Step first is not verified yet"
    with mock.patch.object(leases, "born", return_value=None):
        view = panel(world)
    assert (view["headline"], view["first"]["label"]) == ("The kernel was restarted, or has died", "Resume")
    assert states(view) == {"first": "outcome unknown", "second": "not run"}


def test_the_board_has_every_item_over_a_resume(world):
    body = "assert name != 'n3' or Path('mended').exists()\nwrite(name, read())"
    step = books.step(body, "--each name in names --changes conf.port")
    world.save([*books.head(), "names = [f'n{i}' for i in range(6)]", *step])
    run = world.apply().json["run"]
    [step] = panel(world)["steps"]
    assert (step["state"], step["tone"]) == ("3 verified but not proved, 1 failed, 2 pending", "bad")
    assert step["items"][3] == {"label": "n3", "state": "failed", "tone": "bad"}
    (world.folder / "mended").touch()
    world.approved("resume", run, "--redo", "only")
    assert [(step["state"], len(step["items"])) for step in panel(world, run)["steps"]] == [
        ("6 verified but not proved", 6)
    ]


def test_an_approval_records_the_card_that_was_shown_and_no_other(world):
    world.save([*books.head(), "%%check quiet\nassert read()", *books.FIRST])
    request = world.run().json["request"]
    seen = ask(world, "panel/review", request=request)
    assert seen["conditions"] == ["quiet"]
    world.cli("freeze", "--reason", "<i>incident</i>")
    decision = {"request": request, "action": "approve", "reason": "fine", "condition": "quiet"}
    for shown in (seen["shown"], ""):
        with pytest.raises(Refused, match="The card has changed"):
            ask(world, "panel/decide", shown=shown, **decision)
    seen = ask(world, "panel/review", request=request)
    assert "&lt;i&gt;incident" in seen["html"]
    with pytest.raises(BadInput, match="loud is none"):
        ask(world, "panel/decide", shown=seen["shown"], **decision | {"condition": "loud"})
    assert world.request().decisions == []
    ask(world, "panel/decide", shown=seen["shown"], **decision)
    world.cli("unfreeze")
    assert (world.run().code, world.effects) == (0, ["first"])
    [given] = world.state().grant.approvals
    assert (given.via, given.shown, given.reason, given.conditions) == ("panel", seen["shown"], "fine", ("quiet",))


def test_a_key_is_checked_when_it_is_set(world):
    team = Team(world, TWO_OTHERS)
    world.save(books.ONE_STEP)

    assert labels(panel(world)) == ["Set signing key"]
    refusals = {
        "~/no/such/key": "There is no key file",
        "~nobody-at-all/key": "There is no key file",
        "app.json": "is not an SSH key",
        str(team.folder / "stranger"): "is not among the approvers",
        team.public["asker"]: "and not its text",
        (team.folder / "asker").read_text(): "Give one line",
    }
    for value, why in refusals.items():
        with pytest.raises(NbgateError, match=why):
            ask(world, "panel/set", name="key", value=value)
    assert link_of(world).read(FromServer).key == ""
    ask(world, "panel/set", name="key", value=" ../keys/spare ")
    assert os.path.samefile(link_of(world).read(FromServer).key, team.folder / "spare")  # noqa: PTH121
    view = panel(world)
    assert (view["surroundings"]["key_says"], labels(view)) == ("Signs as first.", ["Run All"])
    (team.folder / "spare").unlink()
    assert labels(panel(world)) == ["Set signing key"]


def test_a_server_never_asks_for_a_passphrase_on_its_own_terminal(tmp_path):
    make_key(tmp_path / "locked", passphrase="open sesame")
    script = (
        "import os, pty, sys\nfrom nbgate.runs import identity\nidentity.never_prompt()\n"
        "_, terminal = pty.openpty()\nos.login_tty(terminal)\n"
        "try: identity.sign(sys.argv[1], b'x')\n"
        "except Exception as error: os._exit(7 if 'ssh-add' in str(error) else 1)"
    )
    environment = {name: value for name, value in os.environ.items() if name != "DISPLAY" and "SSH_" not in name}
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "locked"], env=environment, timeout=60)
    assert done.returncode == 7


def test_a_rollback_starts_once_and_its_refusal_is_shown(world):
    world.save(FAILING)
    world.apply()
    ask(world, "panel/set", name="ticket", value="CHG-2")
    view, ends = panel(world), threading.Event()
    process = mock.Mock(run_id="R-1", finish=lambda: ends.wait() and RollbackResult("Against the policy."))
    with mock.patch.object(rollbacks, "RollbackProcess", return_value=process) as started:
        press(world, view, "Roll back")
        assert (panel(world)["headline"], labels(panel(world))) == ("Starting the rollback", [])
        with pytest.raises(Refused, match="is starting already"):
            press(world, view, "Roll back")
    ends.set()
    [(rollback,)] = [one.args for one in started.call_args_list]
    assert (rollback.root, rollback.context.ticket) == (world.state().id, "CHG-2")
    [notice] = until(lambda: panel(world)["notices"])
    assert notice == {"text": "The rollback did not start. Against the policy.", "tone": "bad"}
    assert "Roll back" in labels(panel(world))


def test_a_ledger_that_was_replaced_is_not_shown_from_memory(world):
    world.save(FAILING)
    run = world.apply().json["run"]
    press(world, panel(world), "Note")
    assert panel(world)["notes"]
    last = world.home.ledger.event_count([run]) - 1
    world.home.ledger._sql("DELETE FROM events WHERE journal = ? AND seq = ?", run, last)
    with pytest.raises(NbgateError, match="has lost events"):
        panel(world)


def test_a_rollback_that_overwrote_a_later_change_is_not_green(world):
    world.save(books.ONE_STEP)
    run = world.apply().json["run"]
    world.configure(workers=5)
    world.approved("rollback", run)
    assert (panel(world)["headline"], panel(world)["tone"], world.app) == ("Rolled back", "warn", books.APP)
