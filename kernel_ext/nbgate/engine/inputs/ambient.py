"""What a step takes from its surroundings, as readings: targets, environment variables, programs and libraries."""

import ast
import contextlib
import functools
import os
import re
import shlex
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nbgate.core.canonical import digest
from nbgate.core.code import braces, environment, python
from nbgate.core.errors import BadInput
from nbgate.core.model.records import NOTHING_SET, Kind, Reading
from nbgate.core.tiers import UNKNOWN_WORD, Effect, Tier
from nbgate.core.values import withholding
from nbgate.core.values.masking import Masker
from nbgate.core.values.secret_parts import names_a_secret
from nbgate.core.values.text import clip
from nbgate.engine.inputs import modules, targets
from nbgate.execution import imports
from nbgate.files import read_text

_BUILTINS = re.compile(r"echo|printf|test|\[|true|false|kill|pwd|cd|command|time|ulimit|umask")
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s/]+@")


@dataclass(frozen=True)
class Usage:
    """All the code that a cell may run, as far as it is known."""

    code: python.Code
    known: Mapping[str, object]  # The values of its variables.
    own_names: Collection[str]  # Those that a `$` does not take from the environment.
    effects: Sequence[Effect]
    local_sources: Sequence[str]
    libraries: Collection[str]  # Top-level modules.

    @functools.cached_property
    def commands(self) -> list[Effect]:
        """The effects that are those of a program on this machine, and not of a Python call."""
        own = (one for one in self.effects if one.program and not one.remote)
        return [one for one in own if f"{one.program}(" not in one.text]

    @functools.cached_property
    def scripts(self) -> dict[str, str]:
        """The texts of the script files that it runs."""
        texts = {}
        for path in (path for effect in self.effects for path in effect.scripts):
            with contextlib.suppress(BadInput, OSError, ValueError):
                texts[path] = read_text(Path(path).expanduser())
        return texts


def variables_of(usage: Usage) -> list[str]:
    """Return the environment variables that the code reads. One whose name is computed stands as COMPUTED."""
    code, names = usage.code, list[str]()
    trees: list[ast.AST] = list(code.trees)
    for shell in code.shell:
        in_shell = environment.in_shell(shell.text if shell.script else shell.text.replace("${{", "${"))
        names += [name for name in in_shell if name not in usage.own_names]
        trees += [] if shell.script else [modules.parsed(hole.expression) for hole in braces.holes(shell.text)]
    names += [line.strip() for magic, line in code.magics if magic == "env" and line.strip().isidentifier()]
    names += [name for tree in trees for name in environment.in_python(tree, usage.known)]
    sources = list(usage.local_sources)
    for path, text in usage.scripts.items():
        first_line = text.partition("\n")[0]
        if path.endswith(".py") or "python" in first_line:
            sources.append(text)
        elif path.endswith((".sh", ".bash")) or first_line.endswith("sh"):
            names += [name for name in environment.in_shell(text) if not _is_set_for_it(name, code)]
    names += [name for text in sources for name in _read_by_source(text)]
    return list(dict.fromkeys(names))


def _is_set_for_it(name: str, code: python.Code) -> bool:
    return any(re.search(rf"\b{name}=", shell.text) for shell in code.shell)


@functools.lru_cache(maxsize=4096)
def _read_by_source(text: str) -> tuple[str, ...]:
    return tuple(environment.in_python(modules.parsed(text), {}))


def targets_of(usage: Usage) -> list[str]:
    """Return the names of the targets that the code's programs and libraries go to."""
    names = targets.of_modules(usage.libraries)
    for effect in usage.commands:
        known = targets.of_command(effect.program, words_of(effect.text))
        names += known or ([targets.OTHERS] if effect.tier is Tier.UNKNOWN else [])
    for text in usage.scripts.values():
        names += _named_in_script(text)
    return list(dict.fromkeys(names))


@functools.lru_cache(maxsize=64)
def _named_in_script(text: str) -> list[str]:
    """Return the targets of the programs and libraries that a script of any language seems to use."""
    if not text.startswith("#!") and not re.search(r"(?m)^(import|from|set -)", text):
        return []
    commands = re.findall(
        r"""(?m)(?:^|[|;&(]|\b(?:sudo|exec|then|do|if) |\[["'])\s*([a-z][\w-]*)(?=([^\n|;]*))""", text
    )
    names = [name for program, rest in commands for name in targets.of_command(program, rest.split())]
    return [
        name.partition(" -")[0].partition(" '-")[0] if "$" in name else name for name in names
    ] + targets.of_modules(modules.imported_in(text))


def words_of(command: str) -> list[str]:
    """Split a shell command, or the Python call that starts one, into words."""
    if re.match(r"[\w.]+\(", command):
        return re.findall(r"""[^\s'",\[\]()]+""", command)
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


def read_target(name: str, masker: Masker, *, strict: bool, but: Collection[str]) -> Reading:
    """Read a target, or the environment variable `$NAME`. Unless it is `strict`, a difference is only an open item.

    `but` are variables that the step gets from elsewhere.
    """
    if name.startswith("$"):
        variable = name.removeprefix("$")
        bound, text = _value_of(variable, masker) if variable in os.environ else ("", "not set")
        bound = masker.bound_by_name.mask(bound)  # It may be where a secret of the contract comes from.
        if names_a_secret(variable) or environment.describes_the_job(variable):
            return Reading(Kind.TARGET, name, digest(bound), clip(text), volatile=True)
    else:
        settings, variables = targets.read(name)
        values = {one: _value_of(one, masker) for one in variables if one not in but}
        settings = [masker.bound_by_name.mask_name(_URL_PASSWORD.sub(r"\1<withheld>@", one)) for one in settings]
        bound = repr([settings, {one: value[0] for one, value in values.items()}])
        text = ", ".join([*settings, *(f"{one}={value[1]}" for one, value in values.items())]) or NOTHING_SET
    return Reading(Kind.TARGET, name, digest(bound), clip(text), volatile=not strict, advisory=not strict)


def _value_of(variable: str, masker: Masker) -> tuple[str, str]:
    """Return what is bound of a variable's value, and what is shown. A password is neither."""
    if names_a_secret(variable):
        return "a secret", "<a secret>"
    value = masker.bound_by_name.mask_name(_URL_PASSWORD.sub(r"\1<withheld>@", os.environ[variable]))
    shown = value if withholding.names_an_id(variable) else withholding.without_random_words(value)
    return f"={value}", shown or "''"


def tools_of(usage: Usage) -> Iterator[Reading]:
    """Yield the path of each program and the version of each library. They are recorded, and not compared."""
    for program in dict.fromkeys(one.program for one in usage.commands):
        if UNKNOWN_WORD not in program and not _BUILTINS.fullmatch(program) and (path := shutil.which(program)):
            yield Reading(Kind.TOOL, program, digest(path), path, volatile=True)
    for name, version in dict(pair for module in sorted(usage.libraries) for pair in _distributions(module)).items():
        yield Reading(Kind.TOOL, f"{name} (Python)", digest(version), version, volatile=True)


@functools.cache
def _distributions(module: str) -> list[tuple[str, str]]:
    """Return the name and version of each installed distribution that provides a top-level module."""
    if module in sys.stdlib_module_names or module.startswith(("__", "nbgate")) or not _is_installed(module):
        return []
    from importlib import metadata

    with contextlib.suppress(metadata.PackageNotFoundError):  # Most have one name, and the search below is slow.
        return [(module, metadata.version(module))]
    return [(name, metadata.version(name)) for name in _providers().get(module, ())]


@functools.cache
def _providers() -> Mapping[str, Iterable[str]]:
    from importlib import metadata

    return metadata.packages_distributions()


def _is_installed(module: str) -> bool:
    spec = modules.spec_of(module)
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return any(place and not imports.is_local(place) for place in places)
