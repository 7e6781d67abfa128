"""The lists of programs.toml, and what they say about one command line."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from pathlib import Path

from nbgate.core.runbook.permissions import Permissions
from nbgate.core.tiers import Effect, Rules, Tier

_WORD = re.compile(r"[\w.+-]+")
_PROC = re.compile(r"/proc\b")
_HIDDEN = r"""/proc/(?!self/|sys/|\$\$/)(?:\$\([^)]*\)|\S)*?/(fd/|(fdinfo|exe|cwd|root|environ|s?maps\w*|io|ns)\b)"""
# A redirection, a test or a `cd` is the shell's own doing, and no shim can stand in for it.
_SHELL_LOOKS = re.compile(
    rf"""^[^#\n]*?(?:<|\bcd |(?:\[|\btest) +(?:! +)?-[a-zA-Z] ) *["']?({_HIDDEN})""", re.MULTILINE
)
_SENDING_READERS = ("curl", "wget", "httpie", "gh", "sql", "input")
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
    raw: frozenset[str]
    only_files: frozenset[str]
    read_processes: frozenset[str]
    only_if: Mapping[str, str]
    commands: Sequence[Mapping[str, str]]
    caches: tuple[str, ...]
    writable: tuple[str, ...]
    made_for: Mapping[str, str]
    moved: Mapping[str, str]
    moved_only_for: Mapping[str, str]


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
        raw=frozenset(data["judged"]["raw"].split()),
        only_files=frozenset(data["shims"]["only_files"].split()),
        read_processes=frozenset(data["shims"]["read_processes"].split()),
        only_if=data["shims"]["only_if"],
        commands=data["command"],
        caches=tuple(data["writable"]["caches"].split()),
        writable=tuple(f"{data['writable']['devices']} {data['writable']['side_files']}".split()),
        made_for=data["made_for"],
        moved=data["moved"],
        moved_only_for=data["moved_only_for"],
    )


@lru_cache(maxsize=4)
def for_shims(rules: Rules) -> Rules:
    """Return the rules with those of programs.toml after the policy's."""
    return replace(rules, policy=rules.policy + Rules().extended(known().commands).policy)


@lru_cache(maxsize=4)
def with_shims(rules: Rules) -> frozenset[str]:
    """Return the programs for which a script finds a shim."""
    lists = known()
    changing = {
        name
        for name, own in rules.builtin.items()
        if any((rule.tier or Tier.T0) >= Tier.T3 or rule.reader in _SENDING_READERS for rule in own)
    }
    of_policy = {name for rule in rules.policy for name in rule.program if not rules.of(name) or rule.tier is Tier.T3}
    return lists.judged | lists.read_processes | of_policy | (changing - lists.only_files - lists.run_code)


def names_hidden(text: str) -> bool:
    """Tell whether the text names an entry of another process that Landlock hides."""
    return bool(re.search(_HIDDEN, text))


def cannot_see(path: str, permissions: Permissions) -> str:
    """Return the refusal of a confined program that would read such an entry."""
    return (
        f"A script in a read-only cell cannot read {path}: other processes are hidden where writes are blocked. "
        f"Read it with `cat`, `ls` or `readlink`, or in the cell itself. Or else: {permissions.ways_on()}"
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
        needs_it = known().outside & self.words or _PROC.search(self.text)
        return not self.is_open and bool(needs_it or any(effect.writes for effect in self.effects))

    def moves(self, variable: str) -> bool:
        """Tell whether the cache that this variable names goes under TMPDIR."""
        words = known().moved_only_for.get(variable)
        return not self.words.isdisjoint(words.split()) if words else self.is_open

    def asks_who_is_alive(self, folder: str) -> bool:
        """Tell whether it uses signal 0, to which Landlock would say that no other process is running.

        Bash needs no such allowance, since it is given a `kill` that looks in /proc.
        """
        texts = (
            [] if self.words.isdisjoint(("sh", "dash", "python", "python3")) else [self.text.encode(errors="replace")]
        )
        texts += self._scripts(folder)
        return any(_SIGNAL_ZERO.search(text) and not re.match(rb"#!.*\bbash\b", text) for text in texts)

    def hidden_from_its_shell(self, folder: str) -> str:
        """Return an entry of another process that its shell would open or test under Landlock, or ""."""
        if not self.is_open:
            return ""
        texts = [self.text, *(text.decode(errors="replace") for text in self._scripts(folder) if b"/proc/" in text)]
        found = next(filter(None, (_SHELL_LOOKS.search(text) for text in texts if "/proc/" in text)), None)
        return found[1] if found else ""

    def _scripts(self, folder: str) -> Iterator[bytes]:
        """Yield the start of each file that it runs."""
        for script in {path for effect in self.effects for path in effect.scripts}:
            try:
                if (path := Path(folder, script).expanduser()).is_file():
                    with path.open("rb") as file:
                        yield file.read(_SCRIPT_BYTES)
            except (OSError, RuntimeError):
                continue


UNREAD = Command("", ())  # Python code in another process.
