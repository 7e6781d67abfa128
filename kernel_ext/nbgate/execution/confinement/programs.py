"""The lists of programs.toml, and what they say about one command line."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path

from nbgate.core.tiers import Effect, Tier

_WORD = re.compile(r"[\w.+-]+")
_OTHER_PROCESS = re.compile(r"/proc/(?!self/)\S*/(fd|fdinfo|exe|cwd|root|environ|maps|smaps\w*|io|ns)\b")
_SIGNAL_ZERO = re.compile(rb"\bkill +(-|-s +|-n +)0\b|\bkill\([^()]*, *0\)")
_SCRIPT_BYTES = 256 * 1024


@dataclass(frozen=True)
class Programs:
    """The content of programs.toml, which says what each list is for."""

    run_code: frozenset[str]
    privileged: frozenset[str]
    outside: frozenset[str]
    judged: frozenset[str]
    databases: frozenset[str]
    only_with: Mapping[str, str]
    own_business: frozenset[str]
    read_input: frozenset[str]
    caches: tuple[str, ...]
    writable: tuple[str, ...]
    made_for: Mapping[str, str]
    moved: Mapping[str, str]


@cache
def known() -> Programs:
    """Load programs.toml."""
    data = tomllib.loads((files(__package__) / "programs.toml").read_text("utf-8"))
    outside, judged = (frozenset(" ".join(data[table].values()).split()) for table in ("outside", "judged"))
    return Programs(
        run_code=frozenset(data["run_code"].split()),
        privileged=frozenset(data["outside"]["privileged"].split()),
        outside=outside,
        judged=judged.union(outside).difference(data["outside"]["words"].split()),
        databases=frozenset(data["judged"]["databases"].split()),
        only_with=data["shims"]["only_with"],
        own_business=frozenset(data["shims"]["own_business"].split()),
        read_input=frozenset(data["shims"]["read_input"].split()),
        caches=tuple(data["writable"]["caches"].split()),
        writable=tuple(f"{data['writable']['devices']} {data['writable']['side_files']}".split()),
        made_for=data["made_for"],
        moved=data["moved"],
    )


@dataclass(frozen=True)
class Command:
    """A shell line, or a program with its arguments, that the guard has let through."""

    text: str
    effects: Sequence[Effect]

    @cached_property
    def words(self) -> frozenset[str]:
        """Its words, which include wrappers such as `sudo`. An effect names only the program that is wrapped."""
        return frozenset(_WORD.findall(self.text))

    @cached_property
    def is_open(self) -> bool:
        """Whether it may run code on this machine that the rules have not read."""
        code = known().run_code
        for effect in self.effects:
            unknown = effect.tier is Tier.UNKNOWN
            if effect.remote:
                if unknown and code & self.words:  # `chroot` and `ansible localhost` only look remote.
                    return True
            elif unknown or effect.program in code or effect.program.rstrip("0123456789.") in code:
                return True
        return not self.effects

    @property
    def runs_outside(self) -> bool:
        """Whether the rules know all of it, and it cannot work under Landlock.

        Its writes are to free paths, or the guard would have refused it. Landlock could not allow all of those: to
        replace or remove one file takes the right to do so with the whole folder.
        """
        needs_it = known().outside & self.words or _OTHER_PROCESS.search(self.text)
        return not self.is_open and bool(needs_it or any(effect.writes for effect in self.effects))

    def asks_who_is_alive(self, folder: str) -> bool:
        """Tell whether it uses signal 0, to which Landlock would say that no other process is running.

        Bash needs no such allowance, since it is given a `kill` that looks in /proc.
        """
        texts = (
            [] if self.words.isdisjoint(("sh", "dash", "python", "python3")) else [self.text.encode(errors="replace")]
        )
        for script in {path for effect in self.effects for path in effect.scripts}:
            try:
                if (path := Path(folder, script).expanduser()).is_file():
                    with path.open("rb") as file:
                        texts.append(file.read(_SCRIPT_BYTES))
            except (OSError, RuntimeError):
                continue
        return any(_SIGNAL_ZERO.search(text) and not re.match(rb"#!.*\bbash\b", text) for text in texts)


UNREAD = Command("", ())  # Python code in another process.
