"""A contract's secret that is typed into a card's reason box does not reach the ledger."""

import pytest

from nbgate.kernel import seat
from support import books
from support.widgets import Person

WORD = "plum-orchard-41"
HEAD = books.head("secrets: {word: {env: SITE_WORD}, other: {file: pw}}")
MANUAL = "%%manual looked\nThe graphs look fine."


@pytest.fixture(autouse=True)
def _a_secret(world, monkeypatch):
    monkeypatch.setattr(seat, "_WATCH_SECONDS", 0.005)
    world.env["SITE_WORD"] = WORD
    (world.folder / "pw").write_text("first-of-its-kind")


def assert_masked(world, *journals):
    lines = (line.decode() for one in journals for line in world.home.ledger.lines(one))
    stored = "".join(line for line in lines if '"source":"%nbgate' not in line)  # A cell is sealed as the page has it.
    assert ("it was " in stored, WORD in stored, "quince" in stored) == (True, False, False)


def rotated(world):
    """Give a secret a value that the run's own kernel has never loaded, and return a reason with both."""
    (world.folder / "pw").write_text("quince-meadow-77")
    return f"it was {WORD} or quince-meadow-77"


@pytest.mark.parametrize("label", ["Approve", "Reject"])
def test_in_the_inbox(world, label):
    world.save(cells := [*HEAD, *books.FIRST])
    request, person = world.run().json["request"], Person(world, cells)
    person.answer("%nbgate inbox")
    person.click(request[:10])
    person.click(label, f"it was {WORD}")
    assert_masked(world, request)


def test_on_the_card_of_a_run_that_stopped_in_another_kernel(world):
    world.save(cells := [*HEAD, *books.FIRST, MANUAL])
    run, person = world.apply().json["run"], Person(world, cells)
    person.answer(f"%nbgate status {run}")
    person.click("Attest to looked", f"it was {WORD}")
    assert_masked(world, run)


@pytest.mark.parametrize("label", ["Approve", "Reject", "Pause", "Attest"])
def test_on_a_card_that_waits(world, label):
    last = MANUAL if label == "Attest" else books.SECOND[0]
    person = Person(world, [*HEAD, *books.FIRST, *([MANUAL] if label == "Attest" else []), *books.SECOND])
    person.approve_each([*HEAD, *books.FIRST])
    person.start(last)
    person.until(lambda: label in person.buttons)
    person.click(label, rotated(world))
    person.finish()
    assert_masked(world, world.state().id, *world.state().grants)


@pytest.mark.parametrize("command", ["note", "pause"])
def test_in_a_command_of_the_runs_own_kernel(world, command):
    person = Person(world, [*HEAD, *books.FIRST, *books.SECOND])
    person.approve_each([*HEAD, *books.FIRST])
    person.run(f"%nbgate {command} {rotated(world)}")
    assert_masked(world, world.state().id)
