"""`%%step --each`: every item is a step of its own."""

import shlex
from pathlib import Path

import pytest

from nbgate.core.errors import BadInput
from nbgate.core.runbook import footprints, items
from support import books
from support.fleet import BODY, CHECK, NODES, UNDO, listing, rolling


def test_one_set_covers_the_items_and_the_steps_after_and_each_rolls_back(world):
    rolling(world, below=books.SECOND)
    asked = world.run()
    assert (asked.code, world.effects) == (10, [])
    assert [step.id for step in world.request().request.steps] == ["roll[a]", "roll[b.x]", "roll[c]", "second"]
    assert asked.err.count(BODY) == 1
    world.approve()
    done = world.run()
    assert (done.code, world.effects, done.json["disposition"]) == (0, ["a", "b.x", "c", "second"], "applied")
    assert world.verify().predicate.status == "DONE"
    checked = [one["result"]["name"] for one in world.events("checked") if one["result"]["role"] == "check"]
    assert checked == ["known"] * 3
    one = world.approved("rollback", done.json["run"], "--step", "roll[b.x]")
    assert (one.code, world.app["up"]) == (0, {"a": 8, "b.x": 0, "c": 8, "spare": 0})
    assert world.approved("rollback", done.json["run"]).code == 0
    assert world.effects[4:] == ["undo b.x", "undo second", "undo c", "undo a"]
    assert world.verify().predicate.disposition == "rolled back"


def test_a_canary_asks_again_and_the_list_then_holds_for_the_chain(world):
    rolling(world, "--canary 1")
    assert "for the other 2 items" in world.run().err
    world.approve()
    stop = world.run()
    assert (stop.code, world.effects) == (10, ["a"])
    listing(world, ["spare"])
    world.approve()
    assert world.cli(*shlex.split(stop.json["next"][-1])[1:]).code == 0
    assert world.effects == ["a", "b.x", "c"]


@pytest.mark.parametrize("nodes", [["a", "b.x", "c", "spare"], ["spare", "b.x", "c"]])
def test_another_list_is_drift(world, nodes):
    rolling(world)
    world.run()
    world.approve()
    listing(world, nodes)
    drifted = world.run()
    assert (drifted.code, world.effects) == (12, [])
    assert "spare" in "".join(world.events("drifted")[0]["diff"])
    assert [step.id for step in world.request().request.steps] == [f"roll[{node}]" for node in nodes]


def test_a_failed_item_stops_the_rest_and_a_corrected_resume_repeats_none(world):
    counting = f"assert node != 'b.x'\n{BODY}\nseen = [*seen, node]"
    cells = rolling(world, body=counting, below=books.setting("last", "label", "'+'.join(seen)"))
    world.save(cells := [f"{cell}\nseen = []" if cell == NODES else cell for cell in cells])
    stop = world.apply()
    assert (stop.code, world.effects) == (13, ["a"])
    report = world.cli("status", stop.json["run"]).out
    assert ("✓ a" in report, "✗ b.x" in report) == (True, True)
    world.save([cell.replace("assert node != 'b.x'\n", "") if "%%step" in cell else cell for cell in cells])
    assert world.approved("resume", stop.json["run"], "--amend").code == 0
    assert (world.effects, world.app["label"]) == (["a", "b.x", "c", "last"], "a+b.x+c")


def test_an_item_may_not_touch_another(world):
    rolling(world, body=BODY.replace("node: workers", "node: workers, 'spare': 1"))
    stop = world.apply()
    assert (stop.code, world.effects) == (13, ["a"])
    assert "conf.up.spare" in stop.json["reason"]


@pytest.mark.parametrize(("verb", "code"), [("pause", 15), ("revoke", 11)])
def test_pause_and_revoke_act_between_items(world, verb, code):
    rolling(world)

    def during_the_first_item():
        assert world.cli(verb, world.state().grant.id if verb == "revoke" else world.state().id).code == 0

    world.meanwhile.append(during_the_first_item)
    assert (world.apply().code, world.effects) == (code, ["a"])
    assert world.state().steps["roll[a]"].status == "verified"


def test_a_list_that_a_step_makes_is_approved_once_it_is_known(world, rehearse):
    cells = rolling(world)
    first = [books.FIRST[0] + "\nnodes = ['c', 'a']", *books.FIRST[1:]]
    world.save([*books.head(), *first, *cells[-4:]])
    run = rehearse(world.runbook, folder=world.folder)
    assert (run.requests, world.effects) == ([["first"], ["roll[c]", "roll[a]"]], ["first", "c", "a"])


def test_a_list_that_is_no_list_stops_the_set_before_it_starts(world):
    cells = rolling(world)
    world.save([*books.head(), "nodes = 'abc'", *books.FIRST, *cells[-4:]])
    stop = world.run()
    assert (stop.code, world.effects, world.pending()) == (12, [], [])
    assert "needs nodes to be a list of plain data, and it is a str" in stop.json["reason"]


def test_the_card_of_500_items_stays_short(world):
    rolling(world, nodes=[f"web-{number}" for number in range(500)])
    card = world.cli("plan", "tune.ipynb").out
    assert all(f"web-{number}" in card for number in range(500))
    assert card.count(BODY) == 1
    assert len(card.partition("Steps 1 to 500")[2].splitlines()) in range(50, 100)


def test_an_item_s_rollback_never_gets_another_item_s_variable(world, rehearse):
    cells = rolling(world, body=f"assert node != 'b.x'\nold = read()['up'][node]\n{BODY}")
    world.configure(up={"a": 1, "b.x": 2, "c": 3})
    world.save([*cells[:-1], UNDO.replace("baseline['conf']['up'][node]", "old")])
    with pytest.raises(AssertionError, match="'old' is not defined"):
        rehearse(world.runbook, folder=world.folder).roll_back()
    assert world.app["up"] == {"a": 8, "b.x": 2, "c": 3}


def test_a_second_step_over_the_list_keeps_the_items_that_set_up_no_longer_finds(world, rehearse):
    cells = rolling(world)
    again = books.step("write('again ' + node, read())", "--each node in nodes")
    world.save([*books.head(), "nodes = [n for n in ('a', 'c') if not read()['up'][n]]", *cells[-3:], *again])
    assert rehearse(world.runbook, folder=world.folder, fail="roll[c]").resume().status == "DONE"
    assert world.effects == ["a", "c", "again a", "again c"]


def test_a_finished_item_that_no_longer_verifies_needs_review(world):
    rolling(world, body=f"assert node == 'a' or not Path('flaky').exists()\n{BODY}")
    (world.folder / "flaky").touch()
    run = world.apply().json["run"]
    (world.folder / "flaky").unlink()
    world.configure(up=world.app["up"] | {"a": 1})
    review = world.approved("resume", run)
    assert (review.code, world.cli("resume", run).code) == (14, 11)
    page = Path(review.json["notebook"]).read_text()
    assert ("1 no longer verifying, 2 verified" in page, "it no longer passes for roll[a]" in page) == (True, True)
    assert ("3 verified" in page, "roll, for 3 items" in page) == (False, False)
    assert world.cli(*shlex.split(review.json["next"][1])[1:], "--json").json["status"] == "DONE"


def test_a_resume_that_cannot_start_still_names_the_other_ways(world):
    rolling(world)
    world.configure(up=world.app["up"] | {"b.x": 8})
    stop = world.cli("resume", world.apply().json["run"], "--json")
    assert [way.split()[1] for way in stop.json["next"]] == ["resume", "rollback", "close"]


def test_a_footprint_needs_items_with_names(world):
    cells = rolling(world)
    world.save([*books.head(), "nodes = [{'host': 'a'}]", *cells[-3:]])
    assert ("needs a name for each item" in world.run().json["reason"], world.pending()) == (True, [])


def test_lint_names_variables_that_will_not_be_there(world):
    cells = rolling(world, body=BODY + "\nprint(now)", below=books.step("print(node)"))
    world.save([cell + "\nnow = read()['up'][node]" if cell == CHECK else cell for cell in cells])
    said = world.cli("lint", "tune.ipynb").text
    assert "error: now is set in cell 8 (check known)" in said
    assert "error: node is the item of step roll" in said


def test_labels_and_footprints():
    assert items.names([{"name": "a"}, 3]) == ("a", "3")
    assert items.names([["a"], "b"]) == ()
    assert footprints.filled(["s.{n}.*", "s.web-{n}"], {"n": '*."'}) == ('s."*.\\"".*', 's."web-*.\\""')
    for bad in ([], [1, "1"]):
        with pytest.raises(BadInput):
            items.names(bad)


def test_a_rollback_s_card_shows_each_item_going_back_to_its_own_baseline(world):
    def goal(*options):
        world.cli("rollback", run, *options)
        (request,) = [one.request for one in world.pending() if len(one.request.steps) == (1 if options else 3)]
        return list(request.notices[-1].diff)

    rolling(world, "--canary 1")
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    world.configure(up=world.app["up"] | {"c": 5})  # Someone else, between the canary and the rest.
    assert world.approved("resume", run).code == 0
    assert goal("--step", "roll[a]") == ["~ conf.up.a: 8 → 0"]
    assert goal() == ["~ conf.up.a: 8 → 0", '~ conf.up."b.x": 8 → 0', "~ conf.up.c: 8 → 5"]
    assert world.approved("rollback", run).code == 0
    assert world.app["up"] == {"a": 0, "b.x": 0, "c": 5, "spare": 0}
    assert world.cli("status", run, "--json").json["code"] == "taken_over"


def test_the_bar_of_items_that_a_rollback_leaves_alone_stays_full(world):
    rolling(world, below=books.SECOND)
    undone = world.approved("rollback", world.apply().json["run"], "--step", "second").json
    assert "] 3 of 3" in world.cli("status", undone["run"]).out
