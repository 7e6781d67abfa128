import json
import os
import pty
import re
import signal
import time

import nbformat
import pytest

from support import books
from support.books import FIRST, ONE_STEP, SECOND, TWO_STEPS
from support.world import until

pytestmark = pytest.mark.own_process


def test_plan_approve_run_verify(world):
    world.save(TWO_STEPS)
    planned = world.cli("plan", "tune.ipynb", "-p", "workers", "12", "-p", "label", "007", "--json")
    request = planned.json["request"]
    assert planned.code == 0
    assert "not atomic" in planned.err
    assert request in world.cli("pending").out
    unapproved = world.run("-p", "workers", "12", "-y", "label: 007", "-o", "out.ipynb")
    assert (unapproved.code, unapproved.json["request"]) == (10, request)
    assert not (world.folder / "out.ipynb").exists()
    assert world.cli("approve", request).code == 2
    assert world.cli("approve", request[:8], "--yes").code == 0
    assert world.cli("plan", "tune.ipynb", "-p", "workers", "12", "-p", "label", "007").code == 0
    assert world.run("-p", "workers", "13", "-p", "label", "007").code == 10
    assert world.effects == []
    done = world.run("-p", "workers", "12", "-p", "label", "007", "-o", "out.ipynb")
    assert (done.code, done.json["status"], done.json["reason"]) == (0, "DONE", None)
    assert "[2/2] second: verified" in done.err
    assert world.app == {"workers": 12, "label": "007", "port": 80}
    nbformat.validate(json.loads((world.folder / "out.ipynb").read_text()))
    assert world.cli("verify", "out.ipynb", "--require-done").code == 0


@pytest.mark.parametrize(("verb", "word"), [("reject", "rejected"), ("revoke", "revoked")])
def test_a_denied_request_stays_denied_until_it_is_asked_again(world, verb, word):
    world.save(ONE_STEP)
    request = world.run().json["request"]
    if verb == "revoke":
        world.approve(request)
    assert world.cli(verb, request, "--reason", "not tonight").code == 0
    denied = world.run()
    assert denied.code == 11
    assert word in denied.json["reason"]
    assert "not tonight" in denied.json["reason"]
    assert world.cli("approve", request, "--yes").code == 11
    again = world.call("bash", "-c", denied.json["next"][0] + " --json")
    assert again.code == 10
    assert again.json["request"] != request
    assert world.effects == []


def test_a_grant_lapses_before_its_first_step(world):
    world.save([*books.head("grant_ttl: 100ms"), *FIRST])
    world.approve(world.run().json["request"])
    time.sleep(0.1)
    lapsed = world.run()
    assert (lapsed.code, world.effects) == (11, [])
    assert "lapsed" in lapsed.json["reason"]


def test_drift_and_an_edited_runbook_both_need_a_new_approval(world):
    world.save([*books.head(), "import time\nstamp = time.time()", *books.step("write(str(stamp), read())")])
    first = world.approve(world.run().json["request"])
    drifted = world.run()
    assert drifted.code == 12
    assert drifted.json["request"] != first
    assert "it will drift for ever" in drifted.err
    world.approve(drifted.json["request"])
    world.save([books.Prose("# Other words"), *world.cells[1:]])
    assert world.run().code == 10
    assert world.effects == []


def test_a_preview_is_shown_and_bound(world):
    world.save([*books.head(), "%%preview first\n!cat plan.txt", *FIRST])
    (world.folder / "plan.txt").write_text("add 1\ndestroy 0\n")
    asked = world.run()
    assert "destroy 0" in asked.err
    world.approve()
    (world.folder / "plan.txt").write_text("add 1\ndestroy 9\n")
    drifted = world.run()
    assert (drifted.code, world.effects) == (12, [])
    assert "+ destroy 9" in drifted.err


def test_a_failed_check_stops_before_the_step(world):
    world.save([*books.head(), "%%check port\nassert read()['port'] == 443", *FIRST])
    (world.folder / "out.ipynb").write_text("an earlier record")
    stopped = world.run("-o", "out.ipynb")
    assert (stopped.code, stopped.json["status"], world.effects) == (12, "BLOCKED", [])
    assert (world.folder / "out.ipynb").read_text() == "an earlier record"
    assert world.verify(stopped.json["notebook"]).verdict == "authentic"


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (books.step("!false\nwrite('after', read())"), "exit status 1: false"),
        (books.step("pass", verify="assert read()['port'] == 1"), "assert 80 == 1"),
        (books.step("write('x', {**read(), 'port': 1})", "--changes conf.workers"), "conf.port: 80 → 1"),
        (books.step("!sleep 60", "--timeout 200ms"), "timed out"),
        (books.step("import os\nos._exit(1)"), "outcome is unknown"),
    ],
)
def test_a_step_that_does_not_count_blocks_the_run_and_the_rest(world, step, reason):
    world.save([*books.head(), *step, *SECOND])
    blocked = world.apply("-o", "out.ipynb")
    assert (blocked.code, blocked.json["status"]) == (13, "BLOCKED")
    assert reason in blocked.json["reason"]
    assert not {"after", "second"} & set(world.effects)
    assert world.cli("verify", "out.ipynb").code == 0
    assert world.cli("verify", "out.ipynb", "--require-done").code == 20


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_step_and_seals_the_run(world, number):
    world.save([*books.head(), *books.step("write('only', read())\n!sleep 300"), *SECOND])
    process = world.start("nbgate", "run", "tune.ipynb", "--wait", "2m", "--json", "-o", "out.ipynb")
    world.approve()
    until(lambda: world.effects)
    process.send_signal(number)
    assert world.finish(process).code == 13
    assert world.effects == ["only"]
    assert world.verify(world.folder / "out.ipynb").run.steps["only"].status == "outcome unknown"


def test_a_wait_that_runs_out_leaves_the_request_open(world):
    world.save(ONE_STEP)
    waited = world.run("--wait", "300ms")
    assert (waited.code, world.effects) == (10, [])
    assert world.pending()[0].id == waited.json["request"]


@pytest.mark.parametrize(("typed", "code", "effects"), [("yes", 0, ["first"]), ("no", 11, []), ("", 10, [])])
def test_on_a_terminal_it_asks(world, typed, code, effects):
    world.save(ONE_STEP)
    keyboard, terminal = pty.openpty()
    process = world.start("nbgate", "run", "tune.ipynb", stdin=terminal, stderr=terminal)
    screen = b""
    while b"Approve?" not in screen:
        screen += os.read(keyboard, 4096)
    assert b'write("first"' in re.sub(rb"\x1b\[[0-9;]*m", b"", screen)
    os.write(keyboard, f"{typed}\n".encode())
    assert (world.finish(process).code, world.effects) == (code, effects)
    os.close(keyboard)
    os.close(terminal)


def test_racing_runs_spend_one_grant_once(world):
    world.save([*books.head(), *books.step("write('only', read())")])
    world.approve(world.run().json["request"])
    racers = [world.start("nbgate", "run", "tune.ipynb") for _ in range(4)]
    codes = sorted(world.finish(racer).code for racer in racers)
    assert world.effects == ["only"]
    assert codes[0] == 0
    assert set(codes[1:]) <= {10, 11, 12}


def test_a_later_steps_preview_must_hold_when_the_set_starts(world):
    world.save([*books.head(), *FIRST, "%%preview second\n!ls *.json", *SECOND])
    world.approve(world.run().json["request"])
    (world.folder / "precious.json").touch()
    assert (world.run().code, world.effects) == (12, [])


def test_an_object_that_a_step_changes_is_not_drift_for_the_next(world):
    client = (
        "class Client:\n    def put(self, mark):\n        self.last = mark\n        write(mark, read())\napi = Client()"
    )
    again = [cell.replace("only", "again") for cell in books.step("api.put('only')")]
    world.save([*books.head(), client, *books.step("api.put('only')"), *again])
    world.approve(world.run().json["request"])
    assert (world.run().code, world.effects) == (0, ["only", "again"])


def test_a_module_in_the_working_folder_can_be_imported_and_shadows_none_of_the_kernel_s(world):
    (world.folder / "helper.py").write_text("WORKERS = 5")
    (world.folder / "zmq.py").write_text("raise SystemExit")
    world.save([*books.head(), "import helper", *books.setting("first", "workers", "helper.WORKERS")])
    assert (world.apply().code, world.app["workers"]) == (0, 5)
