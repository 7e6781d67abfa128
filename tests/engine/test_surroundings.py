"""What a step does to the working folder and the environment reaches the later steps, also in a resume."""

import shutil

import pytest

from support import books

HEAD = [*books.head()[:-1], "import os\nroot = Path.cwd()", "%%snapshot made\n(root / 'release').exists()"]
MOVE = "os.mkdir('release')\nos.chdir('release')\nos.environ['SLOT'] = 'green-token'\ndel os.environ['OLD']"
FLAKY = "assert not (root / 'flaky').exists()\n"
WRITE = '!echo "$SLOT ${OLD:-}" > app.conf'


def step(name, body, verify="assert (root / 'release').exists()"):
    return [f"%%step {name}\n{body}", f"%%verify {name}\n{verify}", f"%%rollback {name}\n!pwd > undone"]


def stopped(world, *steps):
    world.save([*HEAD, "os.environ['OLD'] = 'old'", *(cell for one in steps for cell in one)])
    (world.folder / "flaky").touch()
    run = world.apply().json["run"]
    (world.folder / "flaky").unlink()
    return run


def written(world):
    return {str(one.relative_to(world.folder)): one.read_text().strip() for one in world.folder.rglob("app.conf")}


CONF = step("conf", FLAKY + WRITE, "assert Path('app.conf').exists()")


@pytest.mark.parametrize(
    "steps", [(step("stage", MOVE), CONF), (step("stage", f"{MOVE}\n{FLAKY}"), CONF)], ids=["finished", "in effect"]
)
def test_a_resume_goes_on_where_the_steps_had_moved(world, steps):
    run = stopped(world, *steps)
    assert "Step stage moved to release and changed OLD, SLOT" in world.cli("resume", run).out
    done = world.approved("resume", run).json
    assert (done["status"], written(world)) == ("DONE", {"release/app.conf": "green-token"})
    assert world.verify(done["notebook"]).verdict == "authentic"


def test_the_values_are_not_stored_in_the_clear(world):
    stopped(world, step("stage", MOVE.replace("'green-token'", "'green' + '-token'")), CONF)
    assert [one for one in world.folder.parent.rglob("*") if one.is_file() and b"green-token" in one.read_bytes()] == []


def test_a_folder_that_is_gone_stops_the_resume_until_it_is_back(world):
    run = stopped(world, step("stage", MOVE), CONF)
    shutil.rmtree(world.folder / "release")
    refused = world.approved("resume", run).json
    assert (refused["code"], written(world)) == ("variable_lost", {})
    (world.folder / "release").mkdir()
    assert (world.approved("resume", run).code, written(world)) == (0, {"release/app.conf": "green-token"})


def test_unless_a_later_step_had_left_it(world):
    back = step("back", "os.chdir(root)\nos.rmdir('release')", "assert not (root / 'release').exists()")
    run = stopped(world, step("stage", MOVE), back, CONF)
    assert (world.approved("resume", run).code, written(world)) == (0, {"app.conf": "green-token"})


def test_the_approver_is_told_that_a_rollback_starts_from_set_up(world):
    run = stopped(world, step("stage", MOVE), CONF)
    assert "Rollback cells get neither change" in world.state(run).grant.request.steps[0].warnings[0]
    assert "The steps ran in another folder or environment" in world.cli("rollback", run).out
    world.approved("rollback", run)
    assert (world.folder / "undone").read_text().strip() == str(world.folder)


def test_what_a_finished_step_put_in_a_variable_is_not_blamed_on_set_up(world):
    run = stopped(world, ["made = []"], step("stage", f"{MOVE}\nmade.append(1)"), step("use", f"{FLAKY}print(made)"))
    card = world.cli("resume", run).out
    assert ("made = [1]" in card, "Values that differ" in card) == (True, False)


def test_the_card_names_an_environment_variable_in_doubled_braces(world):
    world.save([*books.head(), *books.step('!echo "${{SLOT:-blue}}"')])
    assert "$SLOT: from the environment" in world.run().err
