"""What differs each time it is read is found before anyone approves, and the header that is offered works."""

import re

import pytest

from support import books
from support.books import FIRST
from support.engine import EngineWorld
from support.world import program

NOISE = r"""import random, time, uuid
def noise():
    return uuid.uuid4().hex
def port():
    return read()["port"]
def dump():
    return f"--\n\\restrict {noise()}\nport {port()}\n\\unrestrict {noise()}\n"
"""
UNSTEADY = {
    "an odd key": ("%%snapshot more", "{\"it's\": noise(), 'port': port()}", '--ignore "it\'s"'),
    "one line of several": ("%%snapshot more", "f'server web1 {noise()}\\nserver web2 {port()}'", "'^server web1'"),
    "a key": ("%%snapshot more", "{'port': port(), 'stats': {'id': noise()}}", "--ignore stats.id"),
    "a key of each row": ("%%snapshot more", "[{'port': port(), 'at': noise()}] * 2", "--ignore *.at"),
    "a column": (
        "%%snapshot more",
        "import pandas\npandas.DataFrame({'port': [port()], 'at': [noise()]})",
        "--ignore at",
    ),
    "lines of a text": ("%%snapshot more", "dump()", r"--ignore-lines '^\\restrict' --ignore-lines '^\\unrestrict'"),
    "a list of lines": ("%%snapshot more --timeout 1m", "dump().splitlines()", r"--ignore-lines '^\\restrict'"),
    "printed lines": ("%%preview first", "print(dump())", r"--ignore-lines '^\\unrestrict'"),
    "a preview's lines": ("%%preview first", "dump().splitlines()", r"--ignore-lines '^\\unrestrict'"),
    "a line's start": (
        "%%preview first",
        'print(noise(), "it\'s done")\nprint(port())',
        r"--ignore-lines 'it\x27s done\s*$'",
    ),
}


@pytest.mark.parametrize(("header", "body", "option"), UNSTEADY.values(), ids=UNSTEADY)
def test_the_offered_header_lets_the_run_through_and_still_sees_drift(world, header, body, option):
    def save(header):
        world.save(
            [*books.head(version=2)[:-1], NOISE, "%%snapshot conf --ignore port\nread()", f"{header}\n{body}", *FIRST]
        )

    save(header)
    stopped = world.cli("plan", "tune.ipynb", "--json")
    assert (stopped.code, world.pending(), option in stopped.json["reason"]) == (12, [], True)
    save(re.search(r"leave it out: (.*)", stopped.json["reason"])[1])
    assert world.cli("plan", "tune.ipynb").code == 0
    world.approve()
    world.configure(port=99)
    assert (world.run().json["code"], world.effects) == ("drift", [])
    world.approve()
    assert (world.run().code, world.effects, world.verify().verdict) == (0, ["first"], "authentic")


@pytest.mark.parametrize(
    ("body", "advice"),
    [("noise()", "%%snapshot more --volatile"), ("random.sample(range(50), 50)", "Only the order differs")],
)
def test_where_no_option_helps(world, body, advice):
    world.save([*books.head(version=2), NOISE, f"%%snapshot more\n{body}", *FIRST])
    assert advice in world.cli("plan", "tune.ipynb", "--json").json["reason"]


def test_a_clock_is_given_time_to_tick(world):
    body = "f'port {port()}\\n-- Dump completed on {time.strftime(\"%a %b %d %H:%M:%S\")}'"
    world.save([*books.head(version=2), NOISE, f"%%snapshot more\n{body}", *FIRST])
    assert "--ignore-lines '^-- Dump completed on'" in world.cli("plan", "tune.ipynb", "--json").json["reason"]


def test_a_later_step_s_preview_is_read_twice_too(world):
    world.save([*books.head(version=2), NOISE, *FIRST, "%%preview second\nprint(dump())", *books.SECOND])
    assert (world.run().code, world.pending()) == (12, [])


def test_version_1_gets_a_warning_on_the_card(world):
    world.save([*books.head(), NOISE, "%%snapshot more\n{'a': 1, 'id': noise()}", *FIRST])
    planned = world.cli("plan", "tune.ipynb")
    assert (planned.code, "%%snapshot more --ignore id" in " ".join(planned.out.split())) == (0, True)


@pytest.mark.parametrize("header", ["%%snapshot more", "%%preview first"])
def test_a_world_that_moves_once_is_not_unsteady(world, header):
    once = "seen = Path('..') / 'seen'\nwas = seen.exists()\nseen.touch()\n{'was': was}"
    world.save([*books.head(version=2), f"{header} --read-only 'it marks a file'\n{once}", *FIRST])
    assert world.cli("plan", "tune.ipynb").code == 0
    world.approve()
    assert (world.run().code, world.effects) == (0, ["first"])


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("--ignore-lines '('", "not a regular expression"),
        ("--ignore-lines '.*'", "every line"),
        ("--secret --ignore-lines a", "--secret"),
    ],
)
def test_a_bad_expression_is_refused(world, options, error):
    world.save([*books.head(), f"%%snapshot more {options}\n1", *FIRST])
    linted = world.cli("lint", "tune.ipynb")
    assert (linted.code, error in linted.text) == (2, True)


def test_a_real_dump(tmp_path, postgres, request):
    program("pg_dump")
    world = EngineWorld(tmp_path)
    request.addfinalizer(world.close)
    world.env["DATABASE"] = postgres.database()
    dump = 'out = !pg_dump --schema-only --verbose "$DATABASE" 2>/dev/null\nout'
    change = books.step(
        '!psql "$DATABASE" -c "create table t (a int)"',
        "--changes schema",
        verify='!psql "$DATABASE" -c "table t"',
        rollback='!psql "$DATABASE" -c "drop table t"',
    )
    world.save([*books.head(version=2), f"%%snapshot schema\n{dump}", *change])
    stopped = world.cli("plan", "tune.ipynb", "--json").json["reason"]
    world.save([*books.head(version=2), re.search(r"leave it out: (.*)", stopped)[1] + f"\n{dump}", *change])
    assert world.cli("plan", "tune.ipynb").code == 0
    world.approve()
    done = world.run().json
    assert (done["status"], world.approved("rollback", done["run"]).json["status"]) == ("DONE", "DONE")


def test_no_expression_is_offered_that_would_hide_a_steady_line(world):
    body = "f'server {noise()}\\nserver {port()}\\n'"
    world.save([*books.head(version=2), NOISE, f"%%snapshot more\n{body}", *FIRST])
    assert "--ignore" not in world.cli("plan", "tune.ipynb", "--json").json["reason"]
