"""What a run prints: its cells' output among the progress lines, and the closing summary."""

import re

import pytest

from support import books
from support.books import FIRST, SECOND, THIRD
from support.team import Team


def lines(done):
    return [re.sub(r" \(.*\)$", "", line) for line in done.err.splitlines()]


def granted(world, cells):
    world.save(cells)
    planned = world.cli("plan", "tune.ipynb")
    world.approve()
    return planned


TALKATIVE = [
    *books.head(),
    "print('set up')",
    "%%observe look\n!echo seen\n6 * 7",
    "%%check ready\nprint('checked')\nassert read()",
    "%%preview only\nprint('\\x1b[32m+\\x1b[0m create')",
    *books.step(
        "print('half', end='')\n!echo ' a line'\nprint('no end', end='')",
        verify="print('proof')\nassert read()",
        rollback="print('back')",
    ),
]


def test_each_kind_of_cell_is_shown_in_its_turn(world):
    planned = granted(world, TALKATIVE)
    before = ["  cell 7 | set up", "  observe look | seen", "  observe look | 42", "  check ready | checked"]
    assert planned.out.splitlines()[:5] == [*before, "  preview only | + create"]
    done = world.run()
    assert lines(done)[1:11] == [
        *before,
        "  preview only | + create",
        "[1/1] only: started",
        "  only | half a line",
        "  only | no end",
        "  verify only | proof",
        "[1/1] only: verified",
    ]
    undone = lines(world.approved("rollback", done.json["run"]))
    assert undone[undone.index("[1/1] only: rolling back") + 1] == "  rollback only | back"


def test_output_goes_to_standard_output_and_quiet_leaves_it_in_the_record_alone(world):
    granted(world, TALKATIVE)
    done = world.cli("run", "tune.ipynb")
    assert ("only | half a line" in done.out, " | " in done.err) == (True, False)
    granted(world, TALKATIVE)
    quiet = world.cli("run", "tune.ipynb", "--quiet")
    assert (" | " in quiet.text, "[1/1] only: verified" in quiet.err) == (False, True)
    assert "half a line" in world.record().read_text()


def test_no_secret_is_shown(world):
    world.env["APP_TOKEN"] = "hunter2-very-secret"
    body = (
        "for char in token:\n    print(char, end='', flush=True)\n"
        "print('\\n' + token[:4] + '\\x1b[1;31m' + token[4:9] + '\\x1b[m\\x1b[K' + token[9:])\n"
        "token"
    )
    hidden = "%%snapshot key --secret\nprint('unknown' + '-so-far')\n'another-secret-value'"
    world.save([*books.head("secrets:\n  token: {env: APP_TOKEN}"), hidden, *books.step(body)])
    done = world.apply()
    shown = [line for line in lines(done) if " | " in line]
    assert shown == ["  only | <secret token>", "  only | <secret token>", "  only | '<secret token>'"]
    assert "hunt" not in world.record().read_text()


def test_a_pipe_gets_only_the_last_state_of_a_redrawn_line(world):
    body = "for i in range(5):\n    print(f'{i}%', end='\\r')\nprint()\nprint('kept', end='')\nprint('\\r')"
    world.save([*books.head(), *books.step(body)])
    assert [line for line in lines(world.apply()) if " | " in line] == ["  only | 4%", "  only | kept"]


def test_a_cell_that_runs_again_off_the_page_is_shown_once(world):
    world.save([*books.head()[:-1], "%%snapshot conf\nprint('reading')\nread()", *FIRST, *SECOND])
    assert [line for line in lines(world.apply()) if " | " in line] == ["  snapshot conf | reading"]


def test_a_flood_is_cut_and_its_end_is_shown(world):
    world.save(
        [*books.head(), *books.step("print('x' * 79 + '\\n', end='')\nprint(('y' * 79 + '\\n') * 50_000 + 'end')")]
    )
    done = world.apply()
    assert len(done.err) < 150_000
    shown = [line.removeprefix("  only | ") for line in lines(done) if line.startswith("  only | ")]
    [notice] = [line for line in shown if "left out" in line]
    left_out = int(re.sub(r"\D", "", notice))
    assert (shown[-1], sum(len(line) + 1 for line in shown if line != notice) + left_out) == ("end", 50_001 * 80 + 4)


def test_a_poll_says_how_long_it_waited_and_how_often_it_failed(world):
    verify = "%%verify only --within 1m --every 10ms\ntries.append(1)\nassert len(tries) > 3"
    step, _, undo = books.step("tries = []")
    world.save([*books.head(), step, verify, undo])
    done = world.apply()
    [result] = world.state().steps["only"].verified.values()
    words = re.search(r"only: verified \(.*; its verification (failed 3 times, and passed after .*)\)", done.err)[1]
    assert (result.attempts, words.endswith(f" {result.ms}ms") or result.ms >= 1000) == (4, True)
    assert f"The verification of only {words}." in done.err
    assert f"Verified by cell 8. It {words}." in world.cli("status", done.json["run"]).out


def test_the_summary_is_short_and_ends_with_the_next_commands(world):
    granted(world, [*books.head(), *FIRST, *books.step("print('the cause')\n1 / 0"), *SECOND])
    done = world.cli("run", "tune.ipynb", "--quiet")
    run, summary = world.state().id, " ".join(done.out.split())
    for words in ("[BLOCKED]", "Output: the cause", "Verified: first", "Not run: second", "keeps its locks"):
        assert words in summary
    assert done.out.splitlines()[-3:] == [
        f"Next: nbgate resume {run}",
        f"Next: nbgate rollback {run}",
        f"Next: nbgate close {run} --reason 'why it stays as it is'",
    ]
    assert len(done.out.splitlines()) < 20
    again = world.approved("resume", run, "--redo", "only")
    assert (again.err.count("the cause\n"), "  only |   Cell, line 2" in again.err) == (1, True)


def test_no_report_has_a_line_that_says_nothing(world):
    world.save([*books.head(), *books.step("write('only', {})", verify="assert read() == {}")])
    done = world.apply("-o", "out.ipynb")
    undone = world.approved("rollback", done.json["run"], "-o", "back.ipynb")
    report = world.cli("status", done.json["run"]).out
    assert not re.search("Git|N/A|not declared", done.err + undone.err + report)
    assert "Verified by cell 8. It was not run before the step." in report
    status_file = (world.folder / "back.DONE.md").read_text()
    assert ("Undone: only" in status_file, "Completed" in status_file + undone.err) == (True, False)


GATE = books.step("assert Path('go').exists()\nwrite('only', read())")
EACH = [
    "%%step roll --each name in names\nassert name != 'b' or Path('go').exists()\nwrite(name, read())",
    "%%verify roll\nassert read()",
    "%%rollback roll\npass",
]


@pytest.mark.parametrize("amend", [(), ("--amend",)])
@pytest.mark.parametrize(
    ("steps", "heads"),
    [
        ([*FIRST, *SECOND, *GATE, *THIRD], ["[3/4] only", "[4/4] third"]),
        ([*FIRST, *EACH, *SECOND], ["[3/5] roll[b]", "[4/5] roll[c]", "[5/5] second"]),
        ([*FIRST, *GATE, *EACH], ["[2/5] only", "[3/5] roll[a]", "[4/5] roll[b]", "[5/5] roll[c]"]),
    ],
)
def test_a_resume_counts_the_runbook_s_steps_and_items(world, steps, heads, amend):
    world.save(cells := [*books.head(), "names = ['a', 'b', 'c']", *steps])
    stopped = world.apply()
    assert f"{heads[0]}: failed" in lines(stopped)
    (world.folder / "go").touch()
    if amend:
        world.save(
            [f"{cell}  # Corrected." if "'go'" in cell and cell in (GATE[0], EACH[0]) else cell for cell in cells]
        )
    resumed = world.approved("resume", stopped.json["run"], *amend)
    assert [line.removesuffix(": verified") for line in lines(resumed) if line.endswith(": verified")] == heads


def test_approve_shows_a_tally_only_once_someone_has_approved(world):
    team = Team(world, "[[rule]]\napprovals = 2\n")
    world.save(books.ONE_STEP)
    request = team.ask().json["request"]
    first, second = (world.cli("approve", request, "--yes", *team.key(name)).out for name in ("first", "second"))
    assert ("Tally" in first, "it has 1 of 2" in first) == (False, True)
    assert re.search("Tally: +1 of 2", second)
    assert (team.ask().code, world.effects) == (0, ["first"])
