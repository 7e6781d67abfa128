"""The first line of a cell, which gives the cell its role."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from keyword import iskeyword
from typing import Any

from nbgate.core.errors import BadInput, did_you_mean
from nbgate.core.model.records import Role
from nbgate.core.times import parse_duration
from nbgate.core.values.ignoring import Ignored
from nbgate.core.values.keypaths import parse_pattern

CHANGING = (Role.STEP, Role.ROLLBACK)
TESTING = (Role.CHECK, Role.VERIFY, Role.HEALTH)
NOT_CODE = (Role.PROSE, Role.LOAD, Role.PARAMETERS, Role.RUNBOOK, Role.MANUAL)
LEAVES_NO_NAMES = (*NOT_CODE, Role.ROLLBACK, Role.RECOVER)  # In a run that goes as planned.


@dataclass(frozen=True)
class Header:
    """A cell's role, with the name and the options from its `%%` line."""

    role: Role
    name: str = ""
    ignore: tuple[str, ...] = ()
    ignore_lines: tuple[str, ...] = ()
    volatile: bool = False
    target: bool = False
    for_step: str = ""
    changes: tuple[str, ...] = ()
    irreversible: str = ""
    reason: str = ""
    expect: str = ""
    timeout: float = 1800
    ok_exit: tuple[int, ...] = (0,)
    within: float = 0
    every: float = 2
    before: str = ""
    uses: tuple[str, ...] = ()
    read_only: str = ""
    form: bool = False
    secret: bool = False
    after: tuple[str, ...] = ()
    separately: bool = False
    optional: bool = False
    external: bool = False
    allow_equivalent: bool = False
    equivalent_to: str = ""
    each: str = ""  # The variable that holds the item.
    among: str = ""  # The variable that holds the list.
    canary: int = 0
    produces: str = ""
    line: str = field(default="", compare=False, repr=False)  # What follows the magic's name, as it was written.

    @property
    def ignored(self) -> Ignored:
        return Ignored(self.ignore, self.ignore_lines)

    def without_comment(self) -> str:
        """Return the name and the options as they were written."""
        return " ".join(_split_words(self.line)[0])

    def with_read_only(self) -> str:
        """Return the line that marks this cell as read-only, with its other options and its comment kept."""
        words, comment = _split_words(self.line)
        magic = self.role if self.role in MAGICS else Role.OBSERVE
        return " ".join([f"%%{magic}", *words, '--read-only "REASON"', comment]).rstrip()


@dataclass(frozen=True)
class _Option:
    field: str
    parse: Callable[[str], Any] | None = None  # None for a flag
    repeats: bool = False


def _text(word: str) -> str:
    text = "".join(shlex.split(word))
    if not text.strip():
        raise BadInput("it needs some text.")
    return text


def _path(word: str) -> str:
    """Check a key path, and return it. Double quotes belong to the path, so only single ones are taken off."""
    path = word[1:-1] if word.startswith("'") else word
    parse_pattern(path)
    return path


def _expression(word: str) -> str:
    """Check a regular expression, and return it. Only quotes around the whole are taken off, so a backslash stays."""
    is_quoted = re.fullmatch(r"'[^']*'|\"[^\"]*\"", word)
    expression = word[1:-1] if is_quoted else word
    try:
        matches_all = re.search(expression, "") and re.search(expression, "some text")
    except (re.error, RecursionError, OverflowError) as error:
        raise BadInput(f"it is not a regular expression: {error}.") from None
    if matches_all:
        raise BadInput("it matches every line. To compare nothing, use --volatile.")
    return expression


def _footprint(word: str) -> str:
    """Check a path of `--changes`, and return it.

    It starts with a snapshot's name, so double quotes around the whole are not part of the path.
    """
    return _path(word[1:-1] if re.fullmatch(r'"[^"]*"', word) else word)


def _duration(word: str) -> float:
    seconds = parse_duration(_text(word))
    if seconds <= 0:
        raise BadInput("it must be longer than zero.")
    return seconds


def _exit_codes(word: str) -> tuple[int, ...]:
    codes = _text(word).split(",")
    if not all(re.fullmatch(r" *[0-9]{1,3} *", code) and int(code) < 256 for code in codes):
        raise BadInput("it takes exit codes, such as 0,1.")
    return tuple(map(int, codes))


def _before(word: str) -> str:
    if _text(word) not in ("fails", "passes"):
        raise BadInput("it takes fails or passes.")
    return _text(word)


def _each(word: str) -> tuple[str, str]:
    match word.strip("'\"").split():
        case [item, "in", among] if item != among and all(n.isidentifier() and not iskeyword(n) for n in (item, among)):
            return item, among
    raise BadInput("it takes two variables, as in --each node in nodes.")


def _canary(word: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,5}", _text(word)):
        raise BadInput("it takes a number of items, such as 1.")
    return int(_text(word))


_OPTIONS = {
    "--each": _Option("each", _each),
    "--canary": _Option("canary", _canary),
    "--produces": _Option("produces", _text),
    "--ignore": _Option("ignore", _path, repeats=True),
    "--ignore-lines": _Option("ignore_lines", _expression, repeats=True),
    "--volatile": _Option("volatile"),
    "--target": _Option("target"),
    "--for": _Option("for_step", _text),
    "--changes": _Option("changes", _footprint, repeats=True),
    "--irreversible": _Option("irreversible", _text),
    "--reason": _Option("reason", _text),
    "--expect": _Option("expect", _text),
    "--timeout": _Option("timeout", _duration),
    "--ok-exit": _Option("ok_exit", _exit_codes),
    "--within": _Option("within", _duration),
    "--every": _Option("every", _duration),
    "--before": _Option("before", _before),
    "--uses": _Option("uses", _text, repeats=True),
    "--read-only": _Option("read_only", _text),
    "--form": _Option("form"),
    "--secret": _Option("secret"),
    "--after": _Option("after", _text, repeats=True),
    "--separately": _Option("separately"),
    "--optional": _Option("optional"),
    "--external": _Option("external"),
    "--allow-equivalent": _Option("allow_equivalent"),
    "--equivalent-to": _Option("equivalent_to", _text),
}
_RUN_OPTIONS = ("--timeout", "--ok-exit")
_EQUIVALENT_OPTIONS = ("--allow-equivalent", "--equivalent-to")
_ORDER_OPTIONS = ("--after", "--separately", "--each", "--canary")
_READING_OPTIONS = ("--read-only", *_RUN_OPTIONS)

# For each magic: what its argument names, and its options.
MAGICS: dict[Role, tuple[str, tuple[str, ...]]] = {
    Role.RUNBOOK: ("", ("--form",)),
    Role.OBSERVE: ("", _READING_OPTIONS),
    Role.SNAPSHOT: ("ID", ("--ignore", "--ignore-lines", "--volatile", "--target", "--secret", *_READING_OPTIONS)),
    Role.CHECK: ("ID", ("--for", *_EQUIVALENT_OPTIONS, *_READING_OPTIONS)),
    Role.PREVIEW: ("STEP", ("--ignore-lines", "--volatile", "--produces", *_READING_OPTIONS)),
    Role.STEP: (
        "ID",
        ("--changes", "--irreversible", "--reason", "--expect", "--uses", *_ORDER_OPTIONS, *_RUN_OPTIONS),
    ),
    Role.VERIFY: ("STEP", ("--within", "--every", "--before", *_READING_OPTIONS)),
    Role.ROLLBACK: ("STEP", ("--uses", *_RUN_OPTIONS)),
    Role.HEALTH: ("ID", ("--optional", "--within", "--every", *_EQUIVALENT_OPTIONS, *_READING_OPTIONS)),
    Role.RECOVER: ("CHECK", _RUN_OPTIONS),
    Role.MANUAL: ("ID", ("--optional", "--external")),
}

NAME = re.compile(r"\w[\w-]*")
_MAGIC = re.compile(r"\s*%%(\w+)(?=\s|$)([^\n]*)\n?")
_WORD = re.compile(r"""(?:[^\s"']|"(?:\\.|[^"\\])*"|'[^']*')+""")


def magic_of(source: str) -> str:
    """Return the name of the cell magic that the source starts with, or ""."""
    found = _MAGIC.match(source)
    return found[1] if found else ""


def split_header(source: str) -> tuple[Header, str]:
    """Return the cell's header and its body. A cell with no header is a set-up cell. Raises BadInput."""
    found = _MAGIC.match(source)
    if not found or found[1] not in MAGICS:
        return Header(Role.SETUP), source
    role = Role(found[1])
    try:
        return _parse_header(role, found[2]), source[found.end() :]
    except BadInput as error:
        raise BadInput(f"%%{role}: {error}") from None


@lru_cache(maxsize=1024)
def _parse_header(role: Role, line: str) -> Header:
    argument, allowed = MAGICS[role]
    words, _ = _split_words(line)
    fields: dict[str, Any] = {}
    while words:
        word = words.pop(0)
        if not word.startswith("-"):
            if "name" in fields or not (argument or role is Role.OBSERVE):
                raise BadInput(f"{word} is not expected here. Put text with spaces in quotes.")
            if not NAME.fullmatch(word):
                raise BadInput(f"{word} is not a name. Use letters, digits, - and _.")
            fields["name"] = word
            continue
        flag, equals, value = word.partition("=")
        if flag not in allowed:
            raise BadInput(f"there is no option {flag}.{did_you_mean(flag, allowed)}")
        option = _OPTIONS[flag]
        if option.field in fields and not option.repeats:
            raise BadInput(f"{flag} is given twice. Keep one.")
        if option.parse is None:
            if equals:
                raise BadInput(f"{flag} takes no value.")
            fields[option.field] = True
            continue
        if not equals and (not words or words[0].startswith("--")):
            raise BadInput(f"{flag} needs a value.")
        if not equals:
            value = words.pop(0)
        if flag == "--each" and words[:1] == ["in"]:
            value, words = " ".join([value, *words[:2]]), words[2:]
        try:
            parsed = option.parse(value)
        except (BadInput, ValueError) as error:
            raise BadInput(f"{flag}: {error}") from None
        fields[option.field] = (*fields.get(option.field, ()), parsed) if option.repeats else parsed
    if argument and "name" not in fields:
        raise BadInput(f"a name is missing. Write %%{role} {argument}.")
    if "ignore_lines" in fields and "secret" in fields:
        raise BadInput("--ignore-lines cannot look into a --secret value. Leave those lines out in the cell.")
    if "each" in fields:
        fields["each"], fields["among"] = fields["each"]
    elif "canary" in fields:
        raise BadInput("--canary counts the items of --each. Add --each ITEM in LIST.")
    return Header(role, line=line, **fields)


def _split_words(line: str) -> tuple[list[str], str]:
    """Return the line's words and its comment. Quotes are kept, since they mean something in a path."""
    words = []
    while (line := line.lstrip()) and not line.startswith("#"):
        found = _WORD.match(line)
        if not found or line[found.end() : found.end() + 1].strip():
            raise BadInput("a quote is not closed.")
        words.append(found[0])
        line = line[found.end() :]
    return words, line
