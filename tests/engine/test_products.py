"""`%%preview --produces`: the file that was reviewed is the one applied."""

import shutil

from support import books

PREVIEW = """%%preview only --produces plan.txt
import secrets
token = secrets.token_hex(8)
Path("plan.txt").write_text(f"s3cret-plan-{token}")
print("plan", token)"""
APPLY = books.step("write(Path('plan.txt').read_text(), read())", "--uses plan.txt")


def planned(world):
    [said] = [one.text for one in world.request().request.steps[0].readings if one.kind == "preview"]
    return "s3cret-plan-" + said.split()[1]


def test_the_reviewed_file_is_applied_in_another_folder_and_is_stored_as_a_secret(world):
    world.save([*books.head(), PREVIEW, *APPLY])
    assert world.cli("plan", "tune.ipynb").code == 0
    reviewed = planned(world)
    world.approve()
    elsewhere = shutil.copytree(world.folder, world.root / "elsewhere")
    (elsewhere / "plan.txt").write_text("another plan")
    assert world.cli("run", "tune.ipynb", cwd=elsewhere).code == 0
    assert (elsewhere / "effects.txt").read_text() == reviewed + "\n"
    assert not any(b"s3cret-plan-" + reviewed[-16:].encode() in f.read_bytes() for f in world.home.path.rglob("*.*"))


def test_after_drift_the_new_request_has_a_new_file(world):
    world.save([*books.head(), PREVIEW, *APPLY])
    world.run()
    stale = planned(world)
    world.approve()
    world.configure(port=1)
    assert (world.run().code, world.effects) == (12, [])
    fresh = planned(world)
    world.approve()
    assert world.run().code == 0
    assert world.effects == [fresh] != [stale]


def test_such_a_step_asks_only_once_the_steps_before_it_have_run(world, rehearse):
    preview = "%%preview only --produces {scratch}/p\n!cat app.json > {scratch}/p"
    apply = books.step("write(str(json.loads((scratch / 'p').read_text())['workers']), read())")
    run = rehearse(world.save([*books.head(), *books.FIRST, preview, *apply]), folder=world.folder)
    assert (run.requests, world.effects) == ([["first"], ["only"]], ["first", "8"])
    assert not list(run.notebook.parent.glob("scratch/*"))


def test_the_preview_may_write_no_other_file_and_must_write_its_own(world):
    (world.folder / "plan.txt").write_text("left over")
    world.save([*books.head(), "%%preview only --produces plan.txt\nprint('nothing')", *APPLY])
    stop = world.run()
    assert (stop.code, world.pending()) == (12, [])
    assert "should produce plan.txt" in stop.json["reason"]
    world.save([*books.head(), PREVIEW + "\nPath('other-' + token).touch()", *APPLY])
    assert world.run().code in (2, 11)
    assert not list(world.folder.glob("other-*"))
