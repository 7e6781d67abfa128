"""SQL text cut into statements, and each statement into tokens, by its dialect's rules for strings and comments."""

import re
from collections.abc import Iterator
from enum import Enum
from functools import cache
from itertools import pairwise


class Dialect(Enum):
    """Whose SQL a text is. `ANY` stands for a server that is not known."""

    ANY = ("SQL",)
    POSTGRESQL = ("psql",)
    MYSQL = ("mysql", "mariadb")
    SQLITE = ("sqlite3", "duckdb")
    CLICKHOUSE = ("clickhouse-client",)

    @classmethod
    def of(cls, program: str) -> "Dialect":
        """Return the dialect that a client speaks."""
        return next((dialect for dialect in cls if program in dialect.value), cls.ANY)


class Statement(list[str]):
    """One statement's tokens: words in lower case, signs, `'text` for a string and `"name` for a quoted name.

    `spelled` holds the same tokens in their own letter case.
    """

    def __init__(self, spelled: list[str]) -> None:
        super().__init__(map(str.lower, spelled))
        self.spelled = spelled

    def at(self, index: int) -> str:
        """Return the token at this place, or "" outside the statement."""
        return self[index] if 0 <= index < len(self) else ""

    def after(self, index: int, *optional: str) -> int:
        """Return the first place from `index` on that holds none of the optional words."""
        while self.at(index) in optional:
            index += 1
        return index

    def has_pair(self, first: str, second: str) -> bool:
        """Return whether these two tokens stand side by side."""
        return (first, second) in pairwise(self)

    def tail(self, index: int) -> "Statement":
        """Return the statement that starts at this place, without the parentheses that open it."""
        return Statement(self.spelled[self.after(index, "(") :])


_ESCAPED = r"'[^'\\]*(?:(?:\\.|'')[^'\\]*)*'"
_PLAIN = r"'[^']*(?:''[^']*)*'"
_DOLLARS = r"\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$"
_PSQL_COMMAND = r"\\\\|\\copy\b[^\n]*|\\(?:'[^'\n]*'|[^\n;\\])*"
_NESTING = re.compile(r"/\*|\*/")


@cache
def _pattern(dialect: Dialect) -> re.Pattern[str]:
    comment, string = r"--[^\n]*|/\*(?!M?!).*?(?:\*/|\Z)", rf"[eE]{_ESCAPED}|{_PLAIN}|{_DOLLARS}"
    name, client = r'"[^"]*"|`[^`]*`', _PSQL_COMMAND
    if dialect is Dialect.MYSQL:
        comment = r"(?:\#|--(?=\s))[^\n]*|/\*(?!M?!).*?(?:\*/|\Z)"
        string, name = _ESCAPED + "|" + _ESCAPED.replace("'", '"'), r"`[^`]*`"
        client = r"\\[Gg]|\\(?!N)[^\n;]*"
    elif dialect is Dialect.CLICKHOUSE:
        string = _ESCAPED
    elif dialect is Dialect.SQLITE:
        name += r"|\[[^\]'\n]*\]"
    elif dialect is Dialect.POSTGRESQL:
        comment = r"--[^\n]*|(?P<nested>/\*)"
    return re.compile(
        rf"(?P<comment>{comment}|/\*M?!\d*)|(?P<string>{string})|(?P<name>{name})|(?P<client>{client})"
        r"|(?P<token>%\(\w+\)s|(?:@@|[%:@$])?\w[\w$]*|[;=(),.])",
        re.DOTALL,
    )


def statements(text: str, dialect: Dialect) -> Iterator[Statement | str]:
    """Yield each statement in turn, and as a string each command of the client's own, such as `\\dt` or `.tables`."""
    pattern, position = _pattern(dialect), 0
    tokens: list[str] = []
    while match := pattern.search(text, position):
        kind, found, position = match.lastgroup, match[0], match.end()
        if kind == "comment":
            if dialect is Dialect.POSTGRESQL and match["nested"]:
                position = _end_of_nested_comment(text, position)
        elif kind == "string":
            tokens.append("'" + found.lstrip("eE")[1:-1])
        elif kind == "name":
            tokens.append('"' + found[1:-1])
        elif kind == "client" or found == ";":
            if tokens:
                yield Statement(tokens)
            if kind == "client":
                yield found
            tokens = []
        elif not tokens and (found == "." or (found.lower() == "source" and dialect is Dialect.MYSQL)):
            line = text[match.start() :].partition("\n")[0]
            if found != ".":
                line = line.partition(";")[0]
            position = match.start() + len(line)
            yield line
        elif tokens or found != "(":
            tokens.append(found)
    if tokens:
        yield Statement(tokens)


def _end_of_nested_comment(text: str, position: int) -> int:
    depth = 1
    for mark in _NESTING.finditer(text, position):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return len(text)
