"""The result of classifying a command: its `Effect` and `Tier`, and helpers for the paths that an effect names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

UNKNOWN_WORD = "__unknown__"  # Stands for text that is not known until the code runs.
TEMPORARY = "/__temporary__"  # Stands for what `mktemp` or `tempfile` returned.
_STREAM = re.compile(r"-|/dev/(null|stdout|stderr|stdin|tty|fd/\d+)")


class Tier(IntEnum):
    """The kinds of effect, ordered from harmless to denied."""

    T0 = 0  # Reads.
    T1 = 1  # Validates locally.
    T2 = 2  # A dry run.
    UNKNOWN = 3
    T3 = 4  # Changes.
    DENIED = 5


@dataclass(frozen=True)
class Effect:
    """What one command or call would do: its tier, the reason for it, and the files that it touches."""

    tier: Tier
    text: str = ""
    why: str = ""
    program: str = ""
    rule: str = ""  # The denied rule's name.
    git: str = ""  # The verb of a Git mutation on this machine.
    writes: tuple[str, ...] = ()
    only_writes: bool = False  # Whether `writes` is the only reason for T3.
    scripts: tuple[str, ...] = ()  # Local files that it runs or reads as instructions.
    imports: tuple[str, ...] = ()  # What a Python that it starts is told to import, each as `folder/name`.
    remote: bool = False
    local: bool = False  # Whether its change stays in this machine's files and user processes.
    twin: bool = False  # Whether `rule` denies this spelling only where `Rules.denies_twins` holds.

    def elsewhere(self) -> "Effect":
        """Return this effect for a command that runs on another machine, where it touches no local file."""
        return replace(self, remote=True, local=False, only_writes=False, writes=(), scripts=(), imports=(), git="")

    def under(self, folder: str) -> "Effect":
        """Return this effect with its relative paths placed under `folder`."""
        writes, scripts, imports = (
            tuple(joined(folder, path) for path in paths) for paths in (self.writes, self.scripts, self.imports)
        )
        return replace(self, writes=writes, scripts=scripts, imports=imports)

    def without_arguments(self) -> "Effect":
        """Return this effect with only the program and the words that its reason names. Others may be secrets."""
        first, *rest = self.text.split() or [""]
        named = {self.program, *self.why.split()}
        shown = " ".join([first, *(word if word in named else "…" for word in rest)])
        return replace(self, text=re.sub(r"…( …)+", "…", shown))

    def writing(self, paths: Iterable[str]) -> "Effect":
        """Return this effect for a command that also writes `paths`. Writing a real file makes it at least T3."""
        real = tuple(path for path in paths if path and not is_free(path))
        if not real:
            return self
        writes = tuple(dict.fromkeys(self.writes + real))
        if self.tier >= Tier.T3:
            return replace(self, writes=writes)
        known = self.tier < Tier.UNKNOWN
        why = f"{self.program or 'it'} writes {', '.join(writes).replace(UNKNOWN_WORD, '...')}"
        return replace(self, tier=Tier.T3, why=why, writes=writes, only_writes=known, local=known)


def is_free(path: str) -> bool:
    """Return whether writing the path changes nothing that matters: it is a stream or a temporary file."""
    return bool(_STREAM.fullmatch(path)) or (path.startswith(TEMPORARY) and ".." not in path.split("/"))


def joined(folder: str, path: str) -> str:
    """Return the path as seen from outside `folder`. An absolute path, one under `~`, and `-` stay as they are."""
    if not folder or not path or path == "-" or path.startswith(("/", "~")):
        return path
    return folder if path == "." else f"{folder.rstrip('/')}/{path.removeprefix('./')}"


def normalised(path: str) -> str:
    """Return the path with `.` and `..` resolved by its text alone. A `..` after an unknown part stays."""
    parts: list[str] = []
    for part in path.split("/"):
        if part == ".." and parts and parts[-1] != ".." and UNKNOWN_WORD not in parts[-1]:
            parts.pop()
        elif part not in ("", "."):
            parts.append(part)
    relative = "/".join(parts)
    return f"/{relative}" if path.startswith("/") else relative
