"""`%%step --each`: every item is a step of its own."""

import shlex

import pytest

from nbgate.core import footprints, items
from nbgate.core.errors import BadInput
from support import books
from support.world import until

NODES = "nodes = json.loads(Path('nodes.json').read_text())"
CHECK = "%%check known\nassert node in read()['up']"
BODY = "write(node, {**read(), 'up': {**read()['up'], node: workers}})"
VERIFY = "%%verify roll --before fails\nassert read()['up'][node] == workers"
UNDO = "%%rollback roll\nwrite('undo ' + node, {**read(), 'up': {**read()['up'], node: baseline['conf']['up'][node]}})"


def rolling(world, options="", body=BODY, nodes=("a", "b.x", "c"), below=()):
    world.configure(up=dict.fromkeys([*nodes, "spare"], 0))
    listing(world, nodes)
    step = f"%%step roll --each node in nodes --changes conf.up.{{node}} {options}\n{body}"
    cells = [*books.head(), NODES, CHECK, step, VERIFY, UNDO, *below]
    world.save(cells)
    return cells


def listing(world, nodes):
    (world.folder / "nodes.json").write_text(str(list(nodes)).replace("'", '"'))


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
    assert "✓ a" in stop.err
    assert "✗ b.x" in stop.err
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
    rolling(world, body=BODY + "\n!while test ! -e go; do sleep 0.05; done")
    process = world.start("nbgate", "run", "tune.ipynb", "--wait", "2m")
    request = world.approve()
    until(lambda: world.effects)
    assert world.cli(verb, request if verb == "revoke" else world.state().id).code == 0
    (world.folder / "go").touch()
    assert (world.finish(process).code, world.effects) == (code, ["a"])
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


def test_the_card_of_500_items_stays_short(world):
    rolling(world, nodes=[f"web-{number}" for number in range(500)])
    card = world.cli("plan", "tune.ipynb").out
    assert all(f"web-{number}" in card for number in range(500))
    assert card.count(BODY) == 1
    assert len(card.partition("Steps 1 to 500")[2].splitlines()) in range(50, 100)


def test_labels_and_footprints():
    assert items.labels([{"name": "a"}, 3]) == ("a", "3")
    assert items.labels([["a"], "b"]) == ("1", "2")
    assert footprints.filled(["s.{n}.*", "s.web-{n}"], {"n": '*."'}) == ('s."*.\\"".*', 's."web-*.\\""')
    for bad in ([], [1, "1"]):
        with pytest.raises(BadInput):
            items.labels(bad)
