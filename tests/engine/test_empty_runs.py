"""A run that tests nothing passes no gate, and one that changed something outside the plan has started."""

from support import books
from support.engine import Sitting
from support.servers import output

BY_HAND = "write('by hand', {**read(), 'port': 8080})"


def test_a_runbook_that_changes_and_tests_nothing_passes_no_gate(world):
    world.save([*books.head(), "%%observe\nread()"])
    run = world.run("-o", "out.ipynb").json["run"]
    assert "Final gate: PASS" not in world.cli("status", run).out + (world.folder / "out.DONE.md").read_text()
    assert world.cli("verify", "out.ipynb").code == 0
    refused = world.cli("verify", "out.ipynb", "--require-done")
    assert (refused.code, "proves nothing" in refused.text) == (20, True)
    assert world.cli("check", "completion", "out.ipynb").code == 20


def test_one_that_only_checks_passes(world):
    world.save([*books.head(), "%%health up\nassert read()"])
    assert "Final gate: PASS" in world.cli("status", world.run("-o", "out.ipynb").json["run"]).out
    assert world.cli("verify", "out.ipynb", "--require-done").code == 0


def test_a_run_whose_only_change_was_a_deviation_is_applied(world):
    cells = [*books.head(), "%%observe\nread()"]
    Sitting(world, cells).run_each([*cells[:-1], BY_HAND, cells[-1]])
    status = world.cli("status", world.state().id, "--json").json
    assert (status["disposition"], world.app["port"], world.verify().verdict) == ("applied", 8080, "authentic")
    assert world.cli("verify", world.record(), "--require-done").code == 20
    assert world.cli("resume", status["run"], "--json").json["code"] == "nothing_to_do"


def test_it_is_partly_applied_if_its_steps_never_ran(world):
    cells = [*books.head(), "%%check ready\nassert False", *books.FIRST]
    sitting = Sitting(world, cells).run_each([*books.head(), BY_HAND])
    assert sitting.run(cells[6])
    status = world.cli("status", world.state().id, "--json").json
    assert (status["disposition"], world.effects) == ("partly applied", ["by hand"])
    assert [way.split()[1] for way in status["next"]] == ["run"]
    assert "partly applied" in world.cli("register").out


def test_a_tidy_workspace_is_no_test(world):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for command in (["init"], ["add", "app.json"], ["commit", "-m", "first"]):
        output(*git, *command, cwd=world.folder)
    world.save([*books.head("authority:\n  workspace: [app.json]\n"), "%%observe\nread()"])
    assert world.run().code == 0
    assert world.cli("verify", world.record(), "--require-done").code == 20
