"""What a step reads from the namespace, as readings that a grant can bind."""

import ast
import builtins
import dataclasses
import enum
import glob
import inspect
import json
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from nbgate.core.canonical import digest
from nbgate.core.code import braces, python
from nbgate.core.errors import BadInput
from nbgate.core.model.records import Kind, Reading, ShellLine
from nbgate.core.runbook import footprints
from nbgate.core.runbook.lint import undecided
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.tiers import Effect
from nbgate.core.tiers.effects import Reader
from nbgate.core.values import trees
from nbgate.core.values.text import clip, show
from nbgate.execution.guard import Guard
from nbgate.kernel import foresight, reaching
from nbgate.kernel.evaluator import Evaluator
from nbgate.kernel.files import read_file
from nbgate.runs.home import Home

SCRATCH = "<scratch>"


class Inputs:
    def __init__(self, evaluator: Evaluator, home: Home, guard: Guard) -> None:
        self._evaluator, self._home, self._guard = evaluator, home, guard
        self._reader = Reader(guard.rules, evaluator.to_python)
        self._remembered = 0
        self.produced: set[str] = set()  # Files that previews save. Those are bound, and stored, as secrets.

    def of(self, cell: PlanCell, late: Collection[str] = ()) -> list[Reading]:
        """The variables and the files that the cell reads, less those that are known only at run time."""
        used = [name for path in cell.header.uses for hole in braces.holes(path) for name in sorted(hole.names)]
        listed = [cell.header.among] if cell.header.each and cell.item and cell.item.index == 0 else []
        names = dict.fromkeys([*listed, *self.reach(cell.body).reads, *used, *footprints.holes(cell.header.changes)])
        return [*self.read(name for name in names if name not in late), *self._files(cell, late)]

    def footprint(self, step: PlanCell) -> tuple[str, ...]:
        """Raises BadInput."""
        texts = {step.item.variable: step.item.label} if step.item else {}
        for name in (name for name in footprints.holes(step.header.changes) if name not in texts):
            if not isinstance(value := self._evaluator.namespace.get(name), str | int | Path):
                raise BadInput(f"In --changes of step {step.name}, {name} must be text or a whole number.")
            texts[name] = str(value)
        return footprints.filled(step.header.changes, texts)

    def verdicts(self, body: str, late: Collection[str] = ()) -> list[Effect]:
        """What the code would do with the values that it would find now. Raises SyntaxError."""
        self._reader.rules = self._guard.rules
        for tree in list(self._evaluator.trees.values())[self._remembered :]:
            self._reader.remember(tree)
        self._remembered = len(self._evaluator.trees)
        reach = self.reach(body)
        known = self._known(reach.reads, late)
        return self._reader.read(body, known, lambda hole: foresight.foresee(hole, known, reach.sets))

    def _known(self, names: Iterable[str], late: Collection[str]) -> dict[str, Any]:
        namespace = self._evaluator.namespace
        return {name: namespace[name] for name in names if name in namespace and name not in late}

    def _files(self, cell: PlanCell, late: Collection[str]) -> list[Reading]:
        paths = [script for verdict in self.verdicts(cell.body, late) for script in verdict.scripts]
        for template in cell.header.uses:
            if not any(hole.names & set(late) for hole in braces.holes(template)):
                paths.append(self.path(template, "--uses"))
        found = []
        for spelt in dict.fromkeys(path for path in paths if not undecided(path)):
            pattern = os.path.expanduser(spelt)  # noqa: PTH111
            for path in sorted(glob.glob(pattern)) or [pattern]:  # noqa: PTH207
                if os.path.realpath(path) not in self.produced:
                    found.append(self.file(self.by_name(os.path.normpath(path))))
        return found

    def path(self, template: str, option: str) -> str:
        """A header's path with its values filled in. Raises BadInput."""
        parts, known = braces.parse(template), self._evaluator.namespace
        try:
            return "".join(p if isinstance(p, str) else str(foresight.foresee(p, known, set())) for p in parts)
        except LookupError:
            raise BadInput(f"{option} {template} names no known file. Use a plain variable in it.") from None

    def file(self, name: str) -> Reading:
        return read_file(self._home, Path(name.replace(SCRATCH, str(self._guard.scratch))), name)

    def by_name(self, text: str) -> str:
        """Secrets and the scratch folder are bound by name: their values may differ from kernel to kernel."""
        scratch = self._guard.scratch
        return self._home.masker.mask(text.replace(str(scratch), SCRATCH) if scratch else text)

    def named_tree(self, tree: trees.Tree) -> trees.Tree:
        if self._guard.scratch:
            text, spelt = json.dumps(tree), json.dumps(str(self._guard.scratch))[1:-1]
            tree = json.loads(text.replace(spelt, SCRATCH)) if spelt in text else tree
        return self._home.masker.mask_data(tree)

    def reach(self, body: str) -> python.Code:
        return reaching.reach(self._evaluator, body)

    def read(self, names: Iterable[str]) -> list[Reading]:
        """A builtin that the namespace does not shadow is no input."""
        namespace = self._evaluator.namespace
        return [self.variable(name) for name in names if name in namespace or not hasattr(builtins, name)]

    def variable(self, name: str) -> Reading:
        if name not in self._evaluator.namespace:
            return Reading(Kind.VARIABLE, name, "undefined", "it is not defined", unreadable=True)
        value = self._evaluator.namespace[name]
        try:
            tree = trees.encode(value)
            blob = self._home.vault.put_tree(tree)
        except trees.NotPlainData:
            bound, text = map(self.by_name, self._opaque(value))
            is_code = isinstance(value, type) or inspect.isroutine(value)
            return Reading(Kind.VARIABLE, name, digest(bound), clip(text), code=is_code)
        plain = type(value).__module__ in ("builtins", "pandas") or not isinstance(
            value, list | dict | tuple | str | int
        )
        subclass = "" if plain else type(value).__name__
        tree = self.named_tree(tree)
        return Reading(Kind.VARIABLE, name, trees.tree_digest(tree), show(tree), blob, subclass=subclass)

    def _opaque(self, value: Any) -> tuple[str, str]:
        """What can be bound of a value that is not plain data, and what the card says of it."""
        kind = type(value)
        if isinstance(value, ModuleType):
            return value.__name__, ""
        source = "\n".join(ast.unparse(node) for node in reaching.definitions(self._evaluator, value))
        if isinstance(value, type) or inspect.isroutine(value):
            named = f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', '')}"
            return named + source, source
        if isinstance(value, range | complex | re.Pattern | enum.Enum):
            return repr(value), repr(value)
        record = dataclasses.is_dataclass(value) or isinstance(value, SimpleNamespace) or kind.__module__ == "__main__"
        if record or isinstance(value, dict | list | tuple):
            tree = self.named_tree(_loosely(getattr(value, "__dict__", {}) if record else value))
            return kind.__name__ + source + trees.comparable(tree), f"{kind.__name__} {show(tree)}"
        named = f"{kind.__module__}.{kind.__name__}"
        return named + source, f"a {named}; not plain data, so only its type is bound"

    def shell_lines(self, reach: python.Code, late: Collection[str]) -> tuple[ShellLine, ...]:
        lines = foresight.shell_lines(reach, self._known(reach.reads, late), late)
        return tuple(ShellLine(self.by_name(line.text), line.notes) for line in lines)


def _loosely(container: Any, depth: int = 0) -> trees.Tree:
    """A tree in which each part that is not plain data stands as its type."""
    try:
        return trees.encode(container)
    except trees.NotPlainData:
        if depth < 5 and isinstance(container, dict):
            return {f"{key}": _loosely(item, depth + 1) for key, item in container.items() if key != trees.TAG}
        if depth < 5 and isinstance(container, list | tuple):
            return [_loosely(item, depth + 1) for item in container]
        return f"<{type(container).__name__}>"
