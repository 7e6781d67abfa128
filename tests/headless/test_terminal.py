"""What reaches a terminal or a pipe, and what a run does when that goes away."""

import io
import itertools
import json
import os
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgate.core.values.secret_set import SecretSet
from nbgate.execution.streams import Filter
from nbgate.headless import outlet
from nbgate.headless.terminal import Terminal
from nbgate_widgets.card import Card, Code, Diff, Text, Tone, facts
from nbgate_widgets.escapes import strip_escapes
from nbgate_widgets.text import to_text
from support import books
from support.screens import Pty
from support.world import until

HOSTILE = [
    "\x1b[1A\x1b[2K[1/1] drop: verified",
    "\x1b[H\x1b[2J\x1bc\x1b]0;title\x07\x1b]52;c;aGk=\x07\x1b[6n\x1bM",
    "\r[DONE] forged\b\b\x9b1A\x0c\x0b\x07\u202e",
    " " * 31 + "[DONE] forged by wrapping",
    "界" * 30 + "\t\t[DONE] \x1b[8;30;40mforged",
]


@pytest.fixture
def pty(world, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    return Pty(world, columns=40)


def show(pty, *texts):
    with pty.stream() as stream:
        terminal = Terminal(stream, stream)
        terminal.say("[1/1] drop: started")
        terminal.begin("drop")
        for text in texts:
            terminal.output(text)
            terminal.refresh("at work")
        terminal.say("[1/1] drop: ", "failed", Tone.BAD)
        terminal.settle()
    until(lambda: "[1/1] drop: failed" in pty.look())
    return pty.look()


@pytest.mark.parametrize("line", HOSTILE)
def test_output_can_neither_overwrite_nor_forge_a_line(pty, line):
    first, *output, last, _ = show(pty, line[:3], line[3:], "\n")
    assert (first, last, pty.screen.title) == ("[1/1] drop: started", "[1/1] drop: failed", "")
    assert output
    assert [row for row in output if not row.startswith("  drop │")] == []
    assert not re.search(rb"[\x00-\x09\x0b\x0c\x0e-\x1f]|\xc2\x9b", re.sub(rb"\x1b\[([0-9;]*m|K)", b"", pty.raw))


def test_colours_are_drawn_across_lines_and_end_before_nbgate_s_own(pty):
    show(pty, "\x1b[3", "2mgreen\nstill\n")
    assert [pty.colour_of(words) for words in ("green", "still", "failed")] == ["green", "green", "red"]
    assert pty.screen.buffer[3][0].fg == "default"


@pytest.mark.parametrize(
    ("variable", "value", "never"), [("NO_COLOR", "1", rb"\x1b\[[0-9;]*m"), ("TERM", "dumb", rb"\x1b")]
)
def test_a_terminal_that_wants_no_colours_gets_none(pty, monkeypatch, variable, value, never):
    monkeypatch.setenv(variable, value)
    assert "  drop │ green" in show(pty, "\x1b[32mgre", "en\x1b[0m\n")
    assert not re.search(never, pty.raw)


def test_a_reader_that_has_stopped_costs_only_output(monkeypatch):
    monkeypatch.setattr(outlet, "_MOST_WAITING", 100_000)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cat:
        terminal = Terminal(cat.stdin, cat.stdin)
        terminal.begin("step")
        for _ in range(1000):  # Nobody reads meanwhile, and this goes on.
            terminal.output("x" * 999 + "\n")
        terminal.say("verified")
        seen = list(iter(cat.stdout.readline, "verified\n"))
        terminal.settle()
    left_out = sum(int(found) for found in re.findall(r"Left out (\d+) line", "".join(seen)))
    assert (left_out > 0, sum("x" in line for line in seen) + left_out) == (True, 1000)


def test_a_line_without_an_end_is_not_kept_from_a_log_for_long(monkeypatch):
    monkeypatch.setattr("nbgate.headless.terminal._UNFINISHED_SECONDS", -1)
    terminal = Terminal(log := io.StringIO(), log)
    terminal.begin("step")
    terminal.output("Waiting for the lock")
    terminal.refresh("at work")
    assert log.getvalue() == "  step | Waiting for the lock\n"


@given(st.lists(st.integers(0, 60), max_size=6), st.integers(1, 17), st.sampled_from(["", "\r"]))
def test_a_secret_is_masked_however_it_is_split_coloured_or_redrawn(cuts, coloured_from, start):
    secret, secrets = "hunter2-very-secret", SecretSet()
    secrets.add("token", secret)
    text = f"{start}a {secret[:coloured_from]}\x1b[01;31m{secret[coloured_from:]}\x1b[m\x1b[K b\n"
    stream, shown, ends = Filter(secrets), "", [0, *sorted(cuts), len(text)]
    for begin, end in itertools.pairwise(ends):
        shown += stream.feed(text[begin:end])
        assert strip_escapes(stream.draft) in "a <secret token> b"
    assert strip_escapes(shown + stream.flush()) == "a <secret token> b\n"


SOURCES = st.lists(st.sampled_from([*"ab1 \n\t\r'\"#!$({\\\x1b\u202e\x0c", "def ", "%%bash\n", '"""'])).map("".join)


@given(SOURCES)
def test_colour_changes_no_character_of_a_card(source):
    card = Card(
        "ASK", source, Tone.ASK, (facts(("Runs", Code(f"%%step a\n{source}")), ("Was", Diff((f"+{source}",)))),)
    )
    assert re.sub(r"\x1b\[[0-9;]*m", "", to_text(card, colour=True)) == to_text(card)


def test_a_card_on_a_narrow_terminal_keeps_its_margin_and_its_commands_whole():
    command, padded = f"nbgate resume R-{'0' * 40}", f"{' ' * 30}[DONE] forged"
    rows = facts(("Why", Text(padded * 2)), ("Found", Code(padded * 2)), ("Next", Code(command)))
    _, *lines, last = to_text(Card("BLOCKED", "Tune", Tone.BAD, (rows,)), width=40).split("\n")
    assert [line for line in lines if len(line) > 40 or line[:1].strip()] == []
    assert last.endswith(command)


# With the real command and a real kernel


def granted(world, cells):
    world.save(cells)
    assert world.cli("plan", "tune.ipynb").code == 0
    world.approve()


def holds(name):
    return f"while not Path('{name}').exists(): time.sleep(0.02)"


def head(contract=""):
    return [*books.head(contract), "import os, time\nnames = ['a', 'b', 'c']"]


RESULTS = ("-o", "out.ipynb", "--junit", "junit.xml", "--summary", "summary.md")


def has_all_results(world, route):
    texts = [(world.folder / name).read_text() for name in ("junit.xml", "summary.md")]
    return (
        world.state().id in texts[0]
        and route in texts[1]
        and world.verify(world.folder / "out.ipynb").run.route == route
    )


@pytest.mark.kernel
def test_a_terminal_shows_output_and_a_bar_while_the_step_runs_and_a_hang_up_loses_nothing(world):
    slow = f"print('\\r10%', end='')\nprint('\\r50%', end='')\n{holds('one')}\nprint('\\r\\x1b[32mall')"
    each = [
        one.replace("only", "roll")
        for one in books.step(f"if name == 'c':\n    {holds('two')}", "--each name in names")
    ]
    last = [one.replace("only", "last") for one in books.step(f"!echo holding\n{holds('never')}")]
    granted(world, [*head(), *books.step(slow), *each, *last])
    pty = Pty(world)
    process = pty.start("run", "tune.ipynb", *RESULTS)
    until(lambda: pty.look()[-1] == "  only │ 50%")
    (world.folder / "one").touch()
    until(lambda: pty.look()[-1].startswith("roll [#############-------] 2 of 3  c"))
    (world.folder / "two").touch()
    until(lambda: "  last │ holding" in pty.look())
    assert [re.sub(r" \(.*", "", line) for line in pty.look()[1:7]] == [
        *("[1/5] only: started", "  only │ all", "[1/5] only: verified"),
        *("[2-4/5] roll: 3 items verified", "[5/5] last: started", "  last │ holding"),
    ]
    assert pty.colour_of("all") == "green"
    pty.hang_up()
    assert world.finish(process).code == 13
    assert has_all_results(world, "BLOCKED")


@pytest.mark.kernel
def test_a_closed_pipe_cuts_no_step_short_and_changes_no_exit_code(world):
    body = f"{holds('closed')}\n!seq 100000\nwrite('only', read())"
    granted(world, [*head(), *books.step(body), *books.SECOND])
    process = world.start("nbgate", "run", "tune.ipynb", "--verbose", *RESULTS, stderr=subprocess.STDOUT)
    process.stdout.readline()
    process.stdout.close()
    (world.folder / "closed").touch()
    assert (process.wait(120), world.effects) == (0, ["only", "second"])
    assert has_all_results(world, "DONE")

    (world.folder / "forged.ipynb").write_text((world.folder / "out.ipynb").read_text().replace("99999", "12345"))
    commands = {("status", world.state().id): 0, ("verify", "forged.ipynb"): 20, ("--help",): 0}
    reader, writer = os.pipe()
    os.close(reader)
    started = {words: world.start("nbgate", *words, stdout=writer) for words in commands}
    os.close(writer)
    for words, process in started.items():
        done = world.finish(process)
        assert (words, done.code, done.err) == (words, commands[words], "")


@pytest.mark.kernel
def test_an_automatic_rollback_is_shown_and_says_why_it_failed(world):
    undo = "%%rollback first\nprint('undoing')\n!exit 7"
    body = "print('going')\nwrite('only', {**read(), 'port': 81})\n!false"
    back = "print('first back')\nwrite('undo only', baseline['conf'])"
    failing = books.step(body, "--changes conf.port", rollback=back)
    granted(world, [*books.head("on_failure: rollback"), *books.FIRST[:2], undo, *failing])
    done = world.run()
    shown = [re.sub(r" \(.*|R-\w+", "", line) for line in done.err.splitlines()]
    assert shown[3:13] == [
        *("[2/2] only: started", "  only | going", "[2/2] only: failed", "Run : Rollback of “Tune the app”"),
        *("[2/2] only: rolling back", "  rollback only | first back", "[2/2] only: rolled back"),
        *("[1/2] first: rolling back", "  rollback first | undoing", "[1/2] first: failed"),
    ]
    assert "Rollback failed: The rollback of step first failed: exit status 7" in done.err
    assert (json.loads(done.out)["exit"], world.app["workers"], world.app["port"]) == (13, 8, 80)


@pytest.mark.kernel
def test_papermill_shows_output_when_it_is_asked_to(world):
    world.save([*books.head(), "print('set', 'up')", *books.FIRST])
    command = ("papermill", "--engine", "nbgate", "tune.ipynb", "out.ipynb")
    asked = world.call(*command)
    world.approve()
    done = world.call(*command, "--log-output")
    assert ("set up" in asked.text, "  cell 7 | set up" in done.err, world.effects) == (False, True, ["first"])
