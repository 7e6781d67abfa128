"""The source uses a plain `if` where a trick would do the same. Ruff checks its docstrings."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def is_condition(node):
    negated = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    converted = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "bool"
    return negated or converted or isinstance(node, ast.Compare)


def trick(node):
    match node:
        case ast.IfExp(orelse=ast.IfExp()) | ast.IfExp(body=ast.IfExp()):
            return "a chain of conditional expressions"
        case ast.For(body=[ast.Raise() | ast.Return()]):
            return "a loop that ends in its first turn"
        case ast.BinOp(left=one, right=other) | ast.Slice(lower=one, upper=other) if is_condition(one) or is_condition(
            other
        ):
            return "a condition used as a number"
        case ast.Subscript(value=ast.Tuple() | ast.List(), slice=index) if is_condition(index):
            return "a condition used as an index"
        case ast.BinOp(left=ast.List(elts=[ast.Constant(value=str())]), op=ast.Mult(), right=ast.Name()):
            return "a list multiplied by a flag"
        case ast.Constant(value=str(text)) if re.search(r"\)[*+?]\+", text):
            return "a possessive repeat of a group, which Python before 3.11.5 can match wrongly"


def tricks_in(source):
    return [(node.lineno, found) for node in ast.walk(ast.parse(source)) if (found := trick(node))]


@pytest.mark.parametrize(
    "source",
    [
        "a if b else c if d else e",
        "for x in xs: raise x",
        "n + (a > b)",
        "xs[not a :]",
        "(x, y)[a == b]",
        "['-a'] * amend",
        "re.compile('(?:ab?c)*+')",
    ],
)
def test_each_trick_is_recognised(source):
    assert tricks_in(source)


def test_the_source_has_none():
    files = [*ROOT.glob("kernel_ext/**/*.py"), *ROOT.glob("widgets/nbgate_widgets/**/*.py")]
    assert files
    assert [f"{path}:{line}: {found}" for path in files for line, found in tricks_in(path.read_text())] == []
