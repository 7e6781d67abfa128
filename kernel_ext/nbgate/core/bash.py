"""Bash's syntax tree, and the one rewrite that nbgate makes to a script before it runs."""

from collections.abc import Iterator
from functools import cache

import tree_sitter
import tree_sitter_bash

# The function that `forgive_sigpipe` relies on. 141 is 128 + SIGPIPE.
SIGPIPE_HANDLER = '__nbgate_piped() { local status=$?; [ "$status" = 141 ] && exit 0; exit "$status"; }'
_WRAPPABLE = ("command", "subshell", "compound_statement", "for_statement", "while_statement", "if_statement")


@cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())


def parse(script: bytes) -> tree_sitter.Node:
    return tree_sitter.Parser(_language()).parse(script).root_node


def walk(root: tree_sitter.Node) -> Iterator[tree_sitter.Node]:
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(node.children))


def forgive_sigpipe(script: str) -> str:
    """Under pipefail, `yes | head -1` fails, since `head` ends `yes` with SIGPIPE.

    Each producer already runs in a subshell, so an exit trap there turns that one status into 0 and
    leaves errexit as it is. A script that does not parse is left alone, and so errs toward failure.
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
    for offset, text in sorted(edits, reverse=True):
        data = data[:offset] + text + data[offset:]
    return data.decode("utf-8", "surrogateescape")


def _last_command(node: tree_sitter.Node) -> tree_sitter.Node | None:
    """The grammar reads `a && b >f | c` as `(a && b) >f | c`, while bash pipes only `b`."""
    if node.type == "redirected_statement":
        body = node.child_by_field_name("body")
        return _last_command(body) if body and body.start_byte == node.start_byte else None
    if node.type in ("list", "pipeline", "negated_command"):
        return _last_command(node.named_children[-1])
    return node if node.type in _WRAPPABLE else None
