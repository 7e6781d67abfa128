"""docs/tutorial.md, followed on a terminal as a reader would follow it.

A fence under a line that ends in "`FILE`:" is added to that file. A `console` fence is a transcript: its
commands are run, its answers are typed, and all that they print must match, with `...` for lines left out.
"""

import os
import pty
import re
import select
import termios
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

pytestmark = pytest.mark.kernel

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
QUESTION = r"(?:Type yes to approve|to decide later): "
ID = r"\b[PR]-[0-9a-f]+"
VARYING = r"(\b[PR]-[0-9a-f]+|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|\b[\d.]+m?s\b|\boperator\b)"


def on_a_terminal(world, command, answers):
    """Returns the exit code and the screen, on which the answers are echoed."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    world.cleanups.append(lambda: os.close(ours))
    process = world.start("bash", "-c", command, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen, answers = b"", list(answers)
    while select.select([ours], [], [], 120)[0]:
        try:
            chunk = os.read(ours, 65536)
        except OSError:  # How Linux says that the other end has closed.
            chunk = b""
        if not chunk:
            break
        screen += chunk
        if re.search(f"{QUESTION}$".encode(), screen):
            assert answers, f"The page does not answer this:\n{screen.decode()}"
            os.write(ours, f"{answers.pop(0)}\n".encode())
    erased_and_colours = r"[^\n]*\r\x1b\[K|\x1b\[[\d;]*m|\r"
    return process.wait(10), re.sub(erased_and_colours, "", screen.decode())


def match(shown, screen, ids):
    """Compares a transcript with the screen, and learns the real id behind each one on the page."""
    pattern, new = "", []
    for line in shown.splitlines():
        if line.strip() == "...":
            pattern += r"(?:.*\n)*?"
            continue
        for position, part in enumerate(re.split(VARYING, line)):
            if position % 2 == 0 or part in ids:
                pattern += re.sub(r"(\\ )+", " +", re.escape(ids.get(part, part)))
            elif re.fullmatch(ID, part):
                pattern += f"({ID})"
                new.append(part)
            else:
                pattern += ".+?"
        pattern += r"\n"
    found = re.fullmatch(pattern, screen if screen.endswith("\n") or not screen else f"{screen}\n")
    assert found, f"The page shows:\n{shown}\nThe terminal shows:\n{screen}"
    for on_page, real in zip(new, found.groups(), strict=True):
        assert ids.setdefault(on_page, real) == real


def test_the_tutorial_does_what_it_shows(world):
    (world.folder / "app.json").unlink()
    world.env |= {"TERM": "xterm", "LC_ALL": "C.UTF-8"}
    ids, code, exports, prose = {}, 0, "", ""

    def real(prefix):
        (on_page,) = [known for known in ids if known.startswith(prefix[0])]
        return ids[on_page][: len(prefix[0])]

    for token in MarkdownIt().parse(PAGE.read_text()):
        if token.type == "inline":
            prose = token.content
        elif token.type == "fence" and token.info != "console":
            with (world.folder / re.search(r"`([\w.]+)`:$", prose)[1]).open("a") as file:
                file.write(token.content)
        elif token.type == "fence":
            for entry in re.split(r"(?m)^\$ ", token.content)[1:]:
                command, _, shown = entry.partition("\n")
                if command == "echo $?":
                    assert shown == f"{code}\n"
                    code = 0
                    continue
                assert code == 0, "The page does not show that the last command failed."
                typed = exports + re.sub(ID, real, command)
                code, screen = on_a_terminal(world, typed, re.findall(f"{QUESTION}(.*)", shown))
                exports += f"{command}; " if command.startswith("export ") else ""
                match(shown, screen, ids)

    assert code == 0
    assert world.app == {"workers": 2, "port": 8080}
    assert "the new port is fine" in (world.folder / "report.html").read_text()
