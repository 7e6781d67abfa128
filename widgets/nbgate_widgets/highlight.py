"""The parts of a cell's source or a shell line, for a renderer to colour. Pygments is imported on first use."""

import itertools
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from typing import Any

from nbgate_widgets.card import Code

_LONGEST = 20_000


class Syntax(Enum):
    """What a piece of source is."""

    PLAIN = auto()
    MAGIC = auto()
    COMMENT = auto()
    KEYWORD = auto()
    STRING = auto()
    VALUE = auto()
    FUNCTION = auto()


# By the start of a Pygments token's name. The first entry that fits counts.
_TOKENS = (
    ("Token.Comment", Syntax.COMMENT),
    ("Token.Keyword", Syntax.KEYWORD),
    ("Token.Operator.Word", Syntax.KEYWORD),
    ("Token.Literal.String", Syntax.STRING),
    ("Token.Literal.Number", Syntax.VALUE),
    ("Token.Name.Builtin", Syntax.FUNCTION),
    ("Token.Name.Function", Syntax.FUNCTION),
    ("Token.Name.Variable", Syntax.VALUE),
)


def pieces(code: Code) -> list[tuple[str, Syntax]]:
    """Split code into texts, each with what it is. Together they are the code, to the character."""
    found = list(_pieces(code)) if len(code.text) <= _LONGEST else []
    if "".join(text for text, _ in found) != code.text:
        return [(code.text, Syntax.PLAIN)]
    runs = itertools.groupby(found, lambda piece: piece[1])
    return [("".join(text for text, _ in run), syntax) for syntax, run in runs]


def _pieces(code: Code) -> Iterator[tuple[str, Syntax]]:
    lines = code.text.splitlines(keepends=True)
    magics = list(itertools.takewhile(lambda line: line.startswith("%%"), lines))
    yield from ((line, Syntax.MAGIC) for line in magics)
    is_script = code.language == "shell" or any(line.split()[0] in ("%%bash", "%%sh") for line in magics)
    for is_shell, run in itertools.groupby(lines[len(magics) :], lambda line: is_script or line.lstrip()[:1] == "!"):
        for _, token, text in _lexer(is_shell).get_tokens_unprocessed("".join(run)):
            yield text, _syntax_of(token)


@cache
def _syntax_of(token: object) -> Syntax:
    return next((syntax for start, syntax in _TOKENS if str(token).startswith(start)), Syntax.PLAIN)


@cache
def _lexer(is_shell: bool) -> Any:
    if is_shell:
        from pygments.lexers.shell import BashLexer

        return BashLexer()
    from pygments.lexers.python import PythonLexer

    return PythonLexer()
