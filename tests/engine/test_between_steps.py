"""What others change after one step is shown to whoever approves the next."""

import pytest

from nbgate.core.run import outcome
from nbgate.engine.checks import investigation
from nbgate.engine.ports import WaitEnd
from support import books
from support.engine import Sitting


@pytest.mark.parametrize(("port", "shown"), [(80, []), (81, [("~ conf.port: 80 → 81",)])])
def test_the_next_card_shows_it(world, port, shown):
    sitting = Sitting(world, books.TWO_STEPS).run_each([*books.head(), *books.FIRST[:2]])
    world.configure(port=port)
    sitting.run_each(books.SECOND[:2])
    first, second = (grant.request.notices for grant in world.state().grants.values())
    assert (first, [notice.diff for notice in second]) == ((), shown)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"port": 99}, "Not verified again, since the change is outside their footprints: first, second."),
        (
            {"workers": 3},
            "Verification fails now for: first. Not verified again, since the change is outside their footprints",
        ),
        ({"workers": 8.0, "label": "x"}, "Verification fails now for: second. Verification passes now for: first."),
    ],
)
def test_it_says_which_finished_steps_were_verified_again(world, change, said):
    sitting = Sitting(world, [*books.TWO_STEPS, *books.THIRD])
    sitting.run_each([*books.head(), *books.FIRST[:2], *books.SECOND[:2]])
    world.configure(**change)
    sitting.run(books.THIRD[0])
    [text] = [one.text for one in world.state().grant.request.notices if one.title == "Changed since the last step"]
    assert text.startswith(f"No planned step was running then. {said}")
    assert ("Not verified" in text) == text.endswith("They may fail now.") == ("Not verified" in said)


def test_the_card_for_the_whole_set_does_not_repeat_a_change_that_was_put_back(world):
    sitting = Sitting(world, [*books.TWO_STEPS, *books.THIRD]).run_each([*books.head(), *books.FIRST[:2]])
    world.configure(port=99)

    def put_back_and_ask_for_the_set(_):
        world.configure(port=80)
        sitting.host.operator.controls.answer, sitting.on_request = WaitEnd.WANTS_SET, world.approve

    sitting.on_request = put_back_and_ask_for_the_set
    sitting.run_each(books.SECOND[:1])
    requests = [grant.request for grant in world.state().grants.values()]
    assert [(len(one.steps), len(one.notices)) for one in requests] == [(1, 0), (1, 1), (2, 0)]


@pytest.mark.parametrize("when", ["before the request", "during the wait"])
def test_a_finished_step_that_someone_has_undone_needs_review(world, when):
    sitting = Sitting(world, books.TWO_STEPS).run_each([*books.head(), *books.FIRST[:2]])
    sitting.on_request = lambda request: (world.configure(workers=3), world.approve(request))
    if when == "before the request":
        world.configure(workers=3)
    for cell in books.SECOND[:2]:
        sitting.run(cell)
    run = world.state()
    assert (run.route, outcome.reason(run)) == ("NEEDS_REVIEW", "Finished step first no longer verifies.")
    assert "Finished step first no longer verifies" in [one.title for one in run.grant.request.notices]
    assert world.verify().verdict == "authentic"
    assert world.cli("attest", run.id, "first", "--reason", "3 is right", "--json").json["status"] == "DONE"


def test_not_if_it_is_put_right_before_the_next_step(world):
    sitting = Sitting(world, books.TWO_STEPS).run_each([*books.head(), *books.FIRST[:2]])
    world.configure(workers=3)
    sitting.on_request = lambda request: (world.configure(workers=8), world.approve(request))
    sitting.run_each(books.SECOND[:2])
    titles = [one.title for one in world.state().grant.request.notices]
    assert (world.state().route, "Finished step first no longer verifies" in titles) == ("DONE", False)


def test_an_item_is_verified_again_as_itself_and_the_next_runs_as_itself(world):
    each = books.step(
        "write(name, {**read(), name: 1})",
        "--each name in names --canary 1 --changes conf.{name}",
        "assert read()[name] == 1",
    )
    world.save([*books.head(), "names = ['a', 'b']", *each])

    def undo_the_canary(request):
        if world.effects:
            world.configure(a=0)
        world.approve(request)

    done = world.answering(undo_the_canary, "run", "tune.ipynb").json
    assert (done["reason"], world.effects) == ("Finished item only[a] no longer verifies.", ["a", "b"])


def applied_with_a_change_before_the_last(world, cells, **change):
    world.save([*books.head(), *cells])

    def answer(request):
        if world.effects:
            world.configure(**change)
        world.approve(request)

    return world.answering(answer, "run", "tune.ipynb").json


def test_the_next_step_keeps_its_own_variables(world):
    verify = "note = 'of the item'\nassert read()[name] >= 1"
    each = books.step("write(name, {**read(), name: 1})", "--each name in names --changes conf.{name}", verify)
    last = ["%%step last --separately\nwrite('last', {**read(), 'label': name + note})", "%%verify last\nassert read()"]
    cells = ["names = ['a', 'b']", *each, "name, note = 'mine', '!'", *last, "%%rollback last\npass"]
    assert (applied_with_a_change_before_the_last(world, cells, a=2)["status"], world.app["label"]) == ("DONE", "mine!")
    assert [one["result"]["name"] for one in world.events("checked") if one["phase"] == "investigation"] == ["only[a]"]


@pytest.mark.parametrize("change", [{"label": "theirs"}, {"port": 1}])
def test_a_step_that_a_later_one_has_superseded_is_not_blamed_on_others(world, change):
    on = books.step("write('on', {**read(), 'workers': 9})", "--changes conf", "assert read()['workers'] == 9")
    last = [books.THIRD[0].replace("\n", " --separately\n", 1), *books.THIRD[1:]]
    assert applied_with_a_change_before_the_last(world, [*on, *books.FIRST, *last], **change)["status"] == "DONE"


def last_step(label):
    step = f"%%step last --separately\nwrite('last', {{**read(), 'label': {label}}})"
    return [step, "%%verify last\nassert read()", "%%rollback last\npass"]


def test_a_resume_s_step_keeps_its_own_variables_too(world):
    each = books.step("write(name, {**read(), name: 1})", "--each name in names", "assert read()[name] == 1")
    world.save([*books.head(), "names = ['a', 'b']", *each, "name = 'mine'", *last_step("name")])
    world.approve(world.run().json["request"])
    stopped = world.run().json["run"]
    assert world.effects == ["a", "b"]
    assert (world.approved("resume", stopped).json["status"], world.app["label"]) == ("DONE", "mine")


def test_a_verification_that_adds_to_a_list_does_not_drift_for_ever(world):
    verify = "seen.append(read()['workers'])\nassert seen[-1] >= 9"
    only = books.step("write('only', {**read(), 'workers': 9})", "--changes conf.workers", verify)
    world.save([*books.head(), "seen = []", *only, *last_step("str(seen[0])")])
    asked = []

    def answer(request):
        asked.append(request)
        if len(asked) == 2:
            world.configure(workers=10)
        world.decide("approved" if len(asked) < 5 else "rejected", request)

    assert (world.answering(answer, "run", "tune.ipynb").json["status"], len(asked)) == ("DONE", 3)


@pytest.mark.parametrize(
    ("footprint", "status"), [("conf.workers --changes conf.port", "NEEDS_REVIEW"), ("conf", "DONE")]
)
def test_a_step_that_found_its_value_set_is_verified_again(world, footprint, status):
    only = books.step("write('only', {**read(), 'port': 1})", f"--changes {footprint}", "assert read()['workers'] == 2")
    done = applied_with_a_change_before_the_last(world, [*only, *last_step("label")], workers=0)
    open_items = world.cli("status", done["run"]).out.partition("Open items")[2]
    assert (done["status"], "step only" in open_items) == (status, True)


def test_a_later_step_that_was_rolled_back_does_not_hide_someone_else_s_change(world):
    again = books.setting("again", "workers", "9")
    again[1] += "\nassert Path('ready').exists()"
    world.save([*books.ONE_STEP, *again])
    run = world.apply().json["run"]
    assert world.approved("rollback", run, "--step", "again").code == 0
    world.configure(workers=3)
    assert "Its result was changed outside the plan" in world.cli("resume", run).out


def test_a_deviation_is_not_called_someone_else_s_doing(world):
    sitting = Sitting(world, books.TWO_STEPS).run_each([*books.head(), *books.FIRST[:2]])
    sitting.run_each(["%%step by-hand\nwrite('by hand', {**read(), 'workers': 3})", books.SECOND[0]])
    assert sitting.run(books.SECOND[1]).output["ename"] == "NEEDS_REVIEW"
    world.cli("report", world.record(), "-o", "report.md")
    report = (world.folder / "report.md").read_text()
    assert ("Changed outside the plan" in report, "someone else" in report.lower()) == (True, False)


def test_a_resume_names_the_later_step_that_may_be_why_one_no_longer_verifies(world):
    world.save([*books.ONE_STEP, *books.setting("again", "workers", "9"), *last_step("label")])
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    world.decide("rejected")
    assert "because again changed the same values since" in world.cli("resume", run, "--ask-again").out


def test_that_needs_no_second_approval(world):
    world.save([*books.ONE_STEP, *books.setting("again", "workers", "9"), *last_step("label")])
    world.approve(world.run().json["request"])
    stopped = world.run().json
    world.approve(stopped["request"])
    assert (world.cli("resume", stopped["run"]).code, world.effects) == (0, ["first", "again", "last"])
    assert (list(world.state().closeout.lapsed), world.verify().verdict) == (["first"], "authentic")


def edit_during_each_verification(world, monkeypatch, edits):
    verify, edits = investigation._verify, iter(edits)

    async def while_a_colleague_edits(*arguments):
        failure = await verify(*arguments)
        world.configure(**next(edits, {}))
        return failure

    monkeypatch.setattr(investigation, "_verify", while_a_colleague_edits)


def test_a_change_that_lands_while_a_step_is_verified_again_is_verified_too(world, monkeypatch):
    third = [books.THIRD[0], "%%verify third\nassert read()['port'] >= 81", books.THIRD[2]]
    world.save([*books.ONE_STEP, *third, *last_step("label")])

    def answer(request):
        if world.app["port"] == 81:
            world.configure(port=82)
        world.approve(request)

    edit_during_each_verification(world, monkeypatch, [{"workers": 3}])
    assert world.answering(answer, "run", "tune.ipynb").json["reason"] == "Finished step first no longer verifies."


@pytest.mark.parametrize(
    ("edits", "lapsed"),
    [
        ([{"port": 1}, {"label": "theirs"}], "second"),
        ([{"port": 1}, {"workers": 3}], "first"),
        ([{"a": 1}, {"b": 1}, {"c": 1}, {"label": "theirs"}], "second"),
    ],
)
def test_so_is_a_later_change_to_the_same_snapshot(world, monkeypatch, edits, lapsed):
    sitting = Sitting(world, [*books.TWO_STEPS, *books.THIRD])
    sitting.run_each([*books.head(), *books.FIRST[:2], *books.SECOND[:2]])
    edit_during_each_verification(world, monkeypatch, edits)
    world.configure(workers=8.0)
    for cell in books.THIRD[:2]:
        sitting.run(cell)
    assert (world.state().route, list(world.state().closeout.lapsed)) == ("NEEDS_REVIEW", [lapsed])


@pytest.mark.parametrize(
    ("edits", "shown"),
    [
        ([{"port": 1}], []),
        ([{"workers": 8}, {"workers": 3}], [("~ conf.workers: 8 → 3",)]),
        ([{"a": 1}, {"b": 1}, {"c": 1}, {"workers": 3}], [("~ conf.workers: 8.0 → 3",)]),
    ],
)
def test_a_change_that_no_verification_has_followed_is_shown(world, monkeypatch, edits, shown):
    first = books.setting("first", "workers", "workers", "--changes conf.port")
    sitting = Sitting(world, [*books.head(), *first, *books.SECOND]).run_each([*books.head(), *first[:2]])
    edit_during_each_verification(world, monkeypatch, edits)
    world.configure(workers=8.0, port=2)
    sitting.run(books.SECOND[0])
    notices = world.state().grant.request.notices
    assert [one.diff for one in notices if one.text.endswith("that passed may fail now.")] == shown


def test_but_not_on_the_next_card_once_the_state_is_at_rest(world, monkeypatch):
    first = books.setting("first", "workers", "workers", "--changes conf.port")
    sitting = Sitting(world, [*books.head(), *first, *books.SECOND, *books.THIRD]).run_each([*books.head(), *first[:2]])
    edit_during_each_verification(world, monkeypatch, [{"workers": 8}, {"workers": 3}])
    world.configure(workers=8.0, port=2)

    def put_back_and_ask_for_the_set(_):
        world.configure(workers=8)
        sitting.host.operator.controls.answer, sitting.on_request = WaitEnd.WANTS_SET, world.approve

    sitting.on_request = put_back_and_ask_for_the_set
    sitting.run(books.SECOND[0])
    titles = [[one.title for one in grant.request.notices] for grant in world.state().grants.values()]
    assert ["Changed during the last verification" in card for card in titles] == [False, True, False]


def test_a_verification_that_adds_to_a_log_is_not_run_for_ever(world):
    log = ["served = {}", "%%snapshot traffic\nserved"]
    verify = "assert len(served) < 20\nserved[f'call{len(served)}'] = 200"
    only = books.step("write('only', {**read(), 'workers': 9})", "", verify)
    done = applied_with_a_change_before_the_last(world, [*log, *only, *last_step("str(len(served))")], workers=10)
    assert (done["status"], world.state().closeout.lapsed, world.app["label"]) == ("DONE", {}, "5")


def test_in_a_resume_a_verification_finds_what_an_earlier_one_has_set(world):
    first = [books.FIRST[0], "%%verify first\nport = read()['port']\nassert port", books.FIRST[2]]
    each = books.step("write(name, {**read(), name: 80})", "--each name in names", "assert read()[name] == port")
    world.save([*books.head(), "names = ['a', 'b']", *first, *each, *last_step("str('port' in globals())")])
    world.approve(world.run().json["request"])
    done = world.approved("resume", world.run().json["run"]).json
    assert (done["status"], world.state().closeout.lapsed, world.app["label"]) == ("DONE", {}, "False")


@pytest.mark.parametrize("resumed", [False, True])
def test_a_verification_does_not_pass_on_what_its_own_last_run_found(world, resumed):
    verify = "%%verify first\nif read()['workers'] == 8:\n    found = True\nassert found"
    world.save([*books.head(), books.FIRST[0], verify, books.FIRST[2], *last_step("label")])
    world.approve(world.run().json["request"])

    def undo_it_and_approve(request):
        world.configure(workers=3)
        world.approve(request)

    command = ("resume", world.run().json["run"]) if resumed else ("run", "tune.ipynb")
    assert world.answering(undo_it_and_approve, *command).json["status"] == "NEEDS_REVIEW"


@pytest.mark.parametrize(("edit", "status"), [({}, "DONE"), ({"workers": 3}, "NEEDS_REVIEW")])
def test_a_verification_that_moves_a_snapshot_neither_drifts_for_ever_nor_hides_an_edit(
    world, monkeypatch, edit, status
):
    edit_during_each_verification(world, monkeypatch, [{}, edit])
    counter = ["served = []", "%%snapshot traffic\nlen(served)"]
    only = books.step("write('only', {**read(), 'workers': 9})", "", "served.append(1)\nassert read()['workers'] >= 9")
    world.save([*books.head(), *counter, *only, *last_step("label")])
    asked = []

    def answer(request):
        asked.append(request)
        if len(asked) == 2:
            world.configure(workers=10)
        world.decide("approved" if len(asked) < 5 else "rejected", request)

    assert (world.answering(answer, "run", "tune.ipynb").json["status"], len(asked)) == (status, 3)


def test_a_verification_that_fails_does_not_take_its_names_from_a_later_one(world):
    first = [books.FIRST[0], "%%verify first\nassert read()['workers'] == 8\nwanted = 1", books.FIRST[2]]
    second = books.step("write('only', {**read(), 'port': 1})", "--changes conf", "assert read()['port'] == wanted")
    world.save([*books.head(), *first, *second, *last_step("label")])
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    world.answering(lambda request: (world.configure(workers=3), world.approve(request)), "resume", run)
    assert list(world.state().closeout.lapsed) == ["first"]


@pytest.mark.parametrize(("verdict", "code", "last"), [("approved", 0, ["last"]), ("rejected", 11, [])])
def test_the_stopped_runs_request_serves_past_such_a_lapse_whenever_it_is_decided(world, verdict, code, last):
    world.save([*books.head(), *books.FIRST, *books.setting("again", "workers", "9"), *last_step("label")])
    world.approve(world.run().json["request"])
    stopped = world.run().json
    assert world.cli("resume", stopped["run"], "--json").json["request"] == stopped["request"]
    world.decide(verdict, stopped["request"])
    assert (world.cli("resume", stopped["run"]).code, world.effects) == (code, ["first", "again", *last])


def test_but_a_card_that_said_it_passes_is_asked_for_again(world):
    first = [books.FIRST[0], "%%verify first\nassert not Path('down').exists()", books.FIRST[2]]
    world.save([*books.head(), *first, *books.setting("again", "workers", "9"), *last_step("label")])
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    world.decide("rejected")
    world.approve(world.cli("resume", run, "--ask-again", "--json").json["request"])
    (world.folder / "down").touch()
    assert (world.cli("resume", run).code, world.effects) == (10, ["first", "again"])
