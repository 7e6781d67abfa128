"""Finding the `{expression}` holes in a `!` line: the quoting around each, and who else will parse it."""

import ast
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePath

_FIELD = re.compile(
    r"(?P<expression>.+?)(?:!(?P<conversion>raw|[rsa]))?"
    r"(?::(?P<spec>(?:.?[<>=^])?[-+]?#?0?[0-9]*[,_]?(?:\.[0-9]+)?[bcdeEfFgGnosxX%]?|%[^{}]+))?\s*",
    re.DOTALL,
)
_CONTINUED = re.compile(r"[^\s'\\]((?:\\\n)+)")
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}
_EVALUATORS = {"ssh", "eval", "su", "runuser", "watch", "parallel", "trap", "let"}
# These read one argument as a program. A value that is the whole argument is meant as that program.
_INTERPRETERS = re.compile(r"psql|mysql|mariadb|sqlite3|python[0-9.]*|perl|ruby|node|[gm]?awk|sed")
_PROGRAM_OPTIONS = re.compile(r"-[A-Za-z]*[ceE]|--command|--execute|--eval|--expression")
_AWK_ACTION = re.compile(r"next|nextfile|getline|print|exit|(print|printf|exit|system|close|fflush|g?sub)\s*\(.*")
_LABELS = re.compile(r"""(\s*\w+\s*!=\s*("[^"]*"|'[^']*')\s*,?)+""")  # PromQL's other matchers are not Python.
_GO_TEMPLATE = re.compile(
    r"""(?:--format|--template|go-template|\b(?:inspect|info|version|list)\b[^|;&]*?\s-f)[=\s]+('[^']*'|"[^"]*"|\S+)"""
)


@dataclass
class Hole:
    """One `{expression}` in a `!` line, with what is needed to quote its value."""

    text: str  # As written, with its braces.
    expression: str
    names: frozenset[str]
    conversion: str = ""
    spec: str = ""
    quote: str = ""  # The open quote around it: "", ', " or $'
    reader: str = ""  # The second parser, if one will read it.
    alone: bool = True  # Whether it is a whole word.
    glued: bool = False  # Whether unquoted text would fuse with the syntax next to it.
    optional: bool = False  # Another program's braces, such as curl's %{http_code}, unless the name is known.


@dataclass
class _Word:
    text: str = ""
    holes: list[Hole] = field(default_factory=list)


Template = tuple[str | Hole, ...]


@lru_cache(maxsize=1024)
def parse(line: str) -> Template:
    """Split the line into literal text and holes."""
    return _Scanner(line).scan()


def holes(line: str) -> list[Hole]:
    """Return the holes of a `!` line, in order."""
    return [part for part in parse(line) if isinstance(part, Hole)]


def halved_templates(line: str) -> list[str]:
    """Return the Go templates in the line whose `{{` would reach the program as `{`."""
    found = [] if "jsonpath" in line else _GO_TEMPLATE.findall(line)
    return [template for template in found if re.search(r"(?<!\{)\{\{(?!\{)", template)]


def shell_variables(script: str) -> list[str]:
    """Return the names after `$`, which bash looks up in its environment."""
    return list(dict.fromkeys(re.findall(r"(?<!\\)\$\{?[#!]?([A-Za-z_][A-Za-z0-9_]*)", script)))


def _closing_brace(line: str, start: int) -> int | None:
    """Return where the brace at `start` closes, by Python's rules for brackets and strings, or None."""
    depth = 0
    for token in re.finditer(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[][(){}]""", line[start : start + 2000]):
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
        if depth == 0:
            return start + token.start() if token[0] == "}" else None
    return None


def _parse_hole(text: str) -> Hole | None:
    """Return the hole that `{...}` spells, or None if it holds no Python expression with a name in it."""
    found = _FIELD.fullmatch(text[1:-1])
    if not found:
        return None
    expression = found["expression"].strip()
    try:
        tree = ast.parse(expression, mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    seen = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    if not seen:
        return None  # `[0-9]{3}` is a regular expression, not the number 3.
    names = {node.id for node in seen} - {node.id for node in seen if isinstance(node.ctx, ast.Store)}
    return Hole(
        text=text,
        expression=expression,
        names=frozenset(names),
        conversion=found["conversion"] or "",
        spec=found["spec"] or "",
    )


def _may_be_foreign(expression: str, before: str) -> bool:
    """Return whether the braces look like those of curl, Git, JSONPath, awk or PromQL."""
    if before.endswith(("%", "@", "^")) and expression.isidentifier():
        return True
    if expression == "end":
        return len(re.findall(r"\{\s*range\s", before)) > len(re.findall(r"\{\s*end\s*\}", before))
    if _AWK_ACTION.fullmatch(expression):
        return bool(re.search(r"\b[gmn]?awk\s", before))
    return bool(_LABELS.fullmatch(expression))


class _Scanner:
    """One pass over a line, which follows bash's quotes, words and commands to learn where each hole stands."""

    def __init__(self, line: str) -> None:
        self.line = line
        self.at = 0
        self.parts: list[str | Hole] = []
        self.open: list[str] = []  # Open quotes and substitutions, innermost last.
        self.doubled: list[bool] = []  # Open literal braces; True for `{{`.
        self.commands: list[tuple[bool, list[_Word]]] = [(False, [_Word()])]  # Whether piped into; words.
        self.heredoc = False

    @property
    def quote(self) -> str:
        return self.open[-1] if self.open and self.open[-1] in ("'", '"', "$'") else ""

    def take(self, length: int, *, as_word: bool = True) -> None:
        """Consume literal characters. With `as_word`, they also become part of the current word."""
        text = self.line[self.at : self.at + length]
        self.parts.append(text)
        self.at += length
        if as_word:
            self.commands[-1][1][-1].text += text

    def looking_at(self, text: str) -> bool:
        return self.line.startswith(text, self.at)

    def scan(self) -> Template:
        while self.at < len(self.line):
            self.join_lines()
            if self.looking_at("\\") and self.quote != "'":
                self.take(2)
            elif self.line[self.at] in "{}":
                self.scan_brace()
            elif self.quote in ("'", "$'"):
                closes = self.looking_at("'")
                self.take(1, as_word=not closes)
                if closes:
                    self.open.pop()
            else:
                self.scan_syntax()
        for position, (_, words) in enumerate(self.commands):
            self.mark_second_parsers([word for word in words if word.text or word.holes], position)
        return tuple(self.parts)

    def join_lines(self) -> None:
        """Remove a backslash and newline that follow the next character.

        Bash drops them before it reads anything else, even within `$v` or `$'`.
        """
        found = _CONTINUED.match(self.line, self.at)
        if found and self.quote not in ("'", "$'") and not self.heredoc and not self.looking_at("#"):
            self.line = self.line[: found.start(1)] + self.line[found.end(1) :]

    def scan_syntax(self) -> None:
        """Consume the next quote, operator, comment or plain character."""
        char, words = self.line[self.at], self.commands[-1][1]
        top = self.open[-1] if self.open else ""
        closer = {'"': '"', "`": "`", "$(": ")", "(": ")", "((": "))", "[[": "]]", "$[": "]"}.get(top)
        openers: tuple[str, ...] = ("$(", "$[", "`")
        if not self.quote:
            openers += ("$'", "'", '"', "((", "[[ ")
            if top:
                openers += ("(",)
        opener = next((one for one in openers if self.looking_at(one)), None)
        if self.looking_at("$$") and not self.quote:  # The process id, whose second `$` opens nothing.
            self.take(2)
        elif closer and self.looking_at(closer):
            self.open.pop()
            self.take(len(closer), as_word=closer != '"')
        elif opener:
            self.open.append(opener.strip())
            self.take(len(opener), as_word=not self.quote or opener in ("$(", "$[", "`"))
        elif self.open:
            self.take(1)
        elif char == "#" and (self.at == 0 or self.line[self.at - 1] in " \t\n;&|("):
            self.take(len(self.line[self.at :].partition("\n")[0]), as_word=False)
        elif self.looking_at("<<"):
            if self.looking_at("<<<"):
                self.take(3, as_word=False)
            else:
                self.heredoc = True
                self.take(2, as_word=False)
            words.extend([_Word("<<"), _Word()])
        elif self.looking_at(">&") or self.looking_at("&>") or self.looking_at("<&"):
            self.take(2)
        elif char in ";&|()\n":
            operator = next((one for one in ("||", "&&", "|&") if self.looking_at(one)), char)
            self.take(len(operator), as_word=False)
            self.commands.append((operator in ("|", "|&"), [_Word()]))
        else:
            self.take(1, as_word=not char.isspace())
            if char.isspace():
                words.append(_Word())

    def scan_brace(self) -> None:
        """Consume the next brace, which may be doubled, part of bash's `${...}`, the start of a hole, or literal."""
        before = self.line[: self.at]
        if self.looking_at("}"):
            if self.open[-1:] == ["${"]:
                self.open.pop()
            elif self.doubled and self.doubled.pop() and self.looking_at("}}"):
                self.at += 1
            self.take(1)
        elif self.looking_at("{{"):
            self.doubled.append(True)
            self.at += 1
            self.take(1)
        elif before.endswith("$") and self.quote not in ("'", "$'"):
            self.open.append("${")
            self.take(1)
        elif before.endswith("$") or not self.scan_hole(before):
            self.doubled.append(False)
            self.take(1)

    def scan_hole(self, before: str) -> bool:
        """Consume the hole that starts here, and return whether there was one."""
        end = _closing_brace(self.line, self.at)
        hole = _parse_hole(self.line[self.at : end + 1]) if end else None
        if end is None or hole is None or (self.quote == "'" and hole.expression in ("print", "exit")):
            return False  # The last two are awk's.
        if re.match(r"range\s+\.", hole.expression) or (_LABELS.fullmatch(hole.expression) and "{" in hole.expression):
            return False  # JSONPath's loop; or PromQL's labels, with a value of their own inside.
        hole.quote = self.quote
        hole.optional = _may_be_foreign(hole.expression, before)
        hole.glued = bool(re.search(r"\$\w+$|~[\w-]*$", before)) or self.line[end + 1 : end + 2] in ("<", ">")
        hole.glued |= (bool(self.doubled) or before.endswith("}")) and not self.quote
        if nested := [one for one in self.open if one not in ("'", '"', "$'")]:
            hole.reader = f"bash's {nested[0]} ..."
        elif self.heredoc:
            hole.reader = "a heredoc"
        self.parts.append(hole)
        self.commands[-1][1][-1].holes.append(hole)
        self.at = end + 1
        return True

    def mark_second_parsers(self, words: list[_Word], position: int) -> None:
        """Note which of this command's values a second parser will read."""
        downstream = ""
        for piped, later in self.commands[position + 1 :]:
            if not piped:
                break
            names = [_program(word) for word in later if word.text]
            runs_input = [name for name in names if name in _SHELLS or name in ("ssh", "psql", "mysql")]
            downstream = downstream or next(iter(runs_input), "")
        for index, word in enumerate(words):
            alone = not word.text and len(word.holes) == 1
            for hole in word.holes:
                hole.alone = alone
                hole.reader = hole.reader or _second_parser(words[:index], word, alone) or downstream


def _program(word: _Word) -> str:
    return PurePath(word.text).name


def _second_parser(before: list[_Word], word: _Word, alone: bool) -> str:
    """Return the program among the words `before` that parses `word` again, or "" if none does."""
    for index, earlier in enumerate(before):
        name, between = _program(earlier), [one.text for one in before[index + 1 :]]
        last = between[-1] if between else ""
        if name in _EVALUATORS and not (name == "ssh" and last in ("-i", "-F")):
            return name
        if name in _SHELLS and (re.fullmatch(r"-\w*c\w*", last) or last == "<<"):
            return f"{name} {last}"
        if name.startswith("ansible") and (
            last in ("-a", "--args", "-e", "--extra-vars") or word.text.startswith(("--args=", "--extra-vars="))
        ):
            return name
        if not alone and _INTERPRETERS.fullmatch(name):
            operands = [text for text in between if not text.startswith("-")]
            leads = name.endswith(("awk", "sed")) and not operands and last not in ("-v", "-f", "-F")
            given = _PROGRAM_OPTIONS.fullmatch(last) or _PROGRAM_OPTIONS.fullmatch(word.text.partition("=")[0])
            if leads or given or last == "<<" or (name == "sqlite3" and index + 1 < len(before)):
                return name
    return ""
