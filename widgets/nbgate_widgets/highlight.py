"""Colours for a cell's source in a terminal. Pygments is slow to import, so import this only when it is needed."""

import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any

from pygments.token import Token

# Only the terminal's own hues, which are legible on its background. The first entry that fits a token counts.
_CODES = (
    (Token.Comment, "36"),
    (Token.Keyword, "35"),
    (Token.Operator.Word, "35"),
    (Token.Literal.String, "32"),
    (Token.Literal.Number, "33"),
    (Token.Name.Builtin, "34"),
    (Token.Name.Function, "34"),
    (Token.Name.Variable, "33"),
)
_MAGIC = "1"


def pieces(source: str) -> list[tuple[str, str]]:
    """Split source into texts, each with its colour's code or "". Together they are the source, to the character."""
    found = list(_pieces(source))
    return found if "".join(text for text, _ in found) == source else [(source, "")]


def _pieces(source: str) -> Iterator[tuple[str, str]]:
    lines = source.splitlines(keepends=True)
    magics = list(itertools.takewhile(lambda line: line.startswith("%%"), lines))
    yield "".join(magics), _MAGIC
    is_script = any(line.split()[0] in ("%%bash", "%%sh") for line in magics)
    for is_shell, run in itertools.groupby(lines[len(magics) :], lambda line: is_script or line.lstrip()[:1] == "!"):
        for _, token, text in _lexer(is_shell).get_tokens_unprocessed("".join(run)):
            yield text, next((code for kind, code in _CODES if token in kind), "")


@cache
def _lexer(is_shell: bool) -> Any:
    if is_shell:
        from pygments.lexers.shell import BashLexer

        return BashLexer()
    from pygments.lexers.python import PythonLexer

    return PythonLexer()
