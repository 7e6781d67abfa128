"""A rejection or a revocation stands, and later approvers are told of it for as long as it matters."""

import contextlib
import shlex
import sqlite3

import pytest

from nbgate.engine.approval import planned
from nbgate.runs import seals
from support import books
from support.books import CANARY, FIRST, TWO_STEPS
from support.world import until


def test_a_resume_s_card_shows_that_the_last_grant_was_revoked(world):
    world.save(TWO_STEPS)
    request = world.run().json["request"]
    world.approve(request)
    world.meanwhile.append(lambda: world.cli("revoke", request, "--reason", "not tonight"))
    asked = world.cli("resume", world.run().json["run"])
    assert (asked.code, world.effects) == (10, ["first"])
    assert "not tonight" in asked.out.partition("An earlier grant was revoked")[2]
    assert "asked; its request is revoked" in world.cli("status").out


def test_a_rollback_does_not_hide_the_revocation_from_a_resume_s_card(world):
    world.save([*TWO_STEPS, *books.step("write('third', read())", "--changes conf.port")])
    request = world.approve(world.run().json["request"])
    world.meanwhile += [lambda: None, lambda: world.cli("revoke", request, "--reason", "not tonight")]
    run = world.run().json["run"]
    assert world.approved("rollback", run, "--step", "second").code == 0
    asked = world.cli("resume", run)
    assert (asked.code, "third" in world.effects) == (10, False)
    assert "not tonight" in asked.out.partition("An earlier grant was revoked")[2]


def test_a_resume_s_card_shows_the_rejection_that_stopped_the_run(world):
    world.save(CANARY)
    world.approve(world.run().json["request"])
    run = world.answering(lambda one: world.decide("rejected", one, "not tonight"), "run", world.runbook).json["run"]
    asked = world.cli("resume", run, "--ask-again")
    assert (asked.code, world.effects) == (10, ["a"])
    assert "not tonight" in asked.out.partition("An earlier request was rejected")[2]


@pytest.mark.parametrize("resumed_first", [False, True])
@pytest.mark.parametrize("between", ["nothing", "a rollback", "drift"])
def test_a_resume_s_card_shows_a_rejection_that_came_after_the_run_s_end(world, between, resumed_first):
    world.save([*TWO_STEPS, *books.step("write('third', read())", "--separately --changes conf.port")])
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    if resumed_first:  # Then it is a request of a run that only asked.
        world.configure(port=2)
        world.cli("resume", run)
    world.decide("rejected", reason="not tonight")
    if between == "a rollback":
        assert world.approved("rollback", run, "--step", "second").code == 0
    elif between == "drift":
        world.configure(port=1)
    asked = world.cli("resume", run, "--ask-again")
    assert (asked.code, "third" in world.effects) == (10, False)
    assert asked.out.partition("An earlier request was rejected")[2].count("not tonight") == 1


def test_each_rejection_is_shown_under_one_warning_at_the_top(world):
    world.save(CANARY)
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    for reason in ("not tonight", "still not"):
        world.decide("rejected", reason=reason)
        card = world.cli("resume", run, "--ask-again").out
    assert [card.count(text) for text in ("rejected. See below.", "not tonight", "still not")] == [1, 1, 1]


def test_a_rejection_is_no_longer_shown_once_its_step_has_been_approved_and_has_run(world):
    later = [books.setting(name, "port", port, "--separately") for name, port in (("second", "81"), ("third", "82"))]
    world.save([*books.head(), *FIRST, *later[0], *later[1]])
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    world.decide("rejected", reason="not tonight")
    assert "not tonight" in world.cli("resume", run, "--ask-again").out
    world.approve()
    world.cli("resume", run)
    world.configure(label="green")
    asked = world.cli("resume", run)
    assert (asked.code, world.effects, "not tonight" in asked.out) == (10, ["first", "second"], False)


def test_a_rejected_rollback_leaves_its_item_applied_and_is_shown_when_it_is_asked_again(world):
    world.save(CANARY)
    run = world.apply().json["run"]
    asked = world.cli("rollback", run, "--step", "only[b]", "--json").json
    world.decide("rejected", asked["request"], "not tonight")
    assert "2 applied" in world.cli("status", asked["run"]).out
    card = world.cli("rollback", run, "--step", "only[b]", "--ask-again").out
    assert "not tonight" in card.partition("A rollback's request was rejected")[2]
    assert world.effects == ["a", "b"]


@pytest.mark.parametrize(("undone", "is_shown"), [("only[b]", False), ("only[a]", True)])
def test_a_no_to_a_rollback_is_shown_until_that_rollback_has_been_carried_out(world, undone, is_shown):
    step = books.step("Path(name).touch()", "--each name in names", "assert Path(name).exists()", rollback="pass")
    world.save([*books.head(), "names = ['a', 'b']", *step])
    run = world.apply().json["run"]
    world.decide("rejected", world.cli("rollback", run, "--step", "only[b]", "--json").json["request"], "keep it")
    world.approve(world.cli("rollback", run, "--step", undone, "--ask-again", "--json").json["request"])
    assert world.cli("rollback", run, "--step", undone).code == 0
    asked = world.cli("rollback", run, "--ask-again")
    assert (asked.code, "keep it" in asked.out) == (10, is_shown)


@pytest.mark.own_process
def test_a_revocation_in_the_middle_of_a_rollback_is_shown_until_the_rest_has_been_undone(world):
    waits = "import time\nPath('undoing').touch()\nwhile not Path('go').exists():\n    time.sleep(0.02)"
    world.save(
        [*books.head(), *FIRST, "names = ['a', 'b']", *books.step("pass", "--each name in names", rollback=waits)]
    )
    run = world.apply().json["run"]
    rollback = ("rollback", run, "--step", "only")
    request = world.cli(*rollback, "--json").json["request"]
    world.approve(request)
    process = world.start("nbgate", *rollback, "--json")
    until((world.folder / "undoing").exists, 30)
    world.decide("revoked", request, "hold on")
    (world.folder / "go").touch()
    assert world.finish(process).json["code"] == "revoked"
    assert "hold on" in world.cli(*rollback, "--ask-again").out
    world.approve()
    assert world.cli(*rollback).code == 0
    asked = world.cli("rollback", run)
    assert (asked.code, "hold on" in asked.out) == (10, False)


def test_a_rollback_s_card_leaves_out_a_no_to_further_work(world):
    world.save(CANARY)
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    world.decide("rejected", reason="not tonight")
    asked = world.cli("rollback", run)
    assert (asked.code, "not tonight" in asked.out) == (10, False)


def test_a_resume_s_card_tells_a_rejected_rollback_from_rejected_work(world):
    world.save(CANARY)
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    world.decide("rejected", world.cli("rollback", run, "--json").json["request"])
    world.configure(port=1)
    assert "A rollback's request was rejected" in world.cli("resume", run).out


def test_a_revocation_that_comes_with_drift_during_the_look_stands(world, monkeypatch):
    world.save(books.ONE_STEP)
    request, survey = world.approve(world.run().json["request"]), planned.survey

    async def revoke_meanwhile(*arguments, **options):
        monkeypatch.setattr(planned, "survey", survey)
        world.decide("revoked", request)
        world.configure(port=1)
        return await survey(*arguments, **options)

    monkeypatch.setattr(planned, "survey", revoke_meanwhile)
    assert (world.run().json["code"], world.effects, world.pending()) == ("revoked", [], [])


def test_a_rejection_after_the_run_has_stopped_is_on_its_record(world):
    world.save(books.ONE_STEP)
    planned = world.cli("plan", "tune.ipynb", "--json").json
    world.cli("reject", planned["request"], "--reason", "not during peak")
    assert world.cli("report", planned["notebook"], "-o", "report.md").code == 0
    assert ("not during peak" in (world.folder / "report.md").read_text(), world.effects) == (True, [])


def test_until_then_the_folder_s_register_says_that_it_was_pending(world):
    world.save(books.ONE_STEP)
    world.cli("plan", "tune.ipynb")
    told = world.cli("register", world.home.path / "runs", "--json").out
    assert "Its request was pending when the run was sealed." in told


@pytest.mark.parametrize("started", [False, True])
def test_the_way_on_after_a_late_rejection_asks_again(world, started):
    world.save(books.CANARY if started else books.ONE_STEP)
    if started:
        world.approve(world.run().json["request"])
    stopped = world.run().json
    world.cli("reject", stopped["request"], "--reason", "no")
    ways = [shlex.split(way)[1:] for way in world.cli("status", stopped["run"], "--json").json["next"]]
    assert [way[0] for way in ways] == (["resume", "rollback", "close"] if started else ["run"])
    assert world.cli(*ways[0], "--json").json["status"] == "AWAITING_APPROVAL"


@pytest.mark.parametrize(("command", "word"), [("reject", "REJECTED"), ("revoke", "REVOKED")])
def test_a_run_that_was_denied_after_it_stopped_is_not_shown_as_waiting(world, command, word):
    world.save(books.CANARY)
    world.approve(world.run().json["request"])
    stopped = world.run().json
    run = stopped["run"]
    if command == "revoke":
        world.approve(stopped["request"])
    assert world.cli(command, stopped["request"], "--reason", "latency is bad").code == 0
    world.cli("report", world.record(run), "-o", "report.md")
    shown = [world.cli(*words).text for words in (["status"], ["status", run], ["verify", world.record(run)])]
    for text in (*shown, (world.folder / "report.md").read_text().partition("Timeline")[0]):
        assert (word in text, "AWAITING" in text) == (True, False)
    answer = world.cli("status", run, "--json").json
    assert (answer["status"], answer["code"]) == ("AWAITING_APPROVAL", word.lower())
    assert world.approved("rollback", run).code == 0
    assert "latency is bad" in world.cli("status", run, "--json").json["reason"]


def test_nor_is_it_shown_as_waiting_by_the_run_that_it_resumed(world):
    world.save(
        [
            *books.head(),
            *FIRST,
            *books.setting("second", "port", "81", "--separately"),
            *books.setting("third", "label", "label", "--separately"),
        ]
    )
    world.approve(world.run().json["request"])
    stopped = world.run().json
    world.approve(stopped["request"])
    resumed = world.cli("resume", stopped["run"], "--json").json
    world.cli("reject", resumed["request"], "--reason", "no")
    assert f"resume {resumed['run']}: stopped to ask for approval" in world.cli("status", stopped["run"]).out


def test_a_rejection_is_shown_on_its_own_step_s_card_after_other_steps_have_run(world):
    world.save([*TWO_STEPS, *books.setting("third", "port", "81", "--separately")])
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    world.decide("rejected", reason="not the third")
    assert world.approved("rollback", run, "--step", "second").code == 0
    for asked in ("second", "third", "third"):
        card = world.cli("resume", run).out
        assert (world.pending()[0].request.steps[0].id, "not the third" in card) == (asked, True)
        world.approve() if asked == "second" else world.configure(port=world.app["port"] + 10)


@pytest.mark.parametrize("between", ["a resume that fails", "a resume that passes"])
def test_a_no_to_a_rollback_is_still_shown_after_a_resume_has_started_a_step(world, between):
    world.save([*books.head(), *FIRST, *books.step("assert Path('ready').exists()")])
    run = world.apply().json["run"]
    world.decide("rejected", world.cli("rollback", run, "--json").json["request"], "keep it")
    if between == "a resume that passes":
        (world.folder / "ready").touch()
    world.approved("resume", run)
    asked = world.cli("rollback", run)
    assert (asked.code, world.effects) == (10, ["first"])
    assert asked.out.partition("A rollback's request was rejected")[2].count("keep it") == 1


def test_a_new_change_s_card_shows_its_rejection_until_it_has_been_carried_out(world):
    world.save([*books.head(), *books.step("write('only', read())")])
    world.decide("rejected", world.run().json["request"], "month end")
    assert "month end" not in world.cli("plan", "tune.ipynb", "-p", "workers", "5").out
    for port in (80, 81):  # The second request replaces the first, after drift.
        world.configure(port=port)
        assert (
            world.cli("plan", "tune.ipynb").out.partition("An earlier request was rejected")[2].count("month end") == 1
        )
    world.approve(world.run().json["request"])
    assert (world.run().code, world.effects) == (0, ["only"])
    assert "month end" not in world.cli("plan", "tune.ipynb").out


@pytest.mark.parametrize("command", ["status", "register"])
def test_a_run_that_waited_on_another_s_request_gets_its_rejection_too(world, command):
    world.save(books.ONE_STEP)
    filed, waited = world.run().json, world.run().json
    assert filed["request"] == waited["request"]
    world.decide("rejected", filed["request"], "month end")
    assert world.cli(command, *([waited["run"]] if command == "status" else ["--head-out", "head.json"])).code == 0
    verified = world.cli("verify", world.record(waited["run"]))
    assert (world.verify(world.record(waited["run"])).verdict, "REJECTED" in verified.text) == ("authentic", True)


def test_but_not_a_run_of_the_first_release_whose_copies_are_archived(world, monkeypatch):
    world.save(books.ONE_STEP)
    request = world.run().json["request"]
    with monkeypatch.context() as first_release:
        first_release.setattr(seals, "note_opener", lambda *_: None)
        waited = world.run().json["run"]
    world.decide("rejected", request)
    archived = world.record(waited).read_bytes()
    assert world.cli("register", "--head-out", "head.json").code == 0
    assert world.record(waited).read_bytes() == archived


@pytest.mark.parametrize("approved", [False, True])
@pytest.mark.parametrize("fate", ["replaced", "rejected"])
def test_whoever_rejects_an_old_request_is_led_to_the_one_that_stands(world, fate, approved):
    world.save(books.ONE_STEP)
    old = world.run().json["request"]
    world.configure(port=1) if fate == "replaced" else world.decide("rejected", old)
    new = world.run("--ask-again").json["request"]
    if approved:
        world.approve(new)
    [way] = world.cli("reject", old, "--reason", "no", "--json").json["next"]
    assert world.cli(*shlex.split(way)[1:]).code == 0
    assert (world.run().code, world.effects) == (11, [])


def test_whoever_revokes_a_spent_grant_is_led_to_the_run(world):
    world.save(CANARY)
    spent = world.approve(world.run().json["request"])
    run = world.run().json["run"]
    [way] = world.cli("revoke", spent, "--reason", "no", "--json").json["next"]
    assert run[:10] in world.cli(*shlex.split(way)[1:]).out


def test_a_rejection_is_shown_for_its_own_target_whatever_has_run_on_another(world):
    world.save([*books.head(), "%%snapshot where --target\nPath('site').read_text()", *books.step("pass")])

    def plan_on(site):
        (world.folder / "site").write_text(site)
        return world.cli("plan", "tune.ipynb").out

    plan_on("prod")
    world.decide("rejected", reason="month end")
    assert "month end" not in plan_on("staging")
    world.approve()
    assert world.run().code == 0
    assert "month end" in plan_on("prod")


def test_a_revocation_in_the_middle_of_a_run_is_shown_when_the_change_is_started_afresh(world):
    world.save(TWO_STEPS)
    request = world.approve(world.run().json["request"])
    world.meanwhile.append(lambda: world.cli("revoke", request, "--reason", "not the second"))
    assert world.approved("rollback", world.run().json["run"]).code == 0
    assert "not the second" in world.cli("plan", "tune.ipynb").out


def lose_the_journal(world, request):
    with contextlib.closing(sqlite3.connect(world.home.address)) as ledger, ledger:
        assert ledger.execute("DELETE FROM events WHERE journal = ?", (request,)).rowcount


def test_a_damaged_request_of_a_rollback_does_not_hide_the_run(world):
    world.save(TWO_STEPS)
    run = world.apply().json["run"]
    request = world.cli("rollback", run, "--json").json["request"]
    lose_the_journal(world, request)
    assert world.cli("status", run, "--json").json["status"] == "DONE"


def test_an_old_damaged_request_for_another_target_is_named_and_holds_nothing_up(world):
    world.save([*books.head(), "%%snapshot where --target\nPath('site').read_text()", *books.step("pass")])
    (world.folder / "site").write_text("staging")
    oldest = world.approve(world.run().json["request"])
    assert [world.run().code, *(world.apply().code for _ in range(5))] == [0] * 6
    lose_the_journal(world, oldest)
    (world.folder / "site").write_text("prod")
    asked = world.cli("run", "tune.ipynb")
    assert (asked.code, oldest in asked.out.partition("An earlier request cannot be read")[2]) == (10, True)
