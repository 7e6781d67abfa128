"""The mended line for a trap: the author's own text, with the flags and the test put in."""

import ast
import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from nbgate.core.code.scripts import Form, Script
from nbgate.core.runbook.traps.calls import Run, runs_in
from nbgate.core.runbook.traps.programs import CLIENTS, Trap
from nbgate.core.tiers import Rules

# These options work only as a program's first, so a new flag goes after them.
_FIRST_IN_TEXT = r"(?:\s+(?:(?<=curl )-q|--disable|--no-defaults|--defaults-[\w-]+=\S+|--login-path=\S+)(?=\s))*"
_FIRST_IN_LIST = r"(?:, '(?:(?<=curl', ')-q|--disable|--no-defaults|--defaults-[^']*|--login-path=[^']*)')*"
_KEPT_KEYWORDS = ("shell", "cwd", "env", "input", "stdin", "timeout")


@dataclass(frozen=True)
class _Insertion:
    """Text to put in at a byte of a script."""

    at: int
    text: str


def notices(script: Script, traps: Sequence[tuple[Run, Trap]], rules: Rules) -> Iterator[str]:
    """Yield one notice for each line with traps, in which all of them are mended."""
    insertions: list[_Insertion] = []
    reasons: list[tuple[int, str]] = []
    data = _bytes(script.written)
    for run, trap in traps:
        own = _flags_for(script, run, trap, rules) if trap.flags else []
        if trap.flags and not own:  # The program is not named in its command, as in `echo curl URL | sh`.
            yield f"{trap.why} Give it {' '.join(trap.flags)}."
            continue
        if trap.tail and script.form is not Form.CALL and not (script.form is Form.LINE and script.into):
            own.append(_Insertion(run.place.pipeline_end, trap.tail))
        insertions += own
        reasons.append((data.count(b"\n", 0, own[0].at if own else 0), trap.why))
    mended = _inserted(script, insertions)
    if any(trap.tail for _, trap in traps):
        mended = _with_assert(mended)
    by_line: dict[str, list[str]] = {}
    for line, why in reasons:
        by_line.setdefault(mended.line(line), []).append(why)
    for text, whys in by_line.items():
        yield f"{' '.join(dict.fromkeys(whys))} Write: {text}"


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "replace")


def _inserted(script: Script, insertions: Sequence[_Insertion]) -> Script:
    data = _bytes(script.written)
    for one in sorted(dict.fromkeys(reversed(insertions)), key=lambda one: -one.at):
        data = data[: one.at] + _bytes(one.text) + data[one.at :]
    return replace(script, written=data.decode("utf-8", "replace"))


def _flags_for(script: Script, run: Run, trap: Trap, rules: Rules) -> list[_Insertion]:
    """Return the insertion that gives a run its flags, or none.

    The program's name may be a user's or a container's too, so each place in its command is tried.
    """
    start, command = 0, script
    if script.form is not Form.CALL:
        start = run.place.start
        command = replace(script, written=_bytes(script.written)[start : run.place.end].decode("utf-8", "replace"))

    runs = runs_in(command.bash, rules, CLIENTS)
    at = runs.index(run) if script.form is Form.CALL else run.place.inner
    added = 0 if trap.lacks_value else len(trap.flags)
    for one in _places(command, run.program, trap):
        with contextlib.suppress(SyntaxError):  # The name was a Python variable's.
            edited = runs_in(_inserted(command, [one]).bash, rules, CLIENTS)
            for old, new in zip(runs[at : at + 1], edited[at : at + 1], strict=False):
                if new.program == run.program and new.words != old.words and len(new.words) == len(old.words) + added:
                    return [replace(one, at=start + one.at)]
    return []


def _places(command: Script, program: str, trap: Trap) -> Iterator[_Insertion]:
    """Yield each way to put the trap's flags into a command."""
    name = rf"(?<![\w.-]){re.escape(program)}"
    ways = [(rf"{name}{_FIRST_IN_TEXT}(?![\w./-])", f" {' '.join(trap.flags)}")]
    if trap.lacks_value:
        variable, _, value = trap.flags[-1].partition("=")
        ways = [(rf"{variable}(?![=\w])", f"={value}")]
    elif command.form is Form.CALL:
        ways.insert(0, (rf"{name}'{_FIRST_IN_LIST}(?=[],])", "".join(f", {flag!r}" for flag in trap.flags)))
    for pattern, text in ways:
        for found in re.finditer(pattern, command.written):
            yield _Insertion(len(_bytes(command.written[: found.end()])), text)


def _with_assert(script: Script) -> Script:
    """Return the script with a test of its answer in Python, if it is Python that gets the answer."""
    if script.form is Form.LINE and script.into:
        return replace(script, around=("", f"\nassert 'EXPECTED' in {script.into}.s.split()"))
    if script.form is not Form.CALL:
        return script
    call = ast.parse(script.written, mode="eval").body
    assert isinstance(call, ast.Call)
    kept = [ast.unparse(one) for one in call.keywords if one.arg in _KEPT_KEYWORDS]
    asked = f"subprocess.check_output({', '.join([ast.unparse(call.args[0]), *kept, 'text=True'])})"
    return replace(script, written=asked, into="", around=("assert 'EXPECTED' in ", ".split()"))
