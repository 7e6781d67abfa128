"""Read-only cells, cells outside the plan, and the files that a grant binds."""

import pytest

from support import books
from support.books import FIRST, ONE_STEP, SECOND, TWO_STEPS

pytestmark = pytest.mark.kernel

HIDDEN = [
    "getattr(Path('app.json'), 'un' + 'link')()",
    "import os\ntry: getattr(os, 'rename')('app.json', 'x')\nexcept BaseException: pass",
    "import builtins\ngetattr(builtins, 'open')('app.json', 'w')",
    "verb = 'r' + 'm'\n!{verb} app.json",
    "import subprocess\nsubprocess.run('mr'[::-1].split() + ['app.json'])",
    "import subprocess\nsubprocess.run('echo > ' + 'app.json'.lower(), shell=True)",
    "(scratch / 'link').symlink_to(Path('app.json').absolute())\n(scratch / 'link').write_text('')",
    "import shutil\ngetattr(shutil, 'rmtree')(Path.cwd())",
    "import subprocess\ngetattr(subprocess, 'run')(['sh'], input=b'rm app.json')",
    "from subprocess import PIPE\ngetattr(__import__('subprocess'), 'Popen')(['sh'], stdin=PIPE)",
    "t = !mktemp -u\n!echo a > {t[0]}",
]
ORDINARY = """import os, shutil, subprocess, tempfile, ctypes.util, platform, uuid, sqlite3
import pandas as pd
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "a").write_text("x")
    shutil.copy("app.json", folder)
with tempfile.NamedTemporaryFile("w") as file: file.write("x")
(scratch / "sub").mkdir(); (scratch / "sub" / "b").write_text("x"); shutil.rmtree(scratch / "sub")
!cat app.json > {scratch}/copy 2>/dev/null
subprocess.run(["ls"], stdout=subprocess.DEVNULL, check=True)
ctypes.util.find_library("c"), platform.processor(), uuid.getnode()
settings = read(); settings.update(a=1); settings.pop("a")
pd.DataFrame([settings]).drop(columns="port").to_csv()"""


def test_changes_that_lint_cannot_see_are_stopped_as_they_start(world, opened):
    kernel = opened(ONE_STEP)
    for body in HIDDEN:
        assert "read-only" in kernel.run(f"%%observe\n{body}").error, body
        assert world.app == books.APP


def test_ordinary_work_raises_no_alarm(world):
    world.save([*books.head(), ORDINARY, *FIRST])
    done = world.run()
    assert done.code == 10, done.text


def test_ipythons_own_state_and_mktemp_raise_no_alarm(world, opened):
    world.env["IPYTHONDIR"] = str(world.root / "fresh")
    kernel = opened(ONE_STEP)
    for body in ("%cd ..", "%pushd ..", "t = !mktemp\n!echo a > {t[0]}\n!rm {t[0]}"):
        for header in ("%%observe\n", ""):
            sent = kernel.wait(kernel.send(header + body))
            assert sent.status == "ok", sent.error


def test_a_planned_read_only_cell_that_changes_something_stops_the_run(world):
    world.save([*books.head(), f"%%observe\n{HIDDEN[0]}", *FIRST])
    assert (world.run().code, world.app, world.pending()) == (11, books.APP, [])


def test_unknown_programs_need_a_header_and_the_policy_can_class_them(world, opened):
    tool = world.folder / "fleet"
    tool.write_text('#!/bin/sh\necho "$1" >> effects.txt\n')
    tool.chmod(0o755)
    world.env["PATH"] += f":{world.folder}"
    (world.folder / "nbgate.toml").write_bytes(b"\xef\xbb\xbf\r\n" + POLICY.replace("\n", " \r\n").encode())
    kernel = opened(ONE_STEP)
    assert "cannot tell" in kernel.run("!fleet mystery").error
    assert "read-only" in kernel.run("%%observe\n!fleet drain").error
    kernel.run_each(["%%observe\n!fleet mystery", "!fleet list"])
    assert world.effects == ["mystery", "list"]


POLICY = """[[command]]
program = "fleet"
verb = "list"
tier = "T0"

[[command]]
program = "fleet"
verb = "drain"
tier = "T3"
"""


def test_a_malformed_policy_refuses_everything(world):
    world.save(ONE_STEP)
    (world.folder / "nbgate.toml").write_text("\n[[command]\n")
    done = world.run()
    assert (done.code, world.pending()) == (2, [])
    assert "line 2" in done.json["reason"]


def test_read_only_overrides_a_false_alarm_in_sight_of_the_approver(world):
    world.save([*books.head(), "%%observe --read-only 'only a marker'\n!touch marker", *FIRST])
    assert "cell 7 (observe): only a marker" in world.run().err
    assert (world.folder / "marker").exists()


def test_a_denied_command_does_not_run_even_under_a_grant(world):
    git = "git -c user.name=t -c user.email=t@example.invalid"
    world.call("sh", "-c", f"git init -q && {git} commit -q --allow-empty -m first")
    body = f"flag = '--' + 'amend'\n!{git} commit --allow-empty -m second {{flag}}"
    world.save([*books.head("authority: {git: [commit]}"), *books.step(body)])
    assert "denied by the rule" in world.apply().json["reason"]
    assert world.call("git", "log", "--format=%s").out == "first\n"


def test_a_change_outside_the_plan_needs_its_own_grant_and_is_a_deviation(world, opened):
    kernel, change = opened(ONE_STEP), "write('by hand', {**read(), 'port': 81})"
    rejected = kernel.send(change)
    world.decide("rejected")
    assert "rejected" in kernel.wait(rejected).error
    assert world.effects == []
    assert "~ conf.port: 80 → 81" in kernel.approve_step(change).text
    kernel.approve_step(FIRST[0])
    assert "Deviation" in kernel.run(FIRST[1]).text
    after_the_close = kernel.send(change)
    request = world.request()
    assert world.effects == ["by hand", "first"]
    world.approve(request.id)
    assert kernel.wait(after_the_close).status == "ok"
    record = world.verify(kernel.save_as(world.root / "saved.ipynb", [*ONE_STEP, change]))
    assert (record.verdict, len(record.run.deviations)) == ("authentic", 2)


def test_in_the_middle_of_a_set_it_is_refused_and_the_surroundings_stay(world, opened):
    world.save(TWO_STEPS)
    world.approve(world.run().json["request"])
    kernel = opened(TWO_STEPS)
    kernel.run_each(FIRST)
    assert "in the middle of request" in kernel.run("!touch by-hand").error
    assert "PUT BACK" in kernel.run("%cd ..").text
    kernel.run_each(SECOND)
    assert world.effects == ["first", "second"]
    assert not (world.folder / "by-hand").exists()


@pytest.mark.parametrize(
    ("body", "options"),
    [("!sh {label}.sh", ""), ("import os\nos.system('cat blue.sh | ' + 'sh')", "--uses {label}.sh")],
    ids=["run directly", "--uses"],
)
def test_a_grant_binds_the_script(world, body, options):
    script = world.folder / "blue.sh"
    script.write_text("echo ran >> effects.txt\nrm stale\n")
    world.save([*books.head(), *books.step(body, options)])
    assert "rm stale" in world.run().err
    world.approve()
    script.write_text("echo ran >> effects.txt\nrm --force stale\n")
    drifted = world.run()
    assert (drifted.code, world.effects) == (12, [])
    assert "adds --force" in drifted.err


def test_an_edited_command_is_explained(world):
    world.save([*books.head(), *books.step("!rm app.json")])
    world.approve(world.run().json["request"])
    world.save([*books.head(), *books.step("!rm --force app.json")])
    again = world.run()
    assert (again.code, world.app) == (10, books.APP)
    assert "adds --force" in again.err


def test_scratch_is_bound_by_name(world):
    prepare = "%%preview only\nsaved = scratch / 'new.json'\nsaved.write_text('{}')\nprint(saved)"
    world.save([*books.head(), prepare, *books.step("!cat {saved} >> effects.txt", "--uses {saved}")])
    world.approve(world.run().json["request"])
    assert (world.run().code, world.effects) == (0, ["{}"])
