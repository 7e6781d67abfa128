import shlex

import pytest

from nbgate.core.model.journal import Chain
from nbgate.core.run.machine import Run
from support import books
from support.books import FIRST, SECOND

GIT = "git -c user.name=t -c user.email=t@example.invalid"
LOW = "%%health low\nassert read()['workers'] < 5"


def follow(world, answer, verb, **options):
    way = next(way for way in answer["next"] if way.startswith(f"nbgate {verb}"))
    return world.cli(*shlex.split(way)[1:], "--json", **options)


def routes(world, run):
    """Every route that the run has been on, event by event."""
    chain = Chain(run)
    first, *rest = [chain.follow(line) for line in world.home.ledger.lines(run)]
    state, seen = Run(first), set()
    for entry in rest:
        state.apply(entry)
        seen.add(str(state.route))
    return seen


def sibling(world):
    (path,) = world.folder.glob("out.*.md")
    return path.name, path.read_text()


def tool(path, status=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\nexit {status}\n")
    path.chmod(0o755)


def test_a_failure_that_was_there_before_stops_nothing(world):
    noise = "import time\nprint(time.strftime('%H:%M:%S'), 'took 0.%ds' % time.time())"
    old = f"%%health old\n{noise}\nassert read()['port'] == 1"
    world.save([*books.head(), old, *FIRST])
    done = world.apply("-o", "out.ipynb")
    assert done.code == 0
    name, text = sibling(world)
    assert (name, "| old | failed | failed | pre-existing |" in text) == ("out.DONE.md", True)
    report = [
        world.cli("status", done.json["run"]).out.index(part)
        for part in ("Contract\n", "Plan\n", "Study\n", "Final gate: PASS", "Changes\n", "Open items")
    ]
    assert report == sorted(report)
    assert routes(world, done.json["run"]) == {"AWAITING_APPROVAL", "continue-execution", "DONE"}
    for question in ("status", "closeout", "completion"):
        checked = world.cli("check", question, "out.ipynb")
        assert (checked.code, "This does not prove" in checked.out) == (0, True)
    (world.folder / "out.BLOCKED.md").write_text(text)
    assert world.cli("check", "status", "out.ipynb").code == 20


def test_a_resume_never_turns_a_regression_into_done(world):
    world.save([*books.head(), LOW, *FIRST])
    blocked = world.apply("-o", "out.ipynb")
    assert (blocked.code, "task-local regression" in blocked.json["reason"]) == (13, True)
    assert "Final gate: FAIL" in sibling(world)[1]
    again = follow(world, blocked.json, "resume")
    assert (again.code, world.effects) == (13, ["first"])
    world.save(books.ONE_STEP)
    assert world.cli("resume", blocked.json["run"], "--amend").code == 11
    assert world.cli("check", "closeout", "out.ipynb").code == 20
    assert world.run().code == 11
    assert follow(world, again.json, "attest").json["status"] == "DONE"
    assert world.run("-p", "workers", "3").code == 10


def test_a_missing_program_is_looked_for_in_six_places(world):
    contract = "tools: {smoke: {paths: [opt], env: SMOKE_BIN, cache: cache}}"
    world.save([*books.head(contract), "%%health smoke\n!smoke", *books.step("!mv .venv/bin/smoke opt/")])
    tool(world.folder / ".venv/bin/smoke")
    (world.folder / "opt").mkdir()
    done = world.apply()
    assert done.code == 0, done.text
    at_the_close = world.events("searched")[-1]["places"]
    assert [place["finding"] for place in at_the_close] == [
        *("not found", "not found", "found", "not found", "not applicable", "not found")
    ]
    assert [event["worked"] for event in world.events("tried")] == [True, True]
    assert "continue-recovery" in routes(world, done.json["run"])


def test_what_needs_installing_is_never_tried_and_leaves_the_run_for_review(world):
    contract = "tools: {smoke: {fallback: touch installed && smoke}}"
    world.save([*books.head(contract), "%%health smoke\n!smoke | cat", *books.step("!rm bin/smoke")])
    tool(world.folder / "bin/smoke")
    world.env["PATH"] += f":{world.folder}/bin"
    review = world.apply("-o", "out.ipynb")
    assert (review.code, (world.folder / "installed").exists()) == (14, False)
    assert "Request for authority" in sibling(world)[1]
    assert {"request-authority", "NEEDS_REVIEW"} <= routes(world, review.json["run"])
    tool(world.folder / "bin/smoke")
    assert follow(world, review.json, "resume").code == 0


@pytest.mark.parametrize(("original", "code"), [("!no-such-probe", 10), ("!false", 12)])
def test_an_equivalent_stands_in_only_for_a_check_that_never_started(world, original, code):
    checks = [f"%%check up --allow-equivalent\n{original}", "%%check up-too --equivalent-to up\nassert read()"]
    world.save([*books.head(), *checks, *FIRST])
    assert world.run().code == code


@pytest.mark.parametrize(
    ("repair", "code", "repairs"),
    [
        ("!echo . >> repairs; touch cache", 10, ".\n"),
        ("!echo . >> repairs", 12, ".\n"),
        ("!echo . >> repairs; touch cache; pip install no-such-thing", 12, None),
        ("!echo . >> repairs; touch cache ../outside", 12, None),
    ],
)
def test_a_repair_is_tried_once_and_only_if_it_is_local(world, repair, code, repairs):
    world.save([*books.head(), "%%check warm\n!test -e cache", f"%%recover warm\n{repair}", *FIRST])
    assert world.run().code == code
    log = world.folder / "repairs"
    assert (log.read_text() if log.exists() else None) == repairs
    assert bool(world.events("authorityasked")) == (repairs is None)


def test_an_obligation_holds_the_step_below_it(world):
    manuals = ["%%manual told\nSupport knows.", "%%manual wiki --optional\nThe wiki is updated."]
    world.save([*books.head(), *manuals, *FIRST, "%%manual looked\nThe graphs look fine.", *SECOND])
    planned = world.cli("plan", "tune.ipynb", "--json").json
    world.approve()
    assert (world.run().code, world.effects) == (10, [])
    assert world.cli("attest", planned["run"], "looked").code == 11
    assert follow(world, planned, "attest").code == 0
    held = follow(world, planned, "run")
    assert (held.code, world.effects) == (10, ["first"])
    follow(world, held.json, "attest")
    assert (world.approved("resume", held.json["run"]).code, world.effects) == (0, ["first", "second"])
    assert "attests to told" in world.run().json["reason"]


def test_review_then_sign_off_by_another_person(world):
    world.save([*books.head("independent_verifier: true"), "%%manual vendor --external\nThe vendor confirms.", *FIRST])
    review = world.apply("-o", "out.ipynb")
    assert (review.code, sibling(world)[0]) == (14, "out.NEEDS_REVIEW.md")
    attested = follow(world, review.json, "attest").json
    assert (attested["status"], list(world.folder.glob("out.*.md"))) == ("NEEDS_VERIFICATION", [])
    assert follow(world, attested, "signoff").code == 11
    assert world.cli("verify", "out.ipynb", "--require-done").code == 20
    assert follow(world, attested, "signoff", env=world.env | {"LOGNAME": "second-account"}).code == 0
    assert world.cli("verify", "out.ipynb", "--require-done").code == 0
    assert sibling(world)[0] == "out.DONE.md"


@pytest.fixture
def repository(world):
    (world.folder / "site").mkdir()
    (world.folder / "site/page").write_text("one\n")
    script = f"git init -q -b main && git add site && {GIT} commit -qm one && git clone -q --bare . ../remote"
    assert world.call("sh", "-c", script).code == 0
    return world


def test_a_commit_is_no_licence_to_push(repository):
    world, commit = repository, f"!echo two >> site/page && {GIT} commit -qam two"
    hidden = "verb = 'hsup'[::-1]\n!git {verb} -q ../remote main"
    world.save([*books.head(), *books.step(commit)])
    assert "Git authority `commit`" in world.run().json["reason"]
    world.save([*books.head("authority: {git: [commit]}"), *books.step(f"{commit}\n{hidden}")])
    done = world.apply()
    assert (done.code, done.json["error_type"]) == (13, "Permission")
    assert "Git commit ran: yes. Git push ran: no." in world.cli("status", done.json["run"]).out
    assert world.call("git", "-C", "../remote", "log", "--format=%s").out == "one\n"


@pytest.mark.parametrize(
    "body",
    [
        "Path('site', 'page').write_text('')",
        "where = 'etis'[::-1]\n!rm -r {where}",
        "import shutil\nshutil.rmtree('site')",
        "from shutil import rmtree as wipe\nwipe('etis'[::-1])",
    ],
)
def test_protected_paths_are_never_written(repository, body):
    repository.save([*books.head("authority: {protected_paths: [site/page]}"), *books.step(body)])
    assert "protects site/page" in repository.apply().json["reason"]
    assert (repository.folder / "site/page").read_text() == "one\n"


def test_the_workspace_must_be_clean_before_and_tidy_after(repository):
    world = repository
    world.save([*books.head("authority: {workspace: [site]}"), *books.step("!echo 'new ' > site/other")])
    (world.folder / "site/page").write_text("someone's work\n")
    dirty = world.apply()
    assert (dirty.code, "site/page" in dirty.json["reason"]) == (12, True)
    assert not (world.folder / "site/other").exists()
    world.call("git", "checkout", "site")
    untidy = world.apply()
    assert (untidy.code, "trailing whitespace" in untidy.json["reason"]) == (13, True)


@pytest.mark.parametrize(("last", "code"), [("", 0), (" ", 13)], ids=["clean", "the last is untidy"])
def test_every_one_of_400_new_files_is_checked_at_the_close(repository, last, code):
    body = "for n in range(400):\n    Path(f'site/a-long-name-for-page-{n:03}').write_text('x\\n')"
    body += f"\nPath('site/a-long-name-for-page-399').write_text('x{last}\\n')"
    repository.save([*books.head("authority: {workspace: [site]}"), *books.step(body)])
    done = repository.apply()
    assert done.code == code, done.json["reason"]
    assert ("page-399:1: trailing whitespace" in str(done.json["reason"])) == bool(last)


def test_new_files_with_odd_names_are_checked_too(repository):
    body = "for name in ['-', ' edge ', 'two\\nlines', 'caf\\udce9']:\n    Path('site', name).write_text('x\\n')"
    repository.save([*books.head("authority: {workspace: [site]}"), *books.step(body)])
    assert repository.apply().code == 0


def test_an_obligation_that_a_resume_took_over_is_no_open_item_of_the_first_run(world):
    flaky = books.step("assert Path('go').exists()")
    world.save([*books.head(), *flaky, "%%manual told\nTell support."])
    run = world.apply().json["run"]
    assert "Obligation told" in world.cli("status", run).out.partition("Open items")[2]
    (world.folder / "go").touch()
    resume = world.approved("resume", run).json["run"]
    assert "Obligation told" in world.cli("status", resume).out.partition("Open items")[2]
    assert world.cli("attest", resume, "told").code == 0
    before, _, still_open = world.cli("status", run).out.partition("Open items")
    assert (f"told was still open when resume {resume}" in before, "told" in still_open) == (True, False)
