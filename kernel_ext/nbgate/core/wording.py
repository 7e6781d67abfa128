"""What to do next, kept as data until it is shown.

A refusal or a stopped run names its ways on. Each is a `NextCommand`, or a sentence of advice where no
command helps. A `Wording` makes them into text that works where the person is.
"""

import contextlib
import itertools
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace


class NextCommand(Struct, frozen=True, omit_defaults=True):
    """One `nbgate` command, such as `NextCommand("resume", ("R-1f", "--amend"))`. Journals store it."""

    verb: str
    arguments: tuple[str, ...] = ()
    note: str = ""  # When to run it, such as "once the ledger is back".
    folder: str = ""  # Where its cells must run, for a command that would run them in the current folder.

    def with_arguments(self, *more: str) -> "NextCommand":
        return replace(self, arguments=(*self.arguments, *more))


WayOn = NextCommand | str


@dataclass(frozen=True)
class Wording:
    """Words commands for a terminal.

    `folder` is where the reader stands: "" if that may be anywhere, and None to say nothing of folders.
    `config` is the policy file, if a command that is given there would not find it.
    """

    folder: str | None = None
    config: str = ""

    def text(self, way: WayOn) -> str:
        if isinstance(way, str):
            return way
        command = self.command(way)
        return f"{command}, {way.note}" if way.note else command

    def command(self, command: NextCommand) -> str:
        words = ["nbgate", command.verb, *command.arguments]
        if self.folder is not None and command.folder not in ("", self.folder):
            words += ["--cwd", command.folder]
        if self.config:
            words += ["--config", self.config]
        return shlex.join(words)

    def texts(self, ways: Iterable[WayOn]) -> list[str]:
        return [self.text(way) for way in ways]

    def with_next(self, message: str, ways: Iterable[WayOn]) -> str:
        """Return the message, followed by a `Next:` line for each way on."""
        return "\n".join([message, *(f"Next: {text}" for text in self.texts(ways))])

    def for_a_terminal(self) -> "Wording":
        return Wording(self.folder, self.config)

    def for_a_notebook(self, own_chain: str = "") -> "NotebookWording":
        return NotebookWording(self.folder, self.config, own_chain)

    def for_anyone(self, command: NextCommand, own_chain: str) -> str:
        """Word a command in a text that is stored, and read in terminals and notebooks alike. It ends a paragraph."""
        here = self.for_a_notebook(own_chain).text(command)
        return f"{self.for_a_terminal().text(command)}\nIn a notebook: {here}"


# For text that is stored or sent to other people, whose folders are unknown.
PLAIN = Wording()
IN_A_TERMINAL = "in a terminal (File > New > Terminal)"
_CONTEXT = ("--ticket", "--emergency", "--key")
# The options that each magic shares with its command.
_MAGICS = {
    "status": (),
    "pause": (),
    "resume": ("--amend", "--redo", *_CONTEXT),
    "rollback": ("--amend", "--step", *_CONTEXT),
    **dict.fromkeys(("attest", "signoff", "close", "revoke"), ("--reason", "--key")),
}
_FLAGS = ("--amend", "--ask-again", "--yes")  # Any other option has a value.
_NEEDLESS = ("--ask-again", "--wait")  # A notebook always asks again, and waits.


@dataclass(frozen=True)
class NotebookWording(Wording):
    """Words commands for a person in a notebook: as what to click or type there, or else as the way to a terminal."""

    own_chain: str = ""  # The first run of the chain that this notebook is at work on.
    can_run_all: bool = True  # Whether the command is about this notebook, with its parameters.

    def text(self, way: WayOn) -> str:
        return super().text(_parsed(way) if isinstance(way, str) else way)

    def command(self, command: NextCommand) -> str:
        return self._here(command) or f"{IN_A_TERMINAL}: {super().command(command)}"

    def _here(self, command: NextCommand) -> str:
        """Return what does the same as the command without leaving the notebook, or ""."""
        words, options = _split(command.arguments)
        match command.verb:
            case "approve" | "reject" if words:
                return f"{command.verb} request {words[0]} in %nbgate inbox, or on its card"
            case "pending":
                return "%nbgate inbox"
            case "run" if self.can_run_all:
                return _run_all(options)
            case "plan" if self.can_run_all:
                ask_now = f"to be approved before then, {IN_A_TERMINAL}: {super().command(command)}"
                return f"{_run_all(options)}, once changes are allowed; {ask_now}"
            case "unfreeze":
                lift = f"lift it {IN_A_TERMINAL}: {super().command(command)}"
                return f"wait for the freeze to end, or {lift}"
        if not (words and command.verb in _MAGICS and all(one[0] in _MAGICS[command.verb] for one in options)):
            return ""
        # These two act on this notebook's own cells.
        is_elsewhere = command.verb in ("resume", "pause") and words[0] != self.own_chain
        named = [] if command.verb == "pause" else words
        magic = shlex.join(["%nbgate", command.verb, *named, *itertools.chain(*options)])
        if is_elsewhere:
            return f"{magic} in that run's own notebook; or {IN_A_TERMINAL}: {super().command(command)}"
        return f"another person runs {magic}" if command.verb == "signoff" else magic


def _split(arguments: Iterable[str]) -> tuple[list[str], list[tuple[str, ...]]]:
    """Return a command's plain words, and each of its options that matters in a notebook, with its values."""
    words, options, rest = [], [], iter(arguments)
    for word in rest:
        if not word.startswith("-"):
            words.append(word)
        else:
            values = 2 if word in ("-p", "-r") else int(word not in _FLAGS)
            options.append((word, *itertools.islice(rest, values)))
    return words, [option for option in options if option[0] not in _NEEDLESS]


def _run_all(options: Iterable[tuple[str, ...]]) -> str:
    context = [word for option in options if option[0] in _CONTEXT for word in option]
    return f"{shlex.join(['%nbgate', 'new', *context])} in a new cell, then Run All" if context else "Run All"


def _parsed(advice: str) -> WayOn:
    """Return the command that a text spells, as in another process's answer or an early record, or else the text."""
    for command, _, note in (advice.partition(", "), (advice, "", "")):
        with contextlib.suppress(ValueError):  # The comma may be inside a quote.
            match shlex.split(command):
                case ["nbgate", verb, *arguments, "--config", _] | ["nbgate", verb, *arguments]:
                    return NextCommand(verb, tuple(arguments), note)
    return advice
