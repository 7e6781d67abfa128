"""Masking changes no id and no key, and what a job happens to know changes no digest."""

import json

import pytest

from nbgate.runs import lifecycle, requests
from nbgate.runs.vault import is_encrypted
from support import books
from support.engine import Sitting
from support.team import TWO_OTHERS, Team

DECLARED = "secrets: {password: {env: PW}}"
HEX = "1234abc9"


def named_after(word, contract):
    """A runbook in which every name has the word. Its last step fails until the file `mended` is there."""
    head = books.CONTRACT.replace("id: tune", f"id: tune-{word.lower()}") + contract
    entry = f"{{**read(), '{word}': {{**read()['{word}'], db: {word}_level}}}}"
    return [
        "%load_ext nbgate",
        books.Parameters(f"{word}_level: int = 8\nuser: str = '{word}'"),
        head,
        books.SETUP,
        f"dbs = ['{word}', '{word}-2']",
        books.SNAPSHOT,
        f"%%snapshot {word}_roles\nset(read()['roles'])",
        f"%%snapshot {word}_host --target\n{{'{word}': user}}",
        f"%%check has-{word}\nassert '{word}' in read()",
        f"%%manual tell-{word} --optional\nTell the owners of {word}.",
        f"%%step restart-{word} --each db in dbs --changes conf.{word}.{{db}} --uses {word}.sql\nwrite(db, {entry})",
        f"%%verify restart-{word}\nassert read()['{word}'][db] == 8",
        f"%%rollback restart-{word}\nwrite('undo ' + db, baseline['conf'])",
        f"%%step grant --changes conf.roles --changes {word}_roles.{word}\nassert Path('mended').exists()\n"
        f"write('grant', {{**read(), 'roles': ['{word}']}})",
        "%%verify grant\nassert read()['roles'] == [user]",
        "%%rollback grant\nwrite('undo grant', baseline['conf'])",
    ]


@pytest.mark.parametrize(
    ("secret", "declared"),
    [
        ("postgres", True),
        ("postgres", False),
        ("type", True),
        ("true", True),
        ("value", True),
        ("path", False),
        ("DONE", True),
        ("1234", True),
        (HEX, True),
        ("secret", False),
        ("nbgate", True),
    ],
)
def test_a_secret_that_is_in_every_name_changes_none(world, monkeypatch, secret, declared):
    word = secret if secret.isalpha() and secret.islower() else "postgres"
    ids = (f"R-{HEX}{number:08}" for number in range(99))
    monkeypatch.setattr(lifecycle, "new_run_id", lambda: next(ids))
    monkeypatch.setattr(requests, "new_id", lambda: f"P-{HEX}{next(ids)[2:]}00000000")
    world.env["PW" if declared else "PGPASSWORD"] = secret
    world.configure(**{word: {word: 1, f"{word}-2": 1}, "roles": []})
    (world.folder / f"{word}.sql").write_text("select 1")
    world.save(named_after(word, DECLARED if declared else ""))
    before = world.app

    asked = world.run()
    assert asked.code == 10, asked.text
    assert f"nbgate approve {world.request().id}" in world.record().read_text()
    assert (asked.code, world.request().request.steps[0].readings[-1].name) == (10, f"{word}.sql")
    assert not world.request().request.steps[0].readings[-1].unreadable
    world.approve()
    failed = world.run("-o", "out.ipynb", "--junit", "out.xml")
    run = world.state().id
    assert (failed.code, world.effects) == (13, [word, f"{word}-2"])
    assert f"restart-{word}[{word}]" in (world.folder / "out.xml").read_text()
    assert f"nbgate resume {run}" in (world.folder / "out.BLOCKED.md").read_text()
    assert world.verify(world.folder / "out.ipynb").verdict == "authentic"

    (world.folder / "mended").touch()
    assert world.approved("resume", run).json["status"] == "DONE"
    assert world.verify().verdict == "authentic"
    assert (world.approved("rollback", run).json["status"], world.app) == ("DONE", before)
    assert world.verify().verdict == "authentic"


def test_a_failure_names_its_step_and_hides_the_password(world):
    world.env["PW"] = "postgres"
    body = "raise ValueError(f'login with {password} failed')"
    world.save([*books.head(DECLARED), *(cell.replace("only", "postgres") for cell in books.step(body))])
    assert "Step postgres failed: ValueError: login with <secret password> failed" in world.apply().json["reason"]


def test_a_file_that_is_named_like_the_password_is_bound(world):
    world.env["PW"] = "postgres"
    (world.folder / "postgres.sh").write_text("true")
    world.save([*books.head(DECLARED), *books.step("!sh postgres.sh\nwrite('ran', read())")])
    world.run()
    world.approve()
    (world.folder / "postgres.sh").write_text("true again")
    assert (world.run().code, world.effects) == (12, [])


def test_a_one_off_cell_with_the_word_is_sealed_as_it_was_typed(world):
    world.env["PGPASSWORD"] = "postgres"
    Sitting(world, books.ONE_STEP).run_each([*books.head(), "len('postgres')", *books.FIRST[:2]])
    assert ("len('postgres')" in world.record().read_text(), world.verify().verdict) == (True, "authentic")


def test_signatures_hold_where_the_password_is_a_word_of_the_request(world):
    team = Team(world, TWO_OTHERS)
    world.save(books.ONE_STEP)
    request = team.ask().json["request"]
    team.approve(request, "first")
    team.approve(request, "second")
    world.env["PGPASSWORD"] = "tuned"
    assert (world.run().code, world.effects, world.verify().verdict) == (0, ["first"], "authentic")


def test_a_target_is_shown_though_it_is_named_like_the_password(world):
    world.env |= {"PGPASSWORD": "postgres", "PGDATABASE": "postgres"}
    world.save([*books.head(), *books.step("!psql -c 'VACUUM'")])
    assert "PGDATABASE=postgres" in world.cli("plan", "tune.ipynb").out


def test_an_item_that_is_a_token_is_known_by_its_position(world):
    world.env["OLD_TOKEN"] = "Tk7mq2Xw9"
    tokens = "import os\ntokens = [os.environ['OLD_TOKEN']]"
    world.save([*books.head(), tokens, *books.step("write('revoked', read())", "--each token in tokens")])
    assert (world.apply().code, list(world.state().steps)) == (0, ["only[1]"])


def test_a_grant_that_cannot_be_used_says_why(world):
    world.save(books.TWO_STEPS)
    sitting = Sitting(world, books.TWO_STEPS).run_each(books.head())
    sitting.on_request = lambda _: setattr(sitting.host.operator, "interrupted", True)
    sitting.run(books.FIRST[0])
    approved = world.approve()
    asked = world.cli("run", "tune.ipynb")
    said = " ".join(asked.text.split())
    assert (asked.code, world.effects) == (10, [])
    assert f"Request {approved} is approved, but this run cannot use it" in said
    assert "It covers first, and this run asks for first, second together." in said


READS_EVERYWHERE = [
    *books.head(),
    "from types import SimpleNamespace\nheld = read()['word']\nboxed = SimpleNamespace(word=held)",
    "%%snapshot where --target\nread()['word']",
    "%%preview only\nprint(held)\n[held]",
    *books.step("!true {boxed.word}\nwrite('ran', {**read(), 'port': len(held)})", "--changes conf.port --uses f"),
]


@pytest.fixture(params=["postgres", "Pw7mq2Xw9"])
def word(request, world):
    world.configure(word=request.param)
    (world.folder / "f").write_text(request.param)
    world.save(READS_EVERYWHERE)
    return request.param


@pytest.mark.parametrize("knows", ["the plan", "the run"])
def test_a_secret_that_one_job_knows_is_no_drift(world, word, knows):
    with_it, without = world.env | {"PGPASSWORD": word}, world.env
    planning, running = (with_it, without) if knows == "the plan" else (without, with_it)
    world.cli("plan", "tune.ipynb", env=planning)
    world.approve()
    assert (world.cli("run", "tune.ipynb", env=running).code, world.effects) == (0, ["ran"])
    assert world.verify().verdict == "authentic"
    world.env = planning
    assert (world.approved("rollback", world.state().id).code, world.app["port"]) == (0, 80)


def test_nor_is_another_runner_key(world, word):
    world.env["PGPASSWORD"] = word
    world.cli("plan", "tune.ipynb")
    world.approve()
    assert (world.cli("run", "tune.ipynb", env=another_runner(world)).code, world.effects) == (0, ["ran"])


def test_a_change_behind_the_mask_is_drift_for_any_runner(world, word):
    world.cli("plan", "tune.ipynb", env=world.env | {"PGPASSWORD": word})
    world.approve()
    world.configure(word="changed")
    drifted = world.cli("run", "tune.ipynb", env=another_runner(world) | {"PGPASSWORD": "changed"})
    assert (drifted.code, world.effects) == (12, [])


def another_runner(world):
    return world.env | {"NBGATE_HOME": str(world.root / "other"), "NBGATE_LEDGER": world.home.address}


def test_a_common_password_does_not_lock_other_runners_out_of_a_baseline(world):
    world.env["PGPASSWORD"] = "postgres"
    world.configure(databases=["postgres", "app"])
    world.save(books.ONE_STEP)
    world.apply()
    world.env = another_runner(world)
    assert (world.approved("rollback", world.state().id).code, world.app["workers"]) == (0, 2)


def test_it_is_encrypted_where_it_stands_as_a_password(world):
    world.env["PGPASSWORD"] = "postgres"
    world.configure(url="postgresql://app:postgres@localhost/app")
    world.save(books.ONE_STEP)
    world.run()
    assert is_encrypted(world.request().request.snapshots[0].blob)


def test_a_job_token_that_set_up_reads_may_differ_between_jobs(world):
    headers = "import os\nheaders = {'Job-Token': os.environ['CI_JOB_TOKEN']}"
    cells = [headers, "%%preview only\nprint(headers)", *books.step("write(str(len(headers)), read())")]
    world.save([*books.head(), *cells])
    world.cli("plan", "tune.ipynb", env=world.env | {"CI_JOB_TOKEN": "job-1-Xk29fjq0"})
    world.approve()
    assert world.cli("run", "tune.ipynb", env=world.env | {"CI_JOB_TOKEN": "job-2-Lm83hsw1"}).code == 0


def test_a_secret_that_is_learnt_after_a_step_is_no_change_outside_its_footprint(world):
    world.configure(spare={"Nw7mq2Xw9": "Nw7mq2Xw9"}, active="")
    secret = "%%snapshot login --secret\n{'password': read()['active']}"
    body = "write('ran', {**read(), 'active': min(read()['spare'])})"
    step = books.step(body, "--changes conf.active --changes login.password")
    world.save([*books.head(), secret, *step, *books.FIRST])
    assert (world.apply().code, world.effects) == (0, ["ran", "first"])
    assert world.approved("rollback", world.state().id).code == 0


def test_an_id_in_a_secret_snapshot_stays_a_key_that_a_footprint_can_name(world):
    world.configure(active="k2024x9a", states={"k2024x9a": "on"})
    body = "write('ran', {**read(), 'states': {key: 'off'}})"
    cells = ["%%snapshot ring --secret\n{'active': read()['active']}", "key = read()['active']"]
    world.save([*books.head(), *cells, *books.step(body, "--changes conf.states.{key}")])
    assert world.apply().code == 0


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("int(read()['word'])", "ValueError: its message is not shown, since it may hold the secret"),
        ("assert read() == {}", "AssertionError: its message is not shown"),
        ("word = read()['word']\n!echo {word} >&2; false", "exit status 1: a command with values filled in"),
        ("!cat app.json missing", "exit status 1: cat app.json missing"),
        ("open('missing')", "No such file or directory: 'missing'"),
    ],
)
def test_a_secret_snapshot_that_fails_says_what_it_safely_can(world, code, said):
    world.configure(word="Pw7mq2Xw9")
    world.save([*books.head()[:-1], f"%%snapshot login --secret\n{code}", *books.step("pass", rollback="pass")])
    failed = world.run()
    assert said in failed.json["reason"]
    assert "Pw7mq2Xw9" not in failed.text + world.record().read_text()


def test_ordinary_words_and_numbers_stay_readable(world):
    account = {"type": "service_account", "host": "localhost", "port": 5432, "password": "admin"}
    world.env |= {"ACCOUNT": json.dumps(account, indent=1), "TOKENIZERS_PARALLELISM": "false"}
    shown = "print(json.loads(account), 'false')\nprint(json.dumps({'type': 'service_account', 'port': 1}, indent=1))"
    world.save([*books.head("secrets: {account: {env: ACCOUNT}}"), *books.step(shown)])
    world.apply()
    cells = json.loads(world.record().read_text())["cells"]
    printed = "".join("".join(one["text"]) for cell in cells for one in cell.get("outputs", ()) if "text" in one)
    masked = account | {"password": "<secret account.password>"}
    assert printed == f'{masked} false\n{{\n "type": "service_account",\n "port": 1\n}}\n'
