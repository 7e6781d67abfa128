"""A grant binds the local code that a step uses, and the shell lines that its card shows."""

import sys
from pathlib import Path

import pytest

from nbgate.core.canonical import digest
from support import books
from support.engine import Sitting
from support.local_code import HELPERS, approve_plan, write

BY_PATH = """import importlib.util
spec = importlib.util.spec_from_file_location("another_name", "helpers.py")
loaded = importlib.util.module_from_spec(spec)
spec.loader.exec_module(loaded)"""
EDITED = HELPERS.replace("approved", "edited in")


@pytest.mark.parametrize(
    ("set_up", "body"),
    [
        ("import helpers", "helpers.go()"),
        ("import helpers as h", "h.go()"),
        ("from helpers import go", "go()"),
        ("pass", "import helpers\nhelpers.go()"),
        ("def later():\n    from helpers import go\n    go()", "later()"),
        ("from helpers import Host\nhosts = {'a': [Host('a')]}", "hosts['a'][0].go()"),
        ("import helpers\nclass Mine(helpers.Host):\n    pass\nmine = Mine('a')", "mine.go()"),
        ("import functools, helpers\nact = functools.partial(helpers.go)", "act()"),
        ("import helpers\nact = helpers.Host('a').go", "act()"),
        ("import importlib\nhelpers = importlib.import_module('helpers')", "helpers.go()"),
        ("import helpers\ndef deco(f):\n    return lambda: f()\n@deco\ndef act():\n    helpers.go()", "act()"),
        ("import helpers\ndef twice(f):\n    return lambda: f()\nact = twice(helpers.go)", "act()"),
        ("import helpers\ndef act():\n    helpers.go()\nacts = [act]", "acts[0]()"),
        ("import helpers\nclass T:\n    act = staticmethod(helpers.go)", "T.act()"),
        ("import helpers, collections\njob = collections.namedtuple('Job', 'act')(helpers.go)", "job.act()"),
        ("import helpers\nclass Job:\n    __slots__ = ['act']\njob = Job()\njob.act = helpers.go", "job.act()"),
        ("import runpy\nact = runpy.run_path('helpers.py')['go']", "act()"),
        (BY_PATH, "loaded.go()"),
        ("import ops.linked.deploy", "ops.linked.deploy.go()"),
        ("import wrapper", "wrapper.go()"),
        ("import ops.deploy", "ops.deploy.go()"),
    ],
)
def test_an_edit_of_local_code_is_drift(world, set_up, body):
    write(world, "helpers.py", HELPERS)
    write(world, "wrapper.py", "def go():\n    import helpers\n    helpers.go()\n")
    write(world, "ops/__init__.py", "")
    write(world, "elsewhere/deploy.py" if "linked" in body else "ops/deploy.py", "from wrapper import go\n")
    write(world, "elsewhere/__init__.py", "")
    (world.folder / "ops" / "linked").symlink_to(world.folder / "elsewhere")
    world.save([*books.head(), set_up, *books.step(body)])
    assert "helpers.py = local code" in approve_plan(world)
    write(world, "helpers.py", EDITED)
    drifted = world.run()
    assert (drifted.json["code"], world.effects) == ("drift", [])
    assert "file:helpers.py" in drifted.err.replace('"', "")


@pytest.mark.parametrize(
    ("body", "edited"),
    [
        ("!python -m main", "helpers.py"),
        ("!python -m main", "main.py"),
        ("!python -Bm tools.main", "helpers.py"),
        ("!python main.py", "helpers.py"),
        ("!PYTHONPATH=lib python main.py", "lib/more.py"),
        ("!sh go.sh", "helpers.py"),
        ("!cd $APP && python -m main", "tools/helpers.py"),
        ("!python tools/main.py", "tools/helpers.py"),
        ("!cd tools && python -m main", "tools/helpers.py"),
        ("!python -c 'import helpers; helpers.go()'", "helpers.py"),
        ("!echo 'import main' | python", "helpers.py"),
        ("import subprocess, sys\nsubprocess.run([sys.executable, '-m', 'main'], cwd='tools')", "tools/helpers.py"),
    ],
)
def test_so_is_an_edit_of_what_a_python_that_the_step_starts_imports(world, body, edited):
    for folder in ("", "tools/"):
        write(world, f"{folder}helpers.py", HELPERS.replace('"effects.txt"', repr(str(world.folder / "effects.txt"))))
        write(world, f"{folder}main.py", "import os, helpers\nhelpers.go()  # approved\nif 0: import more\n")
    write(world, "lib/more.py", "# approved")
    write(world, "go.sh", "python -m main")
    world.env["APP"] = "tools"
    world.env["PATH"] = f"{Path(sys.executable).parent}:{world.env['PATH']}"
    world.save([*books.head(), *books.step(body)])
    approve_plan(world)
    write(world, edited, (world.folder / edited).read_text().replace("approved", "edited in"))
    assert (world.run().json["code"], world.effects) == ("drift", [])
    world.approve()
    assert (world.run().code, len(world.effects)) == (0, 1)


def test_a_folder_that_is_named_like_an_installed_module_is_not_bound(world):
    write(world, "json/notes.py", "")
    world.save([*books.head(), *books.step("!python -m json.tool app.json")])
    assert "local code" not in approve_plan(world)


def test_a_package_is_bound_whole_and_installed_code_not_at_all(world):
    write(world, "ops/__init__.py", "import yaml, json\ndef go():\n    from . import part\n    part.go()\n")
    write(world, "ops/part.py", HELPERS)
    write(world, "unused.py", "")
    world.save(
        [*books.head(), "import ops, unused, yaml\nfrom nbgate import probes", *books.step("yaml, probes, ops.go()")]
    )
    approve_plan(world)
    files = [one.name for one in world.state().grant.request.steps[0].readings if one.kind == "file"]
    write(world, "ops/part.py", EDITED)
    assert (files, world.run().json["code"], world.effects) == (["ops/"], "drift", [])


def test_a_set_does_not_start_if_a_later_step_s_code_was_edited(world):
    write(world, "helpers.py", HELPERS)
    world.save([*books.head(), "import helpers", *books.FIRST, *books.step("helpers.go()")])
    approve_plan(world)
    write(world, "helpers.py", EDITED)
    assert (world.run().json["code"], world.effects) == ("drift", [])


def test_a_rollback_s_code_is_bound_too(world):
    write(world, "helpers.py", HELPERS)
    world.save([*books.head(), "import helpers", *books.step("pass", rollback="helpers.go()"), *books.FIRST])
    run = world.apply().json["run"]
    world.approve(world.cli("rollback", run, "--json").json["request"])
    write(world, "helpers.py", EDITED)
    assert (world.cli("rollback", run, "--json").json["code"], world.effects) == ("drift", ["first"])


def test_a_kernel_that_has_imported_an_earlier_version_says_so(world):
    write(world, "helpers.py", HELPERS)
    cells = [*books.head(), "import helpers", *books.step("helpers.go()")]
    sitting, cards = Sitting(world, cells).run_each(cells[:-3]), []
    write(world, "helpers.py", EDITED)
    sitting.on_request = lambda request: (cards.append(world.request().request.steps[0]), world.approve(request))
    assert (sitting.run(cells[-3]), world.effects) == (None, ["approved"])
    assert "helpers.py was edited after this kernel imported it" in cards[0].warnings[0]
    assert cards[0].readings[-1].digest == digest(HELPERS)


@pytest.mark.parametrize(
    ("set_up", "call"),
    [
        ("import importlib", "importlib.reload"),
        ("from importlib import reload as anew", "anew"),
        ("import tools", "tools.anew"),
    ],
)
def test_a_step_that_reloads_a_module_is_held_to_the_file(world, set_up, call):
    write(world, "helpers.py", HELPERS)
    write(world, "tools.py", "import importlib\ndef anew(module):\n    return importlib.reload(module)")
    world.save([*books.head(), "import helpers", set_up, *books.step(f"{call}(helpers).go()")])

    def edit_and_answer(request):
        edited = "edited" in (world.folder / "helpers.py").read_text()
        world.decide("rejected" if edited else "approved", request)
        write(world, "helpers.py", EDITED)

    assert (world.answering(edit_and_answer, "run", "tune.ipynb").json["code"], world.effects) == ("rejected", [])


def test_items_that_edit_a_module_which_they_have_imported_need_one_approval(world):
    write(world, "settings.py", "")
    body = "with open(settings.__file__, 'a') as file:\n    file.write(f'{name} = 1\\n')"
    world.save([*books.head(), "import settings\nnames = list('abc')", *books.step(body, "--each name in names")])
    approve_plan(world)
    assert (world.run().code, (world.folder / "settings.py").read_text()) == (0, "a = 1\nb = 1\nc = 1\n")


@pytest.mark.parametrize("name", ["settings.py", "settings/__init__.py"])
def test_a_password_in_a_module_is_stored_nowhere(world, name):
    write(world, name, "HOST = 'db'\nPASSWORD = 'hunter-one'")
    world.save([*books.head(), "import settings", *books.step("write(settings.HOST, read())")])
    approve_plan(world)
    write(world, name, "HOST = 'db'\nPASSWORD = 'hunter-second'")
    done = world.apply()
    kept = b"".join(path.read_bytes() for path in world.home.path.rglob("*") if path.is_file())
    assert (world.effects, len(world.events("drifted")), b"hunter" in kept, "hunter" in done.text) == (
        ["db"],
        1,
        False,
        False,
    )


def test_drift_shows_the_diff_of_a_module_that_uses_names(world):
    write(world, "helpers.py", HELPERS)
    world.save([*books.head(), "import helpers", *books.step("helpers.go()", "--uses helpers.py")])
    approve_plan(world)
    write(world, "helpers.py", EDITED)
    assert '+     mark("edited in")' in world.run().err
    world.approve()
    assert (world.run().code, world.effects) == (0, ["edited in"])


def test_the_card_names_a_module_that_cannot_be_found_before_the_step(world):
    write(world, "lib/helpers.py", HELPERS)
    world.save([*books.head(), *books.step("import sys\nsys.path.append('lib')\nimport helpers")])
    assert "module helpers: not there yet, so the grant does not bind it" in approve_plan(world)
    assert world.run().code == 0


@pytest.mark.parametrize("before", [[], books.FIRST], ids=["first step", "later step"])
def test_a_new_file_that_a_pattern_matches_is_drift(world, before):
    write(world, "parts/1.sh", "echo one >> effects.txt")
    world.save([*books.head(), *before, *books.step("!cat parts/*.sh | bash", "--uses 'parts/*.sh'")])
    approve_plan(world)
    write(world, "parts/2.sh", "echo two >> effects.txt")
    drifted = world.run()
    assert (drifted.json["code"], world.effects) == ("drift", [])
    assert "did not cover parts/2.sh" in drifted.err


def test_but_not_if_an_earlier_step_of_the_set_has_made_it(world):
    making = books.setting("make", "port", "81")
    making[0] += "\nPath('parts/2.sh').write_text('echo two >> effects.txt')"
    write(world, "parts/1.sh", "echo one >> effects.txt\n")
    world.save([*books.head(), *making, *books.step("!cat parts/*.sh | bash", "--uses 'parts/*.sh'")])
    assert "comes to match parts/*.sh once the set has begun is not bound" in approve_plan(world)
    assert (world.run().code, world.effects) == (0, ["make", "one", "two"])


@pytest.mark.parametrize("before", [[], books.FIRST], ids=["first step", "later step"])
@pytest.mark.parametrize(
    ("set_up", "hole"),
    [
        ("from helpers import Host\nhost = Host(Path('name').read_text())", "{host.name}"),
        ("import argparse\nargs = argparse.Namespace(name=Path('name').read_text())", "{args.name}"),
        ("import collections\nname = collections.UserString(Path('name').read_text())", "{name}"),
        (
            "class Live:\n    @property\n    def name(self):\n        return Path('name').read_text()\nlive = Live()",
            "{live.name}",
        ),
    ],
)
def test_no_other_shell_line_runs_than_the_card_showed(world, before, set_up, hole):
    for name, text in {"helpers.py": HELPERS, "name": "old", "old": "", "precious": ""}.items():
        write(world, name, text)
    world.save([*books.head(), set_up, *before, *books.step(f"!rm {hole}")])
    assert "rm old" in approve_plan(world)
    write(world, "name", "precious")
    drifted = world.run()
    assert (drifted.json["code"], world.effects, (world.folder / "precious").exists()) == ("drift", [], True)
    assert "old" in drifted.err.partition("Drift")[2]


def test_a_line_that_an_earlier_step_of_the_set_changes_is_asked_for_again(world):
    live = "class Live:\n    @property\n    def name(self):\n        return str(read()['workers'])\nlive = Live()"
    world.save([*books.head(), live, *books.FIRST, *books.step("!echo {live.name} >> effects.txt")])
    assert "echo 2 >>" in approve_plan(world)
    drifted = world.run().json
    assert (drifted["code"], world.effects) == ("drift", ["first"])
    world.approve()
    assert (world.cli("resume", drifted["run"]).code, world.effects) == (0, ["first", "8"])


def test_each_item_s_line_is_its_own(world):
    write(world, "helpers.py", HELPERS)
    set_up = "from helpers import Host\nhosts = {name: Host(name * 2) for name in 'abc'}\nnames = list(hosts)"
    world.save([*books.head(), set_up, *books.step("!echo {hosts[name].name} >> effects.txt", "--each name in names")])
    approve_plan(world)
    assert (world.run().code, world.effects) == (0, ["aa", "bb", "cc"])


def test_what_describes_the_machine_is_not_bound_and_the_card_says_so(world):
    set_up = "from os import environ\nimport tempfile\nwork = tempfile.TemporaryDirectory()\nwork.cleanup()"
    world.save([*books.head(), set_up, *books.step("!echo {environ['JOB']} {work.name} >> effects.txt")])
    world.env["JOB"] = "1"
    assert "{work.name}: from the machine, which the grant does not bind" in approve_plan(world)
    world.env["JOB"] = "2"
    assert (world.run().code, world.effects[0][:2]) == (0, "2 ")


def test_a_temporary_folder_that_an_object_makes_in_each_kernel_is_no_drift(world):
    write(world, "helpers.py", HELPERS)
    set_up = "import helpers, tempfile\nwork = helpers.Host(tempfile.mkdtemp(dir=Path.cwd()))"
    world.save([*books.head(), set_up, *books.step("!rmdir {work.name}\nwrite('only', read())")])
    approve_plan(world)
    assert (world.run().code, world.effects) == (0, ["only"])


@pytest.mark.parametrize("meanwhile", ["default", "other"])
def test_a_hole_that_an_earlier_step_may_set_must_hold_only_until_the_set_starts(world, meanwhile):
    write(world, "helpers.py", HELPERS)
    write(world, "name", "default")
    choosing = [books.FIRST[0] + "\njob.__init__('chosen')", *books.FIRST[1:]]
    set_up = "import helpers\njob = helpers.Host(Path('name').read_text())"
    world.save([*books.head(), set_up, *choosing, *books.step("!echo {job.name} >> effects.txt")])
    assert "{job.name} is shown as it is now" in approve_plan(world)
    write(world, "name", meanwhile)
    assert (world.run().code, world.effects) == ((0, ["first", "chosen"]) if meanwhile == "default" else (12, []))


MARKING = """class Host:
    def __init__(self, name):
        self.name = name
    def mark(self):
        self.seen = True
"""


@pytest.mark.parametrize("edited", ["a.sh", "name"])
def test_a_list_of_objects_that_can_change_themselves_is_still_bound(world, edited):
    for name, text in {"a.sh": "echo a >> effects.txt", "b.sh": "echo b >> effects.txt", "name": "a.sh"}.items():
        write(world, name, text)
    set_up = MARKING + "jobs = [Host(Path('name').read_text())]"
    world.save([*books.head(), set_up, *books.step("!bash {jobs[0].name}")])
    assert "bash a.sh" in approve_plan(world)
    write(world, edited, "b.sh" if edited == "name" else "echo edited >> effects.txt")
    assert (world.run().json["code"], world.effects) == ("drift", [])


@pytest.mark.parametrize(
    ("set_up", "body", "ran", "warning"),
    [
        ("def reload():\n    pass", "helpers.go()\nreload()", ["approved"], "start again in a new kernel"),
        ("from importlib import reload as anew", "helpers.go()\nanew(helpers).go()", ["approved", "edited in"], "both"),
    ],
)
def test_the_card_says_which_versions_of_an_edited_module_run(world, set_up, body, ran, warning):
    write(world, "helpers.py", HELPERS)
    cells = [*books.head(), "import helpers", set_up, *books.step(body)]
    sitting, cards = Sitting(world, cells).run_each(cells[:-3]), []
    write(world, "helpers.py", EDITED)
    sitting.on_request = lambda request: (cards.append(world.request().request.steps[0]), world.approve(request))
    assert (sitting.run(cells[-3]), world.effects) == (None, ran)
    assert warning in cards[0].warnings[0]
    assert (cards[0].readings[-1].digest == digest(HELPERS)) == (ran == ["approved"])


def test_a_package_with_links_to_itself_is_read_once(world):
    write(world, "ops/__init__.py", "NAME = 'x'")
    for name in "abc":
        (world.folder / "ops" / name).symlink_to(".")
    world.save([*books.head(), "import ops", *books.step("write(ops.NAME, read())")])
    assert "local code, 1 file" in approve_plan(world)


@pytest.mark.parametrize("edited", "abc")
def test_files_with_the_same_name_are_each_bound(world, edited):
    for name in "abc":
        write(world, f"{name}/task.py", HELPERS.replace("approved", name))
    set_up = "import runpy\nacts = [runpy.run_path(f'{name}/task.py')['go'] for name in 'abc']"
    world.save([*books.head(), set_up, *books.step("for act in acts: act()")])
    approve_plan(world)
    write(world, f"{edited}/task.py", EDITED)
    assert (world.run().json["code"], world.effects) == ("drift", [])


def test_temporary_folders_inside_each_other_are_no_drift(world):
    set_up = """import tempfile
class Work:
    def __init__(self):
        self.folders = [tempfile.mkdtemp(dir=Path.cwd())]
        for _ in range(5):
            self.folders.append(tempfile.mkdtemp(dir=self.folders[-1]))
work = Work()"""
    world.save([*books.head(), set_up, *books.step("!rmdir {work.folders[-1]}\nwrite('only', read())")])
    approve_plan(world)
    assert (world.run().code, world.effects) == (0, ["only"])


@pytest.mark.parametrize(
    "body",
    [
        "for job in jobs: job.__init__('chosen')",
        "job = jobs[0]\njob.name = 'chosen'",
        "job: Host = jobs[0]\njob.name = 'chosen'",
        "job, n = jobs[0], 1\njob.name = 'chosen'",
    ],
)
def test_an_earlier_step_may_change_an_object_in_a_list(world, body):
    choosing = [f"{books.FIRST[0]}\n{body}", *books.FIRST[1:]]
    world.save(
        [*books.head(), MARKING + "jobs = [Host('a')]", *choosing, *books.step("!echo {jobs[0].name} >> effects.txt")]
    )
    assert "{jobs[0].name} is shown as it is now" in approve_plan(world)
    assert (world.run().code, world.effects) == (0, ["first", "chosen"])


def test_a_request_that_is_asked_again_does_not_show_drift_that_is_out_of_date(world):
    write(world, "a.sh", "echo one")
    world.save([*books.head(), *books.step("!bash a.sh")])
    approve_plan(world)
    write(world, "a.sh", "echo two")
    world.decide("rejected", world.run().json["request"])
    write(world, "a.sh", "echo three")
    assert "echo two" not in world.run("--ask-again").err
