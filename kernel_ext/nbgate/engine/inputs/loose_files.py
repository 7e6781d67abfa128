"""The files that code seems to read, so that the card can warn of those that nothing covers."""

import ast
import functools
import glob
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePath

from nbgate.core.code import python
from nbgate.core.code.commands import words_of
from nbgate.core.errors import BadInput
from nbgate.core.tiers import Tier
from nbgate.core.values import withholding
from nbgate.core.values.trees import Tree
from nbgate.engine.inputs import modules
from nbgate.engine.inputs.ambient import Usage
from nbgate.files import read_text

_MOST = 200  # Files that a pattern or a list names.
_NO_DATA = ("/proc/", "/sys/", "/usr/", "/bin/", "/sbin/")
_READ_FOLDERS = ("cp", "rsync", "scp", "tar", "zip")
_OPENS_FILES = ("open", "read_text", "read_bytes", "read_csv", "copy", "copy2", "copyfile", "copytree")
_LISTS_A_FOLDER = ("glob", "rglob", "iterdir", "listdir", "scandir", "walk", "copytree")
_RUN_OR_APPLIED = re.compile(r"[\w./-]+\.(?:sh|bash|py|sql|ya?ml)\b")
_SOURCED = re.compile(r"""(?m)(?:^|[;&])[ \t]*(?:source|\.) +(?:"?\$(?:\([^)]*\)|\{?\w+\}?))?["']?([\w./-]+)""")
_ONLY_NAMES = re.compile(r"echo|printf|rm|test|\[|ls|stat|touch|chmod|chown|mkdir|git")


def named_by(usage: Usage) -> set[Path]:
    """Return the files and folders that exist, and that the code names."""
    paths = set()
    for text in dict.fromkeys(_texts(usage)):
        if len(text) < 500 and "\0" not in text and text.strip(". /"):
            pattern = os.path.expanduser(text)  # noqa: PTH111
            matches = glob.glob(pattern)[:_MOST] if re.search(r"\*\.\w", pattern) else [pattern]  # noqa: PTH207
            paths |= {Path(os.path.realpath(one)) for one in matches if os.path.exists(one)}  # noqa: PTH110
    return paths


def read_by(usage: Usage) -> set[Path]:
    """Return the files and folders that the code reads, less what it writes and the databases that it connects to."""
    written = {os.path.realpath(path) for effect in usage.effects for path in effect.writes if "\0" not in path}
    files = {path for path in named_by(usage) if path.is_file() and not _is_a_database(path)}
    folders = {Path(os.path.realpath(name)) for name in _folders(usage) if "\0" not in name}
    # One outside the working folder is more likely the system's state than the runbook's input.
    folders = {path for path in folders if Path.cwd() in path.parents and os.path.isdir(path)}  # noqa: PTH112
    return {path for path in files | folders if str(path) not in written and not str(path).startswith(_NO_DATA)}


def _folders(usage: Usage) -> Iterator[str]:
    """Yield the names that may be those of folders whose files are all read."""
    hands_them_on = any(one.program != "find" and not _ONLY_NAMES.fullmatch(one.program) for one in usage.commands)
    for effect in usage.commands:
        if effect.program in _READ_FOLDERS or (effect.program == "find" and hands_them_on):
            words = itertools.pairwise(words_of(effect.text))
            yield from (word for before, word in words if before not in ("--exclude", "-x", "-name", "-path"))
    nodes = [node for tree in usage.code.trees for node in python.nodes(tree)]
    if not any(getattr(node, "attr", getattr(node, "id", "")) in _OPENS_FILES for node in nodes):
        return
    for node in nodes:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _LISTS_A_FOLDER:
            yield from (_spelt(one, usage) for one in (node.func.value, *node.args[:1]))


def outside(files: set[Path], places: set[Path]) -> set[Path]:
    """Return the files that are none of these places, and lie in none. A folder must hold none either."""
    around = {folder for place in places for folder in place.parents}
    return {file for file in files - around if places.isdisjoint([file, *file.parents])}


def covered(files: set[Path], snapshot: Usage, value: Tree) -> set[Path]:
    """Return the files that a snapshot names, and whose content or digest is in its value.

    To name one is not enough: a snapshot may only look there to find its server.
    """
    named = files - outside(files, named_by(snapshot))
    texts = [text for _, text in withholding.leaves(value)] if named else []
    if any(re.search(r"\b[0-9a-f]{32}", text) for text in texts):
        return named
    seen = {word for text in texts for word in withholding.words_of(text)}
    return {file for file in named if _is_mostly(seen, file)}


def _is_mostly(words: set[str], file: Path) -> bool:
    try:
        own = set(withholding.words_of(re.sub(r"(?m)^\s*[#;].*", "", read_text(file))))
    except BadInput:
        return True  # It is no text, or is large, so a snapshot that names it is most likely about it.
    return 2 * len(own & words) >= len(own)


def _is_a_database(path: Path) -> bool:
    # Opening and closing the file here would drop the locks that this process holds on it.
    return path.suffix in (".db", ".sqlite", ".sqlite3", ".duckdb")


def _texts(usage: Usage) -> Iterator[str]:
    for value in usage.known.values():
        for one in value[:_MOST] if isinstance(value, list | tuple) else [value]:
            if isinstance(one, PurePath):
                yield str(one)
    for node in (node for tree in usage.code.trees for node in python.nodes(tree)):
        if isinstance(node, ast.Call) and not python.ipython_call(node) and getattr(node.func, "id", "") != "print":
            yield from filter(None, (_spelt(one, usage) for one in (*node.args, *(k.value for k in node.keywords))))
        elif isinstance(node, ast.BinOp):
            yield _spelt(node, usage)
    for effect in usage.commands:
        if not _ONLY_NAMES.fullmatch(effect.program):
            yield from (word.rpartition("=")[2].removeprefix("@") for word in words_of(effect.text)[1:])
    folders = {"", *(str(path.parent) for path in usage.local_paths)}
    for name in (name for source in usage.python_sources for name in _file_names_in(source)):
        yield from (os.path.join(folder, name) for folder in folders)  # noqa: PTH118
    for path, text in usage.scripts.items():
        if text in usage.shell_scripts:
            yield from _named_by_a_script(Path(path).parent, text)
    yield from _found_by_programs(usage)
    for shell in usage.code.shell:
        yield from re.findall(r"""(?<!<)<\s*["']?([\w./~-]+)""", shell.text)


def _named_by_a_script(folder: Path, script: str) -> Iterator[str]:
    """Yield what a shell script may run, source or apply, from the working folder or from its own."""
    code = re.sub(r"(?m)(?<!\S)#.*|>+ *\S+", "", script)
    sure = {*_RUN_OR_APPLIED.findall(code), *_SOURCED.findall(code)}
    for name in {*sure, *re.findall(r"[\w.-]*/[\w./-]+", code)}:
        paths = (name, str(folder / name.lstrip("/")))
        yield from (one for one in paths if name in sure or (not one.startswith("/") and os.access(one, os.X_OK)))


def _found_by_programs(usage: Usage) -> Iterator[str]:
    """Yield what no word names: a program of the working folder that is on PATH, and Terraform's configuration."""
    for effect in usage.commands:
        path = shutil.which(effect.program) if effect.tier is Tier.UNKNOWN and "\0" not in effect.program else None
        if path and Path(path).is_relative_to(Path.cwd()) and not (Path(path).parent.parent / "pyvenv.cfg").exists():
            yield path
    applies = (one for one in usage.commands if "apply" in one.why.split()[:2] and one.program in ("terraform", "tofu"))
    if any(all(path.endswith((".tfvars", ".json")) for path in one.scripts) for one in applies):  # With no saved plan.
        terraform = (dict(one.choices) for one in usage.targets if one.family.name == "Terraform")
        yield from (str(Path(choices.get("-chdir", ""), "*.tf")) for choices in terraform)


@functools.lru_cache(maxsize=4096)
def _file_names_in(source: str) -> list[str]:
    """Return the texts in a Python file that may name a file, less those that it opens to write."""
    if not re.search(r"""[./][\w.{}-]+["']""", source):  # Most files need no parsing.
        return []
    nodes = python.nodes(modules.parsed(source))
    opened = (node.args for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "open")
    written = {id(args[0]) for args in opened if len(args) > 1 and str(getattr(args[1], "value", ""))[:1] in ("w", "a")}
    texts = (node.value for node in nodes if isinstance(node, ast.Constant) and id(node) not in written)
    joined = (_known_tail(node) for node in nodes if isinstance(node, ast.BinOp | ast.JoinedStr | ast.Call))
    short = (text for text in (*texts, *joined) if isinstance(text, str) and len(text) < 500)
    return [text for text in short if re.fullmatch(r"[\w~./*-]*[./][\w.-]+(?<!\.log)", text)]


def _known_tail(node: ast.expr) -> str:
    """Return `sql/*.sql` for `HERE / "sql" / f"{name}.sql"`, and for `(HERE / "sql").glob("*.sql")`."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(_known_tail(part) or "*" for part in parts)
        case ast.Call(func=ast.Name(id="Path") | ast.Attribute(attr="Path"), args=[only]):
            return _known_tail(only)
        case (
            ast.BinOp(left=left, op=ast.Div(), right=right)
            | ast.Call(func=ast.Attribute(value=left, attr="glob"), args=[right])
        ):
            return str(PurePath(_known_tail(left), name)) if (name := _known_tail(right)) else ""
    return ""


def _spelt(node: ast.expr, usage: Usage) -> str:
    """Return the text or path that an expression stands for, with `*` for a hole in it, or ""."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Name(id=name) if isinstance(value := usage.known.get(name), str | PurePath):
            return str(value)
        case ast.BinOp(left=left, op=ast.Div(), right=right) if _spelt(left, usage) and _spelt(right, usage):
            return str(PurePath(_spelt(left, usage), _spelt(right, usage)))
        case ast.Call(func=ast.Name(id="Path") | ast.Attribute(attr="Path"), args=[only]):
            return _spelt(only, usage)
        case ast.FormattedValue(value=inner):
            return _spelt(inner, usage) or "*"  # As in a helper's f"sql/{name}.sql".
        case ast.JoinedStr(values=parts) if all(_spelt(part, usage) for part in parts):
            return "".join(_spelt(part, usage) for part in parts)
    return ""
