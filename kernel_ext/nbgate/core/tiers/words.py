"""Bash words, expanded as far as the text allows. What cannot be known becomes UNKNOWN_WORD."""

import re
from collections.abc import Mapping

from tree_sitter import Node

from nbgate.core.tiers.effect import TEMPORARY, UNKNOWN_WORD

_WORD_BREAK = "\0"  # Where an unquoted value falls into several words.
_MAX_VALUE_CHARS = 100_000
_VARIABLE = re.compile(r"\$(\w+|[@*])|\$\{(\w+|[@*])(?:\[[@*]\])?(?:(:?[-=?])([^}]*))?\}")
_IN_HEREDOC = re.compile(r"\\([$`\\])|\$\{[^}]*\}|\$\w+|\$\([^)]*\)|`[^`]*`")


def source(node: Node) -> str:
    """Return the node's text as it is written."""
    return (node.text or b"").decode("utf-8", "replace")


def expand(node: Node, variables: Mapping[str, str]) -> list[str]:
    """Return the words that the node becomes after variables, quotes, braces and word splitting."""
    value = _expanded_text(node, variables, quoted=False)
    if node.type == "string" and re.fullmatch(r'"\$(@|\{@\}|\{\w+\[@\]\})"', source(node)):
        return value.split(_WORD_BREAK) if value else []
    words = [word for word in value.split(_WORD_BREAK) if word]
    if node.type == "concatenation" and (braces := re.fullmatch(r"([^{'\"]*)\{([^{}]*,[^{}]*)\}([^{]*)", value)):
        if re.search("['\"]", source(node)):
            return words
        return [braces[1] + choice + braces[3] for choice in braces[2].split(",")]
    if not words and node.type in ("string", "raw_string"):
        return [""]
    return words


def value_of(node: Node, variables: Mapping[str, str]) -> str:
    """Return the node's value as the right side of an assignment, where nothing is split."""
    if node.type == "array":
        value = as_list([word for child in node.named_children for word in expand(child, variables)])
    else:
        value = _expanded_text(node, variables, quoted=True)
    return value if len(value) < _MAX_VALUE_CHARS else UNKNOWN_WORD


def as_list(words: list[str]) -> str:
    """Return the words as one variable's value, which `expand` splits again."""
    return _WORD_BREAK.join(words)


def heredoc(text: str, variables: Mapping[str, str]) -> str:
    """Return the body of an unquoted heredoc with its variables filled in."""
    return _IN_HEREDOC.sub(lambda match: match[1] or _variable_value(match[0], variables), text)


def _variable_value(text: str, variables: Mapping[str, str]) -> str:
    match = _VARIABLE.fullmatch(text)
    if not match:
        return UNKNOWN_WORD
    name = match[1] or match[2]
    value = variables.get(name, {"HOME": "~", "PWD": "."}.get(name, UNKNOWN_WORD))
    if not value and match[3] in (":-", ":="):
        return UNKNOWN_WORD if "$" in match[4] else match[4].strip("'\"")
    return value if value or match[3] != ":?" else UNKNOWN_WORD


def _expanded_text(node: Node, variables: Mapping[str, str], *, quoted: bool) -> str:
    text, kind = source(node), node.type
    if kind == "raw_string":
        return text[1:-1]
    if kind == "ansi_c_string":
        return re.sub(r"\\(.)", lambda match: {"n": "\n", "t": "\t"}.get(match[1], match[1]), text[2:-1])
    if kind == "string":
        return _double_quoted_text(node, variables)
    if kind in ("simple_expansion", "expansion"):
        value = _variable_value(text.strip(), variables)
        return value if quoted else re.sub(r"\s+", _WORD_BREAK, value)
    if kind == "command_substitution":
        if found := re.fullmatch(r"\s*(?:\$\(|`)\s*(?:which|command -v) ([\w.-]+)\s*[)`]", text):
            return found[1]
        return TEMPORARY if re.fullmatch(r"\s*(\$\(|`)\s*mktemp\b[^;|&\n]*", text) else UNKNOWN_WORD
    if kind == "process_substitution":
        return "/dev/fd/63"
    if kind in ("concatenation", "command_name", "variable_assignment", "translated_string"):
        return "".join(_expanded_text(child, variables, quoted=quoted) for child in node.children)
    if kind in ("arithmetic_expansion", "brace_expression"):
        return UNKNOWN_WORD
    return re.sub(r"\\(.)", r"\1", text.replace("\\\n", ""))


def _double_quoted_text(node: Node, variables: Mapping[str, str]) -> str:
    """Return the value of a string in double quotes.

    Literal stretches are cut from the source, since the grammar's own tokens leave out line breaks.
    """
    data, position, pieces = node.text or b"", 1, []
    for child in node.named_children:
        if child.type != "string_content":
            text = child.text or b""
            start = child.start_byte - node.start_byte + len(text) - len(text.lstrip())
            pieces += [_unescaped(data[position:start]), _expanded_text(child, variables, quoted=True)]
            position = child.end_byte - node.start_byte
    return "".join([*pieces, _unescaped(data[position:-1])])


def _unescaped(data: bytes) -> str:
    return re.sub(r'\\([$`"\\])|\\\n', lambda match: match[1] or "", data.decode("utf-8", "replace"))
