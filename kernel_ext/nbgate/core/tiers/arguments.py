"""A command's words, sorted into flags and operands."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase


@dataclass
class Arguments:
    """A command's words, sorted into flags and operands."""

    flags: list[tuple[str, str | None]] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    rest: list[str] = field(default_factory=list)  # The words from the stopping operand on, untouched.

    def has(self, *patterns: str) -> bool:
        """Return whether any of these flags is given.

        `--flag` matches the flag unless it is switched off, and `--flag=glob` matches by its value.
        """
        for pattern in patterns:
            wanted, valued, glob = pattern.partition("=")
            for name, value in self.flags:
                if name == wanted and (
                    fnmatchcase((value or "").lower(), glob.lower()) if valued else value not in ("false", "False")
                ):
                    return True
        return False

    def values(self, *names: str) -> list[str]:
        """Return the values given to any of these flags, in order."""
        return [value for name, value in self.flags if name in names and value is not None]


def split(words: Sequence[str], valued: Collection[str], *, bundles: bool = True, stop: int | None = None) -> Arguments:
    """Sort the words into flags and operands.

    `valued` flags take a value (`-p?` only an attached one). With `--*` among them, any flag after the second
    operand may take one. `bundles` reads `-rf` as two flags. The reading ends after `stop` operands.
    """
    found = Arguments()
    index, ended = 0, False
    while index < len(words):
        word = words[index]
        index += 1
        if ended or word == "-" or not word.startswith("-"):
            if len(found.operands) == stop:
                found.rest = list(words[index - 1 :])
                break
            found.operands.append(word)
            continue
        if word == "--":
            ended = True
            continue
        name, equals, attached = word.partition("=")
        value = attached if equals else None
        if bundles and not word.startswith("--") and name not in valued:
            for position in range(1, len(word)):
                name, tail = "-" + word[position], word[position + 1 :]
                if name in valued or f"{name}?" in valued or not tail or tail.startswith("="):
                    value = tail.removeprefix("=") if tail else None
                    break
                found.flags.append((name, None))
        trailing = "--*" in valued and len(found.operands) > 1 and not "".join(words[index : index + 1]).startswith("-")
        if value is None and (name in valued or trailing) and index < len(words):
            value = words[index]
            index += 1
        found.flags.append((name, value))
    return found


def verb_length(pattern: Sequence[str], operands: Sequence[str]) -> int | None:
    """Return how many leading operands the pattern covers, or None if it does not match.

    `**` skips up to six words, `**!a|b` does not skip the words `a` and `b`, and `$` is the end.
    """
    if not pattern:
        return 0
    if not operands:
        return 0 if "$" in pattern[0].split("|") else None
    if pattern[0] == "$":
        return None
    if pattern[0].partition("!")[0] == "**":
        barriers = pattern[0][3:].split("|")
        for skipped in range(min(len(operands), 7)):
            if (length := verb_length(pattern[1:], operands[skipped:])) is not None:
                return skipped + length
            if operands[skipped] and operands[skipped] in barriers:
                break
        return None
    if not any(_matches_glob(operands[0], choice) for choice in pattern[0].split("|")):
        return None
    length = verb_length(pattern[1:], operands[1:])
    return None if length is None else length + 1


def _matches_glob(word: str, glob: str) -> bool:
    if glob.endswith("*") and "*" not in glob[:-1] and "[" not in glob and "?" not in glob:
        return word.startswith(glob[:-1])  # The common case, without compiling a pattern.
    return fnmatchcase(word, glob) if any(sign in glob for sign in "*?[") else word == glob
