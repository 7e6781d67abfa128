"""Bash text followed in order, with its variables, functions, folder and pipes, down to simple commands."""

import ast
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import dropwhile

from tree_sitter import Node

from nbgate.core.code import bash
from nbgate.core.code.python import imported_by
from nbgate.core.tiers.calls import Input
from nbgate.core.tiers.commands import classify_words
from nbgate.core.tiers.effect import UNKNOWN_WORD, Effect, Tier, is_free, joined
from nbgate.core.tiers.filters import INTERPRETERS, filtered_files
from nbgate.core.tiers.rules import Rules
from nbgate.core.tiers.words import as_list, expand, heredoc, source, value_of

ClassifyPython = Callable[[ast.Module, Rules], list[Effect]]  # For the Python program that a command holds.

_MAX_DEPTH = 16  # Commands within commands, and function calls.
_MAX_NODES = 200_000
_MAX_LOOP_WORDS = 12  # A loop over more words is read once, with its variable unknown.
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_BRANCHES = ("if_statement", "elif_clause", "else_clause", "case_item", "while_statement", "c_style_for_statement")
_DISK = re.compile(r"/dev/((s|h|v|xv)d[a-z]+\d*|(nvme|mmcblk|md|dm-)\d\w*|(mapper|disk)/.+)")
_TWIN_DISK = re.compile(r"/dev/(r?disk|loop|nbd|rbd)\d\w*")


class _TooComplex(Exception):
    pass


@dataclass
class _Budget:
    """The number of nodes that may still be visited, shared by a shell and the shells nested in it."""

    nodes: int = _MAX_NODES


def script_effects(
    script: str, rules: Rules, classify_python: ClassifyPython, variables: Mapping[str, str], stdin: Input | None
) -> list[Effect]:
    """Return one effect for each simple command and each writing redirect in the script. Never raises."""
    return _Shell(rules, classify_python, dict(variables)).run(script, stdin)


def argv_effects(
    argv: Sequence[str], rules: Rules, classify_python: ClassifyPython, stdin: Input | None
) -> list[Effect]:
    """Return the effects of a command that is already split into words. Never raises."""
    try:
        return _with_text(_Shell(rules, classify_python).argv(argv, "", stdin), shlex.join(argv))
    except (_TooComplex, RecursionError):
        return [Effect(Tier.UNKNOWN, shlex.join(argv), "it is nested too deeply to follow")]


def _with_text(found: list[Effect], text: str) -> list[Effect]:
    return [replace(one, text=text) for one in found]


@dataclass
class _Shell:
    """The state of a shell as its text is followed. Effects collect in `found`. It implements `calls.Nested`."""

    rules: Rules
    classify_python: ClassifyPython
    variables: dict[str, str] = field(default_factory=dict)
    folder: str = ""
    functions: dict[str, Node] = field(default_factory=dict)
    depth: int = 0
    budget: _Budget = field(default_factory=_Budget)
    found: list[Effect] = field(default_factory=list)
    opened: list[str] = field(default_factory=list)  # The files that filters and redirects have read, in order.

    def run(self, script: str, stdin: Input | None) -> list[Effect]:
        root = bash.parse(script.encode("utf-8", "replace") + b"\n")
        try:
            self._visit(root, stdin)
        except (_TooComplex, RecursionError):
            self.found.append(Effect(Tier.UNKNOWN, script, "it is too long or too deeply nested to follow"))
        if root.has_error:
            self.found.append(Effect(Tier.UNKNOWN, script, "it does not parse as bash"))
        return self.found

    def argv(self, words: Sequence[str], folder: str, stdin: Input | None) -> list[Effect]:
        return classify_words(words, self.rules, folder, stdin, self._nested_shell(folder))

    def script(self, text: str, folder: str, stdin: Input | None, operands: Sequence[str] = ()) -> list[Effect]:
        inner = self._nested_shell(folder)
        inner._set_positional(operands)
        return inner.run(text, stdin)

    def python(self, source: str, folder: str) -> list[Effect]:
        try:
            tree = ast.parse(source)
            calls = self.classify_python(tree, self.rules)
        except (SyntaxError, ValueError, MemoryError):
            return [Effect(Tier.UNKNOWN, why="it does not parse as Python", program="python")]
        first, *rest = calls or [Effect(Tier.T0, why="the Python code shows no change", program="python")]
        first = replace(first, imports=(*first.imports, *sorted(imported_by(tree))))
        return [one.under(folder) for one in (first, *rest)]

    def _nested_shell(self, folder: str) -> "_Shell":
        self.budget.nodes -= 1
        if self.depth > _MAX_DEPTH or self.budget.nodes < 0:
            raise _TooComplex
        return _Shell(
            rules=self.rules,
            classify_python=self.classify_python,
            variables=dict(self.variables),
            folder=folder,
            functions=dict(self.functions),
            depth=self.depth + 1,
            budget=self.budget,
        )

    def _set_positional(self, operands: Sequence[str]) -> None:
        """Set `$1`, `$2` and so on, with `$@` and `$*`."""
        self.variables = {name: value for name, value in self.variables.items() if not name.isdigit()}
        self.variables |= {str(number): word for number, word in enumerate(operands, 1)}
        self.variables |= {"@": as_list(list(operands)), "*": " ".join(operands)}

    @contextmanager
    def _subshell(self) -> Iterator[None]:
        """Restore the variables and the folder after the block."""
        variables, folder = dict(self.variables), self.folder
        yield
        self.variables, self.folder = variables, folder

    @contextmanager
    def _conditionally(self) -> Iterator[None]:
        """Follow code that may not run. The variables and the folder that it changes are unknown afterwards."""
        variables, folder = dict(self.variables), self.folder
        yield
        self.variables = {k: v if variables.get(k) == v else UNKNOWN_WORD for k, v in self.variables.items()}
        self.folder = folder if self.folder == folder else UNKNOWN_WORD

    def _visit(self, node: Node, stdin: Input | None, redirects: Sequence[Node] = ()) -> Input:
        """Follow the node, and return what it prints.

        `redirects` are handed down to the last command, since the grammar hangs them on a whole list or pipe.
        """
        self.budget.nodes -= 1
        if self.budget.nodes < 0:
            raise _TooComplex
        kind, children = node.type, node.named_children
        if kind == "redirected_statement" and (body := node.child_by_field_name("body")):
            return self._visit(body, stdin, [*(child for child in children if child != body), *redirects])
        if kind in ("pipeline", "negated_command") and children:
            start, given = len(self.opened), stdin.files if stdin else ()
            for child in children[:-1]:
                if child.type != "comment":
                    with self._subshell():
                        stdin = self._visit(child, stdin)
                if stdin and stdin.text is None:
                    stdin = replace(stdin, sources=tuple(dict.fromkeys([*given, *self.opened[start:]])))
            return self._visit(children[-1], stdin, redirects)
        if kind == "list":
            self._visit_list(node, stdin, redirects)
            return Input()
        redirects = [*(child for child in children if child.type in _REDIRECTS), *redirects]
        children = [child for child in children if child.type not in _REDIRECTS]
        extra: list[Node] = []
        after: list[Node] = []
        for redirect in redirects:
            stdin = self._visit_redirect(redirect, extra, after) or stdin
        printed = Input()
        if kind == "command":
            printed = self._visit_command(node, children + extra, stdin)
        else:
            self._visit_compound(node, children, stdin)
        for statement in after:
            self._visit(statement, printed if statement.type == "pipeline" else None)
        return printed

    def _visit_list(self, node: Node, stdin: Input | None, redirects: Sequence[Node]) -> None:
        """Follow commands that are joined by `&&` and `||`, from left to right."""
        links = []
        while node.type == "list" and len(node.named_children) > 1:
            links.append((node.named_children[-1], any(child.type == "||" for child in node.children), redirects))
            node, redirects = node.named_children[0], ()
        if links:
            self._visit(node, stdin)
        for link, after_or, own in reversed(links):
            if after_or or link.type == "variable_assignment":
                with self._conditionally():
                    self._visit(link, stdin, own)
            else:
                self._visit(link, stdin, own)

    def _visit_compound(self, node: Node, children: list[Node], stdin: Input | None) -> None:
        kind = node.type
        name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        if kind == "function_definition" and name and body:
            self.functions[source(name)] = node
        elif kind == "for_statement" and body:
            self._visit_loop(node, body, stdin)
        elif kind in ("subshell", "command_substitution", "process_substitution"):
            with self._subshell():
                self._visit_all(children, Input() if source(node).startswith(">") else stdin)
        elif kind in _BRANCHES:
            with self._conditionally():
                self._visit_all(children, stdin)
        else:
            self._visit_all(children, stdin)
        if kind == "variable_assignment" and name:
            value = node.child_by_field_name("value")
            plain = name.type == "variable_name" and all(child.type != "+=" for child in node.children)
            known = value_of(value, self.variables) if value else ""
            self.variables[source(name).partition("[")[0]] = known if plain else UNKNOWN_WORD
        elif kind == "unset_command":
            self.variables |= dict.fromkeys(map(source, children), UNKNOWN_WORD)

    def _visit_all(self, nodes: Sequence[Node], stdin: Input | None) -> None:
        for node in nodes:
            self._visit(node, stdin)

    def _visit_loop(self, node: Node, body: Node, stdin: Input | None) -> None:
        values, variable = node.children_by_field_name("value"), node.child_by_field_name("variable")
        self._visit_all(values, None)
        words = [word for value in values for word in expand(value, self.variables)]
        if not 0 < len(words) <= _MAX_LOOP_WORDS:
            words = [UNKNOWN_WORD]
        start = len(self.found)
        with self._conditionally():
            for word in words:
                self.variables[source(variable or node)] = word
                self._visit(body, stdin)
        self.found[start:] = dict.fromkeys(self.found[start:])

    def _visit_redirect(self, node: Node, extra: list[Node], after: list[Node]) -> Input | None:
        """Follow a redirect, and return the standard input that it gives, if any.

        The grammar files later arguments and the rest of a heredoc's line under the redirect. They are added to
        `extra` and `after`.
        """
        children = [child for child in node.named_children if child.type != "file_descriptor"]
        if node.type == "heredoc_redirect":
            return self._visit_heredoc(node, extra, after)
        if not children or node.type not in _REDIRECTS:
            self._visit_all(children, None)
            return None
        start = len(self.opened)
        self._visit(children[0], None)
        sources = tuple(self.opened[start:])
        extra += children[1:]
        target = value_of(children[0], self.variables)
        if node.type == "herestring_redirect":
            return Input(text=target, sources=sources)
        operator = next((child.type for child in node.children if not child.is_named), "")
        path = joined(self.folder, target)
        if ">" not in operator:
            if target.startswith("/dev/"):
                return Input(sources=sources)
            if operator == "<" and not is_free(path):
                self.opened.append(path)
            return Input(file=path)
        if _DISK.fullmatch(path) or _TWIN_DISK.fullmatch(path):
            denied = Effect(
                tier=Tier.DENIED,
                text=source(node),
                why=f"it overwrites the device {path}",
                rule="device-write",
                writes=(path,),
                twin=not _DISK.fullmatch(path),
            )
            self.found.append(self.rules.settle(denied))
        elif path.startswith(("/dev/tcp/", "/dev/udp/")):
            self.found.append(Effect(Tier.UNKNOWN, source(node), "it sends data over the network"))
        elif not (operator == ">&" and target.rstrip("-").isdigit()):
            effect = Effect(Tier.T0, source(node)).writing([path])
            if effect.writes:
                self.found.append(effect)
        return None

    def _visit_heredoc(self, node: Node, extra: list[Node], after: list[Node]) -> Input:
        text, literal = "", False
        arguments = node.children_by_field_name("argument")
        extra += arguments
        for child in node.named_children:
            if child.type == "heredoc_start":
                literal = any(sign in source(child) for sign in "'\"\\")
            elif child.type == "heredoc_body":
                text = source(child) if literal else heredoc(source(child), self.variables)
                self._visit(child, None)
                if not literal:
                    for command in re.findall(r"(?<!\\)`([^`]+)`", source(child)):
                        self.found += self.script(command, self.folder, None)
            elif child.type in _REDIRECTS:
                self._visit_redirect(child, extra, after)
            elif child not in arguments:
                after.append(child)
        return Input(text=text)

    def _visit_command(self, node: Node, parts: list[Node], stdin: Input | None) -> Input:
        """Classify one simple command, and return what it prints."""
        words: list[str] = []
        prefix: dict[str, str] = {}
        end, start = -1, len(self.opened)
        for part in parts:
            with self._subshell():
                self._visit(part, None)
            if part.type == "variable_assignment" and not words:
                name, _, value = value_of(part, self.variables).partition("=")
                prefix[name] = value
                continue
            more = expand(part, self.variables)
            if part.start_byte == end and words and more:  # The grammar cuts some words in two.
                words[-1] += more.pop(0)
            words += more
            end = part.end_byte
        if words and words[0] in self.functions:
            self._call_function(words, stdin)
        elif words:
            shell = replace(self, variables=self.variables | prefix)
            found = _with_text(shell.argv(words, self.folder, stdin), source(node))
            if found and any(name.rpartition("/")[2] in INTERPRETERS for name in (words[0], found[0].program)):
                found[0] = replace(found[0], scripts=(*found[0].scripts, *self.opened[start:]))
            self.found += found
            self.opened += filtered_files(words, self.folder)
            return self._apply_builtin(words, stdin)
        return Input()

    def _call_function(self, words: list[str], stdin: Input | None) -> None:
        """Follow a call of a shell function.

        Its name is hidden meanwhile, which ends recursion and lets it wrap a program of the same name.
        """
        definition = self.functions.pop(words[0])
        outer = {name: value for name, value in self.variables.items() if name.isdigit() or name in "@*"}
        self._set_positional(words[1:])
        body = definition.child_by_field_name("body")
        self._visit(body or definition, stdin, definition.children_by_field_name("redirect"))
        self._set_positional([])
        self.variables |= {"@": UNKNOWN_WORD, "*": UNKNOWN_WORD} | outer
        self.functions[words[0]] = definition

    def _apply_builtin(self, words: list[str], stdin: Input | None) -> Input:
        """Follow what the command does to the shell itself, and return what it prints."""
        program, operands = words[0], [word for word in words[1:] if not word.startswith("-")]
        if program in ("cd", "pushd", "popd"):
            back = program == "popd" or "-" in words
            self.folder = UNKNOWN_WORD if back else joined(self.folder, operands[0] if operands else "~")
        elif program in ("read", "mapfile", "readarray", "getopts") or words[:2] == ["printf", "-v"]:
            self.variables |= dict.fromkeys(operands, UNKNOWN_WORD)
        elif program == "shift" or words[:2] == ["set", "--"]:
            self._set_positional([UNKNOWN_WORD])
        elif program in ("echo", "printf"):
            printed = list(dropwhile(re.compile(r"-[neE]+|--").fullmatch, words[1:]))
            if program == "echo" or len(printed) == 1:
                return Input(text=" ".join(printed).replace("\\n", "\n"))
        elif program == "cat" and len(operands) < 2:
            return Input(file=joined(self.folder, operands[0])) if operands else stdin or Input()
        return Input()
