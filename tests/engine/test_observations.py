"""A request carries what the `%%observe` cells found, and a grant does not bind it."""

from support import books
from support.books import FIRST

LOOK = "%%observe\nprint('queue:', Path('queue').read_text())\nread()['port']"


def test_the_request_has_what_was_printed_and_the_last_value(world):
    (world.folder / "queue").write_text("3 jobs")
    world.save([*books.head(), LOOK, "%%observe\nquiet = 1", *FIRST])
    assert world.run().code == 10
    (seen,) = world.request().request.observed
    assert (seen.cell, seen.output) == (7, "queue: 3 jobs\n80\n")
    world.approve()
    (world.folder / "queue").write_text("4 jobs")
    assert (world.run().code, world.effects) == (0, ["first"])


def test_a_later_request_has_only_what_was_seen_since_the_last_step(world):
    later = books.setting("second", "label", "label", "--separately")
    world.save([*books.head(), "%%observe\nprint('early')", *FIRST, "%%observe\nread()['workers']", *later])
    assert world.apply().code == 0
    seen = [[one.output for one in grant.request.observed] for grant in world.state().grants.values()]
    assert seen == [["early\n"], ["8\n"]]


def test_a_secret_is_masked(world):
    world.env["TOKEN"] = "tok-5f3a9c0b77e1"
    world.save([*books.head("secrets:\n  token: {env: TOKEN}\n"), "%%observe\nprint('is', token)", *FIRST])
    world.run()
    (seen,) = world.request().request.observed
    assert (seen.output.startswith("is "), "5f3a9c" in seen.output) == (True, False)


def test_a_plain_word_in_a_variable_that_says_password_is_withheld(world):
    (world.folder / ".env").write_text("DB_PASSWORD=swordfish\nUSE_TOKEN=yes\nHOST=db\n")
    world.save([*books.head(), "%%observe\n!cat .env", *FIRST])
    world.run()
    (seen,) = world.request().request.observed
    assert seen.output == "DB_PASSWORD=<withheld>\nUSE_TOKEN=yes\nHOST=db\n"
