"""Bash text followed in order, with its variables, functions, folder and pipes, down to simple commands."""

import ast
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from nbgate.core.code import bash
from nbgate.core.tiers.calls import Input
from nbgate.core.tiers.commands import classify_words
from nbgate.core.tiers.effect import UNKNOWN_WORD, Effect, Tier, is_free, joined
from nbgate.core.tiers.filters import INTERPRETERS, filtered_files
from nbgate.core.tiers.rules import Rules
from nbgate.core.tiers.words import as_list, expand, heredoc, source, value_of

ClassifyPython = Callable[[ast.Module, Rules], list[Effect]]  # For the Python program that a command holds.

_DEEPEST = 16  # Commands within commands, and function calls.
_MOST_NODES = 200_000
_LONGEST_LOOP = 12  # A loop over more words is read once, with its variable unknown.
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_BRANCHES = ("if_statement", "elif_clause", "else_clause", "case_item", "while_statement", "c_style_for_statement")
_DISK = re.compile(r"/dev/((s|h|v|xv)d[a-z]+\d*|(nvme|mmcblk|md|dm-)\d\w*|(mapper|disk)/.+)")


class _TooComplex(Exception):
    pass


@dataclass
class _Budget:
    nodes: int = _MOST_NODES


def script_effects(
    script: str, rules: Rules, classify_python: ClassifyPython, variables: Mapping[str, str], stdin: Input | None
) -> list[Effect]:
    """One effect for each simple command and each writing redirect. Never raises."""
    return _Shell(rules, classify_python, dict(variables)).run(script, stdin)


def argv_effects(
    argv: Sequence[str], rules: Rules, classify_python: ClassifyPython, stdin: Input | None
) -> list[Effect]:
    """Never raises."""
    try:
        return _labelled(_Shell(rules, classify_python).argv(argv, "", stdin), shlex.join(argv))
    except (_TooComplex, RecursionError):
        return [Effect(Tier.UNKNOWN, shlex.join(argv), "it is nested too deeply to follow")]


def _labelled(found: list[Effect], text: str) -> list[Effect]:
    return [replace(one, text=text) for one in found]


@dataclass
class _Shell:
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
        return classify_words(words, self.rules, folder, stdin, self._inner(folder))

    def script(self, text: str, folder: str, stdin: Input | None, operands: Sequence[str] = ()) -> list[Effect]:
        inner = self._inner(folder)
        inner._bind(operands)
        return inner.run(text, stdin)

    def python(self, source: str, folder: str) -> list[Effect]:
        try:
            calls = self.classify_python(ast.parse(source), self.rules)
        except (SyntaxError, ValueError, MemoryError):
            return [Effect(Tier.UNKNOWN, why="it does not parse as Python", program="python")]
        found = [one.under(folder) for one in calls]
        return found or [Effect(Tier.T0, why="the Python code shows no change", program="python")]

    def _inner(self, folder: str) -> "_Shell":
        self.budget.nodes -= 1
        if self.depth > _DEEPEST or self.budget.nodes < 0:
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

    def _bind(self, operands: Sequence[str]) -> None:
        self.variables = {name: value for name, value in self.variables.items() if not name.isdigit()}
        self.variables |= {str(number): word for number, word in enumerate(operands, 1)}
        self.variables |= {"@": as_list(list(operands)), "*": " ".join(operands)}

    @contextmanager
    def _subshell(self) -> Iterator[None]:
        variables, folder = dict(self.variables), self.folder
        yield
        self.variables, self.folder = variables, folder

    @contextmanager
    def _perhaps(self) -> Iterator[None]:
        """Code that may not run: what it changes is not known afterwards."""
        variables, folder = dict(self.variables), self.folder
        yield
        self.variables = {k: v if variables.get(k) == v else UNKNOWN_WORD for k, v in self.variables.items()}
        self.folder = folder if self.folder == folder else UNKNOWN_WORD

    def _visit(self, node: Node, stdin: Input | None, redirects: Sequence[Node] = ()) -> Input:
        """Returns what the node prints. The grammar hangs the last command's redirects on a whole list or pipe."""
        self.budget.nodes -= 1
        if self.budget.nodes < 0:
            raise _TooComplex
        kind, children = node.type, node.named_children
        if kind == "redirected_statement" and (body := node.child_by_field_name("body")):
            return self._visit(body, stdin, [*(child for child in children if child != body), *redirects])
        if kind in ("pipeline", "negated_command") and children:
            start, given = len(self.opened), stdin.files if stdin else ()
            for child in children[:-1]:
                with self._subshell():
                    stdin = stdin if child.type == "comment" else self._visit(child, stdin)
                if stdin and stdin.text is None:
                    stdin = replace(stdin, sources=tuple(dict.fromkeys([*given, *self.opened[start:]])))
            return self._visit(children[-1], stdin, redirects)
        if kind == "list":
            self._list(node, stdin, redirects)
            return Input()
        redirects = [*(child for child in children if child.type in _REDIRECTS), *redirects]
        children = [child for child in children if child.type not in _REDIRECTS]
        extra: list[Node] = []
        after: list[Node] = []
        for redirect in redirects:
            stdin = self._redirect(redirect, extra, after) or stdin
        printed = Input()
        if kind == "command":
            printed = self._command(node, children + extra, stdin)
        else:
            self._compound(node, children, stdin)
        for statement in after:
            self._visit(statement, printed if statement.type == "pipeline" else None)
        return printed

    def _list(self, node: Node, stdin: Input | None, redirects: Sequence[Node]) -> None:
        links = []
        while node.type == "list" and len(node.named_children) > 1:
            links.append((node.named_children[-1], any(child.type == "||" for child in node.children), redirects))
            node, redirects = node.named_children[0], ()
        if links:
            self._visit(node, stdin)
        for link, otherwise, own in reversed(links):
            if otherwise or link.type == "variable_assignment":
                with self._perhaps():
                    self._visit(link, stdin, own)
            else:
                self._visit(link, stdin, own)

    def _compound(self, node: Node, children: list[Node], stdin: Input | None) -> None:
        kind = node.type
        name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        if kind == "function_definition" and name and body:
            self.functions[source(name)] = node
        elif kind == "for_statement" and body:
            self._loop(node, body, stdin)
        elif kind in ("subshell", "command_substitution", "process_substitution"):
            with self._subshell():
                self._visit_all(children, Input() if source(node).startswith(">") else stdin)
        elif kind in _BRANCHES:
            with self._perhaps():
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

    def _loop(self, node: Node, body: Node, stdin: Input | None) -> None:
        values, variable = node.children_by_field_name("value"), node.child_by_field_name("variable")
        self._visit_all(values, None)
        words = [word for value in values for word in expand(value, self.variables)]
        start = len(self.found)
        with self._perhaps():
            for word in words if 0 < len(words) <= _LONGEST_LOOP else [UNKNOWN_WORD]:
                self.variables[source(variable or node)] = word
                self._visit(body, stdin)
        self.found[start:] = dict.fromkeys(self.found[start:])

    def _redirect(self, node: Node, extra: list[Node], after: list[Node]) -> Input | None:
        """The grammar files later arguments (`extra`) and the rest of a heredoc's line (`after`) in here."""
        children = [child for child in node.named_children if child.type != "file_descriptor"]
        if node.type == "heredoc_redirect":
            return self._heredoc(node, extra, after)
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
            self.opened += [path] if operator == "<" and not is_free(path) else []
            return Input(file=path)
        if _DISK.fullmatch(path):
            denied = Effect(Tier.DENIED, source(node), f"it overwrites the device {path}", rule="device-write")
            self.found.append(self.rules.settle(replace(denied, writes=(path,))))
        elif path.startswith(("/dev/tcp/", "/dev/udp/")):
            self.found.append(Effect(Tier.UNKNOWN, source(node), "it sends data over the network"))
        elif not (operator == ">&" and target.rstrip("-").isdigit()):
            effect = Effect(Tier.T0, source(node)).writing([path])
            self.found += [effect] if effect.writes else []
        return None

    def _heredoc(self, node: Node, extra: list[Node], after: list[Node]) -> Input:
        text, literal = "", False
        arguments = node.children_by_field_name("argument")
        extra += arguments
        for child in node.named_children:
            if child.type == "heredoc_start":
                literal = any(sign in source(child) for sign in "'\"\\")
            elif child.type == "heredoc_body":
                text = source(child) if literal else heredoc(source(child), self.variables)
                self._visit(child, None)
                for command in [] if literal else re.findall(r"(?<!\\)`([^`]+)`", source(child)):
                    self.found += self.script(command, self.folder, None)
            elif child.type in _REDIRECTS:
                self._redirect(child, extra, after)
            elif child not in arguments:
                after.append(child)
        return Input(text=text)

    def _command(self, node: Node, parts: list[Node], stdin: Input | None) -> Input:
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
            self._call(words, stdin)
        elif words:
            shell = replace(self, variables=self.variables | prefix)
            found = _labelled(shell.argv(words, self.folder, stdin), source(node))
            if found and any(name.rpartition("/")[2] in INTERPRETERS for name in (words[0], found[0].program)):
                found[0] = replace(found[0], scripts=(*found[0].scripts, *self.opened[start:]))
            self.found += found
            self.opened += filtered_files(words, self.folder)
            return self._builtin(words, stdin)
        return Input()

    def _call(self, words: list[str], stdin: Input | None) -> None:
        """While a function is followed its name is hidden, which ends recursion and lets it wrap a program."""
        definition = self.functions.pop(words[0])
        outer = {name: value for name, value in self.variables.items() if name.isdigit() or name in "@*"}
        self._bind(words[1:])
        body = definition.child_by_field_name("body")
        self._visit(body or definition, stdin, definition.children_by_field_name("redirect"))
        self._bind([])
        self.variables |= {"@": UNKNOWN_WORD, "*": UNKNOWN_WORD} | outer
        self.functions[words[0]] = definition

    def _builtin(self, words: list[str], stdin: Input | None) -> Input:
        """Follow what the command does to the shell itself, and say what it prints."""
        program, operands = words[0], [word for word in words[1:] if not word.startswith("-")]
        if program in ("cd", "pushd", "popd"):
            back = program == "popd" or "-" in words
            self.folder = UNKNOWN_WORD if back else joined(self.folder, operands[0] if operands else "~")
        elif program in ("read", "mapfile", "readarray", "getopts") or words[:2] == ["printf", "-v"]:
            self.variables |= dict.fromkeys(operands, UNKNOWN_WORD)
        elif program == "shift" or words[:2] == ["set", "--"]:
            self._bind([UNKNOWN_WORD])
        elif program == "echo" or (program == "printf" and len(operands) == 1):
            return Input(text=" ".join(operands and words[words.index(operands[0], 1) :]).replace("\\n", "\n"))
        elif program == "cat" and len(operands) < 2:
            return Input(file=joined(self.folder, operands[0])) if operands else stdin or Input()
        return Input()
