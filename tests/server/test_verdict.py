"""The banner above an executed notebook."""

import shutil

from nbgate.runs.kernel_link import FromKernel
from nbgate.views.report import closing_card
from support import books
from support.documents import clear, executed, from_a_colleague, rewrite
from support.engine import Sitting
from support.notebook_page import NotebookPage
from support.places import ask, link_of, panel, press


def banner(world, *keys):
    shown = ask(world, "file/verdict")
    return tuple(shown[key] for key in keys) if keys else shown


def test_a_runbook_has_none_and_looking_makes_no_home(world):
    world.save(books.ONE_STEP)
    assert (banner(world), world.home.path.exists()) == (None, False)


def test_it_follows_the_file_from_authentic_to_altered_to_no_evidence(world):
    executed(world)
    assert banner(world, "verdict", "status", "tone", "offers_restore") == ("AUTHENTIC", "DONE", "good", False)
    rewrite(world.runbook, lambda cells: cells.append(books.document(["1"])["cells"][0] | {"id": "new"}))
    assert banner(world, "verdict", "status", "tone") == ("UNSEALED CELLS", "", "warn")
    rewrite(world.runbook, lambda cells: cells[4].update(source="import os"))
    assert banner(world, "verdict", "status", "tone", "offers_restore") == ("ALTERED", "", "bad", True)
    assert banner(world)["findings"][0] == {"cell": 5, "cell_id": "c5", "text": "its source was changed"}
    assert "DONE" not in str(banner(world))
    rewrite(world.runbook, lambda cells: clear(cells[4:]))
    assert banner(world, "verdict", "tone", "offers_restore") == ("NO EVIDENCE", "warn", True)
    rewrite(world.runbook, clear)
    assert banner(world) is None
    world.runbook.write_text("{")
    assert banner(world, "verdict", "tone") == ("UNREADABLE", "warn")
    assert banner(world)["text"].startswith("It is not valid JSON")


def test_an_authentic_record_of_a_failed_run_is_red(world):
    executed(world, [*books.head(), *books.step("raise OSError('no')")])
    assert banner(world, "verdict", "status", "tone") == ("AUTHENTIC", "BLOCKED", "bad")


def test_a_change_that_was_rolled_back_is_not_green_in_the_old_record_or_the_new(world):
    run = executed(world)
    world.approved("rollback", run)
    assert banner(world, "verdict", "tone", "offers_restore") == ("AUTHENTIC", "warn", True)
    assert "newer record: DONE, rolled back" in banner(world)["text"]
    assert banner(world)["news"] == "Now rolled back."
    shutil.copy(world.record(run), world.runbook)
    assert banner(world)["text"].startswith("Now rolled back")
    assert banner(world, "verdict", "tone", "offers_restore") == ("AUTHENTIC", "warn", False)


def test_the_closing_card_of_a_change_that_was_undone_is_not_green(world):
    run = executed(world)
    assert closing_card(world.state(run)).tone == "good"
    world.approved("rollback", run)
    assert (closing_card(world.state(run)).tone, closing_card(world.state()).tone) == ("warn", "good")


def test_a_look_after_a_restart_is_sealed_as_the_banner_says(world):
    page = NotebookPage(world, books.ONE_STEP)
    page.run_all()
    page.save()
    link_of(world).write(FromKernel(run=world.state().id))
    page.restart().type("print(1)")
    page.save()
    assert (banner(world)["verdict"], "run %nbgate status" in banner(world)["text"]) == ("UNSEALED CELLS", True)
    page.type("%nbgate status")
    page.save()
    assert banner(world, "verdict", "tone") == ("AUTHENTIC", "good")


def test_with_secrets_it_names_the_copy_since_a_new_kernel_seals_nothing(world):
    world.env["TOKEN"] = "a-long-secret-value"
    cells = [one + "\nsecrets: {token: {env: TOKEN}}" if one.startswith("%%runbook") else one for one in books.ONE_STEP]
    link_of(world).write(FromKernel(run=executed(world, cells)))
    rewrite(world.runbook, lambda cells: cells.append(books.document(["1"])["cells"][0] | {"id": "new"}))
    text = banner(world)["text"]
    assert (text.startswith("The record is safe at"), "%nbgate status" in text) == (True, False)


def test_a_newer_record_with_the_same_outcome_is_no_news(world):
    link_of(world).write(FromKernel(run=executed(world)))
    press(world, panel(world), "Note")
    assert (banner(world)["news"], "with the same outcome" in banner(world)["text"]) == ("", True)


def test_a_colleagues_record_is_trusted_as_the_command_trusts_it(world):
    executed(world)
    key = world.home.key_path
    from_a_colleague(world)
    assert banner(world, "verdict", "status", "tone") == ("SIGNER NOT TRUSTED", "", "warn")
    assert ("--trust FILE" in banner(world)["notes"][0]["text"], world.home.path.exists()) == (True, False)
    assert banner(world)["findings"][0]["text"].startswith("It is signed by")
    world.env["NBGATE_RUNNER_KEY"] = str(key)
    assert banner(world, "verdict", "tone") == ("AUTHENTIC", "good")


def test_a_file_that_is_saved_during_a_run_raises_no_alarm(world):
    executed(world)
    damaged = shutil.copy(world.runbook, world.folder / "damaged.ipynb")
    rewrite(damaged, lambda cells: clear(cells[:4]))
    world.configure(workers=2)
    sitting = Sitting(world, books.ONE_STEP).run_each(books.head())
    link_of(world).write(FromKernel(run=world.state().id))
    assert banner(world) is None
    shutil.copy(damaged, world.runbook)
    assert banner(world, "verdict", "tone", "offers_save") == ("NOT CHECKED", "plain", False)
    sitting.run_each(books.FIRST)
    assert banner(world, "verdict", "tone", "offers_save") == ("NOT CHECKED", "plain", True)
    shutil.copy(world.record(), world.runbook)
    assert banner(world, "verdict", "tone") == ("AUTHENTIC", "good")
    rewrite(world.runbook, lambda cells: cells[0].update(source="# Mine"))
    assert banner(world, "verdict", "tone", "offers_restore") == ("ALTERED", "warn", False)
    assert str(world.record()) in banner(world)["text"]
    rewrite(world.runbook, lambda cells: cells.pop(0))
    assert banner(world, "verdict", "tone", "offers_restore") == ("ALTERED", "bad", True)


def test_nor_does_one_that_is_saved_while_the_page_rolls_back(world):
    run, seen = executed(world), []
    link_of(world).write(FromKernel(run=run))
    rewrite(world.runbook, lambda cells: cells.append(books.document(["1"])["cells"][0] | {"id": "new"}))
    assert banner(world, "verdict") == ("UNSEALED CELLS",)
    world.meanwhile.append(lambda: seen.append(banner(world, "verdict", "offers_save")))
    world.approved("rollback", run)
    assert [*seen, banner(world, "verdict", "offers_save")] == [("NOT CHECKED", False), ("NOT CHECKED", True)]


def test_the_verdict_needs_no_ledger(world):
    run = executed(world)
    broken = world.root / "broken.sqlite"
    broken.write_text("not a database, and long enough for SQLite to notice that")
    world.env["NBGATE_LEDGER"] = str(broken)
    assert (banner(world, "verdict"), "cannot be asked" in banner(world)["notes"][0]["text"]) == (("AUTHENTIC",), True)
    link_of(world).write(FromKernel(run=run))
    rewrite(world.runbook, lambda cells: cells.pop(0))
    assert banner(world, "verdict") == ("NOT CHECKED",)


def test_the_record_of_a_resume_that_was_rejected_is_told_of_the_rollback(world):
    run = executed(world, [*books.head(), *books.step("write('only', read())\n1 / 0")])
    resume = world.answering(lambda one: world.decide("rejected", one, "no"), "resume", run, "--redo", "only").json[
        "run"
    ]
    shutil.copy(world.record(resume), world.runbook)
    assert banner(world, "verdict", "news") == ("AUTHENTIC", "")
    world.approved("rollback", run)
    assert banner(world, "verdict", "news") == ("AUTHENTIC", "Now rolled back.")


def test_undoing_an_edit_is_said_to_be_enough_only_where_it_is(world):
    link_of(world).write(FromKernel(run=executed(world)))
    rewrite(world.runbook, lambda cells: cells[4].update(source="import os"))
    assert "Undo the edit, and it verifies." in banner(world)["text"]
    rewrite(world.runbook, lambda cells: cells.append(books.document(["1"])["cells"][0] | {"id": "new"}))
    assert ("has been edited" in banner(world)["text"], "Undo" in banner(world)["text"]) == (True, False)
