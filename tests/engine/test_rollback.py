from nbgate.runs import outputs
from support import books
from support.books import APP, FIRST, SECOND, THIRD, TWO_STEPS


def test_it_undoes_in_reverse_from_the_ledger_alone(world):
    world.save(TWO_STEPS)
    run = world.apply("-p", "workers", "5").json["run"]
    world.runbook.unlink()
    asked = world.cli("rollback", run, "--json", cwd=world.root)
    assert (asked.code, world.effects) == (10, ["first", "second"])
    world.approve()
    undone = world.cli("rollback", run, "--json", "-o", "undone.ipynb", cwd=world.root)
    assert (undone.code, undone.json["disposition"]) == (0, "rolled back")
    assert (world.app, world.effects[2:]) == (APP, ["undo second", "undo first"])
    assert "[2/2] second: rolled back" in undone.err
    assert world.verify(world.root / "undone.ipynb").verdict == "authentic"
    assert world.cli("status", run, "--json").json["disposition"] == "rolled back"
    assert world.cli("rollback", run).code == 11


def test_one_that_does_not_restore_the_baseline_fails(world):
    world.save([*books.head(), *FIRST[:2], "%%rollback first\nwrite('undo', {**read(), 'workers': 3, 'port': 1})"])
    failed = world.approved("rollback", world.apply().json["run"])
    assert failed.code == 13
    assert "conf.workers: 2 → 3" in failed.json["reason"]
    assert "conf.port: 80 → 1" in failed.json["reason"]


def test_it_works_when_the_step_left_the_state_unreadable(world):
    step = books.step("Path('app.json').write_text('{half')\n1 / 0", "--changes conf.port")
    world.save([*books.head(), "settings = read()", *step])
    blocked = world.apply().json
    fresh = world.run()
    assert (fresh.code, fresh.json["disposition"]) in [(11, "not started"), (12, "not started")]
    assert world.approved(*blocked["next"][1].split()[1:]).code == 0
    assert world.app == APP


def test_it_gets_the_variables_and_imports_of_the_run(world):
    body = "import shutil\nbackup = Path('app.bak')\nshutil.copy('app.json', backup)\nwrite('only', {'port': 1})"
    undo = "shutil.copy(backup, 'app.json')\nwrite(f'was {old}', read())"
    world.save([*books.head(), "old = read()['port']", *books.step(body, rollback=undo)])
    assert world.approved("rollback", world.apply().json["run"]).code == 0
    assert (world.app, world.effects) == (APP, ["only", "was 80"])


def test_changes_by_others_are_shown_first(world):
    world.save(books.ONE_STEP)
    run = world.apply().json["run"]
    world.configure(workers=11)
    card = world.cli("rollback", run).out
    assert card.index("Changed since the last step") < card.index("Outcome") < card.index("~ conf.workers: 8 → 11")


def test_it_stops_at_an_irreversible_step(world):
    irreversible = books.setting("second", "label", "label", "--irreversible 'the mail is sent'")[:2]
    world.save([*books.head(), *FIRST, *irreversible, *THIRD])
    run = world.apply().json["run"]
    partial = world.approved("rollback", run)
    assert (partial.code, world.effects[3:]) == (15, ["undo third"])
    refused = world.cli("rollback", run)
    assert refused.code == 11
    assert "the mail is sent" in refused.err
    assert world.effects[3:] == ["undo third"]


def test_it_refuses_another_target(world):
    world.save([*books.head(), "%%snapshot where --target\nPath('cluster').read_text()", *FIRST])
    (world.folder / "cluster").write_text("prod")
    run = world.apply().json["run"]
    (world.folder / "cluster").write_text("staging")
    refused = world.approved("rollback", run)
    assert (refused.code, world.effects) == (12, ["first"])
    assert "another target" in refused.json["reason"]


def test_an_unresolved_run_refuses_a_fresh_start_until_it_is_closed(world):
    world.save([*books.head(), *books.step("write('only', read())\n1 / 0"), *SECOND])
    world.apply()
    refused = world.run()
    assert (refused.code, world.effects, world.pending()) == (11, ["only"], [])
    assert world.call("bash", "-c", refused.json["next"][-1]).code == 0
    assert world.run().code == 10


def test_one_that_no_snapshot_can_prove_needs_the_verification_to_fail_again(world):
    world.save([*books.head()[:-1], FIRST[0].replace("--changes conf.workers", ""), FIRST[1], "%%rollback first\n0"])
    failed = world.approved("rollback", world.apply().json["run"])
    assert failed.code == 13
    assert "still passes" in failed.json["reason"]


def test_the_approver_is_told_of_one_that_cannot_work(world):
    check = "%%check open\nlog = open('app.json')\nassert not log.closed"
    world.save([*books.head(), check, *books.step("pass", rollback="wirte(log)")])
    card = world.run().err
    assert "reads wirte, which is not defined" in card
    assert "reads log, which is not plain data" in card


def test_a_rollback_gets_as_long_as_the_verification_and_its_footprint_is_filled_in(world, rehearse):
    later = "import threading\nthreading.Timer(0.4, write, ['undo', baseline['conf']]).start()"
    step = books.step("write('only', {**read(), key: 8})", "--changes conf.{key}", "assert read()[key] == 8", later)
    step[1] = step[1].replace("only", "only --within 60s --every 100ms", 1)
    run = rehearse(world.save([*books.head(), "key = 'workers'", *step]), folder=world.folder)
    assert (run.status, run.roll_back().status, world.app) == ("DONE", "DONE", books.APP)
    world.save([*books.head(), *step])
    assert "{key} is not known when the step is approved" in world.cli("lint", "tune.ipynb").text


def test_status_repairs_the_first_run_s_copy_if_its_rollback_died_before_writing_it(world):
    world.save(books.ONE_STEP)
    copy = world.record(run := world.apply().json["run"])
    before = copy.read_bytes()
    rollback = world.approved("rollback", run).json["run"]
    copy.write_bytes(before)
    assert world.cli("status", rollback).code == 0
    assert world.verify(copy).predicate.disposition == "rolled back"


def test_the_runner_writes_a_status_file_that_its_kernel_did_not(world, monkeypatch):
    write, lost = outputs.write, []

    def without_the_first_status_file(path, *rest):
        write(path, *rest)
        if not lost:
            lost.extend(outputs.status_files(path))
            lost[0].unlink()

    monkeypatch.setattr(outputs, "write", without_the_first_status_file)
    world.save(books.ONE_STEP)
    assert world.apply().code == 0
    assert lost[0].read_text().startswith("---")


def test_a_saved_page_that_its_status_file_has_overtaken_names_the_way_to_the_newer_record(world):
    world.save(books.ONE_STEP)
    run = world.apply("-o", "page.ipynb").json["run"]
    saved = (world.folder / "page.ipynb").read_bytes()
    undone = world.approved("rollback", run).json["run"]
    (world.folder / "page.ipynb").write_bytes(saved)
    checked = world.cli("check", "status", "page.ipynb")
    assert (checked.code, f"nbgate status {run}" in checked.out) == (20, True)
    assert world.cli("check", "status", world.cli("status", run, "--json").json["notebook"]).code == 0
    assert "Rollback cells that ran: first." in world.record(undone).read_text()


def test_the_register_does_not_list_a_rejected_rollback_as_carried_out(world):
    world.save(books.ONE_STEP)
    run = world.apply().json["run"]
    world.decide("rejected", world.cli("rollback", run, "--json").json["request"])
    world.approved("rollback", run, "--ask-again")
    rows = world.cli("register", "--json").json["runs"]
    assert [(row["decision"], row["disposition"]) for row in rows[1:]] == [
        ("rejected", "not started"),
        ("approved", "rolled back"),
    ]


def test_a_finished_run_whose_last_step_is_irreversible_is_offered_what_works(world):
    irreversible = books.setting("third", "port", "81", "--irreversible 'the mail is sent' --after second")[:2]
    world.save([*books.TWO_STEPS, *irreversible])
    run = world.apply().json["run"]
    refused = world.cli("rollback", run, "--json").json
    assert refused["next"] == [f"nbgate rollback {run} --step first", f"nbgate status {run}"]
    assert (refused["code"], world.effects) == ("irreversible", ["first", "second", "third"])
    assert (world.approved(*refused["next"][0].split()[1:]).code, world.effects[-1]) == (0, "undo first")


def test_a_close_does_not_call_a_step_failed_because_its_rollback_did(world):
    world.save([*books.head(), *books.FIRST[:2], "%%rollback first\n1 / 0"])
    run = world.apply().json["run"]
    failed = world.approved("rollback", run).json["run"]
    world.cli("close", run, "--reason", "keep it")
    assert "Applied, and not shown to be undone: first." in " ".join(world.cli("status", failed).out.split())


def test_a_resume_s_card_names_the_step_that_was_rolled_back(world):
    world.save(books.TWO_STEPS)
    run = world.apply().json["run"]
    world.approved("rollback", run, "--step", "second")
    assert "This applies second again." in world.cli("resume", run).out


def test_an_amended_rollback_counts_the_items_of_a_list_that_has_not_begun(world):
    later = books.step("write(name, read())", "--each name in names")
    world.save([*books.head(), "names = ['a', 'b', 'c']", *books.FIRST, *later])
    request = world.approve(world.run().json["request"])
    world.meanwhile.append(lambda: world.cli("revoke", request, "--reason", "stop"))
    run = world.run().json["run"]
    plain = world.cli("rollback", run).out
    world.save([cell + "  # corrected" if cell == books.FIRST[2] else cell for cell in world.cells])
    assert ["step 1 of 4" in card for card in (plain, world.cli("rollback", run, "--amend").out)] == [True, True]


def test_a_step_that_declares_a_change_of_the_target_can_be_undone_and_resumed_after(world):
    target = "%%snapshot where --target\nread()['label']"
    failover = books.setting("second", "label", "label", "--changes where")
    world.save([*books.head(), target, *FIRST, *failover, THIRD[0] + "\nPath('ready').read_text()", *THIRD[1:]])
    run = world.apply().json["run"]
    (world.folder / "ready").touch()
    assert world.approved("resume", run).code == 0
    assert (world.approved("rollback", run, "--step", "first").code, world.effects[3:]) == (12, [])
    assert (world.approved("rollback", run).code, world.app) == (0, APP)


def test_a_second_step_option_is_refused_and_not_dropped(world):
    world.save(TWO_STEPS)
    refused = world.approved("rollback", world.apply().json["run"], "--step", "first", "--step", "second")
    assert (refused.code, world.effects) == (2, ["first", "second"])
