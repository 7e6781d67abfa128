"""The usual traps of shell commands, each with its mended line. All are notices, since each may be meant."""

import ast
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from nbgate.core.code import python
from nbgate.core.code.scripts import Form, Script, scripts
from nbgate.core.model.records import Role
from nbgate.core.runbook.build import Finding
from nbgate.core.runbook.headers import NOT_CODE, TESTING
from nbgate.core.runbook.plan import Plan, PlanCell
from nbgate.core.runbook.traps import mends
from nbgate.core.runbook.traps.calls import Fate, Run, only_passes_on, runs_in
from nbgate.core.runbook.traps.lost_settings import MAY_SET, lost_settings
from nbgate.core.runbook.traps.programs import CLIENTS, PROGRAMS, Trap, always_answers, hidden_failure, unread_answer
from nbgate.core.tiers import UNKNOWN_WORD, Rules
from nbgate.core.tiers.python_values import Scope

ReadFile = Callable[[str], str]  # Gives "" for a file that cannot be read.

_MAY_RUN = re.compile("|".join(rf"\b{name}\b" for name in PROGRAMS))
_MAY_START = re.compile(r"[!%]|subprocess|system|\b(run|call|check_\w+|Popen)\(")
_SETS_FROM_PYTHON = re.compile(r"""%(?:set_)?env\s+(\w+)|["'](\w+)["']\s*[]:,]|\b([A-Z_][A-Z0-9_]*)=["'\w].*\)""")
_DECIDES = (ast.Assert, ast.Raise, ast.Compare, ast.If, ast.While)
_ONLY_SHOWS = ("print", "display", "pprint", "get_ipython", "time.sleep", "sleep")


def findings(plan: Plan, to_python: python.ToPython, rules: Rules, read: ReadFile) -> list[Finding]:
    """Return a notice for each trap in the plan's shell texts. Every cell must be valid Python."""
    return list(_Runbook(plan, to_python, rules, read).findings())


@dataclass
class _Runbook:
    """A plan, with what is worked out once about all of its cells."""

    plan: Plan
    to_python: python.ToPython
    rules: Rules
    read: ReadFile
    _untested: dict[PlanCell, bool] = field(default_factory=dict)

    @cached_property
    def _code(self) -> dict[PlanCell, python.Code]:
        cells = (cell for cell in self.plan.cells if cell.role not in NOT_CODE)
        return {cell: python.analyse_body(cell.body, self.to_python) for cell in cells}

    @cached_property
    def _scripts(self) -> dict[PlanCell, list[Script]]:
        scope, found = Scope(), {}
        for cell, code in self._code.items():
            if _MAY_START.search(cell.body):
                for node in python.nodes(code.trees[0]):
                    if isinstance(node, ast.Import | ast.ImportFrom):
                        scope.notice(node)
                found[cell] = list(scripts(code, scope.origin))
        return found

    @cached_property
    def _text(self) -> str:
        return "\n".join(cell.cell.source for cell in self.plan.cells if cell.role is not Role.PROSE)

    @cached_property
    def _kept(self) -> set[str]:
        """The names that Python may give to a shell: its variables, and those that it puts in the environment."""
        secrets = self.plan.contract.secrets
        named = {name for groups in _SETS_FROM_PYTHON.findall(self._text) for name in groups}
        named |= {name for one in secrets.values() for name in (*one.as_env, one.reference)}
        return {*named, *secrets, *self.plan.parameters, *(name for code in self._code.values() for name in code.sets)}

    def findings(self) -> Iterator[Finding]:
        everywhere = [(cell, one) for cell, own in self._scripts.items() for one in own]
        first_step = min((cell.number for cell in self.plan.having(Role.STEP)), default=math.inf)
        for cell, own in self._scripts.items():
            notices: list[str] = []
            for at, script in enumerate(own):
                # An observation is read by a person, who sees an error in it.
                if cell.role is not Role.OBSERVE and _MAY_RUN.search(script.written):
                    runs = (run for run in runs_in(script.bash, self.rules, CLIENTS) if run.program in PROGRAMS)
                    traps = [(run, trap) for run in runs for trap in self._traps(cell, script, run)]
                    notices += mends.notices(script, traps, self.rules)
                if MAY_SET.search(script.written):
                    later = [*own[at + 1 :], *(one for other, one in everywhere if other.number > cell.number)]
                    notices += lost_settings(script, later, self._kept, cell.role, above_steps=cell.number < first_step)
            yield from (Finding(cell.number, notice, blocking=False) for notice in dict.fromkeys(notices))

    def _traps(self, cell: PlanCell, script: Script, run: Run) -> Iterator[Trap]:
        in_python = script.captured and run.fate in (Fate.PRINTED, Fate.USED) and self._looks_at(cell, script)
        tested = in_python or run.fate is Fate.TESTED or (run.fate is Fate.USED and cell.role in TESTING)
        if (trap := hidden_failure(run, self._file_text, tested=tested)) and not self._may_hold(script, run, trap):
            yield trap
        if cell.role in TESTING and (trap := self._as_query(cell, run)) and self._tests_nothing_else(cell):
            why = f"This {cell.role} passes whatever {run.program} answers."
            yield replace(trap, why=f"{why} Test that, with the right answer in the place of EXPECTED.")

    def _file_text(self, path: str) -> str:
        """Return a script file's text. One that the runbook names twice may be its own work, made of its text."""
        if not path or UNKNOWN_WORD in path:
            return ""
        return self.read(path) or (self._text if self._text.count(path) > 1 else "")

    def _may_hold(self, script: Script, run: Run, trap: Trap) -> bool:
        """Tell whether a variable among a program's arguments is given the flag somewhere in the runbook."""
        if UNKNOWN_WORD not in run.words:
            return False
        pattern = r"(\w+)" if script.form is Form.CALL else r"[{$][{*]?(\w+)"
        names = "|".join(set(re.findall(pattern, script.written)))
        value = r"(?:[(\[][^)\]]*|[^\n!;]*)"
        assignments = re.findall(rf"(?m)(?:^|;|export)\s*(?:{names})\b(?::[^=\n]*)?\s*\+?=\s*{value}", self._text)
        return any(re.search(trap.sign, one) for one in assignments)

    def _looks_at(self, cell: PlanCell, script: Script) -> bool:
        """Tell whether Python may test what it has captured: in the same cell, or in a later test."""
        nodes = (node for tree in self._code[cell].trees for node in python.nodes(tree))
        if any(isinstance(node, (*_DECIDES, ast.Return)) for node in nodes):
            return True
        if cell.role in TESTING and not self._tests_nothing_else(cell):
            return True
        return any(other.role in TESTING and script.into in code.reads for other, code in self._code.items())

    def _as_query(self, cell: PlanCell, run: Run) -> Trap | None:
        if run.fate is not Fate.PRINTED or run.may_fail or run.program not in PROGRAMS:
            return None
        return unread_answer(run, fails_before=cell.header.before == "fails")

    def _tests_nothing_else(self, cell: PlanCell) -> bool:
        """Tell whether a cell only prints, apart from its queries. One that has a real test may show what it likes."""
        if cell not in self._untested:
            self._untested[cell] = self._has_no_test(cell)
        return self._untested[cell]

    def _has_no_test(self, cell: PlanCell) -> bool:
        own = self._scripts[cell]
        runs = [run for script in own for run in runs_in(script.bash, self.rules, CLIENTS)]
        if not all(only_passes_on(run) or self._as_query(cell, run) for run in runs):
            return False
        if any(script.into in code.reads for script in own for code in self._code.values()):
            return False  # It is kept for another cell.
        calls = [script.written for script in own if script.form is Form.CALL]
        answers = {script.into for script in own if self._always_prints(script)}
        nodes = (node for tree in self._code[cell].trees for node in python.nodes(tree))
        return not any(_may_test(node, calls) and not _asks_for_any_answer(node, answers) for node in nodes)

    def _always_prints(self, script: Script) -> bool:
        """Tell whether a script is one query that prints a line whatever it finds."""
        runs = runs_in(script.bash, self.rules, CLIENTS)
        return len(runs) == 1 and always_answers(runs[0])


def _asks_for_any_answer(node: ast.AST, answers: set[str]) -> bool:
    """Tell whether this is `assert n`, `assert n[0]` or `assert n.s` of such an answer. The text "0" is true."""
    match node:
        case ast.Assert(test=ast.Name(id=name) | ast.Subscript(value=ast.Name(id=name))):
            return name in answers
        case ast.Assert(test=ast.Attribute(value=ast.Name(id=name), attr="s" | "n" | "l" | "stdout")):
            return name in answers
    return False


def _may_test(node: ast.AST, known_calls: Sequence[str]) -> bool:
    """Tell whether a piece of Python may fail on purpose, or give a verdict. `known_calls` are judged as commands."""
    if isinstance(node, ast.Call):
        shows = python.ipython_call(node) or ast.unparse(node.func) in _ONLY_SHOWS
        return not (shows or ast.unparse(node) in known_calls)
    return isinstance(node, (*_DECIDES, ast.BoolOp, ast.Not))
