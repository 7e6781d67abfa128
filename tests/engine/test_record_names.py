"""A printed resume writes its record beside the earlier one, and never over it."""

import shlex

from support import books
from support.books import CANARY, FIRST


def test_the_printed_resume_writes_its_record_beside_the_first(world):
    world.save(CANARY)
    world.approve(world.run().json["request"])
    waiting = world.run("-o", "done.ipynb").json
    world.approve(waiting["request"])
    assert world.cli(*shlex.split(waiting["next"][1])[1:]).code == 0
    assert [world.verify(world.folder / name).run.route for name in ("done.ipynb", "done.2.ipynb")] == [
        "AWAITING_APPROVAL",
        "DONE",
    ]


def test_the_resume_that_a_lock_refusal_names_keeps_the_earlier_record(world):
    world.save([*books.head(), *FIRST, *books.step("assert not Path('flaky').exists()")])
    (world.folder / "flaky").touch()
    world.apply("-o", "ci.ipynb")
    record = (world.folder / "ci.ipynb").read_bytes()
    (world.folder / "flaky").unlink()
    resume = shlex.split(world.run("-o", "ci.ipynb").json["next"][0])
    assert (resume[1], resume[-2:]) == ("resume", ["-o", "ci.2.ipynb"])
    assert (world.folder / "ci.ipynb").read_bytes() == record


def test_a_number_in_the_record_s_name_is_kept(world):
    world.save([*books.head(), *books.step("!false")])
    assert world.apply("-o", "pg-16.4.ipynb").json["next"][0].endswith("-o pg-16.4.2.ipynb")
