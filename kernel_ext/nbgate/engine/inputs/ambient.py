"""What a step takes from its surroundings, as readings: targets, environment variables, programs and libraries."""

import ast
import contextlib
import functools
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MethodType

from nbgate.core.canonical import digest
from nbgate.core.code import braces, commands, environment, python
from nbgate.core.code.commands import Command
from nbgate.core.errors import BadInput
from nbgate.core.model.records import NOTHING_SET, PERHAPS_USED, SECRET, Kind, Reading
from nbgate.core.tiers import UNKNOWN_WORD, Effect, Tier
from nbgate.core.values import withholding
from nbgate.core.values.addresses import address_in, beyond_the_address
from nbgate.core.values.masking import Masker
from nbgate.core.values.secret_parts import names_a_secret
from nbgate.core.values.stretching import stretched
from nbgate.core.values.text import clip
from nbgate.engine.inputs import modules, targets
from nbgate.execution import imports
from nbgate.files import read_text

_SOURCES = re.compile(r"(?m)(?:^|[;&] *)(?:source|\.) +([\w./~-]+)")
_RUNS_A_MODULE = re.compile(r"\bpython[\d.]* (?:-\w+ )*-\w*m (\w+)")
_LATER = "chosen when the step runs"
_BUILTINS = re.compile(r"echo|printf|test|\[|true|false|kill|pwd|cd|command|time|ulimit|umask")


@dataclass(frozen=True)
class Usage:
    """All the code that a cell may run, as far as it is known."""

    code: python.Code
    known: Mapping[str, object]  # The values of its variables.
    own_names: Collection[str]  # Those that a `$` does not take from the environment.
    effects: Sequence[Effect]
    shell_texts: Sequence[str]  # With the values that are known filled in.
    imported: Sequence[modules.LocalModule]  # By this kernel.
    libraries: Collection[str]  # Top-level modules.
    used: Sequence[str]  # The files that `--uses` names.

    @functools.cached_property
    def local(self) -> list[modules.LocalModule]:
        """Its local modules, and those of the Python programs that it starts."""
        imports, search_path = [Path(path) for effect in self.effects for path in effect.imports], []
        texts = (text for text in (*self.shell_texts, *self.shell_scripts) if "python" in text.lower())
        # Effects do not see into a script, nor know the folder that a variable names.
        for command in (command for text in texts for command in commands.in_shell(text)):
            folder = _expanded(command.folder)
            search_path += [
                folder / _expanded(one) for one in command.variables.get("PYTHONPATH", "").split(":") if one
            ]
            imports += [folder / name for name in _RUNS_A_MODULE.findall(" ".join(command.words))]
        for path, text in self.scripts.items():
            if _is_python(path, text):
                imports += [Path(path).expanduser().resolve().parent / name for name in modules.imported_in(text)]
        return [*self.imported, *modules.of_programs([one for one in imports if one.name.isidentifier()], search_path)]

    @property
    def local_paths(self) -> list[Path]:
        """The files of its local modules."""
        return [path for module in self.local for path in module.paths]

    @functools.cached_property
    def variables(self) -> list[str]:
        """The environment variables that it reads. One whose name is computed stands as COMPUTED."""
        return _variables_of(self)

    @functools.cached_property
    def targets(self) -> list[targets.Target]:
        """The targets that its programs and libraries go to."""
        return _targets_of(self)

    @functools.cached_property
    def commands(self) -> list[Effect]:
        """The effects that are those of a program on this machine, and not of a Python call."""
        own = (one for one in self.effects if one.program and not one.remote)
        return [one for one in own if f"{one.program}(" not in one.text]

    @functools.cached_property
    def scripts(self) -> dict[str, str]:
        """The texts of the files that it runs or applies, and of the scripts among its `--uses` files."""
        used = _texts_of(path for path in self.used if Path(path).suffix in ("", ".sh", ".bash", ".py"))
        run = _texts_of(path for effect in self.effects for path in effect.scripts)
        return run | {path: text for path, text in used.items() if Path(path).suffix or text.startswith("#!")}

    @functools.cached_property
    def python_sources(self) -> list[str]:
        """The texts of its local modules and its Python scripts."""
        imported = (text for module in self.local for text in module.running.values())
        return [*imported, *(text for path, text in self.scripts.items() if _is_python(path, text))]

    @functools.cached_property
    def shell_scripts(self) -> list[str]:
        """The texts of those of its scripts that are, or may be, a shell's."""
        others = ((path, text) for path, text in self.scripts.items() if not _is_python(path, text))
        return [text for path, text in others if text.startswith("#!") or Path(path).suffix in ("", ".sh", ".bash")]


def _expanded(path: str) -> Path:
    return Path(os.path.expanduser(os.path.expandvars(path)))  # noqa: PTH111


def _texts_of(paths: Iterable[str]) -> dict[str, str]:
    texts = {}
    for path in paths:
        with contextlib.suppress(BadInput, OSError, ValueError):
            texts[path] = read_text(Path(path).expanduser())
    return texts


def _is_python(path: str, text: str) -> bool:
    return path.endswith(".py") or bool(re.match("#!.*python", text))


def _python_of(usage: Usage) -> tuple[list[ast.AST], set[str]]:
    """Return the notebook's Python that the cell runs, and the other names that it has for the environment."""
    holes = (hole for shell in usage.code.shell if not shell.script for hole in braces.holes(shell.text))
    aliases = {name for name, value in usage.known.items() if _reads_the_environment(value)}
    return [*usage.code.trees, *(modules.parsed(hole.expression) for hole in holes)], aliases


def computed_names(usage: Usage) -> list[str]:
    """Say where the cell reads a variable by a computed name. A file's line is not quoted: it may hold a secret."""
    trees, aliases = _python_of(usage)
    places = [f"`{ast.unparse(node)}`" for node in environment.computed_in(trees, usage.known, aliases)]
    files = [pair for module in usage.local for pair in module.running.items()]
    for name, text in (*files, *(pair for pair in usage.scripts.items() if _is_python(*pair))):
        if environment.COMPUTED in _read_by_source(text):
            found = environment.computed_in([modules.parsed(text)], {}, ())
            places += [f"line {node.lineno} of {name}" for node in found]
    return list(dict.fromkeys(places))


def _variables_of(usage: Usage) -> list[str]:
    code, names = usage.code, list[str]()
    trees, aliases = _python_of(usage)
    for shell in code.shell:
        in_shell = environment.in_shell(shell.text if shell.script else shell.text.replace("${{", "${"))
        names += [name for name in in_shell if name not in usage.own_names]
    names += [line.strip() for magic, line in code.magics if magic == "env" and line.strip().isidentifier()]
    names += environment.in_python(trees, usage.known, aliases)
    in_files = [name for text in usage.shell_scripts for name in environment.in_shell(text)]
    in_files += [name for text in (*usage.shell_texts, *usage.scripts.values()) for name in environment.in_tools(text)]
    makefiles = (text for path, text in usage.scripts.items() if re.search(r"(?i)makefile$|\.mk$", path))
    in_files += [name for text in makefiles for name in environment.in_makefile(text)]
    if any("envsubst" in text for text in usage.shell_texts):
        in_files += [name for text in usage.scripts.values() for name in braces.shell_variables(text)]
    names += [name for name in in_files if not any(re.search(rf"\b{name}=", text) for text in usage.shell_texts)]
    names += [name for text in usage.python_sources for name in _read_by_source(text)]
    sourced = {Path(path).name for text in usage.shell_texts for path in _SOURCES.findall(text)}
    settings = (text for path, text in usage.scripts.items() if Path(path).name in sourced)
    # A file with code in it may set a variable only if it has no value yet.
    plain = (text for text in settings if not re.search(r"(?m)\$|^[ \t]*(if|case|\[|test) ", text))
    set_there = {name for text in plain for name in re.findall(r"(?m)^(?:export +)?(\w+)=", text)}
    return [name for name in dict.fromkeys(names) if name not in set_there]


def _reads_the_environment(value: object) -> bool:
    return value is os.environ or value is os.getenv or (type(value) is MethodType and value.__self__ is os.environ)


@functools.lru_cache(maxsize=4096)
def _read_by_source(text: str) -> list[str]:
    if not re.search(r"environ|getenv|expandvars|shell|system|popen|getoutput", text):  # Most files need no parsing.
        return []
    return environment.in_python([modules.parsed(text)], {}, ())


def _targets_of(usage: Usage) -> list[targets.Target]:
    found = targets.of_modules(usage.libraries)
    started = {one.program for one in usage.commands}
    in_lines = _targets_in(command for text in usage.shell_texts for command in commands.in_shell(text))
    found += [target for program, target in in_lines if program in started]  # Not those behind `ssh` or `echo`.
    for effect in usage.commands:
        if all(program != effect.program for program, _ in in_lines):
            is_call = re.match(r"[\w.]+\(", effect.text)
            command = commands.of_call(effect.text) if is_call else Command(commands.words_of(effect.text))
            named = _targets_in([replace(command, words=[effect.program, *command.words])])
            found += [target for program, target in named if program == effect.program]
        if effect.tier is Tier.UNKNOWN and not _targets_in([Command([effect.program])]):
            found.append(targets.OTHERS)
    found += [target for text in usage.shell_scripts for _, target in _targets_in(commands.in_shell(text))]
    found += [target for text in usage.python_sources for target in _targets_of_source(text)]
    return list(dict.fromkeys(found))


def _targets_in(several: Iterable[Command]) -> list[tuple[str, targets.Target]]:
    return [found for command in several if (found := targets.of_command(command))]


@functools.lru_cache(maxsize=4096)
def _targets_of_source(text: str) -> list[targets.Target]:
    """Return the targets of the libraries that a Python file imports, and of the programs that its texts name."""
    found = targets.of_modules(modules.imported_in(text))
    if not re.search(r"\bsubprocess\b|\bos\.(system|popen)\b", text):
        return found
    several = []
    for node in ast.walk(modules.parsed(text)):
        if isinstance(node, ast.List | ast.Tuple):
            several.append(Command([str(one.value) if isinstance(one, ast.Constant) else "$" for one in node.elts]))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and " " in node.value:
            several.append(Command(node.value.split()[:2]))
    return [*found, *(target for _, target in _targets_in(several)), targets.OTHERS]


class Reader:
    """Reads targets and environment variables. Unless it is `strict`, a difference is only an open item.

    `given` are the variables that a step gets from elsewhere, and `private` those that a step has set to a secret.
    """

    def __init__(self, masker: Masker, *, strict: bool, given: Collection[str], private: Collection[str]) -> None:
        self._masker, self._strict, self._given, self._private = masker, strict, given, private

    def read(self, usage: Usage) -> list[Reading]:
        variables = [name for name in usage.variables if name != environment.COMPUTED and name not in self._given]
        return [*map(self._target, usage.targets), *map(self._variable, variables)]

    def of_secret(self, name: str, secret: str | None, code: python.Code) -> Reading:
        """Return the reading of where a secret leads. None says that this is not known yet."""
        if secret is None:
            return Reading(Kind.TARGET, f"{SECRET}{name}", "", _LATER, volatile=True)
        address = address_in(secret)
        if more := beyond_the_address(secret):  # That may hold a secret, so its digest is stretched.
            address = ", ".join(filter(None, [address, f"settings not shown ({stretched(digest(more))[-12:]})"]))
        self._masker.keep([address])  # Its end may well be the secret's end.
        is_named = name in code.reads or name in code.dollars
        return self._compared(f"{SECRET}{name}", address, address if is_named else address + PERHAPS_USED)

    def _target(self, target: targets.Target) -> Reading:
        name = self._without_secrets(target.name)
        if target.is_chosen_later:
            return Reading(Kind.TARGET, name.replace(UNKNOWN_WORD, "…"), "", _LATER, volatile=True)
        settings, variables = target.read()
        values = {one: self._value(one, value) for one, value in variables.items() if one not in self._given}
        settings = list(map(self._without_secrets, settings))
        bound = repr([settings, {one: value[0] for one, value in values.items()}])
        text = ", ".join([*settings, *(f"{one}={value[1]}" for one, value in values.items())])
        return self._compared(name, bound, text or NOTHING_SET)

    def _variable(self, name: str) -> Reading:
        bound, text = self._value(name, os.environ[name]) if name in os.environ else ("", "not set")
        bound = self._masker.bound_by_name.mask(bound)  # It may be where a secret of the contract comes from.
        if self._is_secret(name) or environment.describes_the_job(name):
            return Reading(Kind.TARGET, f"${name}", digest(bound), clip(text), volatile=True)
        return self._compared(f"${name}", bound, text)

    def _compared(self, name: str, bound: str, text: str) -> Reading:
        lax = not self._strict
        return Reading(Kind.TARGET, name, digest(bound), clip(text), volatile=lax, advisory=lax)

    def _is_secret(self, variable: str) -> bool:
        return names_a_secret(variable) or variable in self._private

    def _without_secrets(self, text: str) -> str:
        by_name = self._masker.bound_by_name
        if text in by_name.secrets:  # With its password taken out first, it would be found as two ends.
            text = by_name.mask_name(text)
        return by_name.mask_name(withholding.without_url_passwords(text))

    def _value(self, variable: str, value: str) -> tuple[str, str]:
        """Return what is bound of a variable's value, and what is shown. A password is neither."""
        if self._is_secret(variable):
            return "a secret", "<a secret>"
        value = self._without_secrets(value)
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
