"""One careless runbook shows every kind of secret in every way, and nothing that its runs leave behind holds one.

To cover a new kind, add a row to KINDS.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from unittest import mock

import pytest

from nbgate.core.errors import LedgerError
from nbgate.core.model.events import ShellRan, Stopped
from nbgate.core.values.secret_set import SecretSet
from nbgate.runs import journals
from support import books
from support.frontend import Frontend
from support.leaks import Traces


@dataclass(frozen=True)
class Kind:
    secret: str | Callable  # Or a function that reads it from the folder `private` once the runs are over.
    shown_by: str = ""  # An expression that holds it. Every cell below prints it, and a failed assert shows it.
    contract: str = ""  # An entry of `secrets:`.
    env: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)  # In `private`.
    cells: tuple = ()  # Above the first step.
    step: str = ""  # Lines of the first step.
    rollback: str = ""  # Lines of its rollback.


def snapshot(name, code):
    return (f"%%snapshot {name} --secret\n{code}",)


def text_of(name):
    return f"Path('private/{name}').read_text()"


ACCOUNT = json.dumps({"type": "service_account", "host": "localhost", "port": 5432, "private_key": "Pk7 'q/&x9Lm2"})
KINDS = {
    "from the environment": Kind("s3cr3t 'Zq/&x9", "token", "token: {env: APP}", env={"APP": "s3cr3t 'Zq/&x9"}),
    "from a file": Kind("Fi1e-9xQ2mk", "key", "key: {file: private/key}", files={"key": "Fi1e-9xQ2mk\n"}),
    "from a command": Kind("CMD7XQ2MK9", "made", "made: {command: tr a-z A-Z < private/c}", files={"c": "cmd7xq2mk9"}),
    "a field of JSON": Kind("Pk7 'q/&x9Lm2", "json.loads(account)", "account: {env: ACCOUNT}", {"ACCOUNT": ACCOUNT}),
    "the password in a URL": Kind(
        "Ur1pw8Zq", "urlsplit(dsn).password", "dsn: {env: DSN}", {"DSN": "postgresql://app:Ur1pw8Zq@localhost/app"}
    ),
    "a variable that says password": Kind("Pg9xw2Lq", "os.environ['PGPASSWORD']", env={"PGPASSWORD": "Pg9xw2Lq"}),
    "a plain word in such a variable": Kind("swordfish", "os.environ['MYSQL_PWD']", env={"MYSQL_PWD": "swordfish"}),
    "a URL in any variable": Kind(
        "Db7mq2Xw", "os.environ['DATABASE_URL']", env={"DATABASE_URL": "mysql://app:Db7mq2Xw@localhost/app"}
    ),
    "a variable that a cell sets": Kind(
        "Set8Lq2Xw",
        "os.environ['MY_API_KEY']",
        files={"set": "Set8Lq2Xw"},
        cells=(f"os.environ['MY_API_KEY'] = {text_of('set')}\nprint(os.environ['MY_API_KEY'])",),
    ),
    "a dict in a snapshot": Kind(
        "marmalade",
        f"json.loads({text_of('db.json')})",
        files={"db.json": '{"db": {"user": "app", "password": "marmalade"}}'},
        cells=snapshot("db", f"json.loads({text_of('db.json')})"),
    ),
    "a list in a snapshot": Kind(
        "Li5t9Qx2w",
        f"{text_of('list')}.split()[1]",
        files={"list": "first Li5t9Qx2w"},
        cells=snapshot("listed", f"{text_of('list')}.split()"),
    ),
    "a frame in a snapshot": Kind(
        "Fr4me8Qx2",
        "pd.read_csv('private/users.csv').password[0]",
        files={"users.csv": "user,password\nalice,Fr4me8Qx2\n"},
        cells=("import pandas as pd", *snapshot("users", "pd.read_csv('private/users.csv')")),
    ),
    "an .env file as bytes": Kind(
        "By7es9Qx2",
        f"{text_of('.env')}.split('=')[-1]",
        files={".env": "HOST=localhost\nSALT=By7es9Qx2"},
        cells=snapshot("dotenv", "Path('private/.env').read_bytes()"),
    ),
    "an INI file as text": Kind(
        "gooseberry",
        f"{text_of('my.cnf')}.split()[-1]",
        files={"my.cnf": "[client]\nuser = root\npassword = gooseberry\n"},
        cells=snapshot("ini", text_of("my.cnf")),
    ),
    "what a snapshot prints": Kind(
        "Pr1nt9Qx2",
        files={"app.yaml": "db:\n  password: Pr1nt9Qx2\n"},
        cells=snapshot("loud", f"!cat private/app.yaml\nraw = {text_of('app.yaml')}\nprint(raw)\n!echo {{raw}}\nraw"),
    ),
    "a plain snapshot above the secret one": Kind(
        "Ab0ve9Qx2",
        files={"both": "Ab0ve9Qx2"},
        cells=(f"%%snapshot plain\n[{text_of('both')}]", *snapshot("below", f"{{'token': {text_of('both')}}}")),
    ),
    "an old value that only the baseline has": Kind(
        "O1dpw9Qx2",
        files={"rotated": "O1dpw9Qx2"},
        cells=snapshot("rotated", f"{{'password': {text_of('rotated')}}}"),
        step="!tr O N < private/rotated > private/next && mv private/next private/rotated",
        rollback="print(baseline['rotated'])\nPath('private/rotated').write_text(baseline['rotated']['password'])",
    ),
    "a new value that a step has put there": Kind("N1dpw9Qx2"),  # The first verification prints it.
    "a password that a step makes": Kind(
        lambda private: (private / "new").read_text(),
        cells=("import secrets",),
        step="new_pw = secrets.token_hex()\nPath('private/new').write_text(new_pw)\n!echo {new_pw} >&2",
        rollback="assert new_pw == Path('private/new').read_text()\nprint(new_pw)",
    ),
    "a value with a plain name that a step makes": Kind(
        lambda private: (private / "value").read_text(),
        step="value = 'Xk3!Q' + os.urandom(6).hex()\nPath('private/value').write_text(value)\n!test -n {value}",
        rollback="assert value == Path('private/value').read_text()",
    ),
    "a copy that a step makes of a secret snapshot": Kind(
        "sesame",
        files={"app.json": '{"pw": "sesame", "n": 1}'},
        cells=snapshot("app", f"json.loads({text_of('app.json')})"),
        step="conf = {**baseline['app'], 'n': 2}",
        rollback="assert conf['n'] == 2",
    ),
    "a secret that colour codes split": Kind(
        "C0lour9Qx2",
        contract="tinted: {env: TINTED}",
        env={"TINTED": "C0lour9Qx2"},
        cells=(
            "class Tinted:\n"
            "    def __repr__(self):\n        return tinted[:3] + '\\x1b[1;31m' + tinted[3:] + '\\x1b[m'\n"
            "    def _repr_html_(self):\n        return f'<b>{tinted[:3]}</b>{tinted[3:]}'",
            "%%observe\n!printenv TINTED | grep --color=always ur9\nTinted()",
        ),
        step="print(Tinted())\nif hasattr(get_ipython(), 'kernel'):\n    display(Tinted())",
    ),
    "an .env file that is observed": Kind(
        "Ob5erved9Qx2",
        files={"seen.env": "HOST=localhost\nDB_PASSWORD=Ob5erved9Qx2\n"},
        cells=("%%observe\n!cat private/seen.env",),
    ),
    "a dict that is observed": Kind(
        "D1ct9Qx2w", files={"dict": "D1ct9Qx2w"}, cells=(f"%%observe\n[1, {{'db_password': {text_of('dict')}}}]",)
    ),
    "a URL that a step prints": Kind(
        "Pr1ntedUr19", files={"url": "postgres://u:Pr1ntedUr19@h/d"}, step="!cat private/url"
    ),
    "a password that a step makes and prints": Kind(
        lambda private: (private / "printed").read_text(),
        step="fresh = secrets.token_hex(12)\nprint('made', fresh)\nPath('private/printed').write_text(fresh)",
    ),
    "one that it puts into a dict and prints": Kind(
        lambda private: (private / "login").read_text(),
        step="login = {}\nprint('begun')\nlogin['password'] = 'Q7' + os.urandom(6).hex()\nprint(login['password'])\n"
        "Path('private/login').write_text(login['password'])",
    ),
    "a credential that only steps get": Kind(
        "Wr1te9Qx2",
        contract="writer: {command: cat private/writer, scope: step, as_env: WRITER, revoke: 'true'}",
        files={"writer": '{"data": {"password": "Wr1te9Qx2"}}'},
        step="print(json.loads(writer))\n!echo $WRITER",
        rollback="print(os.environ['WRITER'])",
    ),
}


def runbook(kinds, version):
    def lines(part):
        return "".join(f"{getattr(kind, part)}\n" for kind in kinds if getattr(kind, part))

    shown = f"[{', '.join(kind.shown_by for kind in kinds if kind.shown_by)}]"
    careless = f"print({shown})\nfor one in {shown}:\n    word = str(one)\n    !echo {{word}} >&2\n"
    return [
        *books.head("secrets:\n" + "".join(f"  {kind.contract}\n" for kind in kinds if kind.contract), version),
        "import os\nfrom urllib.parse import urlsplit",
        *(cell for kind in kinds for cell in kind.cells),
        f"held = {shown}\nlast = os.environ['PGPASSWORD']\nheld",
        f"%%check loud\nprint({shown})\nassert held",
        f"%%preview first\nprint({shown})\nheld",
        f"%%step first\n{careless}{lines('step')}write('first', {{**read(), 'workers': len(held) + len(last)}})",
        f"%%verify first\nprint({text_of('rotated')})\nassert read()['workers'] != 2",
        f"%%rollback first\n{careless}{lines('rollback')}write('undo first', baseline['conf'])",
        f"%%step second\nif not Path('mended').exists():\n    raise ValueError({shown})\nwrite('second', read())",
        f"%%verify second\nassert Path('settled').exists() or [{shown}, baseline] == [[], {{}}]",
        "%%rollback second\nwrite('undo second', read())",
    ]


@pytest.fixture
def traces(world):
    private = world.folder / "private"
    private.mkdir()
    for kind in KINDS.values():
        world.env |= kind.env
        for name, text in kind.files.items():
            (private / name).write_text(text)
    world.env["NBGATE_LOG"] = str(world.folder / "log.txt")
    return Traces(world, private)


def secrets(world):
    private = world.folder / "private"
    return {name: kind.secret(private) if callable(kind.secret) else kind.secret for name, kind in KINDS.items()}


def assert_nothing_leaks(world, traces):
    lines = [f"{name}, in {one}" for name, secret in secrets(world).items() for one in traces.sightings(secret)[:2]]
    assert not lines, "\n".join(lines)


def live_through_a_change(world, traces, version=2):
    """Plan, fail in a step, resume, fail in a verification, resume, roll back, and write every kind of report."""
    world.save(runbook(KINDS.values(), version))

    def note(done, code):
        traces.add("terminal", done.text)
        traces.look()
        assert done.code == code, done.text

    def conduct(name, code, *command):
        files = ("-o", f"{name}.ipynb", "--junit", f"{name}.xml", "--summary", f"{name}.summary.md")
        note(world.approved(*command, *files), code)

    note(world.cli("plan", "tune.ipynb"), 0)
    note(world.cli("run", "tune.ipynb", "--summary", "asked.summary.md"), 10)
    assert len(world.request().request.observed) == 3
    note(world.cli("show", world.request().id), 0)
    conduct("failed", 13, "run", "tune.ipynb")
    first = world.state().id
    (world.folder / "mended").touch()
    conduct("unverified", 13, "resume", first)
    (world.folder / "settled").touch()
    conduct("done", 0, "resume", first)
    conduct("undone", 0, "rollback", first)
    assert world.effects == ["first", "second", "undo second", "undo first"]
    for name in ("failed", "unverified", "undone"):
        assert world.verify(world.folder / f"{name}.ipynb").verdict == "authentic"
        for command, suffix in (("report", "html"), ("report", "report.md"), ("export", "dsse.json")):
            traces.add("terminal", world.cli(command, f"{name}.ipynb", "-o", f"{name}.{suffix}").text)
    for suffix in ("csv", "json", "html", "xlsx"):
        traces.add("terminal", world.cli("register", "-o", f"register.{suffix}").text)
    note(world.cli("status", first), 0)
    written = {"failed.xml", "failed.BLOCKED.md", "undone.html", "unverified.dsse.json", "register.xlsx", "log.txt"}
    assert {f"work/{name}" for name in written} | {"home/ledger.sqlite-wal", "table blobs"} <= traces.places


@pytest.fixture
def spooling(world, traces):
    """Have the ledger refuse the entry of each careless shell line, which then goes through the spool."""
    record, write = journals.RunJournal.record, journals.write_atomically

    def refusing(journal, *events):
        if any(isinstance(event, ShellRan) and ">&2" in event.command for event in events):
            raise LedgerError("The ledger is down.")
        if any(isinstance(event, Stopped) for event in events):  # The write-ahead log is emptied after this.
            traces.add("home/ledger.sqlite-wal", (world.home.path / "ledger.sqlite-wal").read_bytes())
        record(journal, *events)

    def watched(path, data):
        traces.add("spool", data)
        write(path, data)

    with (
        mock.patch.object(journals.RunJournal, "record", refusing),
        mock.patch.object(journals, "write_atomically", watched),
    ):
        yield


@pytest.mark.usefixtures("spooling")
def test_no_file_blob_or_output_holds_a_secret(world, traces):
    live_through_a_change(world, traces)
    assert "spool" in traces.places
    assert_nothing_leaks(world, traces)


@pytest.mark.kernel
@pytest.mark.parametrize("version", [1, 2])
def test_nor_with_a_real_kernel(world, traces, version):
    live_through_a_change(world, traces, version)
    assert_nothing_leaks(world, traces)


@pytest.mark.kernel
def test_nor_does_a_notebook_s_page_or_the_kernel_s_log(world, traces):
    world.save(runbook(KINDS.values(), 2))
    kernel = Frontend(world)
    queue = kernel.run_all()
    first = world.approve()
    world.approve(world.request(but=[first]).id)
    kernel.wait(queue[-1])
    assert "<secret users.password>" in queue[-3].error
    assert world.verify(kernel.save_as(world.root / "saved.ipynb")).verdict == "authentic"
    traces.add("messages", json.dumps([kernel.widgets, [sent.reply for sent in queue]]))
    traces.look()
    assert_nothing_leaks(world, traces)


@pytest.mark.usefixtures("spooling")
def test_the_search_finds_what_is_not_masked(world, traces, monkeypatch):
    monkeypatch.setattr(SecretSet, "_matches", lambda _self, _text: iter(()))
    live_through_a_change(world, traces)
    found = {name: places for name, secret in secrets(world).items() if (places := traces.holding(secret))}
    assert [name for name, kind in KINDS.items() if kind.shown_by and name not in found] == []
    everywhere = {"terminal", "spool", "table blobs", "home/ledger.sqlite-wal", "work/log.txt", "work/failed.xml"}
    everywhere |= {"work/failed.ipynb", "work/failed.html", "work/failed.BLOCKED.md", "work/failed.summary.md"}
    assert everywhere - set(found["a variable that says password"]) == set()
