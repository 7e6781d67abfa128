"""The local modules that a step uses, as readings that a grant can bind.

A module is local unless it belongs to Python or to an installed distribution. A package is bound as a whole,
since its parts may import each other in ways that the source does not show.
"""

import ast
import contextlib
import functools
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from nbgate.core.model.records import Kind, Reading
from nbgate.core.values import trees
from nbgate.core.values.text import count
from nbgate.engine.inputs.files import MISSING, as_text, text_digest
from nbgate.execution import imports
from nbgate.runs.home import Home

_DEEPEST = 3  # How far lists, dicts and objects are searched for values that a local module has defined.
_SCALARS = (str, int, float, bool, bytes, type(None))


@dataclass(frozen=True)
class LocalModule:
    """A top-level module or package. Its texts are by file, such as `ops/db.py`."""

    name: str  # `helpers.py` or `ops/`, wherever it lies, since `plan` and `run` may be on different machines.
    on_disk: dict[str, str]
    imported: dict[str, str]  # What this kernel runs: the same, but for files that were edited after their import.

    @property
    def is_stale(self) -> bool:
        """Whether this kernel has imported another version than the one on disk."""
        return self.imported != self.on_disk


def used_by(code: Iterable[ast.AST], values: Iterable[object]) -> list[LocalModule]:
    """Return the local modules that this code imports or these values come from, with those that they import."""
    queue = sorted({*_imported_by(code), *_defining(values, _DEEPEST)})
    seen, found = set(queue), []
    while queue:
        if module := _read(queue.pop()):
            found.append(module)
            texts = {*module.on_disk.values(), *module.imported.values()}
            further = {name for text in texts for name in _imported_in(text)} - seen
            seen |= further
            queue += further
    return sorted(found, key=lambda module: module.name)


def readings(home: Home, module: LocalModule) -> list[Reading]:
    """Store a module, and return its reading. One that was edited after its import has a second, for what runs."""
    versions = {module.name: module.on_disk}
    if module.is_stale:
        versions[f"{module.name}, as imported"] = module.imported
    return [_reading(home, name, texts.get(module.name, texts)) for name, texts in versions.items()]


def not_found(code: Iterable[ast.AST]) -> list[Reading]:
    """Return a reading, which binds nothing, for each module that this code imports and that cannot be found yet."""
    return [
        Reading(Kind.FILE, f"module {name}", MISSING, "it cannot be found", volatile=True, unreadable=True)
        for name in sorted(_imported_by(code))
        if name not in sys.modules and name not in sys.stdlib_module_names and not importlib.util.find_spec(name)
    ]


def _reading(home: Home, name: str, source: str | dict[str, str]) -> Reading:
    """Return the reading of one file's text, which has the digest that `--uses` gives it, or of a package's files."""
    if isinstance(source, str):
        found, size = text_digest(home, source), count(len(source.splitlines()), "line")
    else:
        found, size = trees.tree_digest(home.vault.redact(source)), count(len(source), "file")
    return Reading(Kind.FILE, name, found, f"local code, {size}", home.vault.put_tree(source))


def _imported_by(code: Iterable[ast.AST]) -> set[str]:
    """Return the top-level names of the modules in this code's import statements."""
    return {name for tree in code for name in _import_statements(tree)}


@functools.lru_cache(maxsize=1024)
def _import_statements(tree: ast.AST) -> frozenset[str]:
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return frozenset(name.partition(".")[0] for name in names)


@functools.lru_cache(maxsize=4096)
def _imported_in(text: str) -> frozenset[str]:
    """Return the modules that a file imports. One that does not parse cannot run, and imports none."""
    try:
        return _import_statements.__wrapped__(ast.parse(text.encode("utf-8", "surrogateescape")))
    except (SyntaxError, ValueError):
        return frozenset()


def _defining(values: Iterable[Any], depth: int) -> Iterator[str]:
    """Yield the top-level names of the modules that have defined these values, and the values inside them.

    It goes by each value's real type, so that no property or `__getattr__` of the runbook's runs.
    """
    for value in values:
        kind = type(value)
        if kind in _SCALARS:
            continue
        if issubclass(kind, ModuleType):
            names = [vars(value).get("__name__")]
        elif kind is FunctionType:
            names = [value.__module__]
        else:
            names = [one.__module__ for one in (value if issubclass(kind, type) else kind).__mro__]
        yield from (str(name).partition(".")[0] for name in names)
        if depth:
            yield from _defining(_parts(value), depth - 1)


def _parts(value: Any) -> list[Any]:
    """Return what a container, a wrapped function or an object of the notebook's own class holds."""
    kind = type(value)
    if issubclass(kind, dict):
        return list(dict.values(value))
    if kind in (list, tuple, set, frozenset):
        return list(value)
    if kind is functools.partial:
        return [value.func, *value.args, *value.keywords.values()]
    if kind is MethodType:
        return [value.__func__, value.__self__]
    if kind in (FunctionType, SimpleNamespace) or kind.__module__ in ("__main__", "functools"):
        with contextlib.suppress(AttributeError):
            return list(object.__getattribute__(value, "__dict__").values())
    return []


def _read(name: str) -> LocalModule | None:
    """Read a top-level module's files without importing it. Returns None unless it is local."""
    files = dict(_files(name))
    on_disk, imported = {}, {}
    for relative, path in files.items():
        try:
            on_disk[relative] = as_text(path.read_bytes())
        except OSError as error:
            on_disk[relative] = f"# It cannot be read: {error.strerror}"
        loaded = imports.as_imported(relative.removesuffix(".py").removesuffix("/__init__").replace("/", "."), path)
        imported[relative] = on_disk[relative] if loaded is None else as_text(loaded)
    if not files:
        return None
    return LocalModule(f"{name}.py" if f"{name}.py" in files else f"{name}/", on_disk, imported)


def _files(name: str) -> Iterator[tuple[str, Path]]:
    """Yield each local source file of a top-level module, with its path from the folder that holds the module."""
    try:
        spec = None if name == "__main__" else importlib.util.find_spec(name)
    except (ImportError, ValueError):  # It was put into `sys.modules` by hand, and has no spec.
        return
    if spec is None:
        return
    if spec.submodule_search_locations is None:
        if spec.origin and spec.origin.endswith(".py") and imports.is_local(spec.origin):
            yield f"{name}.py", Path(spec.origin)
        return
    for folder in map(Path, filter(imports.is_local, spec.submodule_search_locations)):
        for path in sorted(folder.rglob("*.py")):
            parts = path.relative_to(folder).parts
            if imports.is_local(str(path)) and not any(part.startswith(".") for part in parts):
                yield "/".join([name, *parts]), path
