"""Lint's notices reach someone who never runs `lint`."""

from support import books


def test_a_trap_stops_no_runbook_and_is_on_the_first_card(world):
    later = books.step("!export APP_ENV=staging\nwrite('only', read())", "--separately")
    world.save([*books.head(), *books.FIRST, *later, *books.setting("last", "port", "81", "--separately")])
    assert world.cli("lint", world.runbook.name).code == 0
    assert "%env APP_ENV=staging" in world.cli("plan", world.runbook.name).text
    assert "%env APP_ENV=staging" in world.cli("run", world.runbook.name).text
    assert world.apply().json["status"] == "DONE"
    assert [bool(one.request.notices) for one in world.state().grants.values()] == [True, True, False]


def test_a_script_file_that_stops_on_errors_is_no_trap(world):
    world.save([*books.head(), *books.step("!psql -f up.sql")])
    for script, warns in (("select 1;", True), ("\\set ON_ERROR_STOP on\nselect 1;", False)):
        (world.folder / "up.sql").write_text(script)
        for command in ("lint", "plan"):
            assert ("psql goes on" in world.cli(command, world.runbook.name).text) == warns
