"""The shell texts in a cell, as their author wrote them, so that lint can quote a mended line."""

import ast
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from nbgate.core.code import braces, python

_STARTERS = re.compile(r"subprocess\.(run|call|check_call|check_output|Popen)|os\.system")
_UNKNOWN = "${_}"


class Form(Enum):
    """How a cell hands a text to the shell."""

    LINE = auto()  # `!text`
    BODY = auto()  # Below `%%bash`.
    CALL = auto()  # `subprocess.run(...)` and the like. The text is the whole call.


@dataclass(frozen=True)
class Script:
    """One text that runs in a shell, or as a process, of its own."""

    written: str
    form: Form
    captured: bool = False  # Python takes what it prints.
    into: str = ""  # The variable that gets that, if there is one.
    around: tuple[str, str] = ("", "")  # Python that a mended line has before and after it.

    @property
    def bash(self) -> str:
        """The text for bash's grammar, with a variable for each Python value. A line or a body keeps its offsets."""
        if self.form is Form.CALL:
            return _command_of(self.written)
        text = self.written
        for hole in braces.holes(text) if self.form is Form.LINE else ():
            if not hole.optional:
                text = text.replace(hole.text, "$".ljust(len(hole.text.encode("utf-8", "replace")), "_"))
        return text

    def line(self, number: int) -> str:
        """Return a line of the text, from 0, as it stands in its cell, with the lines that a backslash joins to it."""
        if self.form is not Form.BODY:
            start = f"{self.into} = " if self.into else ""
            return (start + ("!" if self.form is Form.LINE else "") + self.written.strip()).join(self.around)
        lines = self.written.split("\n")
        first = last = number
        while first and lines[first - 1].endswith("\\"):
            first -= 1
        while last + 1 < len(lines) and lines[last].endswith("\\"):
            last += 1
        return "\n".join(lines[first : last + 1]).strip()


def scripts(code: python.Code, origin: Callable[[ast.expr], str]) -> Iterator[Script]:
    """Yield the code's shell texts in order. `origin` gives the dotted name of a function that is called."""
    for tree in code.trees:
        nodes = python.nodes(tree)
        names = {one.value: ast.unparse(one.targets[0]) for one in nodes if isinstance(one, ast.Assign)}
        bare = {one.value for one in nodes if isinstance(one, ast.Expr)}
        calls = (one for one in nodes if isinstance(one, ast.Call))
        for call in sorted(calls, key=lambda one: (one.lineno, one.col_offset)):
            match python.ipython_call(call):
                case ("system", [line]):
                    yield Script(line, Form.LINE)
                case ("getoutput", [line]):
                    yield Script(line, Form.LINE, captured=True, into=names.get(call, ""))
                case ("run_line_magic", [magic, line]) if magic in python.CAPTURE_MAGICS:
                    yield Script(line, Form.LINE, captured=True, into=names.get(call, ""))
                case ("run_cell_magic", [magic, line, body]) if python.script_arguments(magic, line) is not None:
                    out = re.search(r"--out\s+(\w+)", line)
                    yield Script(body, Form.BODY, captured=bool(out), into=out[1] if out else "")
                case None if call.args and _STARTERS.fullmatch(origin(call.func)):
                    given = {keyword.arg for keyword in call.keywords}
                    takes = origin(call.func).endswith("output") or bool(given & {"capture_output", "stdout"})
                    yield Script(ast.unparse(call), Form.CALL, takes and call not in bare, names.get(call, ""))


def _command_of(call_text: str) -> str:
    """Return the command that a call of `subprocess` starts, as a shell would be given it."""
    call = ast.parse(call_text, mode="eval").body
    assert isinstance(call, ast.Call)
    if isinstance(words := call.args[0], ast.List | ast.Tuple):
        command = " ".join(_UNKNOWN if _text(one) == _UNKNOWN else shlex.quote(_text(one)) for one in words.elts)
    else:
        command = _text(words)
    fed = [_text(keyword.value) for keyword in call.keywords if keyword.arg in ("input", "stdin")]
    return f"echo {shlex.quote(fed[0])} | {command}" if fed else command


def _text(node: ast.expr) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(map(_text, parts))
    return _UNKNOWN
