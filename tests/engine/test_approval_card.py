"""What the approval card shows first, what it folds, and what it says only once."""

import re
from datetime import timedelta

import pytest

from nbgate.core.model.records import Notice
from nbgate.core.wording import PLAIN
from nbgate.runs import control, requests
from nbgate.views import notices
from nbgate.views.closeout import obligation_card
from nbgate.views.outputs import card_output
from nbgate.views.request import request_card
from nbgate_widgets.card import Card, Tone
from nbgate_widgets.html import to_html
from nbgate_widgets.text import to_text
from support import books
from support.cards import in_view, text_of
from support.engine import interrupted_in_its_wait


def card_of(world, request=None, **options):
    return control.card(world.home, requests.find(world.home, request) if request else world.request(), **options)


def planned(world, cells, *options):
    world.save(cells)
    done = world.cli("plan", "tune.ipynb", *options)
    assert world.pending(), done.text
    return card_of(world)


def test_the_change_and_the_way_back_are_in_view_and_the_bookkeeping_is_folded(world):
    card = planned(world, books.ONE_STEP)
    request, seen = world.request().request, in_view(card)
    for fact in ("conf.workers", "workers = 8", books.FIRST[0], books.FIRST[2], request.requester):
        assert fact in seen
    world.cli("approve", request.id, "--yes")
    shown = requests.find(world.home, request.id).approval.shown
    for fact in (request.id, request.brief.fingerprint[:16], request.folder, "def write(", "%%verify first"):
        assert (fact in seen, fact in shown) == (False, True), fact


def test_nothing_that_an_approver_must_know_is_folded(world):
    (world.root / "nbgate.toml").write_text("[emergency]\nself_approval = true")
    head = [*books.head(), "%%snapshot clock --volatile\nlist(range(200))"]
    first = books.step("import os\nfound = os.getenv('A' + label)\n!echo {found} $REGION", "--changes conf.port")
    last = ["%%step send --irreversible 'mail is sent'\nwrite(found, read())", "%%verify send\nassert read()"]
    cells = [*head, "%%health well\nassert read()['port'] == 0", *first, *last]
    seen = in_view(planned(world, cells, "--emergency", "the site is down"))
    for warning in (
        "the site is down",
        "Health check well failed before any step",
        "Snapshot clock is volatile",
        "by a computed name",
        "{found} is filled in at run time",
        "$REGION",
        "found: known only at run time",
        "Not declared: the step may change any snapshot",
        "Irreversible: mail is sent",
    ):
        assert warning in seen
    assert seen.index("Step send cannot be undone") < seen.index("Step 1 of 2")


def test_drift_leads_with_its_diff_and_a_terminal_has_it_by_the_prompt(world):
    planned(world, books.ONE_STEP)
    world.approve()
    world.configure(port=8080)
    world.run()
    card = card_of(world)
    title, diff = [line for line in in_view(card).split("\n") if line][1:3]
    assert (title.startswith("Drift: "), diff) == (True, "~ conf.port: 80 → 8080")
    lines = to_text(card).split("\n")
    assert (lines[1].strip(), lines[-1].strip()) == (f"{title}. See below.", diff)


def test_a_resume_s_warnings_come_before_all_else(world):
    world.save([*books.head(), *books.step("1 / 0", verify="assert read()['port'] == 1")])
    run = world.apply().json["run"]
    world.cli("resume", run)
    seen = in_view(card_of(world))
    assert seen.index("The whole cell runs") < seen.index("Outcome")


def test_a_set_says_once_what_its_steps_share(world):
    (world.folder / "helper.py").write_text("def port():\n    return 81\n")
    world.configure(a=0, b=0, c=0)
    twice = "def twice(number):\n    return 2 * number"
    steps = [books.setting(name, name, value) for name, value in (("a", "twice(1)"), ("b", "twice(2)"), ("c", "3"))]
    for step in steps:
        step[0] += "\nhelper.port()\n!echo $REGION {label}"
    text = to_text(planned(world, [*books.head(), "import helper", twice, *(cell for one in steps for cell in one)]))
    for shared in ("Goes to:", "$REGION: not set", "def write(", "def twice(", "helper.py = local code"):
        assert text.count(shared) == 1, shared
    assert "As for a: twice" in text.partition("Step 2 of 3")[2].partition("Step 3 of 3")[0]
    assert "twice" not in text.partition("Step 3 of 3")[2]


def test_a_module_that_the_step_and_its_rollback_use_has_one_digest(world):
    (world.folder / "helper.py").write_text("def port():\n    return 81\n")
    cells = [
        *books.head("on_failure: rollback\n", 2),
        "import helper",
        *books.step("helper.port()", "", "helper.port()", "helper.port()"),
    ]
    text = to_text(planned(world, cells))
    assert (len(re.findall(r"helper\.py.*digest", text)), "bound for its rollback too" in text) == (1, True)
    world.approve()
    (world.folder / "helper.py").write_text("def port():\n    return 82\n")
    assert world.run().json["code"] == "drift"


def test_a_rollback_shows_a_long_change_once(world):
    (world.folder / "notes.txt").write_text("one\ntwo\n")
    stray = "Path('notes.txt').write_text('one\\nthree\\n')\nwrite('only', {**read(), 'port': 81})"
    world.save([*books.head(), "%%snapshot notes\nPath('notes.txt').read_text()", *books.step(stray, "--changes conf")])
    world.cli("rollback", world.apply().json["run"])
    text = to_text(card_of(world))
    assert (len(re.findall("[-+] three", text)), "notes: the reverse of what is under" in text) == (1, True), text
    assert "~ conf.port: 81 → 80" in text


@pytest.mark.parametrize(
    ("second", "is_repeated"),
    [
        (("~ a: 1 → 2",), True),
        (("~ a: 2 → 1",), True),
        (("~ a: 2 → 3",), False),
        (("~ a: 1 → 2", "+ b: 3"), False),
        (("~ ab: 1 → 2",), False),
    ],
)
def test_only_the_very_same_change_gives_way_to_a_pointer(second, is_repeated):
    drawn = notices.sections([Notice("First", diff=("~ a: 1 → 2",)), Notice("Second", diff=second)])
    text = to_text(Card("", "", Tone.PLAIN, drawn[1].blocks))
    assert (all(line in text for line in second), "“First”" in text) == (not is_repeated, is_repeated)


@pytest.mark.parametrize(
    ("body", "variable", "title"),
    [("!echo $BATCH", "BATCH", "an environment variable"), ("!psql -c 'drop table t'", "PGHOST", "the target")],
)
def test_a_changed_variable_is_called_a_target_only_if_it_is_one(world, body, variable, title):
    world.save([*books.head(version=2), *books.step(f"1 / 0\n{body}", verify="assert read()['port'] == 1")])
    world.env[variable] = "one"
    run = world.apply().json["run"]
    world.env[variable] = "another"
    world.cli("resume", run)
    assert f"Drift: {title} is not" in in_view(card_of(world))


@pytest.mark.parametrize("fate", ["approved", "rejected", "void", "replaced", "expired"])
def test_a_request_that_is_no_longer_open_does_not_ask(world, fate):
    planned(world, books.ONE_STEP)
    grant = world.request()
    if fate in ("approved", "rejected", "void"):
        world.decide("rejected" if fate == "rejected" else "approved")
    if fate in ("void", "replaced"):
        world.configure(port=1)
        world.run()
    now = grant.request.expires + timedelta(seconds=1) if fate == "expired" else world.home.ledger.now()
    card = request_card(requests.find(world.home, grant.id), now, folded=True)
    assert (card.badge.lower().split()[0], card.tone is Tone.ASK, "Runs" in in_view(card)) == (fate, False, False)
    assert books.FIRST[0] in text_of(to_html(card))


def test_nor_does_a_copy_that_has_no_buttons(world):
    interrupted_in_its_wait(world)
    saved = card_output(card_of(world))["data"]["text/html"]
    for seen in (in_view(saved), in_view(card_of(world, folded=True))):
        assert ("APPROVAL NEEDED" in seen, "NOT LIVE" in seen, "%nbgate inbox" in seen) == (False, True, True)
    assert books.FIRST[0] in in_view(saved)


def test_a_freeze_is_on_the_card_and_in_what_the_approver_was_shown(world):
    planned(world, books.ONE_STEP)
    request = world.request().id
    world.cli("freeze", "--reason", "an incident")
    assert in_view(card_of(world)).index("an incident") < in_view(card_of(world)).index("Outcome")
    for command in (["pending"], ["show", request], ["approve", request, "--yes"]):
        assert "an incident" in world.cli(*command).out
    assert "All changes are frozen" in requests.find(world.home, request).approval.shown
    world.cli("unfreeze")
    assert "frozen" not in to_text(card_of(world, request))


@pytest.mark.parametrize("place", ["above the step", "last"])
@pytest.mark.parametrize(
    ("option", "person", "is_marked"), [("--external", "", True), ("--external", "colleague", False), ("", "", False)]
)
def test_an_operator_s_word_for_an_external_obligation_is_marked(world, place, option, person, is_marked):
    manual = f"%%manual told {option}\nThe customer knows."
    world.save([*books.head(), *([*books.FIRST, manual] if place == "last" else [manual, *books.FIRST])])
    waits_for_it = (place, option) == ("above the step", "")
    run = (world.run() if waits_for_it else world.apply()).json["run"]
    env = world.env | ({"LOGNAME": person, "USER": person} if person else {})
    assert world.cli("attest", run, "told", env=env).code == 0
    state = world.state(run)
    world.cli("report", world.record(run), "-o", "report.html")
    card = obligation_card(state, state.closeout.obligations["told"], PLAIN)
    told = (world.record(run).read_text(), (world.folder / "report.html").read_text(), to_text(card).lower())
    assert ["self-attested" in text for text in told] == [is_marked] * 3
    assert world.verify(world.record(run)).verdict == "authentic"


def test_the_values_that_a_step_acts_on_are_in_view_however_long(world):
    set_up = "doomed = [f'customer_orders_{year}' for year in range(2019, 2026)]\ndef drop():\n    write(doomed, {})"
    assert "customer_orders_2019" in in_view(planned(world, [*books.head(), set_up, *books.step("drop()")]))


def test_what_only_the_first_items_share_is_not_said_of_every_step(world):
    cells = [*books.head(), "one, two = ['a', 'b'], ['a', 'z']"]
    for name in ("one", "two"):
        cells += [f"%%step {name} --each item in {name} --changes conf.port\nwrite(item, read())"]
        cells += [f"%%verify {name}\nassert read()", f"%%rollback {name}\nwrite('undo', read())"]
    for_all, rest = to_text(planned(world, cells)).split("Every step")[1].split("Steps 1 to 2", 1)
    assert ("item = 'a'" in for_all, "item = 'a'" in rest) == (False, True)
