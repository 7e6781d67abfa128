"""A ticket is held to the policy's pattern when it is set."""

import pytest

from nbgate.core.errors import Refused
from nbgate.runs.kernel_link import FromServer
from support import books
from support.places import ask, link_of, panel

PATTERN = "[[rule]]\nticket = 'CHG-\\d+'\n"
FAILING = [*books.head(), *books.step("1 / 0")]


def set_ticket(world, value):
    ask(world, "panel/set", name="ticket", value=value)
    return link_of(world).read(FromServer).ticket


def test_a_ticket_that_the_policy_would_refuse_is_not_set(world):
    (world.folder / "nbgate.toml").write_text(PATTERN)
    world.save(books.ONE_STEP)
    assert set_ticket(world, "CHG-1") == "CHG-1"
    with pytest.raises(Refused, match=r"matches CHG-\\d\+. Nothing was set"):
        set_ticket(world, "CHG-1x")
    assert (panel(world)["surroundings"]["ticket"], link_of(world).read(FromServer).ticket) == ("CHG-1", "CHG-1")
    assert (set_ticket(world, ""), world.home.path.exists()) == ("", False)


@pytest.mark.parametrize("scope", ["risk = 'high'", "runbook = 'other'", "parameters = {label = 'green'}"])
def test_a_rule_for_other_runs_refuses_no_ticket(world, scope):
    (world.folder / "nbgate.toml").write_text(f"min_contract = 2\n{PATTERN}{scope}\n")
    world.save(books.ONE_STEP)
    assert set_ticket(world, "any") == "any"


def test_an_emergency_has_its_own_pattern(world):
    (world.folder / "nbgate.toml").write_text(f"{PATTERN}[emergency]\nticket = 'INC-\\d+'\n")
    world.save(books.ONE_STEP)
    ask(world, "panel/set", name="emergency", value="site down")
    with pytest.raises(Refused, match="matches INC"):
        set_ticket(world, "CHG-1")
    assert set_ticket(world, "INC-1") == "INC-1"


def test_a_notebook_that_cannot_be_read_yet_takes_any_ticket(world):
    (world.folder / "nbgate.toml").write_text(PATTERN)
    world.runbook.write_text("{")
    assert set_ticket(world, "any") == "any"
    world.save(["1"])
    assert set_ticket(world, "CHG-1") == "CHG-1"


def test_a_resume_of_an_emergency_takes_its_pattern(world):
    (world.folder / "nbgate.toml").write_text(f"{PATTERN}[emergency]\nticket = 'INC-\\d+'\n")
    world.save(FAILING)
    world.apply("--emergency", "site down", "--ticket", "INC-1")
    panel(world)
    assert set_ticket(world, "INC-2") == "INC-2"
