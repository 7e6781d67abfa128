"""What a step assigns stays off the record, and still serves later steps and the rollback."""

import shutil

import pytest

from support import books

MAKERS = {
    "named": "import secrets\nnew_password = made = secrets.token_hex()",
    "generated": "import secrets\nmade = secrets.token_urlsafe()",
    "by a helper": "import os\ndef fresh():\n    return 'Xk3!' + os.urandom(4).hex() + 'Q'\nmade = fresh()",
    "by a command": "made = !od -An -N16 -tx1 /dev/urandom | tr -d ' '\nmade = made[0]",
}
KEEP = "\nPath('made').write_text(made)"


def kept_anywhere(world, text, *printed):
    files = (path for path in world.home.path.rglob("*") if path.is_file())
    return any(text.encode() in path.read_bytes() for path in files) or any(text in one.text for one in printed)


def second(body, options="--separately"):
    return [cell.replace("only", "second") for cell in books.step(body, options)]


@pytest.mark.parametrize("maker", MAKERS)
def test_a_new_secret_is_nowhere_and_a_resume_and_a_rollback_get_it_exactly(world, maker):
    make = books.step(MAKERS[maker] + KEEP + "\n!test -n {made}", rollback="Path('undone').write_text(made)")
    derive = "dsn = f'db {made}'"
    world.save([*books.head(), *make, derive, *second("!echo -n {dsn} > used")])
    world.cli("plan", "tune.ipynb")
    world.approve()
    first = world.run()
    world.approve()
    resumed = world.cli("resume", first.json["run"])
    undone = world.approved("rollback", first.json["run"])
    made = (world.folder / "made").read_text()
    assert (resumed.code, undone.code) == (0, 0), resumed.text
    assert [(world.folder / name).read_text() for name in ("used", "undone")] == [f"db {made}", made]
    assert not kept_anywhere(world, made, first, resumed, undone)
    (stored,) = [one for one in world.events("settled", first.json["run"])[0]["variables"] if one["name"] == "made"]
    assert (stored["text"], stored["digest"][:8]) == ("a str", "private-")


def test_nor_is_a_value_that_is_made_from_a_secret_snapshot(world):
    (world.folder / "db.json").write_text('{"pw": "sesame", "code": 4821, "n": 1}')
    snapshot = "%%snapshot db --secret\njson.loads(Path('db.json').read_text())"
    world.save([*books.head(), snapshot, *books.step("conf = {**baseline['db'], 'n': 2}"), *second("len(conf)")])
    done = world.apply()
    assert done.code == 0
    assert not kept_anywhere(world, "sesame", done)
    assert not kept_anywhere(world, ": 4821", done)


def test_a_later_card_shows_what_the_record_has_already(world):
    body = (
        "import uuid\njob = uuid.uuid4().hex\nprint(job)\nPath('job').write_text(job)\n"
        "made = {'job': job, 'rows': 91234, 'was': read()['label'], 'file': f'backup-{20261231}', 'key': job[::-1]}"
    )
    world.save([*books.head(), *books.step(body), *second("len(made)")])
    world.cli("plan", "tune.ipynb")
    world.approve()
    card, job = world.run().err, (world.folder / "job").read_text()
    for shown in (job, "91234", "'red'", "'backup-20261231'", "'key': '<withheld: 32 characters>'"):
        assert shown in card
    assert not kept_anywhere(world, job[::-1])


def test_an_item_of_a_list_that_a_step_made_is_private_too(world):
    body = "import uuid\nusers = [{'name': n, 'key': uuid.uuid4().hex} for n in 'ab']"
    world.save([*books.head(), *books.step(body), *second("write(user['key'], read())", "--each user in users")])
    done = world.apply()
    assert (done.code, len(world.effects)) == (0, 2)
    assert not any(kept_anywhere(world, key, done) for key in world.effects)


def test_a_password_that_set_up_reads_is_withheld_and_still_bound(world):
    (world.folder / "pw").write_text("s3cr3t-Zq81")
    world.save([*books.head(), "password = Path('pw').read_text()", *books.step("!echo {password} >> effects.txt")])
    planned = world.cli("plan", "tune.ipynb")
    world.approve()
    (world.folder / "pw").write_text("an0ther-Zq81")
    drifted = world.run()
    assert (drifted.json["code"], world.effects) == ("drift", [])
    done = world.apply()
    assert (done.code, world.effects) == (0, ["an0ther-Zq81"])
    assert not kept_anywhere(world, "Zq81", planned, drifted, done)


@pytest.mark.parametrize(
    ("body", "rollback", "works"),
    [
        ("old = read()", "write('undo', old)", True),
        (MAKERS["named"], "write('undo', read())", True),
        (MAKERS["named"], "write('undo' + made[:0], read())", False),
    ],
)
def test_a_colleague_with_another_key_needs_the_first_only_for_a_withheld_value(world, body, rollback, works):
    world.save([*books.head(), *books.step(body, rollback=rollback)])
    run = world.apply().json["run"]
    first_key = shutil.move(world.home.key_path, world.root / "first_key")
    undone = world.approved("rollback", run)
    assert world.effects == (["undo"] if works else [])
    if not works:
        assert "NBGATE_RUNNER_KEY" in undone.text
        world.env["NBGATE_RUNNER_KEY"] = str(first_key)
        assert (world.approved("rollback", run).code, world.effects) == (0, ["undo"])


@pytest.mark.parametrize(
    ("make", "use", "options"),
    [
        ("keys = [os.urandom(8).hex() for _ in 'ab']\nmade = keys[0]", "len(key)", "--each key in keys"),
        ("account = local.Account()\nmade = account.value", "!echo {account.value} > used", "--separately"),
        ("made = local.VALUE = os.urandom(16).hex()", "len(local.VALUE)", "--separately"),
        ("made = os.environ['NEW'] = 'Xk3!Q' + os.urandom(4).hex()", "!echo $NEW > used", "--separately"),
        (
            "import secrets\nkey = secrets.token_hex(8)\nmade = key.upper()",
            "!echo {key.upper()} > used",
            "--separately",
        ),
        ("one = 'xk3' + os.urandom(8).hex()\nmade = one.upper()", "!echo {one.upper()} > used", "--separately"),
    ],
)
def test_so_is_one_that_a_later_step_reaches_in_another_way(world, make, use, options):
    account = (
        "import os\nVALUE = None\nclass Account:\n    def __init__(self):\n        self.value = os.urandom(8).hex()"
    )
    (world.folder / "local.py").write_text(account)
    world.save([*books.head(version=2), "import local, os", *books.step(make + KEEP), *second(use, options)])
    done = world.apply()
    assert done.code == 0
    assert not kept_anywhere(world, (world.folder / "made").read_text(), done)


def test_a_module_that_a_step_imports_makes_nothing_private(world):
    (world.folder / "hosts").write_text('["web1"]')
    load = "hosts = json.loads(Path('hosts').read_text())"
    world.save([*books.head(), *books.step("import json"), load, *second("len(hosts)")])
    world.cli("plan", "tune.ipynb")
    world.approve()
    assert "hosts = ['web1']" in world.run().err


PEM = "-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEIZq81x7KpLm44Vt90aB\n-----END PRIVATE KEY-----\n"


@pytest.mark.parametrize(
    ("name", "text", "secret", "shown"),
    [
        ("site.pem", PEM, "Zq81x7Kp", "BEGIN PRIVATE KEY"),
        (".env", "HOST=db1\nDB_PASSWORD=swordfish\n", "swordfish", "HOST=db1"),
        ("go.sh", "TOKEN=$1\nAPI_TOKEN=Zq81x7Kp\necho $TOKEN\n", "Zq81x7Kp", "TOKEN=$1"),
        ("a.yaml", "kind: Secret\ndata:\n  a: WnE4MXg3S3A=\n---\nimage: web:3f9c2ab\n", "WnE4MXg3S3A", "web:3f9c2ab"),
        ("b.yaml", "secret: db-login\nurl: mysql://a:Zq81x7Kp@db1/shop\n", "Zq81x7Kp", "secret: db-login"),
    ],
)
def test_a_bound_file_is_shown_without_its_secrets_and_a_new_one_is_drift(world, name, text, secret, shown):
    (world.folder / name).write_text(text)
    world.save([*books.head(), *books.step("write('only', read())", f"--uses {name}")])
    planned = world.cli("plan", "tune.ipynb")
    assert shown in planned.out
    world.approve()
    (world.folder / name).write_text(text.replace(secret, secret[::-1]))
    drifted = world.run()
    assert (drifted.json["code"], world.effects) == ("drift", [])
    assert not kept_anywhere(world, secret, planned, drifted)
    assert not kept_anywhere(world, secret[::-1], planned, drifted)


def test_a_check_s_command_is_journalled_without_the_password_that_set_up_has_read(world):
    (world.folder / "pw").write_text("Xk3q9Zw1Lm77")
    world.save([*books.head(), "password = Path('pw').read_text()", "%%check login\n!test -n {password}", *books.FIRST])
    assert not kept_anywhere(world, "Xk3q9Zw1Lm77", world.apply())
    assert world.effects == ["first"]


def test_a_password_in_a_text_that_set_up_has_read_is_withheld_and_no_drift_for_another_runner(world):
    (world.folder / "c.yml").write_text("host: db1\npassword: Xk3q9Zw1\n")
    world.save([*books.head(), "text = Path('c.yml').read_text()", *books.step("write(text[:4], read())")])
    planned = world.cli("plan", "tune.ipynb")
    assert "host: db1" in planned.out
    world.approve()
    world.home.key_path.unlink()
    done = world.run()
    assert (done.code, world.effects, kept_anywhere(world, "Xk3q9Zw1", planned, done)) == (0, ["host"], False)


def test_a_colleague_with_another_key_and_another_token_can_roll_back(world):
    step = books.step("write('only', read())", rollback="write(token[:3], read())")
    world.save([*books.head(), "import os\ntoken = os.environ['API_TOKEN']", *step])
    world.env["API_TOKEN"] = "one-Xk3q9Zw1Lm77"
    run = world.apply().json["run"]
    world.home.key_path.unlink()
    world.env["API_TOKEN"] = "two-Xk3q9Zw1Lm88"
    assert (world.approved("rollback", run).code, world.effects) == (0, ["only", "two"])


@pytest.mark.parametrize(
    ("set_up", "name", "template"),
    [
        ("value = os.environ['AUTH_IMAGE']", "AUTH_IMAGE", "registry.test/auth:3f9a2c{}"),
        ("value = os.environ['SECRET_ID']", "SECRET_ID", "stage{}/payments/db-credentials"),
        ("value = os.environ['APP_SECRET']", "APP_SECRET", "stage{}/payments/db-credentials"),
        ("value = json.loads(db)['host']", "DB", '{{"host": "a{}.c9akciq32xyz.rds.test", "password": "Xk3q9Zw1"}}'),
        ("value = json.loads(db)['schema']", "DB", '{{"schema": "t{}x9k2q7w", "password": "Xk3q9Zw1"}}'),
    ],
)
def test_what_says_where_a_step_goes_is_never_bound_by_name(world, set_up, name, template):
    contract = "secrets:\n  db: {env: DB}\n" if name == "DB" else ""
    world.save([*books.head(contract), f"import os\n{set_up}", *books.step("write(value, read())")])
    world.env[name] = template.format(1)
    world.cli("plan", "tune.ipynb")
    world.approve()
    world.env[name] = template.format(2)
    assert (world.run().json["code"], world.effects) == ("drift", [])


@pytest.mark.parametrize("contract", ["", "secrets:\n  pw: {env: DB_PASSWORD}\n"])
def test_a_secret_that_a_step_spells_otherwise_is_a_change_outside_its_footprint(world, contract):
    world.env["DB_PASSWORD"] = "Xk3@q9Zw1"
    world.configure(dsn="db://app:Xk3%40q9Zw1@db1")
    body = "write('only', {**read(), 'port': 81, 'dsn': read()['dsn'].replace('%40', '@')})"
    world.save([*books.head(contract), *books.step(body, "--changes conf.port")])
    assert world.apply().json["code"] == "outside_footprint"


@pytest.mark.parametrize("cell", ["%%snapshot login\n{}", "%%check same\nassert {} == 1"])
def test_an_evident_password_is_masked_in_a_plain_snapshot_and_in_a_failed_assert(world, cell):
    (world.folder / "db.json").write_text('{"DB_PASSWORD": "Old-8Hq2vNx5", "secret": "db-login"}')
    world.save([*books.head(), cell.format("json.loads(Path('db.json').read_text())"), *books.FIRST])
    planned = world.cli("plan", "tune.ipynb")
    assert ("db-login" in planned.text, kept_anywhere(world, "8Hq2vNx5", planned)) == (True, False)


@pytest.mark.parametrize(
    "line",
    [
        "requirepass Zq81x7Kp",
        'proxy_set_header Authorization "Bearer Zq81x7Kp";',
        "proxy_set_header X-Api-Key Zq81x7Kp;",
        'curl -H "Authorization: Bearer Zq81x7Kp" -H "X-Token: $TOKEN" 127.0.0.1',
        "curl -u deploy:Zq81x7Kp 127.0.0.1",
        "mysql -u app -pZq81x7Kp shop",
    ],
)
@pytest.mark.parametrize("cells", [["%%snapshot text\nPath('a.conf').read_text()"], []])
def test_a_password_in_a_directive_or_a_command_is_masked_in_a_snapshot_and_in_a_bound_file(world, line, cells):
    (world.folder / "a.conf").write_text(f"# The password must change soon.\n{line}\n")
    world.save([*books.head(), *cells, *books.step("pass", "" if cells else "--uses a.conf")])
    planned = world.cli("plan", "tune.ipynb")
    assert ("password must change soon" in planned.out, kept_anywhere(world, "Zq81x7Kp", planned)) == (True, False)


@pytest.mark.kernel
def test_a_new_password_is_masked_in_what_a_program_that_python_starts_repeats(world):
    body = "import secrets, subprocess\nnew_password = secrets.token_hex(12)\nPath('made').write_text(new_password)\n"
    world.save([*books.head(), *books.step(body + "subprocess.run(['echo', new_password])")])
    assert world.apply().code == 0
    made = (world.folder / "made").read_bytes()
    assert "<secret new_password>" in world.record().read_text()
    assert not any(made in path.read_bytes() for path in world.home.path.rglob("*") if path.is_file())


@pytest.mark.parametrize("password", ["NU7ewsyzTN4_v89a8hLngJWm", "xk2_9dLq0z"])
def test_an_error_does_not_repeat_a_password_that_a_helper_has_made(world, password):
    (world.folder / "made").write_text(password)
    helper = "def rotate():\n    raise OSError(f\"alter role app password '{Path('made').read_text()}'\")"
    world.save([*books.head(), helper, *books.step("rotate()")])
    failed = world.apply()
    assert ("alter role app" in failed.json["reason"], kept_anywhere(world, password, failed)) == (True, False)
