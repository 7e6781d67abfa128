"""What a step reads from the namespace, as readings that a grant can bind."""

import builtins
import dataclasses
import enum
import glob
import inspect
import itertools
import json
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from msgspec.structs import replace

from nbgate.core.canonical import digest
from nbgate.core.code import braces, python
from nbgate.core.errors import BadInput, Reason, Refused
from nbgate.core.model.records import Kind, Reading, ShellLine
from nbgate.core.runbook import footprints
from nbgate.core.runbook.lint import undecided
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.tiers import Effect
from nbgate.core.values import trees
from nbgate.core.values.text import clip, show
from nbgate.engine.inputs import modules, reachable
from nbgate.engine.inputs.files import read_file
from nbgate.engine.inputs.shell_preview import HasEffect, ShellPreview
from nbgate.engine.inputs.source_effects import SourceEffects
from nbgate.engine.ports import Executor
from nbgate.runs.home import Home

SCRATCH = "<scratch>"
_WITHHELD = "nbgate-withheld-"  # Stands in a shell line for a value that has an effect.


def is_hole(reading: Reading) -> bool:
    """Tell whether a reading is the text of a shell line's hole. It is stored as a variable, named with its braces."""
    return reading.kind is Kind.VARIABLE and reading.name.startswith("{")


def is_variable(reading: Reading) -> bool:
    """Tell whether a reading is the value of a name in the namespace."""
    return reading.kind is Kind.VARIABLE and not is_hole(reading)


class Inputs:
    """Reads the variables, functions and files that a cell depends on."""

    def __init__(self, executor: Executor, home: Home) -> None:
        self._executor, self._home, self._guard = executor, home, executor.guard
        self._source_effects = SourceEffects(executor)
        self._preview = ShellPreview(self._guard, self._source_effects.of_line)
        self._produced: set[str] = set()

    @property
    def produced(self) -> list[Path]:
        """The files that previews save. Those are bound, and stored, as secrets, and not as a step's files."""
        return [Path(path) for path in self._produced]

    def product_path(self, preview: PlanCell) -> Path:
        """Return the file that a preview saves. Raises BadInput."""
        path = Path(self._path(preview.header.produces, "--produces")).expanduser()
        self._produced.add(os.path.realpath(path))
        return path

    def read_by(self, cell: PlanCell, late: Collection[str] = ()) -> list[Reading]:
        """Read all that a grant binds for the cell, less the `late` variables, which are known only at run time."""
        used = [name for path in cell.header.uses for hole in braces.holes(path) for name in sorted(hole.names)]
        listed = [cell.header.among] if cell.header.each and cell.item and cell.item.index == 0 else []
        names = dict.fromkeys([*listed, *self.reach(cell.body).reads, *used, *footprints.holes(cell.header.changes)])
        return [*self.read(name for name in names if name not in late), *self.reached_by(cell, late)]

    def reached_by(self, cell: PlanCell, late: Collection[str]) -> list[Reading]:
        """Read what the cell comes to through its variables: holes filled from objects, files and local modules."""
        reach = self.reach(cell.body)
        files = {one.name: one for one in self._files(cell, late)}
        for one in (modules.reading(self._home, module) for module in self._modules(reach, late)):
            # Another file, or another version of this one, may have the same name.
            names = itertools.chain([one.name], (f"{one.name} ({number})" for number in itertools.count(2)))
            name = next(name for name in names if name not in files or files[name].digest == one.digest)
            files.setdefault(name, replace(one, name=name))
        return [*self._holes(reach, late), *files.values(), *modules.not_found(reach.trees)]

    def stale_code(self, reach: python.Code, late: Collection[str]) -> list[str]:
        """Return a warning for each local module that was edited after this kernel had imported it."""
        warnings = []
        for module in (one for one in self._modules(reach, late) if one.is_stale):
            then = ". To run the new one, start again in a new kernel."
            if module.may_be_reloaded:
                then = " unless the step reloads it. The grant binds both."
            warnings.append(
                f"{module.name} was edited after this kernel imported it, so the earlier version runs{then}"
            )
        return warnings

    def changeable_holes(self, reach: python.Code, late: Collection[str], handled: set[str]) -> list[str]:
        """Return the bound holes that read one of the `handled` objects, which code may change before the line runs."""
        holes = self._preview.object_holes(reach, self._known(reach.reads, late))
        return list(dict.fromkeys(hole.text for hole, objects in holes if objects & handled))

    def _modules(self, reach: python.Code, late: Collection[str]) -> list[modules.LocalModule]:
        return modules.used_by(reach.trees, self._known(reach.reads, late).values(), self._executor.trees)

    def _holes(self, reach: python.Code, late: Collection[str]) -> list[Reading]:
        """Read what the card fills in from objects, such as `{host.address}`, so that no other line can run."""
        texts = self._preview.computed(reach, self._known(reach.reads, late))
        named = {hole: self.mask_text(self._guard.without_temporary(text)) for hole, text in texts.items()}
        return [Reading(Kind.VARIABLE, hole, digest(text), clip(text)) for hole, text in named.items()]

    def footprint(self, step: PlanCell) -> tuple[str, ...]:
        """Return a step's `--changes` with its values filled in. Raises BadInput."""
        texts = {step.item.variable: step.item.label} if step.item else {}
        for name in (name for name in footprints.holes(step.header.changes) if name not in texts):
            if not isinstance(value := self._executor.namespace.get(name), str | int | Path):
                raise BadInput(f"In --changes of step {step.name}, {name} must be text or a whole number.")
            texts[name] = str(value)
        return footprints.filled(step.header.changes, texts)

    def effects(self, body: str, late: Collection[str] = ()) -> list[Effect]:
        """Return what the code would do with the values that it would find now. Raises SyntaxError."""
        reach = self.reach(body)
        known = self._known(reach.reads, late)
        with self._preview.guarded():
            return self._source_effects.of_cell(body, known, lambda hole: self._preview.value(hole, known, reach.sets))

    def _scripts(self, cell: PlanCell, late: Collection[str]) -> list[str]:
        """Return the files that the cell's commands run. Raises Refused for one that cannot be named harmlessly."""
        reach, withheld = self.reach(cell.body), list[str]()
        known = self._known(reach.reads, late)

        def evaluate(hole: braces.Hole) -> object:
            try:
                return self._preview.value(hole, known, reach.sets)
            except HasEffect:
                withheld.append(hole.text)
                return f"{_WITHHELD}{len(withheld) - 1}-"

        with self._preview.guarded():
            effects = self._source_effects.of_cell(cell.body, known, evaluate)
        scripts = [path for effect in effects for path in effect.scripts]
        # With the program unknown, nobody can tell which of its arguments is a script.
        deciding = [*scripts, *(effect.program for effect in effects)]
        for number, hole in enumerate(withheld):
            if any(f"{_WITHHELD}{number}-" in word for word in deciding):
                raise _cannot_be_bound(hole)
        return scripts

    def _known(self, names: Iterable[str], late: Collection[str]) -> dict[str, Any]:
        namespace = self._executor.namespace
        return {name: namespace[name] for name in names if name in namespace and name not in late}

    def _files(self, cell: PlanCell, late: Collection[str]) -> list[Reading]:
        paths = self._scripts(cell, late)
        for template in cell.header.uses:
            if not any(hole.names & set(late) for hole in braces.holes(template)):
                paths.append(self._path(template, "--uses"))
        found = []
        for spelt in dict.fromkeys(path for path in paths if not undecided(path)):
            pattern = os.path.expanduser(spelt)  # noqa: PTH111
            for path in sorted(glob.glob(pattern)) or [pattern]:  # noqa: PTH207
                if os.path.realpath(path) not in self._produced:
                    found.append(self._file(self.mask_text(os.path.normpath(path))))
        return found

    def _path(self, template: str, option: str) -> str:
        """Return a header's path with its values filled in. Raises BadInput."""
        parts, known = braces.parse(template), self._executor.namespace
        try:
            with self._preview.guarded():
                return "".join(p if isinstance(p, str) else str(self._preview.value(p, known)) for p in parts)
        except HasEffect:
            raise _cannot_be_bound(template) from None
        except LookupError:
            raise BadInput(f"{option} {template} names no known file. Use a plain variable in it.") from None

    def _file(self, name: str) -> Reading:
        return read_file(self._home, Path(name.replace(SCRATCH, str(self._guard.scratch))), name)

    def mask_text(self, text: str) -> str:
        """Put names in the place of secrets and the scratch folder, whose values may differ from kernel to kernel."""
        scratch = self._guard.scratch
        return self._home.masker.mask(text.replace(str(scratch), SCRATCH) if scratch else text)

    def mask_tree(self, tree: trees.Tree) -> trees.Tree:
        """Do the same as `mask_text`, in a value's tree."""
        if self._guard.scratch:
            text, spelt = json.dumps(tree), json.dumps(str(self._guard.scratch))[1:-1]
            tree = json.loads(text.replace(spelt, SCRATCH)) if spelt in text else tree
        return self._home.masker.mask_data(tree)

    def reach(self, body: str) -> python.Code:
        """Return what a body reads, sets and runs, with the notebook's functions that it uses."""
        return reachable.reach(self._executor, body)

    def read(self, names: Iterable[str]) -> list[Reading]:
        """Read these variables. A builtin that the namespace does not shadow is no input."""
        namespace = self._executor.namespace
        return [self.variable(name) for name in names if name in namespace or not hasattr(builtins, name)]

    def variable(self, name: str) -> Reading:
        """Read one variable, and store its value if it is plain data."""
        if name not in self._executor.namespace:
            return Reading(Kind.VARIABLE, name, "undefined", "it is not defined", unreadable=True)
        value = self._executor.namespace[name]
        try:
            tree = trees.encode(value)
            blob = self._home.vault.put_tree(tree)
        except trees.NotPlainData:
            bound, text = map(self.mask_text, self._opaque(value))
            is_code = isinstance(value, type) or inspect.isroutine(value)
            bound = self._guard.without_temporary(bound)
            return Reading(Kind.VARIABLE, name, digest(bound), clip(text), code=is_code)
        subclass = ""
        if isinstance(value, list | dict | tuple | str | int) and type(value).__module__ not in ("builtins", "pandas"):
            subclass = type(value).__name__
        tree = self.mask_tree(tree)
        return Reading(Kind.VARIABLE, name, trees.tree_digest(tree), show(tree), blob, subclass=subclass)

    def _opaque(self, value: Any) -> tuple[str, str]:
        """Return what can be bound of a value that is not plain data, and what the card says of it."""
        kind = type(value)
        if isinstance(value, ModuleType):
            return value.__name__, ""
        source = reachable.source_of(self._executor, value)
        if isinstance(value, type) or inspect.isroutine(value):
            named = f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', '')}"
            return named + source, source
        if isinstance(value, range | complex | re.Pattern | enum.Enum):
            return repr(value), repr(value)
        record = dataclasses.is_dataclass(value) or isinstance(value, SimpleNamespace) or kind.__module__ == "__main__"
        if record or isinstance(value, dict | list | tuple):
            tree = self.mask_tree(_encode_with_type_names(getattr(value, "__dict__", {}) if record else value))
            return kind.__name__ + source + trees.comparable(tree), f"{kind.__name__} {show(tree)}"
        named = f"{kind.__module__}.{kind.__name__}"
        return named + source, f"a {named}; not plain data, so only its type is bound"

    def shell_lines(self, reach: python.Code, late: Collection[str]) -> tuple[ShellLine, ...]:
        """Return the shell lines as the card shows them. `late` are the names whose values are not known yet."""
        lines = self._preview.lines(reach, self._known(reach.reads, late), late)
        return tuple(ShellLine(self.mask_text(line.text), line.notes) for line in lines)


def _cannot_be_bound(spelt: str) -> Refused:
    return Refused(
        f"{spelt} names a program or a file that the step runs, and working it out would change something before the "
        "approval. Nothing ran. Give that name in a plain variable, and make that change in the step.",
        code=Reason.FORBIDDEN,
    )


def _encode_with_type_names(container: Any, depth: int = 0) -> trees.Tree:
    """Return a tree in which each part that is not plain data stands as its type."""
    try:
        return trees.encode(container)
    except trees.NotPlainData:
        if depth < 5 and isinstance(container, dict):
            return {
                f"{key}": _encode_with_type_names(item, depth + 1)
                for key, item in container.items()
                if key != trees.TAG
            }
        if depth < 5 and isinstance(container, list | tuple):
            return [_encode_with_type_names(item, depth + 1) for item in container]
        return f"<{type(container).__name__}>"
