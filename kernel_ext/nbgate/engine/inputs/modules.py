"""The local modules that a step uses, as readings that a grant can bind.

A module is local unless it belongs to Python or to an installed distribution. A package is bound as a whole,
since its parts may import each other in ways that the source does not show. The texts are stored
encrypted, since a module of settings may hold a password, and drift shows only the lines around a change.
"""

import ast
import functools
import importlib.util
import os
import re
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from nbgate.core.code import python
from nbgate.core.limits import MB
from nbgate.core.model.records import Kind, Reading
from nbgate.core.values import trees
from nbgate.core.values.text import count
from nbgate.core.values.withholding import without_secret_literals
from nbgate.engine.inputs.files import MISSING, as_text, text_digest
from nbgate.engine.inputs.held import held_by, is_own
from nbgate.execution import imports
from nbgate.runs.home import Home

_CACHED = type(functools.cache(len))
_IMPORT = re.compile(r"(?m)(?:^\ufeff?|[;:])[ \t]*(?:from[ \t]+(\w[\w.]*)[ \t]+import\b|import[ \t]+([\w., \t]+))")


@dataclass(frozen=True)
class LocalModule:
    """A top-level module or package. Its texts are by file, such as `ops/db.py`."""

    name: str  # `helpers.py` or `ops/`, wherever it lies, since `plan` and `run` may be on different machines.
    paths: tuple[Path, ...]
    on_disk: dict[str, str]
    running: dict[str, str]  # The same, but for files that were edited after this kernel had imported them.
    may_be_reloaded: bool = False

    @property
    def is_stale(self) -> bool:
        """Whether this kernel runs another version than the one on disk."""
        return self.running != self.on_disk

    @property
    def may_run(self) -> dict[str, str]:
        """The texts that a step may run. If it reloads modules, those are both versions of an edited file."""
        edited = [file for file, text in self.on_disk.items() if self.may_be_reloaded and text != self.running[file]]
        return self.running | {f"{file}, once reloaded": self.on_disk[file] for file in edited}


def used_by(code: Sequence[ast.AST], variables: Iterable[object], cells: Container[str]) -> list[LocalModule]:
    """Return the local modules that this code imports or these values come from, with those that they import.

    `cells` are the file names that the notebook's own functions carry.
    """
    values = [one for variable in variables for one in held_by(variable)]
    names = _imported_by(code) | {name.partition(".")[0] for value in values for name in _modules_of(value)}
    found = _with_their_imports(names)
    for path in sorted({Path(file) for file in map(_file_of, values) if file and file not in cells}):
        if path.is_file() and not any(path in module.paths for module in found.values()):  # It was loaded by its path.
            module = _read(path.name, {path.name: path}, loaded=[path.name])
            found = _with_their_imports(_imports_of(module)) | found | {str(path): module}
    # To be wrong in this costs little: the grant then binds a version too many.
    reloads = (
        any(map(_names_reload, code))
        or any(map(_is_reload, values))
        or any("reload" in text for module in found.values() for text in module.running.values())
    )
    return [replace(one, may_be_reloaded=reloads) for one in sorted(found.values(), key=lambda one: one.name)]


def of_programs(imports: Iterable[Path], search_path: Sequence[Path]) -> list[LocalModule]:
    """Return the local modules of the Python programs that a step starts, with those that they import.

    Each of `imports` is a module's name, below the folder in which its program looks first. `search_path` has
    those in which it looks next.
    """
    by_folder: dict[Path, set[str]] = {}
    for path in imports:
        by_folder.setdefault(path.parent, set()).add(path.name)
    found = (
        one for first, names in by_folder.items() for one in _with_their_imports(names, [first, *search_path]).values()
    )
    return sorted(found, key=lambda one: (one.name, one.paths))


def reading(home: Home, module: LocalModule) -> Reading:
    """Return the reading of the version that would run. That of a single file has the digest that `--uses` gives it."""
    texts = module.may_run
    digests = {file: text_digest(home, text) for file, text in texts.items()}
    is_small = sum(map(len, texts.values())) <= 1 * MB
    kept = {file: _for_a_diff(text) if is_small else digests[file][:12] for file, text in texts.items()}
    if list(digests) == [module.name]:
        found, blob = digests[module.name], home.vault.put_tree(kept[module.name], encrypt=True)
        return Reading(Kind.FILE, module.name, found, f"local code, digest {found[:12]}", blob)
    whole = trees.tree_digest(digests)
    text = f"local code, {count(len(module.paths), 'file')}, digest {whole[:12]}"
    return Reading(Kind.FILE, module.name, whole, text, home.vault.put_tree(kept, encrypt=True))


def digest_of(home: Home, module: LocalModule) -> str:
    """Return a digest of the version that would run, and store nothing."""
    return trees.tree_digest({file: text_digest(home, text) for file, text in module.may_run.items()})


_for_a_diff = functools.lru_cache(maxsize=4096)(without_secret_literals)


def names_used_by(code: Sequence[ast.AST], variables: Iterable[object], local: Iterable[LocalModule]) -> set[str]:
    """Return the top-level modules, local or not, that this code, these values and these local modules use."""
    values = (one for variable in variables for one in held_by(variable))
    names = {name.partition(".")[0] for value in values for name in _modules_of(value)}
    return names | _imported_by(code) | {name for module in local for name in _imports_of(module)}


def attributes_named(code: Iterable[ast.AST], known: Mapping[str, object]) -> dict[str, object]:
    """Return each value that the code takes out of a local module, such as `settings.HOST`."""
    found = {}
    for path in (path for tree in code for path in _attribute_paths(tree) if path[0] in known):
        value, depth = known[path[0]], 1
        while depth < len(path) and _is_local_module(value) and path[depth] in vars(value):
            value, depth = vars(value)[path[depth]], depth + 1
        if depth > 1 and not (callable(value) or isinstance(value, ModuleType)):
            found[".".join(path[:depth])] = value
    return found


def state_of(local: Iterable[LocalModule]) -> dict[str, object]:
    """Return the values that local modules' functions set with `global`, as `ops.use("blue")` might."""
    found: dict[str, object] = {}
    for file, text in (pair for module in local for pair in module.running.items()):
        loaded = vars(sys.modules[name]) if (name := _module_name(file)) in sys.modules else {}
        found |= {f"{name}.{one}": loaded[one] for one in _globals_in(text) if loaded.get(one) is not None}
    return found


def filled_caches(local: Iterable[LocalModule], known: Mapping[str, object]) -> list[str]:
    """Return the functions, of these modules or among these variables, that answer from a `functools` cache."""
    names = (_module_name(file) for module in local for file in module.running)
    spaces = [known, *(vars(sys.modules[name]) for name in names if name in sys.modules)]
    cached: Iterator[Any] = (one for space in spaces for one in space.values() if isinstance(one, _CACHED))
    return sorted({one.__name__ for one in cached if is_own(one.__wrapped__) and one.cache_info().currsize})


@functools.lru_cache(maxsize=4096)
def _globals_in(text: str) -> list[str]:
    statements = (node for node in ast.walk(parsed(text)) if isinstance(node, ast.Global)) if "global" in text else ()
    return sorted({name for node in statements for name in node.names})


def _is_local_module(value: object) -> bool:
    return issubclass(type(value), ModuleType) and bool(_file_of(value))


@functools.lru_cache(maxsize=1024)
def _attribute_paths(tree: ast.AST) -> list[list[str]]:
    reads = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load))
    return [ast.unparse(node).split(".") for node in reads]


def spec_of(name: str) -> ModuleSpec | None:
    """Return where a top-level module would be imported from, without importing it."""
    try:
        return None if name == "__main__" else importlib.util.find_spec(name)
    except (ImportError, ValueError):  # It was put into `sys.modules` by hand, and has no spec.
        return None


def not_found(code: Iterable[ast.AST]) -> list[Reading]:
    """Return a reading, which binds nothing, for each module that this code imports and that cannot be found yet."""
    return [
        Reading(Kind.FILE, f"module {name}", MISSING, "it cannot be found", volatile=True, unreadable=True)
        for name in sorted(_imported_by(code))
        if name not in sys.modules and name not in sys.stdlib_module_names and not spec_of(name)
    ]


def _with_their_imports(names: set[str], folders: Sequence[Path] = ()) -> dict[str, LocalModule]:
    """Read those of these top-level modules that are local, and all that they import. Nothing is imported.

    With `folders` they are for another process, which looks there first, and reads them anew.
    """
    seen, queue, found = set(names), list(names), {}
    while queue:
        name = queue.pop()
        if files := dict(_files(name, folders)):
            loaded = [] if folders else [file for file in files if _module_name(file) in sys.modules]
            found[name] = _read(f"{name}.py" if f"{name}.py" in files else f"{name}/", files, loaded)
            queue += _imports_of(found[name]) - seen
            seen.update(queue)
    return found


def _is_reload(value: object) -> bool:
    return type(value) is FunctionType and value.__name__ == "reload" and value.__module__ != "__main__"


def _module_name(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _read(name: str, files: dict[str, Path], loaded: Container[str]) -> LocalModule:
    """Read a module's files. Those that are `loaded` run as they were imported."""
    on_disk, running = {}, {}
    for file, path in files.items():
        try:
            on_disk[file] = as_text(path.read_bytes())
        except OSError as error:
            on_disk[file] = f"# It cannot be read: {error.strerror}"
        imported = imports.as_imported(path) if file in loaded else None
        running[file] = on_disk[file] if imported is None else as_text(imported)
    return LocalModule(name, tuple(files.values()), on_disk, running)


def _spec_in(folders: Sequence[Path], name: str) -> ModuleSpec | None:
    """Return where a Python that looks in these folders first would find a top-level module."""
    finders = (FileFinder(str(folder.absolute()), (SourceFileLoader, [".py"])) for folder in folders)
    specs = [spec for spec in (*(finder.find_spec(name) for finder in finders), spec_of(name)) if spec]
    # A folder without `__init__.py` gives way to a module of that name anywhere else.
    return min(specs, key=lambda spec: not spec.origin, default=None)


def _files(name: str, first: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Yield each local source file of a top-level module, with its path from the folder that holds the module."""
    spec = _spec_in(first, name)
    if spec is None:
        return
    if spec.submodule_search_locations is None:
        if spec.origin and spec.origin.endswith(".py") and imports.is_local(spec.origin):
            yield f"{name}.py", Path(spec.origin)
        return
    for folder in filter(imports.is_local, spec.submodule_search_locations):
        for path in sorted(_sources_under(folder)):
            if imports.is_local(str(path)):
                yield f"{name}/{path.relative_to(folder)}", path


def _sources_under(folder: str) -> Iterator[Path]:
    """Yield the Python files below a folder, less hidden ones. A linked folder is followed, once."""
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if os.path.realpath(parent) in visited:
            folders.clear()
            continue
        visited.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in files if name.endswith(".py") and not name.startswith("."))


def _modules_of(value: Any) -> list[str]:
    """Return the name of the module that has defined a value, and those of its base classes."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        return [str(vars(value).get("__name__"))]
    if kind is FunctionType:
        return [str(value.__module__)]
    return [str(one.__module__) for one in (value if issubclass(kind, type) else kind).__mro__]


def _file_of(value: Any) -> str:
    """Return the local source file of a module or a function, or ""."""
    file = None
    if issubclass(type(value), ModuleType):
        file = vars(value).get("__file__")
    elif type(value) is FunctionType:
        file = value.__code__.co_filename
    return file if isinstance(file, str) and file.endswith(".py") and imports.is_local(file) else ""


def _imported_by(code: Iterable[ast.AST]) -> set[str]:
    """Return the top-level names of the modules in this code's import statements."""
    return {name for tree in code for name in _import_statements(tree)}


def _imports_of(module: LocalModule) -> set[str]:
    return {name for text in (*module.running.values(), *module.on_disk.values()) for name in imported_in(text)}


_import_statements = functools.lru_cache(maxsize=1024)(python.imported_by)


@functools.lru_cache(maxsize=4096)
def imported_in(text: str) -> frozenset[str]:
    """Return the top-level modules that a file may import. A package may be too large to parse at each step."""
    found = _IMPORT.findall(text.replace("\\\n", " "))
    return frozenset(name for source, names in found for name in re.findall(r"(?:^|,)\s*(\w+)", source or names))


@functools.lru_cache(maxsize=256)
def parsed(text: str) -> ast.AST:
    """Return the tree of some Python. What does not parse cannot run, and has an empty one."""
    try:
        return ast.parse(text.encode("utf-8", "surrogateescape"))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


@functools.lru_cache(maxsize=1024)
def _names_reload(tree: ast.AST) -> bool:
    """Tell whether the code has a name, such as `importlib.reload`, for a function that may reload a module."""
    return any(
        (isinstance(node, ast.Attribute) and node.attr == "reload")
        or (isinstance(node, ast.alias) and node.name == "reload")
        for node in ast.walk(tree)
    )
