"""What the card and the record of a rollback say is what the rollback does."""

import pytest

from nbgate import audit
from nbgate.core.values.keypaths import show_place
from support import books
from support.books import APP, FIRST, TWO_STEPS
from support.engine import Sitting

GOAL, LATER = "From now to the baseline", "Other changes in the same footprint"


def wide(name, key, value):
    """A step whose footprint is the whole snapshot."""
    step, *rest = books.setting(name, key, value)
    return [step.replace(f"conf.{key}", "conf"), *rest]


def notices(world, *command):
    world.cli("rollback", *command)
    return {one.title: one for one in world.pending()[-1].request.notices}


def test_undoing_one_step_does_not_promise_to_undo_a_later_one_in_its_footprint(world):
    world.save([*books.head(), *wide("a", "workers", 8), *wide("b", "port", 81)])
    run = world.apply().json["run"]
    world.configure(label="green")
    shown = notices(world, run, "--step", "a")
    assert (shown[GOAL].diff, shown[LATER].diff) == (("~ conf.workers: 8 → 2",), ("~ conf.port: 80 → 81",))
    assert world.approved("rollback", run, "--step", "a").code == 0
    assert world.app == APP | {"port": 81, "label": "green"}


def test_nor_is_a_later_step_in_reach_once_the_earlier_one_has_been_applied_again(world):
    world.save([*books.head(), *wide("a", "workers", 8), *wide("b", "port", 81)])
    run = world.apply().json["run"]
    assert [world.approved(*words).code for words in (("rollback", run, "--step", "a"), ("resume", run))] == [0, 0]
    assert LATER not in notices(world, run, "--step", "a")


def test_a_colleague_s_change_does_not_hide_that_the_step_changed_nothing(world):
    world.save([*books.head(), *books.step("1 / 0", "--changes conf")])
    run = world.apply().json["run"]
    world.configure(label="green")
    assert "Step only may have changed nothing" in notices(world, run)


def test_what_two_undone_steps_did_and_took_back_is_not_said_to_stay(world):
    keep = ["%%step keep --irreversible test\npass", "%%verify keep\nassert read()"]
    drain, undrain = books.setting("drain", "port", 0), books.setting("undrain", "port", 80)
    world.save([*books.head(), *keep, *drain, *wide("tune", "workers", 8), *undrain])
    shown = notices(world, world.apply().json["run"])
    assert (shown[GOAL].diff, LATER in shown) == (("~ conf.workers: 8 → 2",), False)


def test_an_earlier_step_that_stays_is_not_in_reach(world):
    world.save([*books.head(), *wide("a", "workers", 8), *wide("b", "port", 81)])
    shown = notices(world, world.apply().json["run"], "--step", "b")
    assert (shown[GOAL].diff, shown[GOAL].text, LATER in shown) == (("~ conf.port: 81 → 80",), "", False)


@pytest.mark.parametrize(
    ("second", "goal"),
    [
        (("port", 81), ("~ conf.workers: 8 → 2", "~ conf.port: 81 → 80")),
        (("workers", 9), ("~ conf.workers: 9 → 2",)),
        (("workers", 2), ()),
    ],
)
def test_steps_that_share_a_footprint_each_put_back_their_own_part(world, second, goal):
    world.save([*books.head(), *wide("a", "workers", 8), *wide("b", *second)])
    run = world.apply().json["run"]
    assert notices(world, run)[GOAL].diff == goal
    assert (world.approved("rollback", run).code, world.app) == (0, APP)


def test_an_automatic_rollback_was_approved_when_its_step_was(world):
    world.save([*books.head("on_failure: rollback"), *books.step("write('only', {'port': 1})\n!false")])
    world.approve(world.run().json["request"])
    record = world.record(world.run().json["run"])
    runs = world.cli("register", "--json").json["runs"]
    (failed,), (undone,) = ([one for one in runs if one["started"] and one["kind"] == k] for k in ("run", "rollback"))
    assert undone["approved_at"] == failed["approved_at"]
    tables = audit.load(record.parent, home=world.home.path)
    assert (tables.steps.approved_at.nunique(), tables.approvals["at"].nunique()) == (1, 1)
    assert ", taken up at " in world.cli("status", undone["run"]).out


@pytest.mark.parametrize(("options", "offered"), [("", [["--step", "first"]]), ("--after first", [[]])])
@pytest.mark.parametrize("failing", [3, 6], ids=["second fails", "third fails"])
def test_the_rollback_that_a_review_offers_works(world, options, offered, failing):
    cells = [*FIRST, *books.setting("second", "label", "label", options), *books.THIRD]
    cells[failing] += "\nassert not Path('flaky').exists()"
    world.save([*books.head(), *cells])
    (world.folder / "flaky").touch()
    run = world.apply().json["run"]
    (world.folder / "flaky").unlink()
    world.configure(workers=3)
    ways = [way.split()[1:] for way in world.approved("resume", run).json["next"] if " rollback " in way]
    assert [way[2:] for way in ways] == offered
    assert (world.approved(*ways[0]).code, world.app["workers"]) == (0, 2)


def test_a_revoked_request_is_not_said_to_be_open(world):
    world.save(books.ONE_STEP)
    request = world.run().json["request"]
    assert "Open until" in world.cli("show", request).out
    world.cli("revoke", request)
    assert "Open until" not in world.cli("show", request).out


def test_a_row_s_label_follows_its_column():
    assert show_place(("db", "quota", "[beta]")) == "db.quota[beta]"
    assert show_place(("db", "a.[b]")) == 'db."a.[b]"'


def test_a_rejected_rollback_is_not_credited_with_the_work_of_a_later_one(world):
    world.save(books.ONE_STEP)
    run = world.apply().json["run"]
    rejected = world.answering(lambda request: world.decide("rejected", request), "rollback", run).json["run"]
    later = world.approved("rollback", run, "--ask-again").json["run"]
    expected = f"this run started no step; the change is now rolled back (see rollback {later})"
    listed = next(line for line in world.cli("status").out.splitlines() if line.startswith(rejected))
    world.cli("report", world.record(rejected), "-o", "report.md")
    heading = (world.folder / "report.md").read_text().splitlines()[0]
    assert [expected in text for text in (listed, heading, world.cli("status", rejected).out)] == [True] * 3


@pytest.mark.parametrize("only", [[], ["--step", "only[b]"]])
def test_a_rollback_that_waits_does_not_call_an_item_verified_that_has_stopped_verifying(world, only):
    step = books.step("Path(name).touch()", "--each name in names --canary 1", "assert Path(name).exists()")
    world.save([*books.head(), "names = ['a', 'b']", *step])
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    (world.folder / "a").unlink()
    assert "! a  ✓ b" in world.cli("status", world.approved("resume", run).json["run"]).out
    assert "• a  • b" in world.cli("status", world.cli("rollback", run, *only, "--json").json["run"]).out


def test_a_rollback_s_card_does_not_count_a_step_that_is_undone_already(world):
    step = books.step("pass", "--each name in names", rollback="pass")
    world.save([*books.head(), *FIRST, "names = ['a', 'b', 'c', 'd']", *step])
    run = world.apply().json["run"]
    assert world.approved("rollback", run, "--step", "only[b]").code == 0
    card = world.cli("rollback", run).out
    assert "steps 1 to 2, 4 to 5 of 5 in reverse order, as one set" in " ".join(card.split())
    assert "Undo steps 2, 4 to 5 of 5" in card


def test_a_rejected_rollback_calls_its_step_not_undone(world):
    world.save(TWO_STEPS)
    run = world.apply().json["run"]
    world.decide("rejected", world.cli("rollback", run, "--json").json["request"])
    status = world.cli("status", world.cli("rollback", run, "--json").json["run"]).out
    assert (status.count("not undone"), "not run" in status) == (2, False)


def test_a_failed_step_that_stays_is_not_listed_as_applied(world):
    world.save([*books.head(), *books.FIRST, *books.SECOND, *books.step("1 / 0")])
    card = " ".join(world.cli("rollback", world.apply().json["run"], "--step", "first").out.split())
    assert "second. Not undone either: whatever part of only took effect, if any." in card


def test_a_rollback_that_cannot_read_its_snapshot_does_not_say_that_nothing_changed(world):
    (world.folder / "state").write_text("old")
    cells = books.step("Path('state').write_text('new')", "--changes state", rollback="pass")
    world.save([*books.head(), "%%snapshot state\nPath('state').read_text()", *cells])
    run = world.apply().json["run"]
    (world.folder / "state").unlink()
    told = world.cli("status", world.approved("rollback", run).json["run"]).out
    assert ("Unknown: state could not be read" in told, "may or may not be back" in told) == (True, True)
    assert ("No snapshot changed" in told, "Not back at the baseline" in told) == (False, False)


def moved_and_purged(world):
    """Three steps that each stand on the one before, the last irreversible. Returns a run that stopped within it."""
    steps = [
        [cell.replace("only", name) for cell in books.step("write(item, read())", f"--each item in items {options}")]
        for name, options in (
            ("move", ""),
            ("check", "--after move"),
            ("purge", "--after check --irreversible gone --canary 1"),
        )
    ]
    world.save([*books.head(), "items = ['a', 'b']", *steps[0], *steps[1], *steps[2][:2]])
    world.approve(world.run().json["request"])
    return world.run().json["run"]


@pytest.mark.parametrize("step", ["move[b]", "check"])
def test_a_refusal_never_names_the_rollback_of_an_irreversible_step(world, step):
    run = moved_and_purged(world)
    before = world.effects
    refused = world.cli("rollback", run, "--step", step, "--json").json
    assert (refused["code"], "purge[a] is irreversible" in refused["reason"]) == ("has_dependant", True)
    assert [way.split()[1] for way in refused["next"] if way.startswith("nbgate")] == ["close"]
    assert world.effects == before


def test_a_rollback_counts_the_steps_as_the_run_s_cards_did(world):
    each = books.step("write(item, read())", "--each item in items")
    world.save([*books.head(), "items = ['a', 'b', 'c']", "%%step first\n1 / 0", *FIRST[1:], *each])
    run = world.apply().json["run"]
    world.cli("rollback", run)
    assert (world.state(run).grant.request.total_steps, world.pending()[0].request.total_steps) == (4, 4)


def test_the_card_says_that_a_deviation_is_not_undone(world):
    Sitting(world, books.ONE_STEP).run_each([*books.head(), "!touch by-hand", *FIRST[:2]])
    assert notices(world, world.state().id)["This change had deviations"].diff == ("+ !touch by-hand",)


def test_and_that_one_which_failed_may_have_changed_nothing(world):
    sitting = Sitting(world, books.ONE_STEP)
    sitting.run_each(books.head())
    assert sitting.run("!touch no/such/folder")
    sitting.run_each(FIRST[:2])
    source, remark = notices(world, world.state().id)["This change had deviations"].diff
    assert (source, "did not finish" in remark) == ("+ !touch no/such/folder", True)


def test_a_verification_that_crashes_is_not_said_to_pass(world):
    verify = "%%verify a --before fails\nopen('service').close()\nassert read()['workers'] == 8"
    step, _, rollback = wide("a", "workers", 8)
    world.save([*books.head(), step, verify, rollback])
    (world.folder / "service").touch()
    run = world.apply().json["run"]
    (world.folder / "service").unlink()
    world.configure(port=1)
    assert "cell 8 gave no answer" in world.approved("rollback", run).json["reason"]
    (world.folder / "service").touch()
    assert world.approved("rollback", run).json["status"] == "DONE"
