"""The programs that a shell text runs, behind any wrapper, each with what becomes of its answer."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise

from tree_sitter import Node

from nbgate.core.code import bash
from nbgate.core.tiers.arguments import Arguments
from nbgate.core.tiers.calls import Input
from nbgate.core.tiers.commands import classify_words
from nbgate.core.tiers.effect import Effect
from nbgate.core.tiers.rules import Rules, read_arguments
from nbgate.core.tiers.words import expand, source

# These succeed whatever they are given.
PASSIVE = ("echo", "printf", "sleep", "true", ":", "pwd", "date", "set", "export")
_FILTERS = ("cat", "tee", "head", "tail", "wc", "sort", "uniq", "cut", "tr", "sed", "column", "nl")
_TESTERS = ("grep", "egrep", "fgrep", "rg", "diff", "cmp", "test", "[", "sha256sum")
_ENDS_WELL = re.compile(r"true|:|echo\b[^;&|]*")
_MAX_DEPTH = 8


class Fate(Enum):
    """What becomes of a program's standard output."""

    PRINTED = auto()  # It leaves the script, perhaps through a filter.
    DROPPED = auto()  # It goes to a file, or nowhere.
    USED = auto()  # Another program takes it.
    TESTED = auto()


@dataclass(frozen=True)
class Place:
    """Where a program's command stands in the outermost text, in bytes. A wrapper's command may hold several."""

    start: int = 0
    end: int = 0  # With its redirects.
    pipeline_end: int = 0
    inner: int = 0  # How many programs of the same command come before this one.


@dataclass(frozen=True)
class Run:
    """One run of a program."""

    program: str
    words: tuple[str, ...]  # Without the program.
    arguments: Arguments
    stdin: Input | None
    fate: Fate
    may_fail: bool  # Its author wrote `! program` or `program || true`.
    place: Place


@dataclass(frozen=True)
class _Setting:
    """What the commands around a command do with it."""

    stdin: Input | None = None
    fate: Fate = Fate.PRINTED
    may_fail: bool = False
    place: Place | None = None
    depth: int = 0


def runs_in(script: str, rules: Rules, stop_at: Sequence[str]) -> list[Run]:
    """Return the script's programs, in order, without the wrappers that the tier rules see through.

    A program in `stop_at` is never taken for a wrapper. A script that does not parse has none.
    """
    found: list[Run] = []
    with contextlib.suppress(RecursionError):
        _Finder(rules, stop_at, found, _Setting()).script(script, "", None)
    return found


@dataclass(frozen=True)
class _Finder:
    """Adds to `found`. It implements `calls.Nested`, so the tier rules hand it what a wrapper runs."""

    rules: Rules
    stop_at: Sequence[str]
    found: list[Run]
    setting: _Setting

    def argv(self, words: Sequence[str], folder: str, stdin: Input | None) -> list[Effect]:
        setting, before = self.setting, len(self.found)
        if not words or setting.depth > _MAX_DEPTH:
            return []
        program = words[0].rpartition("/")[2]
        if program not in self.stop_at:
            inner = replace(self, setting=replace(setting, depth=setting.depth + 1))
            classify_words(words, self.rules, folder, stdin, inner)
        if len(self.found) == before:
            arguments = read_arguments(words[1:], self.rules.of(program))
            place = setting.place or Place()
            if self.found and (last := self.found[-1].place).start == place.start:
                place = replace(place, inner=last.inner + 1)
            run = Run(program, tuple(words[1:]), arguments, stdin, setting.fate, setting.may_fail, place)
            self.found.append(run)
        return []

    def script(self, text: str, folder: str, stdin: Input | None, operands: Sequence[str] = ()) -> list[Effect]:
        root = bash.parse(text.encode("utf-8", "replace") + b"\n")
        if root.has_error:
            return []
        nodes = list(bash.walk(root))
        functions = {bash.name_of(node) for node in nodes if node.type == "function_definition"}
        for node in nodes:
            if node.type == "test_command":
                replace(self, setting=self._setting_of(node, None)).argv(["test"], folder, None)
            elif node.type == "command" and not (bash.name_of(node) in functions and _is_outside_functions(node)):
                setting = self._setting_of(node, stdin)
                replace(self, setting=setting).argv(_words(node), folder, setting.stdin)
        return []

    def python(self, source: str, folder: str) -> list[Effect]:
        return []

    def _setting_of(self, command: Node, stdin: Input | None) -> _Setting:
        outer = self.setting
        fate, pipeline_end = _fate(command)
        end = max(one.end_byte for one in (command, *_redirects(command)))
        return _Setting(
            stdin=_input_of(command) or stdin,
            fate=outer.fate if fate is Fate.PRINTED else fate,
            may_fail=outer.may_fail or _may_fail(command),
            place=outer.place or Place(command.start_byte, end, pipeline_end),
            depth=outer.depth,
        )


def _is_outside_functions(node: Node) -> bool:
    return all(one.type != "function_definition" for one in _upward(node))


@lru_cache(maxsize=1024)  # The grammar finds a node's parent by searching from the root.
def _upward(node: Node) -> tuple[Node, ...]:
    """Return the node, and then each that holds it."""
    return (node, *_upward(parent)) if (parent := node.parent) else (node,)


def _redirects(command: Node) -> list[Node]:
    """Return a command's redirects. The grammar hangs those of a list's or a pipe's last command on the whole."""
    found = [one for one in command.children if one.type.endswith("_redirect")]
    for node in _upward(command)[1:]:
        body = node.child_by_field_name("body") if node.type == "redirected_statement" else None
        if body and body.end_byte == command.end_byte:
            found += node.children_by_field_name("redirect")
    return found + [inner for one in found for inner in one.children_by_field_name("redirect")]


def _words(command: Node) -> list[str]:
    """Return a command's words, with those that the grammar files under a redirect."""
    nodes = [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]
    for redirect in _redirects(command):
        after = [*redirect.children_by_field_name("destination")[1:], *redirect.children_by_field_name("argument")]
        nodes += [one for one in after if one.end_point.row == redirect.start_point.row]
    return [word for node in nodes for word in expand(node, {})]


def _input_of(command: Node) -> Input | None:
    for redirect in _redirects(command):
        if redirect.type == "heredoc_redirect":
            return _here_document(redirect)
        if redirect.type == "herestring_redirect":
            return Input(text=" ".join(expand(redirect.named_children[-1], {})))
        if source(redirect).startswith("<") and redirect.named_children:
            path = "".join(expand(redirect.named_children[0], {}))
            return None if path == "/dev/null" else Input(file=path)
    before = command.prev_sibling
    if before is None or before.type not in ("|", "|&"):
        return None
    feeder = command.prev_named_sibling
    match _words(feeder) if feeder and feeder.type == "command" else []:
        case ["echo" | "printf", *printed]:
            return Input(text=" ".join(printed).replace("\\n", "\n"))
        case ["cat", path]:
            return Input(file=path)
    if feeder is None:  # It follows a here-document's `<<EOF |`.
        return next((_here_document(node) for node in _upward(command) if node.type == "heredoc_redirect"), Input())
    return Input()


def _here_document(redirect: Node) -> Input:
    """Return a here-document's body by its lines, since the grammar misplaces a first one that starts with `\\`."""
    return Input(text="\n".join(source(redirect).split("\n")[1:-1]))


def _fate(command: Node) -> tuple[Fate, int]:
    """Return what becomes of a command's output within its script, and the byte at which its pipeline ends."""
    fate, end = Fate.PRINTED, command.end_byte
    for stage in (command, *_later_stages(command)):
        if stage != command and (taken := _taken_by(stage)) is not Fate.PRINTED:
            return taken, end
        end = stage.end_byte
        for redirect in _redirects(stage):
            if re.match(r"1?>(?!&)|&>", source(redirect)):
                fate = Fate.DROPPED
            marks = [one for one in redirect.children if one.type == "heredoc_start"]
            end = max(end, (marks[0] if marks else redirect).end_byte)
    chain = _upward(command)
    if not any(node.type.endswith("_substitution") for node in chain):
        return fate, end
    testing = (node.type in ("test_command", "case_statement") or bash.name_of(node) in _TESTERS for node in chain)
    if any(testing) or _is_assigned_and_tested(chain):
        return Fate.TESTED, end
    return Fate.USED, end


def _is_assigned_and_tested(chain: Sequence[Node]) -> bool:
    """Tell whether a substitution goes into a variable, and the script tests something after that."""
    later = (node for node in bash.walk(chain[-1]) if node.start_byte > chain[0].end_byte)
    tests = (node.type in ("test_command", "case_statement") or bash.name_of(node) in _TESTERS for node in later)
    return any(node.type == "variable_assignment" for node in chain) and any(tests)


def _later_stages(command: Node) -> list[Node]:
    """Return the commands that a command's output is piped through, in order."""
    stages: list[Node] = []
    for redirect in _redirects(command):  # `program <<EOF | next` has its pipeline inside the redirect.
        stages += [one for pipe in redirect.children if pipe.type == "pipeline" for one in pipe.named_children]
    for node, parent in pairwise(_upward(command)):
        if node.type.endswith("_substitution"):
            break
        if parent.type == "pipeline" and _prints_into(command, node):
            stages += [one for one in parent.named_children if one.start_byte >= node.end_byte]
    return [first for stage in stages for first in _commands_of(stage)]


def _prints_into(command: Node, stage: Node) -> bool:
    """Tell whether a command's output is its stage's. The grammar reads `a && b >f | c` as `(a && b) >f | c`."""
    body = stage.child_by_field_name("body") if stage.type == "redirected_statement" else stage
    return body is None or body.type != "list" or body.end_byte == command.end_byte


def _commands_of(stage: Node) -> list[Node]:
    """Return a pipe's stage as commands, without what the grammar has joined to it by `&&` or a redirect."""
    if stage.type == "pipeline":
        return [one for inner in stage.named_children for one in _commands_of(inner)]
    if stage.type in ("list", "redirected_statement"):
        return _commands_of(stage.named_children[0])
    return [] if stage.type == "comment" else [stage]


def _taken_by(stage: Node) -> Fate:
    """Return what a later stage of a pipe does with its input."""
    program, *words = _words(stage) or [""]
    program = program.rpartition("/")[2]
    exits = any(re.fullmatch(r"-[a-z]*e[a-z]*|--exit-status", word) for word in words)
    if program in _TESTERS or (program in ("jq", "yq") and exits) or re.search(r"\b(exit|assert)\b", source(stage)):
        return Fate.TESTED
    return Fate.PRINTED if program in (*_FILTERS, "awk", "jq", "yq") else Fate.USED


def _may_fail(command: Node) -> bool:
    for node, parent in pairwise(_upward(command)):
        if node.type == "negated_command" and not parent.type.endswith("_statement"):
            return True
        match parent.children if parent.type == "list" else []:
            case [first, operator, other] if operator.type == "||" and first == node:
                if _ENDS_WELL.fullmatch(source(other)):
                    return True
    return False


def only_passes_on(run: Run) -> bool:
    """Tell whether a program only prints, waits or filters, so that it tests nothing."""
    if run.program in ("awk", "jq", "yq"):
        return not (run.arguments.has("-e", "--exit-status") or any("exit" in word for word in run.words))
    return run.program in (*PASSIVE, *_FILTERS) and (run.program in PASSIVE or run.stdin is not None)
