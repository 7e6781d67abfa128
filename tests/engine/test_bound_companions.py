"""A step's grant also binds its verifications and its automatic rollback."""

import pytest

from nbgate.core.canonical import digest
from support import books
from support.local_code import HELPERS, approve_plan, write

FAILING = "write('only', read())\nassert not Path('flaky').exists()"


@pytest.mark.parametrize(
    ("rollback", "edited"), [("helpers.go()", "helpers.py"), ("!sh undo.sh", "undo.sh"), ("!echo $SLOT", "")]
)
def test_an_automatic_rollback_is_bound_with_its_step(world, rollback, edited):
    write(world, "helpers.py", HELPERS)
    write(world, "undo.sh", "echo approved >> effects.txt")
    world.save([*books.head("on_failure: rollback", 2), "import helpers", *books.step(FAILING, rollback=rollback)])
    assert (edited or "$SLOT") in approve_plan(world)
    if edited:
        write(world, edited, (world.folder / edited).read_text().replace("approved", "edited in"))
    else:
        world.env["SLOT"] = "green"
    assert (world.run().json["code"], world.effects) == ("drift", [])


@pytest.mark.parametrize(("version", "effects"), [(1, ["only"]), (2, [])])
def test_so_are_its_variables_from_version_2(world, version, effects):
    write(world, "ids", "1")
    step = books.step(FAILING, rollback="write(ids, read())")
    world.save([*books.head("on_failure: rollback", version), "ids = Path('ids').read_text()", *step])
    approve_plan(world)
    write(world, "ids", "91")
    world.run()
    assert world.effects == effects


@pytest.mark.parametrize("version", [1, 2])
def test_so_is_the_script_of_a_later_step_s_rollback_whose_text_stays_off_the_record(world, version):
    write(world, "undo.sh", "login Zq8vT3mKp91xW")
    step = books.step("!chmod +x undo.sh", rollback="!./undo.sh")
    world.save([*books.head("on_failure: rollback", version), *books.FIRST, *step])
    assert "undo.sh, of its rollback = digest" in approve_plan(world)
    write(world, "undo.sh", "echo edited in >> effects.txt")
    drifted = world.run()
    assert (drifted.json["code"], world.effects, "every kernel" in drifted.err) == ("drift", [], False)
    assert not any(b"Zq8vT3" in path.read_bytes() for path in world.home.path.rglob("*") if path.is_file())


@pytest.mark.parametrize("version", [1, 2])
def test_the_steps_may_rewrite_what_their_rollbacks_and_verifications_use(world, version):
    write(world, "undo.sh", "echo left over >> effects.txt")
    write(world, "backup.sh", 'echo "echo undo $1 >> effects.txt" > undo.sh; echo "test $1 = a" > check.sh')
    write(world, "check.sh", "false")
    step = books.step("!sh backup.sh {name}", "--each name in names", verify="!sh check.sh", rollback="!sh undo.sh")
    world.save([*books.head("on_failure: rollback", version), "names = ['a', 'b']", *step])
    approve_plan(world)
    world.run()
    assert world.effects == ["undo b", "undo b"]


@pytest.mark.parametrize(
    ("set_up", "rollback"),
    [
        ("pass", "\n!sh {name}/undo.sh"),
        ("import sys", "\n!{sys.executable} {name}/undo.py"),
        ("import helpers", " --uses helpers.py\nhelpers.mark(name)"),
        (
            "import tempfile\nundo = Path(tempfile.mkdtemp(), 'undo.sh')\nundo.write_text('echo $1 >> effects.txt')",
            "\n!sh {undo} {name}",
        ),
    ],
    ids=["a script for each item", "a module for each item", "a module that is also named", "a temporary script"],
)
def test_an_automatic_rollback_whose_code_nobody_has_edited_runs(world, set_up, rollback):
    write(world, "helpers.py", HELPERS)
    for name in "ab":
        write(world, f"{name}/undo.sh", f"echo {name} >> effects.txt")
        write(world, f"{name}/undo.py", "import lib")
        write(world, f"{name}/lib.py", f"print({name!r}, file=open('effects.txt', 'a'))")
    step = books.step("pass", "--each name in names", verify="assert name == 'a'")[:2]
    head = [*books.head("on_failure: rollback", 2), f"{set_up}\nnames = ['a', 'b']"]
    world.save([*head, *step, f"%%rollback only{rollback}"])
    world.apply()
    assert world.effects == ["b", "a"]


def test_a_file_that_is_new_to_a_later_step_s_rollback_is_drift_and_no_password_can_be_guessed(world):
    write(world, "undo/1.sh", script := "PGPASSWORD=summer2024\n")
    cells = [*books.FIRST, *books.step("pass")[:2], "%%rollback only --uses 'undo/*.sh'\nlen(backup)"]
    world.save([*books.head("on_failure: rollback", 2), "backup = Path('undo/1.sh').read_text()[11:]", *cells])
    card = approve_plan(world)
    assert ("backup, of its rollback" in card, "summer" in card, digest(script)[-12:] in card) == (True, False, False)
    write(world, "undo/2.sh", "")
    assert (world.run().json["code"], world.effects) == ("drift", [])


def test_an_automatic_rollback_is_void_if_its_module_is_edited_while_the_step_runs(world):
    write(world, "helpers.py", HELPERS)
    write(world, "flaky", "")
    step = books.step(f"!sed -i.old s/approved/edited/ helpers.py\n{FAILING}", rollback="import helpers\nhelpers.go()")
    world.save([*books.head("on_failure: rollback", 2), *step])
    approve_plan(world)
    world.run()
    assert world.effects == ["only"]
    assert "helpers.py changed after the step had started" in world.cli("show", world.request().id).out


@pytest.mark.parametrize(("version", "effects"), [(1, ["first", "only"]), (2, [])])
def test_a_verification_s_local_code_is_bound_from_version_2(world, version, effects):
    write(world, "checks.py", "def ok():\n    return False\n")
    step = books.step("write('only', read())", verify="assert checks.ok()")
    world.save([*books.head(version=version), "import checks", *books.FIRST, *step])
    approve_plan(world)
    write(world, "checks.py", "def ok():\n    return 'always'\n")
    world.run()
    assert world.effects == effects
