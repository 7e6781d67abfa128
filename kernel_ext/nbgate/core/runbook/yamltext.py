"""Strict YAML whose scalars stay text until a declared type says what they are.

YAML alone reads `no` as false and `1.10` as 1.1. PyYAML parses; this module keeps its guesses out.
"""

import re
from typing import Any

import yaml

from nbgate.core.errors import BadInput
from nbgate.core.limits import LIMITS


class Bare(str):
    """A scalar that was written without quotes, so its type is still open."""

    __slots__ = ()


class _Loader(yaml.SafeLoader):
    """A loader that accepts a tab wherever a space separates things.

    YAML allows that, and PyYAML does not. Scalars keep their tabs.
    """

    def __init__(self, text: str) -> None:
        super().__init__(text)
        indents = re.finditer(r"(?m)^[ \t]+(?=\S)", text) if "\t" in text else ()
        self.indenting = {position for indent in indents for position in range(*indent.span())}

    def peek(self, index: int = 0) -> str:
        char: str = super().peek(index)
        return " " if char == "\t" and self.index + index not in self.indenting else char


def parse_yaml(text: str) -> Any:
    """Parse YAML into dicts, lists, `str` for quoted scalars and `Bare` for the others.

    An empty text gives None. Raises BadInput.
    """
    if len(text) > LIMITS.yaml_bytes:
        raise BadInput(f"the YAML is longer than the limit of {LIMITS.yaml_bytes:,} characters.")
    try:
        if text.lstrip().startswith(("{", "[")):
            text = re.sub(r"(?m)^[ \t]+|[ \t]+(?=\r?$)", "", text)  # JSON may be indented with tabs.
        _check_size(text)
        node = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = _hint(text, str(error.problem))
        raise BadInput(f"the YAML is malformed{line}: {error.problem}.{hint}") from None
    except yaml.YAMLError as error:
        raise BadInput(f"the YAML is malformed: {str(error).splitlines()[0]}.") from None
    return None if node is None else _build(node, 0, [LIMITS.yaml_nodes])


def _hint(text: str, problem: str) -> str:
    """Return a sentence on the likely cause of a syntax error, or ""."""
    causes = {
        r"^[ \xa0]*\xa0|:\xa0": "Type a space in the place of the no-break space",
        r"^```": "Remove the ``` lines around it",
        r"^\s*(//|/\*)": "A comment starts with #",
    }
    for pattern, advice in causes.items():
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, found.end()) + 1
            return f" {advice} (line {line})."
    if "'\\t'" in problem:
        return " Indent with spaces."
    return " Put text that holds a colon in quotes." if "mapping values" in problem else ""


def _check_size(text: str) -> None:
    depth = aliases = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif isinstance(event, yaml.AliasEvent):
            aliases += 1
        if depth > LIMITS.nesting:
            raise BadInput(f"the YAML is nested more than {LIMITS.nesting} levels deep.")
        if aliases > LIMITS.yaml_aliases:
            raise BadInput(f"the YAML has more than {LIMITS.yaml_aliases} aliases.")


def _build(node: yaml.Node, depth: int, budget: list[int]) -> Any:
    """Return the data that a node stands for.

    `budget` holds one number, shared by all calls: how many more nodes may be built.
    """
    budget[0] -= 1
    if budget[0] < 0 or depth > LIMITS.nesting:
        raise BadInput(f"the YAML's aliases expand without end or past {LIMITS.yaml_nodes:,} values.")
    if isinstance(node, yaml.ScalarNode):
        if node.style is None and not (node.tag.endswith(":str") and _looks_typed(node.value)):
            return Bare(node.value)
        return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(node, yaml.SequenceNode):
        return [_build(item, depth + 1, budget) for item in node.value]
    merged: dict[str, Any] = {}
    table: dict[str, Any] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        item = _build(value, depth + 1, budget)
        if not isinstance(key, yaml.ScalarNode):
            raise BadInput(f"the key on line {line} is not a name.")
        if key.tag.endswith(":merge") and isinstance(item, dict):
            merged |= item
        elif key.value in table:
            raise BadInput(f"the key {key.value} is repeated on line {line}. Keep one.")
        else:
            table[key.value] = item
    return merged | table


def _looks_typed(text: str) -> bool:
    """Return whether YAML would not take this for a string by itself, so that `!!str` must have said so."""
    resolver: Any = yaml.resolver.Resolver()  # Only some releases of the stubs type its methods.
    return not resolver.resolve(yaml.ScalarNode, text, (True, False)).endswith(":str")


def is_null(value: object) -> bool:
    """Return whether the value is missing, or is one of YAML's unquoted spellings of null."""
    return value is None or (isinstance(value, Bare) and value in ("", "~", "null", "Null", "NULL"))


def settle(value: Any) -> Any:
    """Give types to scalars that have no declared one. A spelling that YAML would alter raises BadInput."""
    if isinstance(value, list):
        return [settle(item) for item in value]
    if isinstance(value, dict):
        return {key: settle(item) for key, item in value.items()}
    if not isinstance(value, Bare):
        return value
    if is_null(value):
        return None
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,99})", value):
        return int(value)
    number = re.fullmatch(r"[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?", value)
    if number and repr(float(value)) == value:
        return float(value)
    if number or value.lower() in ("yes", "no", "on", "off"):
        raise BadInput(f'{value} could be text or not. Write "{value}" for text, or a plain number, true or false.')
    return str(value)
