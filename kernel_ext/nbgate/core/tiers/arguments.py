"""A command's words, sorted into flags and operands."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache

from nbgate.core.tiers.effect import UNKNOWN_WORD

_OFF = ("false", "f", "0", "no", "off", "none")


@dataclass
class Arguments:
    """A command's words, sorted into flags and operands."""

    flags: list[tuple[str, str | None]] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    rest: list[str] = field(default_factory=list)  # The words from the stopping operand on, untouched.
    doubtful: set[int] = field(default_factory=set)  # Places in `flags` of letters that may be part of a value.
    abbreviated: bool = False  # Whether a long flag was given by its first letters.
    after_flag: dict[int, str] = field(default_factory=dict)  # Places in `operands`, and the bare flag before each.
    maybe_values: set[int] = field(default_factory=set)  # Places in `operands` of what may be an unknown flag's value.

    def has(self, *patterns: str) -> bool:
        """Return whether any of these flags is given anywhere. This is the test for a flag that makes a change.

        `--flag` matches the flag unless it is switched off, and `--flag=glob` matches by its value.
        """
        for pattern in patterns:
            wanted, valued, glob = pattern.partition("=")
            for name, value in self.flags:
                if _matches_glob(name, wanted) and (
                    fnmatchcase((value or "").lower(), glob.lower()) if valued else value not in ("false", "False")
                ):
                    return True
        return False

    def surely_has(self, *patterns: str) -> bool:
        """Return whether one of these flags holds in the end. This is the test for a flag that makes a command safe.

        A later `--no-flag`, abbreviated or not, or another value takes it back. A letter that may be part of a value
        does not count.
        """
        holding: dict[str, bool] = {}
        parts = [pattern.partition("=") for pattern in patterns]
        for place, (name, value) in enumerate(self.flags):
            text = (value or "").lower()
            is_on = len(name) == 2 or (text not in _OFF and UNKNOWN_WORD not in text)  # A letter's value is data.
            verdicts = [
                fnmatchcase(text, glob.lower()) if valued else is_on
                for wanted, valued, glob in parts
                if _matches_glob(name, wanted)
            ]
            if verdicts and place not in self.doubtful:
                holding[name] = any(verdicts)
            elif name.startswith("--no-") and any(wanted.lstrip("-").startswith(name[5:]) for wanted, _, _ in parts):
                holding.clear()
        return any(holding.values())

    def has_only(self, *names: str) -> bool:
        """Return whether every flag that is given is one of these."""
        return all(any(_matches_glob(name, wanted) for wanted in names) for name, _ in self.flags)

    def values(self, *names: str) -> list[str]:
        """Return the values given to any of these flags, in order."""
        return [value for name, value in self.flags if name in names and value is not None]


def split(
    words: Sequence[str],
    valued: Collection[str],
    *,
    bundles: bool = True,
    stop: int | None = None,
    flags_end: int | None = None,
    long_flags: Collection[str] = (),
) -> Arguments:
    """Sort the words into flags and operands.

    `valued` flags take a value: `-p?` only an attached one, and `^-C` only before the first operand. Among them, `-*?`
    gives every letter an attached value, `--*` lets any flag after the second operand take a value, and `--**` lets
    any flag after the first operand take every word up to the next flag. `bundles` reads `-rf` as two flags. The
    reading ends after `stop` operands, and the flags after `flags_end` operands. `long_flags` may be abbreviated.
    """
    found = Arguments()
    index, ended = 0, False

    def takes_value(flag: str) -> bool:
        return flag in valued or (not found.operands and f"^{flag}" in valued)

    def takes_rest(letter: str) -> bool:
        return takes_value(f"-{letter}") or f"-{letter}?" in valued or "-*?" in valued

    while index < len(words):
        word = words[index]
        index += 1
        if ended or word == "-" or not word.startswith("-"):
            if len(found.operands) == stop:
                found.rest = list(words[index - 1 :])
                break
            found.operands.append(word)
            ended |= len(found.operands) == flags_end
            continue
        if word == "--":
            ended = True
            continue
        name, equals, attached = word.partition("=")
        value = attached if equals else None
        if word.startswith("--"):
            # Of `--init-command` and `--init-command-add`, a program may know only the first.
            meant = sorted(flag for flag in long_flags if flag.startswith(name))
            if meant and meant[0] != name and meant[-1].startswith(meant[0]):
                name, found.abbreviated = meant[0], True
        elif bundles and not takes_value(name):
            end = next((at for at in range(1, len(word)) if takes_rest(word[at])), 0)
            name, value = _unbundle(word, end or len(name) - 1 or 1, found)
        if value is None:
            count = 1 if takes_value(name) else _loose_values(name, words[index:], valued, len(found.operands))
            if taken := words[index : index + count]:
                value, index = " ".join(taken), index + len(taken)
        if value is None and index < len(words) and not words[index].startswith("-"):
            found.after_flag[len(found.operands)] = name
        found.flags.append((name, value))
    return found


def _loose_values(flag: str, following: Sequence[str], valued: Collection[str], operands: int) -> int:
    """Return how many of the following words belong to a flag that the rules do not name."""
    greedy = "--**" in valued and operands > 0
    if not (greedy or ("--*" in valued and operands > 1)) or f"{flag}?" in valued:
        return 0
    count = next((at for at, word in enumerate(following) if word.startswith("-")), len(following))
    return count if greedy else min(count, 1)


def _unbundle(word: str, last: int, found: Arguments) -> tuple[str, str | None]:
    """Add a bundle's flags up to the letter at `last`, and return that one with the value attached to it.

    A sign among the letters shows that one of them takes a value, though the rules do not say which.
    """
    sign = next((at for at in range(2, last + 1) if not word[at].isalnum() and word[at] not in "#:"), 0)
    if sign or word[1] == "_":
        last = max(sign - 1, 1) if word[1] != "_" else 1
        found.doubtful.update(range(len(found.flags) + 1, len(found.flags) + last))
    found.flags += [(f"-{letter}", None) for letter in word[1:last]]
    tail = word[last + 1 :]
    return f"-{word[last]}", tail.removeprefix("=") if tail else None


def verb_length(pattern: Sequence[str], operands: Sequence[str]) -> int | None:
    """Return how many leading operands the pattern covers, or None if it does not match.

    `**` skips up to six words, `**!a|b` does not skip the words `a` and `b`, `**=a|b` skips every `a` and `b` that
    comes next, and `$` is the end.
    """
    if not pattern:
        return 0
    if pattern[0].startswith("**="):
        others = (at for at, word in enumerate(operands) if not _matches_any(word, pattern[0][3:]))
        skipped = next(others, len(operands))
        length = verb_length(pattern[1:], operands[skipped:])
        return None if length is None else skipped + length
    if not operands:
        return 0 if "$" in pattern[0].split("|") else None
    if pattern[0] == "$":
        return None
    if pattern[0].partition("!")[0] == "**":
        for skipped in range(min(len(operands), 7)):
            if (length := verb_length(pattern[1:], operands[skipped:])) is not None:
                return skipped + length
            if operands[skipped] and _matches_any(operands[skipped], pattern[0][3:]):
                break
        return None
    if not _matches_any(operands[0], pattern[0]):
        return None
    length = verb_length(pattern[1:], operands[1:])
    return None if length is None else length + 1


def _matches_any(word: str, choices: str) -> bool:
    plain, globs = _sorted_choices(choices)
    return word in plain or any(_matches_glob(word, glob) for glob in globs)


@lru_cache(maxsize=1024)
def _sorted_choices(choices: str) -> tuple[frozenset[str], tuple[str, ...]]:
    """Return the plain words of `a|b*`, and its globs. A list may have hundreds of plain words."""
    words = choices.split("|")
    globs = tuple(word for word in words if "*" in word or "?" in word or "[" in word)
    return frozenset(words).difference(globs), globs


def _matches_glob(word: str, glob: str) -> bool:
    if "*" not in glob and "?" not in glob and "[" not in glob:
        return word == glob
    if glob.endswith("*") and "*" not in glob[:-1] and "[" not in glob and "?" not in glob:
        return word.startswith(glob[:-1])  # The common case, without compiling a pattern.
    return fnmatchcase(word, glob)
