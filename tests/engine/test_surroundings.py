"""What a step does to the working folder and the environment ends with its kernel, and the cards say so."""

import json

import pytest

from nbgate.engine.approval import planned
from support import books

HEAD = [*books.head()[:-1], "import os\nroot = Path.cwd()", "%%snapshot made\n(root / 'release').exists()"]
MOVE = "os.mkdir('release')\nos.chdir('release')\nos.environ['SLOT'] = 'green-token'\ndel os.environ['OLD']"
FLAKY = "assert not (root / 'flaky').exists()\n"
WRITE = '!echo "${SLOT:-} ${OLD:-}" > app.conf'


def step(name, body, verify="assert (root / 'release').exists()"):
    return [f"%%step {name}\n{body}", f"%%verify {name}\n{verify}", f"%%rollback {name}\n!pwd > undone"]


def save(world, *steps):
    world.save([*HEAD, "os.environ['OLD'] = 'old'", *(cell for one in steps for cell in one)])


def stopped(world, *steps):
    save(world, *steps)
    (world.folder / "flaky").touch()
    run = world.approved("run", world.runbook).json["run"]
    (world.folder / "flaky").unlink()
    return run


def written(world):
    return {str(one.relative_to(world.folder)): one.read_text().strip() for one in world.folder.rglob("app.conf")}


CONF = step("conf", FLAKY + WRITE, "assert Path('app.conf').exists()")


LOST, UNSEEN = "The folder or the environment is not as the steps left it", "Earlier steps seem to set"


def warning(world, *command):
    world.cli(*command)
    return "".join(one.text for one in world.pending()[-1].request.notices if one.title == LOST and one.warning)


@pytest.mark.parametrize("verb", ["resume", "rollback"])
@pytest.mark.parametrize("fails", ["", FLAKY], ids=["finished", "failed"])
def test_the_card_says_what_is_not_as_the_steps_left_it(world, verb, fails):
    run = stopped(world, step("stage", f"{MOVE}\n{fails}"), CONF)
    assert warning(world, verb, run).splitlines()[:3] == [
        f"Step stage moved to {world.folder / 'release'}. This kernel is in {world.folder}.",
        "Step stage removed OLD. Here it is set.",
        "Step stage set SLOT. Here it is not set.",
    ]
    assert written(world) == {}


def test_the_request_keeps_that_as_data_in_a_line_that_the_first_release_refuses_by_name(world):
    run = stopped(world, step("stage", MOVE), CONF)
    asked = world.cli("resume", run, "--json").json["request"]
    filed = json.loads(world.home.ledger.lines(asked)[0])
    assert (filed["version"], filed["event"]["request"]["surroundings"]) == (2, [".", "OLD", "SLOT"])
    world.cli("request", "export", asked, "-o", "asked.json")
    assert json.loads((world.folder / "asked.json").read_text())["nbgate_request"] == 2
    assert "Give the key" in world.cli("request", "sign", "asked.json", "-o", "asked.sig").err


def test_the_way_on_that_it_names_works(world):
    run = stopped(world, step("stage", MOVE), CONF)
    conf = step("conf", f"os.chdir(root / 'release')\nos.environ['SLOT'] = 'green'\n{WRITE}", "!test -e app.conf")
    save(world, step("stage", MOVE), conf)
    done = world.approved("resume", run, "--amend").json
    assert (done["status"], written(world)) == ("DONE", {"release/app.conf": "green old"})


def test_the_first_card_warns_of_it_already(world):
    run = stopped(world, step("stage", MOVE), CONF)
    stage, conf = world.state(run).grant.request.steps
    assert (["does not repeat that" in one for one in stage.warnings], conf.warnings) == ([True], ())


def test_nothing_is_said_where_a_later_step_has_moved_back(world):
    there, back = step("there", "os.mkdir('release')\nos.chdir('release')"), step("back", "os.chdir(root)")
    run = stopped(world, there, back, CONF)
    assert warning(world, "resume", run) == ""
    assert "Step there moved" in warning(world, "rollback", run)


def test_a_rollback_is_not_warned_of_what_only_later_steps_did(world):
    run = stopped(world, step("make", "os.mkdir('release')"), step("stage", "os.environ['SLOT'] = 'a'"), CONF)
    assert warning(world, "rollback", run, "--step", "make") == ""


def test_a_step_that_set_what_was_set_already_is_named_too(world):
    run = stopped(world, step("stage", "os.mkdir('release')\nos.environ['OLD'] = 'old'"), CONF)
    assert UNSEEN in world.cli("resume", run).out


def test_neither_a_value_nor_a_secret_in_the_folder_s_name_is_stored(world):
    world.env["TOKEN"] = "hunter2-very-secret"
    body = "os.mkdir('release')\nos.mkdir(token)\nos.chdir(token)\nos.environ['SLOT'] = 'green' + '-token'"
    world.save([*books.head("secrets:\n  token: {env: TOKEN}\n")[:-1], *HEAD[-2:], *step("stage", body)])
    assert world.state(world.apply().json["run"]).steps["stage"].move.folder.startswith(str(world.folder))
    stored = b"".join(one.read_bytes() for one in world.folder.parent.rglob("*") if one.is_file())
    assert (b"green-token" in stored, b"hunter2" in stored) == (False, False)


def test_a_variable_that_set_up_reads_anew_after_a_step_is_still_compared(world):
    (world.folder / "host").write_text("db1")
    stage, read = step("stage", "os.mkdir('release')\nhost = ''"), ["host = (root / 'host').read_text()"]
    run = stopped(
        world,
        ["host = 'db0'"],
        stage,
        read,
        [cell.replace("step use", "step use --separately") for cell in step("use", f"{FLAKY}print(host)")],
    )
    (world.folder / "host").write_text("db2")
    assert "'db1' → 'db2'" in world.cli("resume", run).out


def test_what_a_finished_step_put_in_a_variable_is_not_blamed_on_set_up(world):
    run = stopped(world, ["made = []"], step("stage", f"{MOVE}\nmade.append(1)"), step("use", f"{FLAKY}print(made)"))
    card = world.cli("resume", run).out
    assert ("made = [1]" in card, "Values that differ" in card) == (True, False)


def test_the_card_names_an_environment_variable_in_doubled_braces(world):
    world.save([*books.head(), *books.step('!echo "${{SLOT:-blue}}"')])
    assert "$SLOT: not set" in world.run().err


@pytest.fixture
def waiting(world):
    """A run that has moved, and has stopped with a request for its second step."""
    save(world, step("stage", MOVE), [CONF[0].replace("conf", "conf --separately", 1), *CONF[1:]])
    world.approve(world.run().json["request"])
    return world.run().json


@pytest.mark.parametrize("approved", [True, False])
def test_a_request_from_the_kernel_that_had_moved_does_not_serve_a_resume(world, waiting, approved):
    if approved:
        world.approve(waiting["request"])
    assert ("Step stage moved" in warning(world, "resume", waiting["run"]), written(world)) == (True, {})
    (new,) = world.pending()
    assert f"This replaces request {waiting['request']}" in [one.title for one in new.request.notices]
    world.approve(new.id)
    assert world.cli("resume", waiting["run"]).code == 0


@pytest.mark.parametrize("replaced", [True, False])
def test_a_rejection_stands_in_any_environment(world, waiting, replaced):
    if replaced:
        world.approve(waiting["request"])
        world.cli("resume", waiting["run"])
    world.decide("rejected")
    world.env["SLOT"] = "green-token"
    assert (world.cli("resume", waiting["run"]).code, written(world), world.pending()) == (11, {}, [])


@pytest.mark.parametrize(("key", "said"), [(None, ""), ("elsewhere", "this runner cannot compare it")])
def test_a_value_that_the_operator_has_set_again_is_no_difference(world, key, said):
    run = stopped(world, step("stage", "os.mkdir('release')\nos.environ['SLOT'] = 'green'"), CONF)
    world.env["SLOT"] = "green"
    if key:
        world.env |= {"NBGATE_LEDGER": str(world.home.path / "ledger.sqlite"), "NBGATE_HOME": str(world.root / key)}
    assert warning(world, "resume", run).partition("is set, and ")[2].partition(".")[0] == said
    assert "another value" not in warning(world, "resume", run)


def test_a_variable_that_is_only_called_environ_is_still_missed_before_anything_runs(world):
    stage = step("stage", "os.mkdir('release')\nenviron = object()")
    run = stopped(world, stage, step("conf", f"{FLAKY}!touch app.conf\nprint(environ)"))
    assert (world.approved("resume", run).json["code"], written(world)) == ("variable_lost", {})


def test_and_so_is_one_that_set_up_had_given_another_value(world):
    stage = step("stage", "os.mkdir('release')\nenviron = object()")
    run = stopped(world, ["environ = object()"], stage, step("conf", f"{FLAKY}!touch app.conf\nprint(environ)"))
    assert (world.approved("resume", run).json["code"], written(world)) == ("variable_lost", {})


@pytest.mark.parametrize("verb", ["resume", "rollback"])
@pytest.mark.parametrize("variables", [0, 30])
def test_one_approval_is_enough_where_each_job_has_its_own_checkout(world, verb, variables):
    flaky, done = world.root / "flaky", world.root / "done"
    stage = f"os.chdir({str(world.root)!r})\nos.environ.update((f'V{{n}}', 'x') for n in range({variables}))"
    cells = [*step("stage", stage, "assert True"), *step("go", f"assert not Path({str(flaky)!r}).exists()")]
    cells[-2:] = [f"%%verify go\nassert not Path({str(flaky)!r}).exists()", "%%rollback go\npass"]
    world.save([*HEAD[:-1], f"%%snapshot done\nPath({str(done)!r}).exists()", *cells])
    flaky.touch()
    run = world.apply().json["run"]
    flaky.unlink()
    codes = []
    for job in ("plan", "apply"):
        world.folder = world.folder.rename(world.root / job)
        world.approve_all()
        codes.append(world.cli(verb, run).code)
    assert codes == [10, 0]


def test_a_request_that_showed_fewer_differences_is_replaced_and_one_that_showed_more_is_not(world):
    run = stopped(world, step("stage", MOVE), step("conf", FLAKY + WRITE, "!test -e app.conf"))
    codes = []
    for slot in ({"SLOT": "green-token"}, {}, {"SLOT": "green-token"}):
        world.env.pop("SLOT", None)
        world.env |= slot
        world.approve_all()
        codes.append((world.cli("resume", run).code, bool(written(world))))
    assert codes == [(10, False), (10, False), (0, True)]


@pytest.mark.parametrize("seen_before", [False, True])
def test_the_request_that_replaces_it_shows_drift_too(world, seen_before):
    script = world.folder / "conf.sh"
    script.write_text("echo one > app.conf")
    conf = step("conf", "!sh conf.sh")
    conf[0] = conf[0].replace("conf", "conf --separately --uses conf.sh", 1)
    save(world, step("stage", "os.mkdir('release')\nos.environ['SLOT'] = 'a'"), conf)
    world.approve(world.run().json["request"])
    waiting = world.run().json
    world.approve(waiting["request"])
    script.write_text("echo two > app.conf")
    if seen_before:
        world.env["SLOT"] = "a"
        world.cli("resume", waiting["run"])
        del world.env["SLOT"]
    assert ("Step stage set SLOT" in warning(world, "resume", waiting["run"]), written(world)) == (True, {})
    assert sum(one.is_drift for one in world.pending()[-1].request.notices) == 1


def test_a_difference_among_many_is_named_and_the_folder_comes_first(world):
    many = step("many", "os.environ.update((f'A{n}', 'x') for n in range(30))", "assert True")
    run = stopped(world, many, step("stage", MOVE), CONF)
    world.env["SLOT"] = "green-token"
    assert warning(world, "resume", run).startswith("Step stage moved")
    world.approve_all()
    del world.env["SLOT"]
    assert ("Step stage set SLOT" in warning(world, "resume", run), written(world)) == (True, {})


@pytest.mark.parametrize("drifts", [False, True])
def test_a_rejection_that_comes_while_the_resume_looks_stands(world, waiting, monkeypatch, drifts):
    survey = planned.survey

    async def reject_meanwhile(*arguments, **options):
        monkeypatch.setattr(planned, "survey", survey)
        world.decide("rejected")
        if drifts:
            (world.folder / "release").rmdir()
        return await survey(*arguments, **options)

    monkeypatch.setattr(planned, "survey", reject_meanwhile)
    refused = world.cli("resume", waiting["run"], "--json").json
    assert (refused["request"], refused["exit"], written(world), world.pending()) == (waiting["request"], 11, {}, [])


def test_a_rejection_that_comes_just_after_the_look_stands(world, waiting, monkeypatch):
    look = planned.PlannedSteps._replaced_if_outdated

    async def reject_afterwards(*arguments):
        replacement = await look(*arguments)
        world.decide("rejected")
        return replacement

    monkeypatch.setattr(planned.PlannedSteps, "_replaced_if_outdated", reject_afterwards)
    assert (world.cli("resume", waiting["run"]).code, written(world), world.pending()) == (11, {}, [])
