"""What a step reads from the namespace, as readings that a grant can bind."""

import builtins
import glob
import itertools
import os
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nbgate.core.canonical import digest
from nbgate.core.code import braces, environment, python
from nbgate.core.errors import BadInput, Reason, Refused
from nbgate.core.model.records import Kind, Reading, ShellLine
from nbgate.core.runbook import footprints
from nbgate.core.runbook.contract import Contract
from nbgate.core.runbook.lint import undecided
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.runbook.versions import Strict
from nbgate.core.tiers import Effect, classify_shell
from nbgate.core.values.stretching import same_digest
from nbgate.engine.inputs import ambient, loose_files, modules, reachable, secret_targets
from nbgate.engine.inputs.connections import file_name
from nbgate.engine.inputs.files import digest_alone, read_file
from nbgate.engine.inputs.shell_preview import HasEffect, ShellPreview
from nbgate.engine.inputs.source_effects import SourceEffects
from nbgate.engine.inputs.variables import Variables
from nbgate.engine.ports import Executor
from nbgate.runs.home import Home

_MOST_WARNINGS = 10
_WITHHELD = "nbgate-withheld-"  # Stands in a shell line for a value that has an effect.


def is_hole(reading: Reading) -> bool:
    """Tell whether a reading is the text of a shell line's hole. It is stored as a variable, named with its braces."""
    return reading.kind is Kind.VARIABLE and reading.name.startswith("{")


def is_variable(reading: Reading) -> bool:
    """Tell whether a reading is the value of a name in the namespace."""
    return reading.kind is Kind.VARIABLE and not is_hole(reading)


class Inputs:
    """Reads the variables, functions and files that a cell depends on."""

    def __init__(self, executor: Executor, home: Home, contract: Contract | None = None) -> None:
        self._executor, self._home, self._guard = executor, home, executor.guard
        self._source_effects = SourceEffects(executor)
        self._preview = ShellPreview(self._guard, self._source_effects.of_line)
        self._produced: set[str] = set()
        self._secrets = contract.secrets if contract else {}
        self._step_secrets = contract.step_secrets if contract else {}
        self.variables = Variables(executor, home)
        self.private = self.variables.private
        self.variable = self.variables.read
        self.mask_name = self.variables.mask_name
        self.mask_text = self.variables.mask_text
        self.mask_tree = self.variables.mask_tree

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
        if cell.item:
            self.private.note_item(cell.item.variable, cell.header.among)
        used = [name for path in cell.header.uses for hole in braces.holes(path) for name in sorted(hole.names)]
        listed = [cell.header.among] if cell.header.each and cell.item and cell.item.index == 0 else []
        names = dict.fromkeys([*listed, *self.reach(cell.body).reads, *used, *footprints.holes(cell.header.changes)])
        return [*self.read(name for name in names if name not in late), *self.reached_by(cell, late)]

    def reached_by(self, cell: PlanCell, late: Collection[str]) -> list[Reading]:
        """Read what the cell comes to through its variables: holes, files, local code, and its surroundings."""
        usage = self._usage(cell, late, self._effects_to_bind(cell, late))
        reach = usage.code
        files = {one.name: one for one in self._files(cell, late, usage.effects)}
        for one in (modules.reading(self._home, module) for module in usage.local):
            # Another file, or another version of this one, may have the same name.
            names = itertools.chain([one.name], (f"{one.name} ({number})" for number in itertools.count(2)))
            name = next(name for name in names if name not in files or same_digest(files[name].digest, one.digest))
            files.setdefault(name, replace(one, name=name))
        return [
            *self._holes(reach, late),
            *self._contents(usage),
            *files.values(),
            *modules.not_found(reach.trees),
            *self._targets(usage),
            *ambient.tools_of(usage),
        ]

    def _contents(self, usage: ambient.Usage) -> Iterable[Reading]:
        named = modules.attributes_named(usage.code.trees, usage.known)
        return self.variables.contents({**usage.known, **modules.state_of(usage.imported), **named})

    def usage_of(self, cell: PlanCell, late: Collection[str] = ()) -> ambient.Usage:
        """Return all that the cell may run, with the values that it would find now."""
        return self._usage(cell, late, self.effects(cell.body, late))

    def data_of(self, usage: ambient.Usage) -> list[Reading]:
        """Read a cell's variables that are known now, the data inside them, and where it would go."""
        return [*self.read(usage.known), *self._contents(usage), *self._targets(usage)]

    def module_digests(self, usage: ambient.Usage) -> dict[str, str]:
        """Return a digest for each name among a cell's local modules."""
        found: dict[str, str] = {}
        for module in usage.local:
            found[module.name] = digest(found.get(module.name, "") + modules.digest_of(self._home, module))
        return found

    def file_digests(self, cell: PlanCell, late: Collection[str], effects: Iterable[Effect]) -> dict[str, str]:
        """Return the digest of each of the cell's files that is there. Nothing is stored. Raises BadInput."""
        scripts = (path for effect in effects for path in effect.scripts)
        paths = self._matching([*scripts, *self._used(cell, late)])
        given = (path for path in paths if not self._guard.is_free(path))  # Each kernel makes its own temporary ones.
        found = {self.mask_name(file_name(path)): digest_alone(self._home, Path(path)) for path in given}
        return {name: one for name, one in found.items() if one}

    def targets_of(self, cell: PlanCell) -> list[Reading]:
        """Read where the cell would go now, and the environment variables that it reads."""
        return self._targets(self.usage_of(cell))

    def _targets(self, usage: ambient.Usage) -> list[Reading]:
        given = {variable for source in self._step_secrets.values() for variable in source.as_env}
        strict, private = self._guard.enforces(Strict.TARGET), self.private.environment
        reader = ambient.Reader(self._home.masker, strict=strict, given=given, private=private)
        secrets = self._secrets_of(usage).items()
        return [*(reader.of_secret(name, value, usage.code) for name, value in secrets), *reader.read(usage)]

    def _secrets_of(self, usage: ambient.Usage) -> dict[str, str | None]:
        return secret_targets.leading_somewhere(self._secrets, self._executor.namespace, usage)

    def _usage(self, cell: PlanCell, late: Collection[str], effects: list[Effect]) -> ambient.Usage:
        reach = self.reach(cell.body)
        known, local = self.known(reach.reads, late), self._modules(reach, late)
        return ambient.Usage(
            code=reach,
            known=known,
            own_names={*reach.reads, *reach.sets, *late, *self._step_secrets},
            effects=effects,
            shell_texts=[
                *(line.text for line in self._preview.lines(reach, known)),
                *(shell.text for shell in reach.shell if shell.script),
            ],
            imported=local,
            libraries=modules.names_used_by(reach.trees, known.values(), local),
            used=self._used_now(cell, late),
        )

    def unbound(
        self, cell: PlanCell, late: Collection[str], snapshots: Iterable[tuple[PlanCell, Reading]]
    ) -> list[str]:
        """Return a warning for each value, variable and file that the cell reads, and that nothing binds."""
        usage = self._usage(cell, late, self._effects_to_bind(cell, late))
        warnings = list(self.variables.unbound(usage.known))
        warnings += [
            f"{name} answers from a cache, which the grant does not bind. Pass its result to the step in a variable."
            for name in modules.filled_caches(usage.imported, usage.known)
        ]
        if environment.COMPUTED in usage.variables:
            places = self._home.masker.mask(", ".join(ambient.computed_names(usage)[:_MOST_WARNINGS]))
            warnings.append(f"The grant does not bind an environment variable read by a computed name: {places}")
        later = (one.family.name for one in usage.targets if one.is_chosen_later)
        warnings += [f"Its {name} target is chosen when it runs, and the grant does not bind that." for name in later]
        warnings += [
            f"Secret {name} is fetched when the step runs, so the grant binds no server or database that it names."
            for name, value in self._secrets_of(usage).items()
            if value is None
        ]
        if files := loose_files.read_by(usage):
            bound = (*self._paths(cell, late, usage.effects), *self._produced, *map(str, usage.local_paths))
            files = loose_files.outside(files, {Path(os.path.realpath(path)) for path in bound})
            for snapshot, reading in (pair for pair in snapshots if files and pair[1].blob):
                files -= loose_files.covered(files, self.usage_of(snapshot), self._home.vault.exact(reading.blob))
            loose = sorted(self.mask_name(file_name(str(one))) for one in files)
            warnings += [
                f"It seems to read {name}, which no snapshot covers. If it holds a secret, read it in a "
                f"`%%snapshot NAME --secret`. Otherwise, to bind and show it, add --uses {shlex.quote(name)}"
                for name in loose[:_MOST_WARNINGS]
            ]
        return warnings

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
        holes = self._preview.object_holes(reach, self.known(reach.reads, late))
        return list(dict.fromkeys(hole.text for hole, objects in holes if objects & handled))

    def _modules(self, reach: python.Code, late: Collection[str]) -> list[modules.LocalModule]:
        return modules.used_by(reach.trees, self.known(reach.reads, late).values(), self._executor.trees)

    def _holes(self, reach: python.Code, late: Collection[str]) -> list[Reading]:
        """Read what the card fills in from objects, such as `{host.address}`, so that no other line can run."""
        texts = self._preview.computed(reach, self.known(reach.reads, late))
        named = {hole: self._on_a_card(self._guard.without_temporary(text), reach) for hole, text in texts.items()}
        return [self.variables.of_text(hole, text) for hole, text in named.items()]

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
        known = self.known(reach.reads, late)
        with self._preview.guarded():
            return self._source_effects.of_cell(body, known, lambda hole: self._preview.value(hole, known, reach.sets))

    def _effects_to_bind(self, cell: PlanCell, late: Collection[str]) -> list[Effect]:
        """Return the cell's effects. Raises Refused if a program or a script of it cannot be named harmlessly."""
        reach, withheld = self.reach(cell.body), list[str]()
        known = self.known(reach.reads, late)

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
        return effects

    def known(self, names: Iterable[str], late: Collection[str]) -> dict[str, Any]:
        """Return the values of those of these variables that are known now."""
        namespace = self._executor.namespace
        return {name: namespace[name] for name in names if name in namespace and name not in late}

    def _files(self, cell: PlanCell, late: Collection[str], effects: Iterable[Effect]) -> list[Reading]:
        return [self._file(os.path.normpath(path)) for path in self._paths(cell, late, effects)]

    def _paths(self, cell: PlanCell, late: Collection[str], effects: Iterable[Effect]) -> list[str]:
        """Return the files to bind: the cell's scripts, those that fetch and revoke its secrets, and its `--uses`."""
        commands = [command for source in self._step_secrets.values() for command in source.commands]
        effects = [*effects, *(one for command in commands for one in classify_shell(command, self._guard.rules))]
        return self._matching([*(path for effect in effects for path in effect.scripts), *self._used(cell, late)])

    def _used(self, cell: PlanCell, late: Collection[str]) -> list[str]:
        """Return the paths and patterns of `--uses`, less those that a `late` variable decides. Raises BadInput."""
        known = (one for one in cell.header.uses if not any(hole.names & set(late) for hole in braces.holes(one)))
        return [self._path(template, "--uses") for template in known]

    def _used_now(self, cell: PlanCell, late: Collection[str]) -> list[str]:
        try:
            return self._matching(self._used(cell, late))
        except (BadInput, Refused):  # A rollback's may be known only after its step. Binding them reports a fault.
            return []

    def _matching(self, paths: Iterable[str]) -> list[str]:
        found = []
        for spelt in dict.fromkeys(path for path in paths if not undecided(path)):
            pattern = os.path.expanduser(spelt)  # noqa: PTH111
            found += sorted(glob.glob(pattern)) or [pattern]  # noqa: PTH207
        return [path for path in found if os.path.realpath(path) not in self._produced]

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

    def _file(self, path: str) -> Reading:
        return read_file(self._home, Path(path), self.mask_name(path))

    def reach(self, body: str) -> python.Code:
        """Return what a body reads, sets and runs, with the notebook's functions that it uses."""
        return reachable.reach(self._executor, body)

    def read(self, names: Iterable[str]) -> list[Reading]:
        """Read these variables. A builtin that the namespace does not shadow is no input, nor is a step's secret."""
        namespace, names = self._executor.namespace, (name for name in names if name not in self._step_secrets)
        return [self.variable(name) for name in names if name in namespace or not hasattr(builtins, name)]

    def shell_lines(self, reach: python.Code, late: Collection[str]) -> tuple[ShellLine, ...]:
        """Return the shell lines as the card shows them. `late` are the names whose values are not known yet."""
        lines = self._preview.lines(reach, self.known(reach.reads, late))
        return tuple(ShellLine(self._home.masker.mask(self._on_a_card(line.text, reach)), line.notes) for line in lines)

    def _on_a_card(self, text: str, reach: python.Code) -> str:
        return self.private.on_a_card(self.mask_text(text), reach.reads)


def _cannot_be_bound(spelt: str) -> Refused:
    return Refused(
        f"{spelt} names a program or a file that the step runs, and working it out would change something before the "
        "approval. Nothing ran. Give that name in a plain variable, and make that change in the step.",
        code=Reason.FORBIDDEN,
    )
