"""Bash's syntax tree, and the rewrites that nbgate makes to a script before it runs."""

import re
from collections.abc import Iterator
from functools import cache

import tree_sitter
import tree_sitter_bash

# The function that `forgive_sigpipe` relies on. 141 is 128 + SIGPIPE.
SIGPIPE_HANDLER = '__nbgate_piped() { local status=$?; [ "$status" = 141 ] && exit 0; exit "$status"; }'
_WRAPPABLE = ("command", "subshell", "compound_statement", "for_statement", "while_statement", "if_statement")
# The function that `mark_ends` relies on. It reports to a descriptor, and leaves `$?` as it was.
END_HANDLER = (
    '__nbgate_end() {{ local status=$?; [ "$BASH_SUBSHELL" != "${{1-$BASH_SUBSHELL}}" ] || echo >&{descriptor}; '
    'return "$status"; }}'
)
_BLOCKS = ("program", "compound_statement", "subshell", "else_clause", "command_substitution", "process_substitution")
_BRANCHING = ("if_statement", "elif_clause", "case_statement", "case_item")
# The grammar's scanner gives what follows `{1..` to C's isdigit, which a character past U+00FF can crash.
_AFTER_A_BRACE = re.compile(rb"(\{[0-9.]*)([\xc4-\xff][\x80-\xbf]*)")
_LOOPS = ("for_statement", "c_style_for_statement", "while_statement")


@cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())


def parse(script: bytes) -> tree_sitter.Node:
    """Return the root of the script's syntax tree. A syntax error raises nothing, and sets its `has_error`."""
    safe = _AFTER_A_BRACE.sub(lambda found: found[1] + b"_" * len(found[2]), script)
    return tree_sitter.Parser(_language()).parse(safe).root_node


def walk(root: tree_sitter.Node) -> Iterator[tree_sitter.Node]:
    """Yield the node and all below it in source order, without recursion."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(node.children))


def forgive_sigpipe(script: str) -> str:
    """Rewrite the script so that a pipe's producer does not fail when SIGPIPE ends it.

    Under pipefail, `yes | head -1` fails, since `head` ends `yes` with SIGPIPE. Each producer already runs in a
    subshell, so an exit trap there turns that one status into 0 and leaves errexit as it is. A script that does not
    parse is left alone, and so errs toward failure.
    """
    if "|" not in script:
        return script
    data = script.encode("utf-8", "surrogateescape")
    root = parse(data)
    if root.has_error:
        return script
    edits = []
    for node in walk(root):
        producer = node.prev_named_sibling
        if node.type in ("|", "|&") and node.parent and node.parent.type == "pipeline" and producer:
            start = _last_command(producer)
            if start is not None and not any(inner.type == "heredoc_redirect" for inner in walk(producer)):
                edits += [(start.start_byte, b"{ trap __nbgate_piped EXIT; "), (producer.end_byte, b"; }")]
    return _with_insertions(data, edits)


def _with_insertions(data: bytes, edits: list[tuple[int, bytes]]) -> str:
    for offset, text in sorted(edits, reverse=True):
        data = data[:offset] + text + data[offset:]
    return data.decode("utf-8", "surrogateescape")


def _last_command(node: tree_sitter.Node) -> tree_sitter.Node | None:
    """Return the command that really feeds a pipe, or None if it cannot be wrapped.

    The grammar reads `a && b >f | c` as `(a && b) >f | c`, while bash pipes only `b`.
    """
    if node.type == "redirected_statement":
        body = node.child_by_field_name("body")
        return _last_command(body) if body and body.start_byte == node.start_byte else None
    if node.type in ("list", "pipeline", "negated_command"):
        return _last_command(node.named_children[-1])
    return node if node.type in _WRAPPABLE else None


def mark_ends(script: str) -> str:
    """Rewrite the script to report when it reaches a last command, or an `exit` of its own.

    Without a report, errexit ended it halfway. Where that cannot be told, there is no report.
    """
    data = script.encode("utf-8", "surrogateescape")
    root = parse(data)
    if root.has_error:
        return script
    functions = {name_of(node) for node in walk(root) if node.type == "function_definition"}
    try:
        ends = list(_final_statements(root, {"eval", "source", ".", *functions}))
    except RecursionError:
        return script
    edits = []
    for node in ends:
        if b"PIPESTATUS" not in (node.text or b""):  # The report would overwrite it.
            edits.append((node.start_byte, b"__nbgate_end && :; "))
    for node in walk(root):
        if node.type == "command" and name_of(node) == "exit" and b"PIPESTATUS" not in (node.text or b""):
            edits += [(node.start_byte, b"{ __nbgate_end 0 && :; "), (node.end_byte, b"; }")]
    return _with_insertions(data, edits)


def _final_statements(node: tree_sitter.Node, script_runners: set[str]) -> Iterator[tree_sitter.Node]:
    """Yield the statements within `node` that nothing follows, and that errexit cannot cut short."""
    statements = _statements(node)
    if node.type in (*_BLOCKS, *_BRANCHING):
        branches = [one for one in statements if one.type in ("elif_clause", "else_clause", "case_item")]
        patterns = node.children_by_field_name("value")
        falls_through = bool(node.children_by_field_name("fallthrough"))
        body = [one for one in statements if one not in branches + patterns]
        if body and not falls_through:
            if _is_one_action(body[-1], script_runners):
                yield body[-1]
            else:
                yield from _final_statements(body[-1], script_runners)
        for branch in branches:
            yield from _final_statements(branch, script_runners)
    elif node.type in ("list", "redirected_statement") and statements:
        inner = statements[-1 if node.type == "list" else 0]
        if not inner.type.endswith("_redirect"):
            yield from _final_statements(inner, script_runners)


def _is_one_action(statement: tree_sitter.Node, script_runners: set[str]) -> bool:
    """Return whether the statement holds no loop, branch, block of several statements or call of `script_runners`."""
    return not any(
        node.type in (*_LOOPS, *_BRANCHING)
        or (node.type in _BLOCKS and len(_statements(node)) > 1)
        or (node.type == "command" and name_of(node) in script_runners)
        for node in walk(statement)
    )


def _statements(node: tree_sitter.Node) -> list[tree_sitter.Node]:
    return [child for child in node.named_children if child.type != "comment"]


def name_of(node: tree_sitter.Node) -> str:
    """Return the name of a command, a function or an assigned variable as it is written, or ""."""
    name = node.child_by_field_name("name")
    return (name.text or b"").decode("utf-8", "replace") if name else ""


def tests_nothing(script: str) -> bool:
    """Return whether the script only prints or waits, so that its status says nothing about the world."""
    nodes = [parse(script.encode("utf-8", "surrogateescape"))]
    for node in nodes:  # It grows on the way: a long `a && b && ...` is too deep for recursion.
        if node.type in ("program", "list"):
            nodes += _statements(node)
        elif node.type == "redirected_statement":
            body = node.child_by_field_name("body")
            if body is None or any(one.type == "|" for one in walk(node)):
                return False
            nodes.append(body)
        elif node.type != "command" or name_of(node).rpartition("/")[2] not in ("echo", "printf", "sleep"):
            return False
    return ":?" not in script


def makes_temporary(script: str) -> bool:
    """Return whether the script is a lone `mktemp`, which prints the path of something new."""
    statements = _statements(parse(script.encode("utf-8", "surrogateescape")))
    if [(one.type, name_of(one)) for one in statements] != [("command", "mktemp")]:
        return False
    return not re.search(r"\s['\"]?(-[a-z]*u|--dr)", script)
