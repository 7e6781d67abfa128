"""`{expression}` in a `!` line, expanded so that the value stays data.

Each value is quoted for the place where it stands. Where a second parser will read the result, no
quoting is safe, and only plain words pass.
"""

import re
import shlex
from collections.abc import Callable

from nbgate.core.code.braces import Hole, parse
from nbgate.core.errors import Reason, Refused

_PLAIN = re.compile(r"[\w@%+=:,./-]+")
_KEYWORDS = {"if", "then", "else", "elif", "fi", "for", "while", "until", "do", "done", "case", "esac", "in"}
_KEYWORDS |= {"select", "function", "time", "coproc"}


class UnsafeValue(Refused):
    """A shell line that cannot be filled in safely. `problem` says what is wrong, without the outcome."""

    code = Reason.UNSAFE_VALUE

    def __init__(self, problem: str) -> None:
        super().__init__(f"The shell line did not run: {problem}")
        self.problem = problem


def expand(line: str, evaluate: Callable[[Hole], object], *, unknown: object = None) -> str:
    """Return the line with each hole replaced by its quoted value. Raises UnsafeValue.

    A hole for which `evaluate` returns the marker `unknown` stays as written.
    """
    pieces = []
    for part in parse(line):
        if isinstance(part, str):
            pieces.append(part)
            continue
        try:
            value = evaluate(part)
        except NameError as error:
            if not part.optional:
                raise UnsafeValue(f"{error}. Define it, or write {{{part.text}}} to give the braces to bash.") from None
            pieces.append(part.text)
            continue
        pieces.append(part.text if unknown is not None and value is unknown else quoted_value(part, value))
    return "".join(pieces)


def as_text(value: object) -> str:
    """Return the value as the text that a shell is given. Bytes are decoded without loss."""
    return value.decode("utf-8", "surrogateescape") if isinstance(value, bytes) else str(value)


def quoted_value(hole: Hole, value: object) -> str:
    """Return the value, formatted and quoted for the place where the hole stands. Raises UnsafeValue."""

    def refuse(why: str) -> UnsafeValue:
        return UnsafeValue(f"{hole.text} {why}")

    if hole.conversion in ("r", "s", "a"):
        value = {"r": repr, "s": str, "a": ascii}[hole.conversion](value)
    items = list(value) if isinstance(value, list | tuple) else [value]
    if isinstance(value, set | frozenset):
        items = sorted(value, key=str)
    for item in items:
        if item is None or callable(item) or isinstance(item, dict | list | tuple | set):
            raise refuse(f"holds {'None' if item is None else f'a {type(item).__name__}'}. Give it text.")
    try:
        words = [format(item, hole.spec) if hole.spec else as_text(item) for item in items]
    except (ValueError, TypeError, OverflowError) as error:
        raise refuse(f"cannot be formatted: {error}. Change the format, or convert the value.") from None
    if any("\0" in word for word in words):
        raise refuse("holds a NUL character, which no argument can carry.")
    if hole.conversion == "raw":
        return " ".join(words)
    if hole.reader and (unsafe := [word for word in words if not _PLAIN.fullmatch(word)]):
        raise refuse(
            f"is {unsafe[0]!r}, and {hole.reader} would read it as code. Pass it as an argument of its own, "
            f"or write {{{hole.expression}!raw}} if it is meant as code."
        )
    text = " ".join(words)
    if hole.quote == "'":
        return text.replace("'", "'\\''")
    if hole.quote == "$'":
        return re.sub(r"(['\\])", r"\\\1", text)
    if hole.quote == '"':
        escaped = re.sub(r'(["$`\\])', r"\\\1", text)
        return f'""{escaped}' if hole.glued else escaped  # The two quotes end a `$name` just before the value.
    if len(words) != 1 and not hole.alone:
        raise refuse("is a list in the middle of a word. Build the whole words in Python.")
    return " ".join(_quoted_word(word, hole) for word in words)


def _quoted_word(word: str, hole: Hole) -> str:
    """Quote a word that stands outside quotes. A plain word is quoted too where bash could take it for syntax."""
    quoted = shlex.quote(word)
    risky = hole.glued or word in _KEYWORDS or re.search(r"[=,]|\.\.", word)
    return f"'{word}'" if quoted == word and risky and not hole.reader else quoted
