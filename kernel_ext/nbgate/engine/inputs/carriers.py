"""The data inside a value that is not plain data, so that a grant can bind that value too.

The result is for comparing and showing. Unlike plain data, it does not restore the value.
"""

import dataclasses
import enum
import functools
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from nbgate.core.values import trees
from nbgate.engine.inputs import connections, held

_DEEPEST = 20


def _row(names: Any, values: Any) -> object:
    """Return a database row as a dict, or as pairs if a join has given two columns one name."""
    pairs = list(zip(names, values, strict=True))
    return dict(pairs) if len(dict(pairs)) == len(pairs) else pairs


def _response(response: Any) -> object:
    """Return what an HTTP response holds, or None if its body is still to come, since reading would use that up."""
    is_loaded = isinstance(vars(response).get("_content"), bytes)
    return {"status": response.status_code, "body": response.text} if is_loaded else None


def _each(reader: Callable[[Any], object], names: str) -> dict[str, Callable[[Any], object]]:
    return dict.fromkeys(names.split(), reader)


# For each class of Python's or of a library, how to get at its data. None of these uses the data up.
_READERS: dict[str, Callable[[Any], object]] = {
    **_each(str, "ipaddress._IPAddressBase fractions.Fraction zoneinfo.ZoneInfo datetime.timezone pytz.BaseTzInfo"),
    **_each(str, "packaging.Version packaging.SpecifierSet pandas.Period pandas.Interval httpx.URL yarl.URL"),
    **_each(str, "email.Message bson.ObjectId sqlalchemy.URL"),
    **_each(repr, "builtins.range builtins.complex builtins.slice enum.Enum psycopg.Composable psycopg2.Composable"),
    **_each(repr, "dateutil.relativedelta pandas.BaseOffset psycopg.Range psycopg2.Range"),
    **_each(list, "builtins.dict_keys builtins.dict_values builtins.dict_items collections.deque array.array"),
    **_each(lambda wrapper: wrapper.data, "collections.UserList collections.UserDict collections.UserString"),
    "collections.ChainMap": lambda chain: chain.maps,
    "collections.MappingView": lambda view: view._mapping,
    "concurrent.Future": lambda future: [future.result()] if future.done() else None,
    **_each(list, "pandas.ExtensionArray"),
    **_each(dict, "builtins.mappingproxy configparser.SectionProxy"),
    **_each(dict, "requests.CaseInsensitiveDict sqlalchemy.RowMapping httpx.Headers"),
    **_each(bytes, "builtins.bytearray builtins.memoryview"),
    **_each(vars, "types.SimpleNamespace argparse.Namespace"),
    **_each(lambda buffer: buffer.getvalue(), "_io.StringIO _io.BytesIO"),
    **_each(_response, "requests.Response httpx.Response"),
    "subprocess.CompletedProcess": lambda done: {"status": done.returncode, "stdout": done.stdout},
    "configparser.RawConfigParser": lambda parser: {name: dict(parser.items(name, raw=True)) for name in parser},
    "posix.DirEntry": lambda entry: connections.file_name(entry.path),
    "re.Match": lambda found: [found[0], *found.groups()],
    "re.Pattern": lambda pattern: [pattern.pattern, pattern.flags],
    "sqlalchemy.ClauseElement": lambda statement: [str(statement), statement.compile().params],
    "sqlalchemy.Row": lambda row: _row(row._fields, row),
    "sqlite3.Row": lambda row: _row(row.keys(), row),
    "string.Template": lambda template: template.template,
    "xml.Element": lambda element: [element.tag, element.attrib, element.text, list(element), element.tail],
    "xml.ElementTree": lambda tree: tree.getroot(),
    "numpy.ndarray": lambda array: array.tolist(),
    "pandas.DataFrame": lambda frame: frame.to_dict("split"),
    "pandas.Series": lambda series: list(series.items()),
    "pydantic.BaseModel": dict,
    "functools.partial": lambda call: [call.func, *call.args, call.keywords],
}
# Those of them that no method changes.
_FIXED = {
    *("ipaddress._IPAddressBase", "fractions.Fraction", "datetime.tzinfo", "builtins.range", "builtins.complex"),
    *("enum.Enum", "re.Pattern", "re.Match", "sqlite3.Row", "sqlalchemy.Row", "sqlalchemy.RowMapping"),
    *("packaging.Version", "string.Template", "functools.partial", "posix.DirEntry"),
}
_ANSWERS = {"requests.Response", "httpx.Response", "subprocess.CompletedProcess"}


@dataclass
class Contents:
    """What was found inside one value. In the tree, a part that cannot be bound stands as its type."""

    goes_deep: bool = False  # Whether to look inside closures, classes, answers, and objects of local classes.
    source: str = ""  # The code that defines the value. What that spells out is bound with it.
    tree: trees.Tree = None
    unbound: dict[str, None] = field(default_factory=dict)  # The types of those parts.
    has_depths: bool = False  # Whether there are such things to look into.
    may_change: bool = False  # Whether calling a method of it, or passing it on, may change what was found.
    _done: dict[int, tuple[object, trees.Tree]] = field(default_factory=dict)  # The value is kept, so its id is too.

    def _tree_of(self, value: Any, depth: int) -> trees.Tree:
        try:
            return trees.encode(value)
        except trees.NotPlainData:
            pass
        if id(value) not in self._done:
            self._done[id(value)] = value, f"<{type(value).__name__}>"  # For a value that holds itself.
            self._done[id(value)] = value, self._opened(value, depth + 1) if depth < _DEEPEST else self._left(value)
        return self._done[id(value)][1]

    def _left(self, value: object) -> str:
        kind = type(value)
        self.unbound[f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")] = None
        return f"<{kind.__name__}>"

    def _opened(self, value: Any, depth: int) -> trees.Tree:
        kind = type(value)
        if issubclass(kind, dict):
            if all(type(key) is str and key != trees.TAG for key in value):
                return {key: self._tree_of(item, depth) for key, item in dict.items(value)}
            return trees.tagged("map", [[self._tree_of(part, depth) for part in pair] for pair in dict.items(value)])
        if issubclass(kind, list | tuple):
            return [self._tree_of(item, depth) for item in value]
        if issubclass(kind, set | frozenset):
            return trees.tagged("set", sorted((self._tree_of(item, depth) for item in value), key=trees.comparable))
        if issubclass(kind, ModuleType):
            return f"<module {vars(value).get('__name__')}>"
        if issubclass(kind, type) or kind in (FunctionType, MethodType, BuiltinFunctionType):
            name, data = f"<{value.__qualname__}>", self._captured(value)
            return {name: self._tree_of(data, depth)} if data else name
        if address := connections.address_of(value):
            return address
        if self._lies_deep(value) and not self._go_deep():
            return f"<{kind.__name__}>"
        self.may_change |= depth > 1 and _is_record(kind)  # A change to a variable's own record shows in the code.
        inside = self._data_of(value)
        return self._left(value) if inside is None else self._tree_of(inside, depth)

    def _go_deep(self) -> bool:
        self.has_depths = True
        self.may_change |= self.goes_deep
        return self.goes_deep

    def _captured(self, code: object) -> dict[str, object]:
        data = {name: one for name, one in _captured_by(code).items() if not self._is_spelt_out(name, one)}
        return data if data and self._go_deep() else {}

    def _is_spelt_out(self, name: str, value: object) -> bool:
        is_simple = type(value) in (str, int, float, bool, tuple)
        return is_simple and bool(re.search(rf"\b{name}\b[^=,\n]*={re.escape(repr(value))}[,):]", self.source))

    def _lies_deep(self, value: object) -> bool:
        """Tell whether the value is an object of a local class, or an answer, which may well hold a timestamp."""
        if not _ANSWERS.isdisjoint(connections.class_names(value)):
            return True
        is_known = _is_record(type(value)) or connections.by_class(_READERS, value) is not None
        return not is_known and held.is_own(type(value))

    def _data_of(self, value: Any) -> object:
        """Return what an object holds, one level down, or None if there is no telling."""
        kind = type(value)
        if reader := connections.by_class(_READERS, value):
            self.may_change |= _FIXED.isdisjoint(connections.class_names(value))
            try:
                return reader(value)
            except Exception:  # It is closed, say. Each library has errors of its own.
                return None
        if is_open_for_writing(value):
            return f"the file {connections.file_name(value.name)}" if isinstance(value.name, str) else None
        if not (_is_record(kind) or held.is_own(kind)):
            return None
        attributes = held.attributes_of(value)
        attributes.pop("local_vars_configuration", None)  # Each of Kubernetes's models carries the client's settings.
        attributes.pop("_sa_instance_state", None)  # SQLAlchemy's book-keeping.
        return attributes if dataclasses.is_dataclass(kind) else {**self._captured(kind), **attributes}


def _is_record(kind: type) -> bool:
    """Tell whether the class is the notebook's own, or is made for holding data."""
    marks = ("__dataclass_fields__", "__attrs_attrs__", "openapi_types")
    return kind.__module__ == "__main__" or any(hasattr(kind, mark) for mark in marks)


def spelling_of(value: object) -> str:
    """Return the text that says all about a range, a complex number, a pattern or an enum's member, or ""."""
    return repr(value) if isinstance(value, range | complex | re.Pattern | enum.Enum) else ""


def contents_of(value: object, *, deep: bool = False, source: str = "") -> Contents:
    """Look inside a value."""
    found = Contents(deep, source)
    found.tree = found._tree_of(value, 0)
    return found


def _captured_by(code: Any) -> dict[str, object]:
    """Return the data that a function or class has taken with it: a closure, defaults, or class attributes.

    Only those of the notebook's and of local modules count.
    """
    if type(code) is MethodType:
        return {"self": code.__self__} if not isinstance(code.__self__, type) else _captured_by(code.__self__)
    if type(code) is BuiltinFunctionType:
        return {} if isinstance(code.__self__, ModuleType | type | None) else {"self": code.__self__}
    if isinstance(code, type):
        bases = [base for base in reversed(code.__mro__) if base.__module__ == "__main__"]
        named = {name: one for base in bases for name, one in vars(base).items() if not name.startswith("_")}
    elif type(code) is FunctionType and held.is_own(code):
        arguments = code.__code__.co_varnames[: code.__code__.co_argcount]
        named = dict(zip(reversed(arguments), reversed(code.__defaults__ or ()), strict=False))
        named |= code.__kwdefaults__ or {}
        if code.__module__ != "__main__":
            named = {}
        named = {name: one for name, one in named.items() if one is not None} | held.closure_of(code)
    else:
        return {}
    return {name: one for name, one in named.items() if not _is_code(one)}


def _is_code(value: object) -> bool:
    kinds = (type, FunctionType, ModuleType, staticmethod, classmethod, property, functools.cached_property)
    return isinstance(value, kinds) or type(value).__name__.endswith(("_descriptor", "_wrapper"))


def is_open_for_writing(value: object) -> bool:
    """Tell whether the value is a file that is open to be written, or is closed."""
    return isinstance(value, io.IOBase) and hasattr(value, "name") and (value.closed or value.writable())


def is_iterator(value: object) -> bool:
    """Tell whether the value, or a member of it, gives its data only once, so that nobody can look beforehand."""
    members = list(value.values()) if isinstance(value, dict) else value
    return any(
        issubclass(type(one), Iterator)
        and not (isinstance(one, io.StringIO | io.BytesIO) or is_open_for_writing(one) or connections.is_cursor(one))
        for one in (members if isinstance(members, list | tuple) else [value])
    )
