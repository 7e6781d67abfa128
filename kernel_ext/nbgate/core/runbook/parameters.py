"""Parameters: declared by the `parameters` cell, typed, and constrained by the contract."""

import ast
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from nbgate.core.errors import BadInput, did_you_mean
from nbgate.core.runbook.contract import RESERVED_NAMES, Constraint
from nbgate.core.runbook.yamltext import Bare, is_null, parse_yaml, settle

INJECTED_COMMENT = "# Parameters"
_TYPES = {kind.__name__: kind for kind in (str, int, float, bool, list, dict)}
_NOUNS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", list: "a list"}
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class ParameterType:
    """A declared type. With no `base`, any literal will do."""

    base: type | None = None
    item: "ParameterType | None" = None
    optional: bool = False


@dataclass(frozen=True)
class Parameter:
    """One declared parameter. `help` is the comment on its line, and `rule` is the contract's constraint on it."""

    name: str
    kind: ParameterType
    default: Any
    help: str = ""
    rule: Constraint = field(default_factory=Constraint)

    def lacks(self, value: object) -> bool:
        """Return whether the parameter is required and this value is empty."""
        return self.rule.required and value in (None, "", [], {})

    @property
    def choices(self) -> list[Any]:
        """The contract's choices, converted to the parameter's type. Raises BadInput if one does not fit."""
        return [_convert(choice, self.kind.item or self.kind) for choice in self.rule.choices]


@dataclass(frozen=True)
class _Assignment:
    name: str
    annotation: ast.expr | None
    node: ast.expr
    value: Any


_parsed = lru_cache(maxsize=64)(ast.parse)  # Every cell on a page is compared with the parameters cell.


def _assignments(source: str) -> Iterator[_Assignment]:
    try:
        statements = _parsed(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise BadInput(f"it is not Python ({error}). Write `name = literal` on each line.") from None
    for statement in statements:
        annotation = statement.annotation if isinstance(statement, ast.AnnAssign) else None
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)) if statement.value:
                node = statement.value
            case _:
                raise BadInput(f"line {statement.lineno} is not `name = literal`. Move it to a set-up cell.")
        try:
            value = ast.literal_eval(node)
        except (ValueError, TypeError, RecursionError):
            raise BadInput(f"{name} is not given a literal. Compute it in a set-up cell.") from None
        yield _Assignment(name=name, annotation=annotation, node=node, value=value)


def literal_values(source: str) -> dict[str, Any]:
    """Return the values in a cell of `name = literal` lines. Raises BadInput for any other line."""
    return {found.name: found.value for found in _assignments(source)}


def skeleton(source: str) -> str:
    """Return the parameters cell with `...` for each value, so that typing over a value changes nothing here.

    A default with no annotation decides the parameter's type, which the grant binds with the value.
    """
    return _replace_values(source, lambda _: "...")


def typed_over(source: str, values: Mapping[str, Any]) -> str:
    """Return the parameters cell with these values in the place of its own."""
    return _replace_values(source, lambda name: repr(values[name]) if name in values else None)


def _replace_values(source: str, new_text: Callable[[str], str | None]) -> str:
    """Return the source with each value replaced by `new_text(name)`, unless that is None."""
    data = source.encode()
    starts = [0, *(found.end() for found in re.finditer(b"\n", data))]
    for found in reversed(list(_assignments(source))):
        node = found.node
        start = starts[node.lineno - 1] + node.col_offset
        end = starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)
        if (text := new_text(found.name)) is not None:
            data = data[:start] + text.encode() + data[end:]
    return data.decode()


def declare(source: str, rules: Mapping[str, Constraint]) -> dict[str, Parameter]:
    """Return the parameters that the cell declares, each with its constraint from `rules`.

    Raises BadInput with a clause that completes "In the parameters cell, ...".
    """
    lines = source.split("\n")
    declared: dict[str, Parameter] = {}
    for found in _assignments(source):
        if found.name in declared:
            raise BadInput(f"{found.name} is declared twice. Keep one.")
        if found.name in RESERVED_NAMES:
            raise BadInput(f"{found.name} is a name that nbgate sets. Rename the parameter.")
        kind = _annotated_type(found.annotation) if found.annotation else _inferred_type(found.value)
        kind = ParameterType(kind.base, kind.item, kind.optional or found.value is None)
        rest = lines[(found.node.end_lineno or 1) - 1].encode()[found.node.end_col_offset :].decode()
        comment = rest.partition("#")[2].strip()
        rule = rules.get(found.name, Constraint())
        declared[found.name] = Parameter(name=found.name, kind=kind, default=found.value, help=comment, rule=rule)
        _typed_value(declared[found.name], found.value, noun="parameter")
    return declared


def _inferred_type(default: object) -> ParameterType:
    return ParameterType(type(default) if type(default) in _TYPES.values() else None)


def _annotated_type(node: ast.expr) -> ParameterType:
    match node:
        case ast.Name(id=name) if name in _TYPES:
            return ParameterType(_TYPES[name])
        case ast.Subscript(value=ast.Name(id="list"), slice=item):
            return ParameterType(list, _annotated_type(item))
        case ast.Subscript(value=ast.Name(id="dict"), slice=ast.Tuple(elts=[ast.Name(id="str"), item])):
            return ParameterType(dict, _annotated_type(item))
        case ast.BinOp(left=inner, op=ast.BitOr(), right=ast.Constant(value=None)):
            kind = _annotated_type(inner)
            return ParameterType(kind.base, kind.item, optional=True)
    raise BadInput(
        f"{ast.unparse(node)} is not a parameter type. "
        "Use str, int, float, bool, list, list[T], dict, dict[str, T] or T | None."
    )


def find(declared: Mapping[str, Parameter], name: str) -> Parameter:
    """Return the parameter of this name. Raises BadInput, which suggests the nearest name."""
    if name not in declared:
        hint = did_you_mean(name, declared) or " The runbook declares none."
        raise BadInput(f"There is no parameter {name}.{hint}")
    return declared[name]


def from_text(parameter: Parameter, text: str) -> Any:
    """Convert text from the command line or a form to the parameter's type. Raises BadInput."""
    if parameter.kind.base is str:
        return text
    try:
        value = parse_yaml(text) if parameter.kind.base in (list, dict) else Bare(text)
    except BadInput as error:
        raise BadInput(f"Parameter {parameter.name}: {error}") from None
    return from_yaml(parameter, value)


def from_yaml(parameter: Parameter, value: Any) -> Any:
    """Convert a value from `parse_yaml` to the parameter's type. Raises BadInput."""
    try:
        return _convert(value, parameter.kind)
    except BadInput as error:
        raise BadInput(f"Parameter {parameter.name}: {error}") from None


def _convert(value: Any, kind: ParameterType) -> Any:
    if kind.base is None:
        return settle(value)
    if is_null(value):
        if kind.optional:
            return None
        raise BadInput(f'it has no value. Give {_noun(kind)}, or write "{value or ""}" for text.')
    if kind.base is list and isinstance(value, list):
        return [_convert(item, kind.item or ParameterType()) for item in value]
    if kind.base is dict and isinstance(value, dict):
        return {key: _convert(item, kind.item or ParameterType()) for key, item in value.items()}
    if isinstance(value, str):
        word = value.strip()
        if kind.base is str:
            return str(value)
        if kind.base is bool and word.lower() in _TRUTH:
            return _TRUTH[word.lower()]
        if kind.base is int and re.fullmatch(r"[-+]?0[0-9]+", word):
            raise BadInput(f"{word} could be octal or decimal. Leave out the leading zero.")
        if kind.base is int and re.fullmatch(r"[-+]?[0-9]{1,99}(_[0-9]{3})*", word):
            return int(word)
        if kind.base is float and re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", word):
            return float(word)
    raise BadInput(f"{value!r} is not {_noun(kind)}.")


def _noun(kind: ParameterType) -> str:
    return "a list, such as [a, b]" if kind.base is list else _NOUNS.get(kind.base or dict, "a mapping")


def bind(declared: Mapping[str, Parameter], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return every parameter's value, given or default, checked against its type and the contract. Raises BadInput."""
    for name in given:
        find(declared, name)
    values = {name: _typed_value(one, given.get(name, one.default)) for name, one in declared.items()}
    for name, value in values.items():
        _check_constraint(declared[name], value)
    return values


def _typed_value(parameter: Parameter, value: Any, *, noun: str = "Parameter") -> Any:
    """Return the value, checked against the parameter's type. Raises BadInput, whose message starts with `noun`."""
    try:
        return _check_type(value, parameter.kind)
    except BadInput as error:
        hint = ""
        if parameter.kind.base is str:
            hint = f" Put it in quotes; under papermill, pass it with -r {parameter.name}."
        elif parameter.kind.base is bool:
            hint = " Write True or False."
        raise BadInput(f"{noun} {parameter.name}: {error}{hint}") from None


def _check_type(value: Any, kind: ParameterType) -> Any:
    """Check that a Python value has the type, and return it. An int becomes a float where a float is declared."""
    if value is None and (kind.optional or kind.base is None):
        return None
    if kind.base is float and type(value) is int and abs(value) < 1e300:
        return float(value)
    if kind.base is not None and type(value) is not kind.base:
        raise BadInput(f"{value!r} is not {_noun(kind)}.")
    if type(value) is list:
        return [_check_type(item, kind.item or ParameterType()) for item in value]
    if type(value) is dict:
        return {
            _check_type(key, ParameterType()): _check_type(item, kind.item or ParameterType())
            for key, item in value.items()
        }
    if type(value) is tuple:
        return tuple(_check_type(item, ParameterType()) for item in value)
    if type(value) not in _TYPES.values() or (type(value) is float and not math.isfinite(value)):
        raise BadInput(f"{value!r} is not text, a finite number, a boolean, a list or a mapping.")
    return value


def _check_constraint(parameter: Parameter, value: Any) -> None:
    name, rule = parameter.name, parameter.rule
    if parameter.lacks(value):
        raise BadInput(f"Parameter {name} is required. Give it with -p {name} VALUE, or in its cell.")
    if value is None:
        return
    if isinstance(value, dict):
        items = list(value.values())
    elif isinstance(value, list):
        items = value
    else:
        items = [value]
    for item in items:
        if rule.choices and item not in parameter.choices:
            allowed = ", ".join(map(repr, parameter.choices))
            raise BadInput(f"Parameter {name} cannot be {item!r}. Its choices are {allowed}.")
        if rule.pattern and not re.fullmatch(rule.pattern, str(item)):
            raise BadInput(f"Parameter {name} cannot be {item!r}. It must match {rule.pattern}.")
        if (rule.min is not None or rule.max is not None) and type(item) not in (int, float):
            raise BadInput(f"Parameter {name} has a min or a max, and {item!r} is not a number.")
        if rule.min is not None and item < rule.min:
            raise BadInput(f"Parameter {name} cannot be {item!r}. Its minimum is {rule.min}.")
        if rule.max is not None and item > rule.max:
            raise BadInput(f"Parameter {name} cannot be {item!r}. Its maximum is {rule.max}.")


def injected_source(values: Mapping[str, Any]) -> str:
    """Return the source of a cell like the one that papermill injects."""
    return "".join([INJECTED_COMMENT + "\n", *(f"{name} = {value!r}\n" for name, value in values.items())])


def assigns_literals(source: str) -> bool:
    """Tell whether a cell does nothing but assign literals, as a parameters cell does."""
    try:
        return bool(literal_values(source))
    except BadInput:
        return False


def is_injected_source(source: str) -> bool:
    """Tell whether a cell is one that papermill or nbgate has injected."""
    return source.startswith(INJECTED_COMMENT + "\n")
