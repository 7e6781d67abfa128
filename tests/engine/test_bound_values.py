"""A grant binds the data inside the objects that a step reads, and the card names what it cannot bind."""

import re
import shutil

import pytest
import yaml

from support import books

LOCAL = """from pathlib import Path
IDS = [int(word) for word in Path("ids").read_text().split()]

class Batch:
    def __init__(self, ids):
        self._ids = ids

    def go(self):
        return self._ids

def use(ids):
    global CHOSEN
    CHOSEN = ids
"""
IDS = "ids = [int(word) for word in Path('ids').read_text().split()]\n"
ROWS = """import sqlite3
con = sqlite3.connect(':memory:')
con.row_factory = sqlite3.Row
value = [con.execute('SELECT ? AS id', (one,)).fetchone() for one in ids]
con.close()"""
CARRIERS = {
    "rows": ROWS,
    "addresses": "import ipaddress\nvalue = {ipaddress.ip_address(f'10.0.0.{one}') for one in ids}",
    "network": "import ipaddress\nvalue = ipaddress.ip_network(f'10.{ids[0]}.0.0/16')",
    "keys": "value = dict.fromkeys(ids).keys()",
    "items": "value = dict.fromkeys(ids).items()",
    "parser": "import configparser\nvalue = configparser.ConfigParser()\nvalue['a'] = {'ids': ids}",
    "section": "import configparser\np = configparser.ConfigParser()\np['a'] = {'ids': ids}\nvalue = p['a']",
    "queue": "import collections\nvalue = collections.deque(ids)",
    "chain": "import collections\nvalue = collections.ChainMap({'ids': ids})",
    "options": "import argparse\nvalue = argparse.Namespace(ids=ids)",
    "buffer": "import io\nvalue = io.StringIO(str(ids))",
    "match": "import re\nvalue = re.search(r'\\d+', str(ids))",
    "xml": "from xml.etree import ElementTree\nvalue = ElementTree.fromstring(f'<a><b id=\"{ids[0]}\"/></a>')",
    "slots": "import dataclasses\n@dataclasses.dataclass(slots=True)\nclass A:\n    ids: list\nvalue = [A(ids)]",
    "partial": "import functools\nvalue = functools.partial(print, ids)",
    "future": "import concurrent.futures as f\nvalue = f.Future()\nvalue.set_result(ids)",
    "nested": "import fractions\nvalue = {'a': [(1, fractions.Fraction(ids[0]))]}",
}
DEEP = {
    "object": ("import local\nvalue = local.Batch(ids)", "value"),
    "objects": ("import local\nvalue = {'a': [local.Batch(ids)]}", "value"),
    "method": ("import local\nvalue = local.Batch(ids).go", "value()"),
    "attribute": ("import local", "local.IDS"),
    "global": ("import local\nlocal.use(ids)", "local.use"),
    "closure": ("def make(some):\n    return lambda: some\nvalue = make(ids)", "value()"),
    "default": ("value = [lambda one=one: one for one in ids][0]", "value()"),
    "class": ("class Plan:\n    pass\nPlan.ids = ids", "Plan.ids"),
}


def planned(world, set_up, reads="value", version=1):
    (world.folder / "ids").write_text("1 2")
    (world.folder / "local.py").write_text(LOCAL)
    world.save([*books.head(version=version), IDS + set_up, *books.step(f"print({reads})\nwrite('only', read())")])
    return world.cli("plan", "tune.ipynb")


def with_other_ids(world):
    world.approve()
    (world.folder / "ids").write_text("91 92")
    return world.run()


@pytest.mark.parametrize("carrier", CARRIERS)
def test_other_data_in_a_carrier_is_drift_and_the_same_data_is_not(world, carrier):
    assert "does not bind" not in planned(world, CARRIERS[carrier]).out
    drifted = with_other_ids(world)
    assert (drifted.json["code"], world.effects, "91" in drifted.err) == ("drift", [], True)
    world.approve()
    assert (world.run().code, world.effects) == (0, ["only"])


@pytest.mark.parametrize("carrier", DEEP)
def test_so_is_that_in_local_objects_and_closures(world, carrier):
    planned(world, *DEEP[carrier], version=2)
    drifted = with_other_ids(world)
    assert (drifted.json["code"], world.effects, "91" in drifted.err) == ("drift", [], True)
    world.approve()
    assert (world.run().code, world.effects) == (0, ["only"])


@pytest.mark.parametrize(("set_up", "warns"), [("import cfg", False), ("import cfg\ncfg.conf()", True)])
def test_the_card_warns_of_a_cache_that_set_up_has_filled(world, set_up, warns):
    (world.folder / "cfg.py").write_text("import functools\n@functools.cache\ndef conf():\n    return 1")
    assert ("conf answers from a cache" in planned(world, set_up, "cfg.conf()").out) == warns


@pytest.mark.parametrize("client", ["requests.Session()", "httpx.Client()"])
@pytest.mark.parametrize("setting", ["params = {'bucket': ids[0]}", "headers['X-Scope-OrgID'] = str(ids[0])"])
def test_an_http_client_s_tenant_is_part_of_where_it_points(world, client, setting):
    login = "value.headers.update({'X-Account-Token': 's3cr3t-Zq81', 'X-Request-ID': str(uuid.uuid4())})"
    card = planned(world, f"import httpx, requests, uuid\nvalue = {client}\nvalue.{setting}\n{login}").out
    drifted = with_other_ids(world)
    assert ("s3cr3t" in card, drifted.json["code"], world.effects) == (False, "drift", [])
    world.approve()
    assert (world.run().code, world.effects) == (0, ["only"])


def test_in_version_1_that_is_a_warning_and_an_open_item(world):
    planned(world, *DEEP["object"])
    done = with_other_ids(world)
    assert (done.code, world.effects) == (0, ["only"])
    assert (
        "Step only: it found value: {'_ids': [91, 92]}, but it was {'_ids': [1, 2]} when it was approved." in done.err
    )
    assert "NOT THE SAME" in world.record().read_text()


@pytest.mark.parametrize("value", ["sqlite3.connect(f'{ids[0]}.db')", "sqlite3.connect(f'{ids[0]}.db').cursor()"])
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_connection_is_bound_by_where_it_points(world, value):
    for name in ("1.db", "91.db"):
        (world.folder / name).touch()
    assert "value = SQLite 1.db" in planned(world, f"import sqlite3\nvalue = {value}").out
    drifted = with_other_ids(world)
    assert (drifted.json["code"], world.effects, "SQLite 91.db" in drifted.err) == ("drift", [], True)


@pytest.mark.parametrize(
    ("client", "shown"),
    [
        ("import redis\nvalue = redis.Redis('127.0.0.1', ids[0], password='hunter-2-x')", "0 on 127.0.0.1:1"),
        ("import httpx\nvalue = httpx.Client(base_url=f'http://u:hunter-2-x@127.0.0.1:{ids[0]}')", "//127.0.0.1:1"),
        (
            "import sqlalchemy\nvalue = sqlalchemy.create_engine(f'postgresql://u:hunter-2-x@127.0.0.1/d{ids[0]}')",
            "127.0.0.1/d1",
        ),
    ],
)
@pytest.mark.service
def test_so_is_a_client_and_its_password_is_not_shown(world, client, shown):
    card = planned(world, client).out
    assert (shown in card, "hunter-2-x" in card) == (True, False)
    assert (with_other_ids(world).json["code"], world.effects) == ("drift", [])


@pytest.mark.parametrize(
    "line", ["password = {}-s3cr3t-Zq81", "url = postgresql://app:s3cr3t-Zq81@{}/shop", "key = s3cr3tZq81{}"]
)
def test_a_password_in_a_carrier_is_not_shown_and_all_of_it_is_bound(world, line):
    (world.folder / "app.ini").write_text("[db]\nhost = db1\n" + line.format("blue"))
    card = planned(world, "import configparser\nvalue = configparser.ConfigParser()\nvalue.read('app.ini')").out
    assert ("'host': 'db1'" in card, "s3cr3t" in card, "@blue/shop" in card) == (True, False, "@" in line)
    world.approve()
    (world.folder / "app.ini").write_text("[db]\nhost = db1\n" + line.format("green"))
    assert (world.run().json["code"], world.effects) == ("drift", [])
    world.approve()
    assert (world.run().code, world.effects) == (0, ["only"])


def test_a_token_that_a_local_client_fetches_in_each_kernel_is_neither_shown_nor_drift(world):
    set_up = "import local, os\nvalue = local.Batch(ids)\nvalue.token = 'tok-Zq81-' + os.urandom(8).hex()"
    assert "Zq81-" not in planned(world, set_up, "value.go()", version=2).out
    world.approve()
    assert (world.run().code, world.effects) == (0, ["only"])


def test_what_a_program_has_answered_is_bound_and_not_shown(world):
    (world.folder / "answer").write_text("Zq81x7Kp")
    set_up = "import subprocess\nvalue = subprocess.run(['cat', 'answer'], capture_output=True, text=True)"
    assert "Zq81" not in planned(world, set_up, "value.returncode", version=2).out
    world.approve()
    (world.folder / "answer").write_text("Zq81x7Kq")
    assert (world.run().json["code"], world.effects) == ("drift", [])


@pytest.mark.service
def test_looking_at_a_streamed_response_does_not_use_it_up(world):
    set_up = "import io, requests\nvalue = requests.Response()\nvalue.raw = io.BytesIO(b'all of it')"
    assert (
        "does not bind what is inside value" in planned(world, set_up, "write(value.raw.read().decode(), read())").out
    )
    world.approve()
    assert (world.run().code, world.effects) == (0, ["all of it", "only"])


def test_looking_at_a_mapping_runs_none_of_its_code(world):
    lazy = "class Lazy(collections.UserDict):\n    def __getitem__(self, key):\n        write('early', read())"
    assert planned(world, f"import collections\n{lazy}\nvalue = Lazy(a=ids)", "len(value)").code == 0
    assert world.effects == []


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("use", ["con.execute(\"ATTACH ':memory:' AS other\")", "con.close()"])
def test_an_earlier_step_may_close_a_connection_or_attach_to_it(world, use):
    first = [f"{books.FIRST[0]}\n{use}", *books.FIRST[1:]]
    second = books.step("con.close()\nwrite('only', read())")
    world.save([*books.head(), "import sqlite3\ncon = sqlite3.connect(':memory:')", *first, *second])
    world.cli("plan", "tune.ipynb")
    world.approve()
    assert (world.run().code, world.effects) == (0, ["first", "only"])


def test_the_card_warns_of_what_stays_unbound(world):
    card = planned(world, "import logging, random\nvalue = [random.Random(), logging.getLogger()]").out
    assert "does not bind what is inside value (random.Random)" in card


ITERATORS = {
    "generator": ("value = (one for one in ids)", "list(value)"),
    "in a dict": ("value = {'a': map(str, ids)}", "value"),
    "result": ("import sqlite3\nvalue = sqlite3.connect(':memory:').execute('SELECT 1')", "value.fetchall()"),
    "result, then used": (
        "import sqlite3\nvalue = sqlite3.connect(':memory:').execute('SELECT 1')",
        "list(enumerate(value)), value.execute('SELECT 2')",
    ),
}


@pytest.mark.parametrize("kind", ITERATORS)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_version_2_refuses_an_iterator_and_version_1_warns(world, kind):
    refused = planned(world, *ITERATORS[kind], version=2)
    assert (refused.code != 0, "value = list(...)" in refused.text, world.pending()) == (True, True, [])
    assert "value is an iterator" in planned(world, *ITERATORS[kind]).out
    assert len(world.pending()) == 1


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_cursor_that_the_step_gives_a_statement_is_no_iterator(world):
    set_up = "import sqlite3\nvalue = sqlite3.connect(':memory:').cursor()"
    assert planned(world, set_up, "value.execute('SELECT 1').fetchall()", version=2).code == 0


@pytest.mark.parametrize("meanwhile", ["1 2", "91 92"])
@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_step_may_take_from_a_queue_that_held_when_the_set_started(world, meanwhile, version):
    (world.folder / "ids").write_text("1 2")
    first = [books.FIRST[0] + "\nvalue.popleft()", *books.FIRST[1:]]
    second = books.step("write(str(value[0]), read())")
    world.save([*books.head(version=version), IDS + CARRIERS["queue"], *first, *second])
    world.cli("plan", "tune.ipynb")
    world.approve()
    (world.folder / "ids").write_text(meanwhile)
    world.run()
    assert world.effects == (["first", "2"] if meanwhile == "1 2" else [])


@pytest.mark.parametrize(
    "body",
    [
        "Path('ids').read_text()",
        "with open(listing) as file: file.read()",
        "(folder / 'ids').read_text()",
        "!cp ids copy",
        "!xargs echo < ids",
    ],
)
def test_the_card_warns_of_a_file_that_nothing_covers(world, body):
    (world.folder / "ids").write_text("1 2")
    set_up, body = "listing, folder = 'ids', Path.cwd()", f"{body}\nwrite('only', read())"
    world.save([*books.head(), set_up, *books.step(body)])
    card = world.cli("plan", "tune.ipynb").out
    assert ("add --uses ids" in card, "--uses app.json" in card) == (True, False)
    for covered in (books.step(body, "--uses ids"), ["%%snapshot ids\nPath('ids').read_text()", *books.step(body)]):
        world.save([*books.head(), set_up, *covered])
        assert "seems to read" not in world.cli("plan", "tune.ipynb").out


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("!cp -r parts/. live/", "parts"),
        ("!find parts -name '*.sql' | xargs -n1 psql -f", "parts"),
        ("[one.read_text() for one in Path('parts').glob('*.sql')]", "parts"),
        ("import ops\nops.go()", "parts/a.sql"),
        ("import by_name", "parts/a.sql"),
        ("import by_pattern", "parts/a.sql"),
        ("!sh all.sh", "parts/a.sql"),
        ("!tofu -chdir=parts apply -auto-approve", "parts/main.tf"),
        ("!deploy", "bin/deploy"),
        ("!sh outer.sh", "bin/deploy"),
        ("!sh sources.sh", "parts/prod.env"),
    ],
)
def test_so_it_does_of_what_is_reached_through_a_folder_a_script_or_the_path(world, body, name):
    files = {
        "parts/a.sql": "DELETE FROM t",
        "parts/main.tf": "",
        "bin/deploy": "#!/bin/sh",
        "by_name.py": "def query(name):\n    return (ROOT / 'parts' / f'{name}.sql').read_text()",
        "by_pattern.py": "def queries():\n    return (ROOT / 'parts').glob('*.sql')",
        "outer.sh": "./bin/deploy now",
        "sources.sh": '. "$(dirname "$0")/parts/prod.env"',
        "parts/prod.env": "TIER=prod",
        "all.sh": 'psql -f "$(dirname "$0")/parts/a.sql"',
        "ops.py": "import pathlib\ndef go():\n    (pathlib.Path(__file__).parent / 'parts' / 'a.sql').read_text()",
    }
    for path, text in files.items():
        (world.folder / path).parent.mkdir(exist_ok=True)
        (world.folder / path).write_text(text)
        (world.folder / path).chmod(0o755 if path == "bin/deploy" else 0o644)
    world.env["PATH"] += f":{world.folder}/bin"
    world.save([*books.head(), *books.step(body)])
    assert re.findall(r"add --uses (\S+)", world.cli("plan", "tune.ipynb").out) == [name]
    world.save([*books.head(), *books.step(body, f"--uses {name}")])
    assert "seems to read" not in world.cli("plan", "tune.ipynb").out


@pytest.mark.parametrize(
    "body",
    [
        "!find logs -mtime +7 -delete",
        "!find logs -type f -exec chmod 644 {{}} +",
        "for one in Path('logs').iterdir(): one.unlink()",
        "!rsync -a --exclude logs /srv/a/ web1:/srv/a",
    ],
)
def test_it_does_not_warn_of_a_folder_whose_files_are_only_named(world, body):
    (world.folder / "logs").mkdir()
    world.save([*books.head(), *books.step(body)])
    card = world.cli("plan", "tune.ipynb").out
    assert ("APPROVAL NEEDED" in card, "seems to read" in card) == (True, False)


@pytest.mark.parametrize("line", ["mysql -uops -p{}", "redis-cli -p 1 -a {}", "appctl --password {}"])
@pytest.mark.parametrize("split", [".split()", ""])
def test_a_password_among_a_command_s_arguments_is_not_shown(world, line, split):
    (world.folder / "args").write_text(line.format("Zq81x7KpLm"))
    world.save([*books.head(), f"args = Path('args').read_text(){split}", *books.step("len(args)")])
    card = world.cli("plan", "tune.ipynb").out
    assert (line.split()[0] in card, "<withheld>" in card) == (True, True)
    assert not any(b"Zq81" in path.read_bytes() for path in world.home.path.rglob("*") if path.is_file())


@pytest.mark.parametrize("line", ["int(dict(password='s3cr3t-Zq81'))", "go(password='s3cr3t-Zq81' 1)"])
def test_an_error_does_not_quote_a_local_module_s_password(world, line):
    (world.folder / "ops.py").write_text(f"def go():\n    {line}\n")
    world.save([*books.head(), "import ops\nops.go()", *books.FIRST])
    assert world.run().code != 0
    assert "password='<withheld>'" in world.record().read_text()
    assert not any(b"s3cr3t" in path.read_bytes() for path in world.home.path.rglob("*") if path.is_file())


def test_the_warning_offers_a_way_to_bind_a_key_that_does_not_show_it(world):
    (world.folder / "new.key").write_text("Zq81-private")
    step = books.step("!cp new.key live.key")
    world.save([*books.head(), *step])
    assert "`%%snapshot NAME --secret`" in world.cli("plan", "tune.ipynb").out
    world.save([*books.head(), "%%snapshot key --secret\nPath('new.key').read_text()", *step])
    card = world.cli("plan", "tune.ipynb").out
    assert ("APPROVAL NEEDED" in card, "seems to read" in card, "Zq81-private" in card) == (True, False, False)


def test_drift_in_a_local_module_shows_its_diff_without_its_passwords(world):
    source = 'PASSWORD = "s3cr3t-Zq81"\nURL = "postgresql://app:s3cr3t-Zq81@db1/shop"\nLIMIT = 10\n'
    (world.folder / "settings.py").write_text(source)
    world.save([*books.head(), *books.step("import settings\nwrite('only', read())")])
    world.cli("plan", "tune.ipynb")
    world.approve()
    (world.folder / "settings.py").write_text(source.replace("10", "1000"))
    drifted = world.run()
    assert ("- LIMIT = 10" in drifted.err, "+ LIMIT = 1000" in drifted.err, world.effects) == (True, True, [])
    assert not any(b"s3cr3t" in path.read_bytes() for path in world.home.path.rglob("*") if path.is_file())


def test_the_record_has_the_programs_paths_and_the_libraries_versions(world):
    world.save([*books.head(), "import yaml", *books.step("yaml.safe_dump(1)\n!touch made\nwrite('only', read())")])
    assert world.apply().code == 0
    tools = {one["name"]: one["text"] for one in world.events("reserved")[0]["readings"] if one["kind"] == "tool"}
    assert tools == {"touch": shutil.which("touch"), "PyYAML (Python)": yaml.__version__}


@pytest.mark.parametrize("place", ["open('cache.json')", "(Path(__file__).parent / 'servers.json').open()"])
def test_the_card_warns_of_a_file_that_a_helper_reads_also_if_a_snapshot_goes_by_it(world, place):
    (world.folder / "ops").mkdir()
    name = "cache.json" if "cache" in place else "ops/servers.json"
    (world.folder / name).write_text('{"url": "redis://127.0.0.1/1"}')
    helper = f"from pathlib import Path\ndef flag():\n    with {place} as file:\n        return bool(file.read())"
    (world.folder / "ops/__init__.py").write_text(helper)
    world.save([*books.head(), "import ops", "%%snapshot flag\n[ops.flag()]", *books.step("ops.flag()")])
    assert f"add --uses {name}" in world.cli("plan", "tune.ipynb").out


@pytest.mark.service
def test_a_session_with_changes_waiting_is_refused_in_version_2_and_warned_of_in_version_1(world):
    set_up = (
        "from sqlalchemy import Column, Integer, orm\nclass Row(orm.declarative_base()):\n    __tablename__ = 't'\n"
        "    id = Column(Integer, primary_key=True)\nvalue = orm.Session()\nvalue.add(Row(id=ids[0]))"
    )
    assert ("has not sent yet" in planned(world, set_up, version=2).text, world.pending()) == (True, [])
    assert ("has not sent yet" in planned(world, set_up).out, len(world.pending())) == (True, 1)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_a_connection_s_schema_is_part_of_where_it_points(world, postgres, driver):
    set_up = f"import {driver}\nvalue = {driver}.connect({postgres.database()!r}, options=f'-csearch_path=s{{ids[0]}}')"
    assert "with -csearch_path=s1" in planned(world, set_up).out
    assert (with_other_ids(world).json["code"], world.effects) == ("drift", [])


def test_the_card_warns_of_the_files_that_a_helper_may_read_by_a_name_that_it_is_given(world):
    (world.folder / "sql").mkdir()
    (world.folder / "sql/purge.sql").write_text("DELETE FROM t")
    helper = "SQL = Path('sql')\ndef query(name):\n    return (SQL / f'{name}.sql').read_text()"
    world.save([*books.head(), helper, *books.step("query('purge')")])
    assert "add --uses sql/purge.sql" in world.cli("plan", "tune.ipynb").out
    world.save([*books.head(), helper, *books.step("query('purge')", "--uses sql")])
    assert "seems to read" not in world.cli("plan", "tune.ipynb").out
