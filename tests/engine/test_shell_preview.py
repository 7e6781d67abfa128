"""Filling a shell line in for the card runs none of the runbook's code that could change something."""

import sqlite3
from contextlib import closing

import pytest

from support import books

WRITES = "with open('touched', 'a') as file:\n            file.write('.')"
SPAWNS = "import subprocess\n        subprocess.run(['sh', '-c', 'printf . >> ' + 'dehcuot'[::-1]])"
HIDES = "getattr(Path('dehcuot'[::-1]), 'txet_etirw'[::-1])('.')"
SWALLOWS = f"try:\n            {HIDES}\n        except BaseException:\n            pass"


def ticket(member, effect):
    return f"class Ticket:\n    {member}\n        {effect}\n        return 'T-1'\n\nticket = Ticket()"


def touched(world):
    path = world.folder / "touched"
    return path.read_text() if path.exists() else ""


@pytest.mark.parametrize(
    ("member", "hole", "effect"),
    [
        *(("@property\n    def number(self):", "ticket.number", one) for one in (WRITES, SPAWNS, HIDES, SWALLOWS)),
        ("def __str__(self):", "ticket", WRITES),
        ("def __str__(self):", "ticket", HIDES),
        ("def __format__(self, spec):", "ticket:>4", HIDES),
        ("def __getitem__(self, key):", "ticket[0]", HIDES),
        ("def __add__(self, other):", "ticket + 1", HIDES),
    ],
)
def test_a_value_with_an_effect_is_filled_in_only_by_the_step(world, member, hole, effect):
    world.save([*books.head(), ticket(member, effect), *books.step(f"!echo {{{hole}}} > said")])
    planned = world.cli("plan", "tune.ipynb")
    assert (planned.code, touched(world)) == (0, ""), planned.text
    assert f"{{{hole}}} is filled in at run time" in planned.out
    world.approve()
    assert (world.run().code, touched(world), (world.folder / "said").read_text().strip()) == (0, ".", "T-1")


def test_a_copy_of_the_object_has_no_effect_either(world):
    copying = ticket("def __copy__(self):", HIDES) + "\nticket.number = 1"
    world.save([*books.head(), copying, *books.step("!echo {ticket.number}")])
    assert (world.cli("plan", "tune.ipynb").code, touched(world)) == (0, "")


INSERT = "sqlite3.connect('db', isolation_level=None).execute('INSERT INTO issued VALUES (1)')"
ISSUING = "import sqlite3\n" + ticket("@property\n    def number(self):", INSERT)
INDIRECT = ISSUING.replace("def number", "def number(self):\n        return self.issue\n    @property\n    def issue")


@pytest.mark.parametrize(
    "set_up",
    [
        ISSUING,
        INDIRECT,
        ISSUING.replace(INSERT, f"[{INSERT} for _ in 'a']"),
        "from issuing import ticket",
        ISSUING.replace(INSERT, f"try:\n            {INSERT}\n        finally:\n            {INSERT}"),
        ISSUING.replace(
            INSERT, f"for _ in range(3):\n            try: {INSERT}\n            except BaseException: pass"
        ),
        INDIRECT.replace("return self.issue", "try: self.issue\n        finally: self.issue"),
    ],
    ids=["own", "indirect", "in a comprehension", "module", "finally", "retried", "a caller's finally"],
)
def test_a_database_write_that_the_guard_cannot_see_is_known_by_its_look(world, monkeypatch, set_up):
    (world.folder / "issuing.py").write_text(ISSUING)
    monkeypatch.syspath_prepend(world.folder)
    with closing(sqlite3.connect(world.folder / "db", isolation_level=None)) as db:
        db.execute("CREATE TABLE issued (n)")
        world.save([*books.head(), set_up, *books.step("!echo {ticket.number}")])
        planned = world.cli("plan", "tune.ipynb")
        assert (planned.code, "filled in at run time" in planned.out) == (0, True)
        assert db.execute("SELECT count(*) FROM issued").fetchone() == (0,)


@pytest.mark.parametrize(
    "effect",
    [
        "Path('.').mkdir(exist_ok=True)",
        f"if len(read()) > 99:\n            {INSERT}",
        "import subprocess\n        subprocess.check_output(['./which-script'])",
    ],
    ids=["a needless mkdir", "a branch not taken", "an unknown program"],
)
def test_a_script_that_a_harmless_property_names_is_still_bound(world, effect):
    unrelated = ticket("def __str__(self):", INSERT).replace("Ticket", "Other").replace("ticket", "other")
    naming = ticket("@property\n    def script(self):", effect)
    world.save([*books.head(), unrelated, naming, *books.step("!bash {ticket.script}")])
    (world.folder / "T-1").write_text("true")
    (world.folder / "which-script").write_text("#!/bin/sh")
    (world.folder / "which-script").chmod(0o755)
    world.approve(world.run().json["request"])
    (world.folder / "T-1").write_text("touch touched; echo edited >> effects.txt")
    assert (world.run().json["code"], world.effects) == ("drift", [])


@pytest.mark.parametrize("line", ["bash {ticket.script}", "{ticket.script} deploy.sh", "env A=1 {ticket.script} --now"])
def test_a_script_that_cannot_be_named_without_an_effect_is_refused_and_not_left_unbound(world, line):
    world.save([*books.head(), ticket("@property\n    def script(self):", HIDES), *books.step(f"!{line}")])
    refused = world.run().json
    assert (refused["code"], "{ticket.script}" in refused["reason"]) == ("forbidden", True)
    assert (touched(world), world.pending()) == ("", [])


@pytest.mark.parametrize("in_a_kernel", [False, pytest.param(True, marks=pytest.mark.kernel)])
@pytest.mark.parametrize(("header", "code"), [("%%preview only", 11), ("%%observe", 0)])
def test_drawing_a_read_only_cell_s_value_changes_nothing(world, header, code, in_a_kernel):
    world.save([*books.head(), ticket("def __repr__(self):", HIDES), f"{header}\nticket", *books.step("pass")])
    assert (world.cli("plan", "tune.ipynb").code, touched(world)) == (code, "")


@pytest.mark.kernel
def test_in_a_real_kernel_a_plan_does_not_run_a_property_that_writes(world):
    writing = ticket("@property\n    def number(self):", WRITES)
    world.save([*books.head(), writing, *books.step("!echo {ticket.number}")])
    assert (world.cli("plan", "tune.ipynb").code, touched(world)) == (0, "")


def test_a_path_in_a_header_is_held_to_the_same_rule(world):
    effectful = ticket("@property\n    def number(self):", HIDES)
    world.save([*books.head(), effectful, *books.step("write('only', read())", "--uses {ticket.number}")])
    refused = world.run()
    assert (refused.json["code"], touched(world), world.pending()) == ("forbidden", "", [])


def test_harmless_attributes_and_properties_are_still_shown(world):
    set_up = ticket("@property\n    def number(self):", "read()") + "\nwhere = Path('a/b.txt')"
    set_up += "\nfrom urllib.parse import urlparse\nurl = urlparse('https://example.org/x')"
    world.save([*books.head(), set_up, *books.step("!echo {ticket.number} {where.name} {url.hostname}")])
    assert "echo T-1 b.txt example.org" in world.cli("plan", "tune.ipynb").out


@pytest.mark.parametrize("other", ["{ticket.number:03d}", "{int('1'.zfill(2)):03d}", "{len(script.title()):.1f}"])
def test_a_value_that_is_not_known_yet_does_not_hide_the_script_beside_it(world, other):
    numbering = ticket("@property\n    def number(self):", WRITES).replace("'T-1'", "1")
    world.save([*books.head(), numbering, "script = 'd.sh'", *books.step(f"!bash {{script}} {other}")])
    (world.folder / "d.sh").write_text("true")
    world.approve(world.run().json["request"])
    (world.folder / "d.sh").write_text("echo edited >> effects.txt")
    assert (world.run().json["code"], world.effects) == ("drift", [])
