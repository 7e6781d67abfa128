"""What Python expressions stand for, as far as their text shows: strings, paths, word lists and origins."""

import ast
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from types import ModuleType

from nbgate.core.tiers.effect import TEMPORARY, UNKNOWN_WORD, joined
from nbgate.core.tiers.python_names import AWS_CLIENT, IN_MEMORY

_MAX_VALUE_LENGTH = 100_000
_KEEP_ARGUMENT_TEXT = {"str", "fspath", "text", "SQL", "dedent", "quote", "expanduser", "abspath"}
_KEEP_OWNER_TEXT = {"strip", "lstrip", "rstrip", "resolve", "absolute", "expanduser", "as_posix", "encode"}


def argument(call: ast.Call, position: int | None, *keywords: str | None) -> ast.expr | None:
    """Return the call's argument at this position, else the one given by any of these keywords, else None."""
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg in keywords), None)


@dataclass
class Scope:
    """What is known of the variables at one point in the code: their values, origins and files."""

    values: dict[str, str | list[str]] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=lambda: {"Path": "pathlib.Path", "np": "numpy", "pd": "pandas"})
    files: dict[str, str] = field(default_factory=dict)  # Names that hold an open file, or what was read from one.

    @classmethod
    def of(cls, names: Mapping[str, object]) -> "Scope":
        """Return a scope that knows the texts, paths and modules among these variables."""
        scope = cls()
        for name, value in names.items():
            if isinstance(value, str | PurePath):
                scope.values[name] = str(value)
                scope.origins[name] = "str" if isinstance(value, str) else "pathlib.Path"
            elif isinstance(value, ModuleType):
                scope.origins[name] = value.__name__
        return scope

    def copy(self) -> "Scope":
        return Scope(dict(self.values), dict(self.origins), dict(self.files))

    def notice(self, node: ast.AST) -> None:
        """Follow an import or a growing list, or forget a name that is bound in a way that is not followed."""
        if isinstance(node, ast.Import):
            self.origins |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom):
            self.origins |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            self.values.pop(node.id, None)
            self.files.pop(node.id, None)
        elif isinstance(node, ast.arg):
            self.values.pop(node.arg, None)
        match node:
            case ast.Call(ast.Attribute(ast.Name(name) as owner, "append" | "extend"), [more]):
                if (words := self.words(owner)) and len(words) < _MAX_VALUE_LENGTH:
                    self.values[name] = words + (self.words(more) or [self.text(more)])

    def assign(self, name: str, value: ast.expr) -> None:
        """Record what the variable holds after `name = value`."""
        known, origin = self.words(value) or self.text(value), self.origin(value)
        self.files[name] = self.file(value)
        self.values[name] = known if len(known) < _MAX_VALUE_LENGTH else UNKNOWN_WORD
        made = isinstance(value, ast.Call) and origin != AWS_CLIENT
        self.origins[name] = f"{origin[:200]}.{name}" if made or not origin else origin

    def file(self, node: ast.expr) -> str:
        """Return the path of the file that the expression opens or was read from, or ""."""
        match node:
            case ast.Name(name):
                return self.files.get(name, "")
            case ast.Call(ast.Name("open") | ast.Attribute(ast.Name("io" | "gzip" | "codecs"), "open"), [path, *_]):
                return self.text(path)
            case ast.Call(ast.Attribute(owner, "read_text" | "read_bytes" | "open")):
                return self.text(owner)
            case ast.Call(ast.Name("compile" | "text" | "str") | ast.Attribute(_, "text" | "SQL"), [inner, *_]):
                return self.file(inner)
            case ast.Call(ast.Attribute(owner, "read" | "encode" | "decode" | "format" | "replace" | "strip")):
                return self.file(owner)
        return ""

    def origin(self, node: ast.expr) -> str:
        """Return the dotted name that leads to an object, without its calls.

        For `boto3.resource("s3").Bucket` that is boto3.resource.Bucket.
        """
        match node:
            case ast.Name(name):
                return self.origins.get(name, name)
            case ast.Attribute(owner, name):
                return f"{self.origin(owner)}.{name}"
            case ast.Call(function, [ast.Constant(":memory:" | "sqlite://" | "sqlite:///:memory:"), *_]):
                return f"{self.origin(function)}.{IN_MEMORY}"
            case ast.Call(function):
                called = self.origin(function)
                return (
                    AWS_CLIENT if re.fullmatch(r"(aio)?boto(3|core)\.([\w.]+\.)?(create_)?client", called) else called
                )
            case ast.Await(inner) | ast.BinOp(inner, ast.Div()):
                return self.origin(inner)
            case ast.Subscript(inner):
                return f"{self.origin(inner)}.[]"
            case ast.Dict() | ast.List() | ast.Set() | ast.DictComp() | ast.ListComp() | ast.SetComp():
                return "list"
            case ast.Constant() | ast.JoinedStr():
                return "str"
        return ""

    def words(self, node: ast.expr) -> list[str] | None:
        """Return the expression as a list of words, or None if it is not known to be a list."""
        match node:
            case ast.List(items) | ast.Tuple(items):
                return [word for item in items for word in self.words(item) or [self.text(item)]]
            case ast.Starred(inner):
                return self.words(inner)
            case ast.Name(name) if isinstance(value := self.values.get(name), list):
                return value
            case ast.BinOp(left, ast.Add(), right) if (start := self.words(left)) is not None:
                return start + (self.words(right) or [UNKNOWN_WORD])
            case ast.Call(ast.Attribute(owner, "split"), given):
                try:
                    return shlex.split(self.text(given[0])) if given else self.text(owner).split()
                except ValueError:
                    return None
        return None

    def text(self, node: ast.expr) -> str:
        """Return the expression's text, with UNKNOWN_WORD for each part that is not known."""
        match node:
            case ast.Constant(value):
                return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)[:_MAX_VALUE_LENGTH]
            case ast.Name(name) if isinstance(known := self.values.get(name), str):
                return known
            case ast.JoinedStr(parts):
                return "".join(map(self.text, parts))
            case ast.FormattedValue(inner):
                return self.text(inner)
            case ast.BinOp(left, ast.Add(), right):
                return self.text(left) + self.text(right)
            case ast.BinOp(left, ast.Div(), right):
                return joined(self.text(left), self.text(right))
            case ast.BinOp(left, ast.Mod()):
                return re.sub(r"%(\(\w+\))?[sdr]", UNKNOWN_WORD, self.text(left))
            case ast.Attribute(ast.Name("sys"), "executable"):
                return "python"
            case ast.Attribute(ast.Name("os"), "devnull"):
                return "/dev/null"
            case ast.Attribute(owner, "name") if self.origin(owner).startswith("tempfile."):
                return TEMPORARY
            case ast.Attribute(owner, "parent"):
                path = self.text(owner)
                return path if path == UNKNOWN_WORD else str(PurePath(path).parent)
            case ast.Call():
                return self._result_text(node)
        return UNKNOWN_WORD

    def _result_text(self, call: ast.Call) -> str:
        name = self.origin(call.func)
        method = name.rpartition(".")[2]
        if re.fullmatch(r"tempfile\.(mk[ds]temp|\w*Temporary\w+)", name):
            return TEMPORARY
        if name == "pathlib.Path.home":
            return "~"
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        if name in ("pathlib.Path", "os.path.join") or method == "joinpath":
            path = self.text(owner) if owner and method == "joinpath" else ""
            for part in call.args:
                path = joined(path, self.text(part))
            return path or "."
        if method in _KEEP_ARGUMENT_TEXT and call.args:
            return self.text(call.args[0])
        if owner and method == "format":
            return re.sub(r"\{[^{}]*\}", UNKNOWN_WORD, self.text(owner))
        if owner and method == "join" and call.args and (words := self.words(call.args[0])):
            return self.text(owner).join(words)
        return self.text(owner) if owner and method in _KEEP_OWNER_TEXT else UNKNOWN_WORD
