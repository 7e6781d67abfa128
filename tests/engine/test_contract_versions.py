"""Lint says what an upgrade changes, a policy may demand it, and the record says where a system falls short of it."""

import pytest

from nbgate.core.runbook.versions import Strict
from nbgate.execution import confinement
from support import books
from support.engine import Sitting

NEWER = [*books.head(version=2), *books.FIRST]


def test_lint_says_what_an_upgrade_would_change_and_finds_no_fault_in_that(world):
    world.save([*books.head(), *books.step("!kubectl delete Namespace shop")])
    linted = world.cli("lint", "tune.ipynb")
    assert (linted.code, "0 errors" in linted.out) == (0, True)
    assert all(rule.summary in linted.out for rule in Strict)
    assert "would not run: cell 7" in linted.out
    world.save(NEWER)
    assert world.cli("lint", "tune.ipynb", "--json").json["upgrade"] == []


def test_a_version_that_is_too_new_is_refused_by_name(world):
    world.save([*books.head(version=3), *books.FIRST])
    assert "version is 3, and this nbgate reads version 1 or 2" in world.cli("lint", "tune.ipynb").out


@pytest.mark.parametrize("policy", ["min_contract = 2", "[[rule]]\nrisk = 'low'\nmin_contract = 2"])
def test_a_policy_may_demand_version_2(world, policy):
    (world.folder / "nbgate.toml").write_text(policy)
    world.save(books.ONE_STEP)
    refused = world.apply()
    assert ("`version: 2`" in refused.json["reason"], world.effects) == (True, [])
    world.save(NEWER)
    assert (world.apply().code, world.effects) == (0, ["first"])


def test_a_change_that_began_before_that_can_be_undone(world):
    world.save(books.ONE_STEP)
    run = world.apply().json["run"]
    (world.folder / "nbgate.toml").write_text("min_contract = 2")
    assert (world.approved("rollback", run).code, world.app) == (0, books.APP)


def test_the_card_and_the_record_say_that_the_system_cannot_confine(world, monkeypatch):
    monkeypatch.setattr(confinement, "unavailable", lambda: "this kernel has no Landlock")
    world.save(NEWER)
    assert "Read-only cells are not confined" in world.cli("plan", "tune.ipynb").out
    world.approve()
    world.run("-o", "done.ipynb")
    world.cli("report", "done.ipynb", "-o", "report.html")
    assert "Not confined: this kernel has no Landlock" in (world.folder / "report.html").read_text()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(("database", "passes"), [(":memory:", True), ("shop.db", False)])
def test_in_version_2_a_new_cell_that_may_only_read_is_judged_by_what_it_sends(world, database, passes):
    (world.folder / "name").write_text(database)
    (world.folder / "shop.db").touch()
    cells = [*books.head(version=2), "import sqlite3\ncon = sqlite3.connect(Path('name').read_text())"]
    sitting = Sitting(world, [*cells, *books.FIRST]).run_each(cells)
    failed = sitting.run("con.execute('CREATE TABLE t (a)')")
    assert (failed is None, world.state().deviations, (world.folder / "shop.db").read_bytes()) == (passes, {}, b"")
