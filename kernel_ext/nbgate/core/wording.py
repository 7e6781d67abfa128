"""What to do next, kept as data until it is shown.

A refusal or a stopped run names its ways on. Each is a `NextCommand`, or a sentence of advice where no
command helps. A `Wording` makes them into text that works where the person is.
"""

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


# For text that is stored or sent to other people, whose folders are unknown.
PLAIN = Wording()


@dataclass(frozen=True)
class NotebookWording(Wording):
    """Words commands for a person in a notebook: as a `%nbgate` cell, where there is one that does the same."""

    own_chain: str = ""  # The first run of the chain that this notebook is at work on.

    def command(self, command: NextCommand) -> str:
        run, *options = command.arguments or ("",)
        # `%nbgate resume` runs this notebook's cells, so it cannot carry on another runbook's run.
        has_magic = command.verb in ("status", "rollback") or (command.verb == "resume" and run == self.own_chain)
        if run and has_magic and _MAGIC_OPTIONS.issuperset(word for word in options if word.startswith("-")):
            return shlex.join(["%nbgate", command.verb, *command.arguments])
        return super().command(command)


_MAGIC_OPTIONS = frozenset(("--amend", "--redo", "--step", "--ticket", "--emergency", "--key"))
