"""Programs that exit with 0 when their work failed, or whatever their answer was, and the words that mend that."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from nbgate.core.runbook.traps.calls import Fate, Run
from nbgate.core.tiers import UNKNOWN_WORD

_REDIS = ("redis-cli", "valkey-cli", "keydb-cli")
_MYSQL = ("mysql", "mariadb")
_KUBECTL = ("kubectl", "oc")
CLIENTS = ("psql", "curl", "sqlite3", *_REDIS, *_MYSQL)
PROGRAMS = (*CLIENTS, *_KUBECTL)  # kubectl may be a wrapper too.

_DESCRIBES_ITSELF = ("--version", "--help", "-V")
_SETS_STOP = re.compile(r"\\set\s+ON_ERROR_STOP\b")
_INCLUDE = re.compile(r"\\(?:ir?|include(?:_relative)?)\s+(\S+)")
_REDIS_MODES = ("--pipe", "--scan", "--cluster", "--*rdb", "--*keys", "--stat", "--*latency*", "-v")
_REDIS_QUERIES = re.compile(
    r"(?i)[hm]?get|hm?get(all)?|h?exists|p?ttl|type|dbsize|info|role|keys|[lhx]len|strlen|[sz]card|sismember|smembers"
    r"|[lz]range|lindex|zscore|hkeys|lastsave|config get|cluster (info|nodes)|acl (list|getuser)"
)
_REDIS_NUMBERS = re.compile(r"(?i)h?exists|p?ttl|dbsize|[lhx]len|strlen|[sz]card|sismember")
_ONE_ROW = re.compile(r"(?i)\s*select\s+(count|(not\s+)?exists)\s*\(")
_QUERY = re.compile(r"(?is)\s*(select|show|with|pragma|table)\b")
_ONLY_COLUMNS = re.compile(r"""(?is)\s*select\s[\w\s,.*"`]+\sfrom\s+[\w."`]+(\s+limit\s+\d+)?\s*""")
_NO_CODE = re.compile(r"(?s)'[^']*'|--[^\n]*|/\*.*?\*/")
# These are written to fail, or only to connect, so their status is the test.
_TESTS_BY_STATUS = re.compile(
    r"(?is)^\s*select\s+(\d+|version\(\)|now\(\))\s*;?\s*$|\blimit\s+0\b|^\s*show\s+(create|columns)\b"
    r"|\bwhere\s+(false|0|1\s*=\s*0)\s*($|;|\)|limit\b)|\b(select|then|else)[\s(]+1\s*/|/\s*0(?![\w.])"
    r"|^\s*select(\s*,?\s*''\s*::\s*reg[a-z]+(\s+as\s+\w+)?)+\s*;?\s*$"
    r"|\b(assert|raise)\w*\s*\(|\bdo\s+(\$|'|language\b)"
)
_PRINTS_A_VALUE = [f"{flag}={form}*" for flag in ("-o", "--output") for form in ("jsonpath", "go-template", "custom")]


@dataclass(frozen=True)
class Trap:
    """A likely mistake in one run of a program. `flags` go after the program's name, and `tail` after its pipeline."""

    why: str
    flags: tuple[str, ...] = ()
    tail: str = ""
    sign: str = ""  # The pattern of the flag, which a variable among the arguments may hold already.
    lacks_value: bool = False  # The flag is there without its `=1`, and so would undo a second one.


def hidden_failure(run: Run, read: Callable[[str], str], *, tested: bool) -> Trap | None:
    """Return the trap if the program's status does not tell of a failure.

    `read` gives a script file's text. `tested` says that the program's output is tested, which shows a failure too.
    """
    if run.may_fail or run.arguments.has(*_DESCRIBES_ITSELF):
        return None
    if run.program == "psql":
        return _psql(run, read)
    if run.program == "curl" and not tested:
        return _curl(run)
    return _redis(run) if run.program in _REDIS and not tested else None


def _psql(run: Run, read: Callable[[str], str]) -> Trap | None:
    arguments = run.arguments
    # With no `=`, the option unsets the variable. Whoever turns it off means to.
    variables = arguments.values("-v", "--set", "--variable")
    if any(one.startswith("ON_ERROR_STOP=") for one in variables):
        return None
    commands, files = arguments.values("-c", "--command"), arguments.values("-f", "--file")
    files += [found[1] for one in commands if (found := _INCLUDE.match(one))]
    texts = [*commands, *map(read, files)]
    if run.stdin and ("-" in files or not (commands or files)):
        files.append(run.stdin.file)
        texts.append(run.stdin.text or read(run.stdin.file))
    # The status is that of the last -c.
    has_several = any(not one.startswith("\\") for one in commands[:-1])
    if not (files or has_several) or any(map(_SETS_STOP.search, texts)) or arguments.has("-l", "--list"):
        return None
    why = "psql goes on after a failed statement, and exits with 0."
    return Trap(why, ("-v", "ON_ERROR_STOP=1"), sign="ON_ERROR_STOP", lacks_value="ON_ERROR_STOP" in variables)


def _curl(run: Run) -> Trap | None:
    arguments = run.arguments
    schemes = [found[1].lower() for one in arguments.operands if (found := re.match(r"(\w+)://", one))]
    if arguments.has("-f", "--fail", "--fail-with-body", "--no-fail", "-K", "--config", "-h"):
        return None
    if schemes and not any(one.startswith("http") for one in schemes):
        return None
    if run.fate is Fate.DROPPED and arguments.has("-w=*_code}*", "--write-out=*_code}*"):
        return None  # The status is kept in a file, to be looked at.
    why = "curl exits with 0 when the server answers with an error, such as 404 or 500."
    return Trap(why, ("--fail",), sign=r"--fail|(?<![\w-])-[a-zA-Z]*f")


def _redis(run: Run) -> Trap | None:
    arguments = run.arguments
    if arguments.has(*_REDIS_MODES):
        return None
    if arguments.operands or arguments.has("--eval"):
        why = f"{run.program} exits with 0 when Redis answers with an error, such as OOM or NOAUTH."
        return None if arguments.has("-e") else Trap(why, ("-e",), sign=r"(?<![\w-])-e\b")
    if run.stdin is None:
        return None
    why = f"{run.program} exits with 0 when a command from its input fails, even with -e."
    return Trap(why, ("--pipe",), sign="--pipe")


def unread_answer(run: Run, *, fails_before: bool) -> Trap | None:
    """Return the trap if the program is a query, which succeeds whatever it finds.

    `fails_before` says that the gate sees it fail before the step, as a query of a column that the step adds does.
    One that picks or counts rows asks for more than that.
    """
    arguments, tail = run.arguments, " | grep -Fx EXPECTED"
    if run.program in _REDIS:
        words = arguments.operands
        is_query = any(_REDIS_QUERIES.fullmatch(" ".join(words[:length])) for length in (1, 2))
        has_lines = is_query and words[0].lower() in ("info", "cluster")  # They end in a carriage return.
        return Trap("", tail=" | grep -Fw EXPECTED" if has_lines else tail) if is_query else None
    if run.program in _KUBECTL:
        return Trap("", tail=" | grep -Fw EXPECTED") if _lists_or_prints(run) else None
    statement = _statement(run)
    if not _QUERY.match(statement) or _TESTS_BY_STATUS.search(statement):
        return None
    if fails_before and _ONLY_COLUMNS.fullmatch(statement):
        return None
    bare: tuple[str, ...] = ()
    if run.program == "psql" and not (arguments.has("-A", "--no-align") and arguments.has("-t", "--tuples-only")):
        bare = ("-At",)
    elif run.program in _MYSQL and not arguments.has("-N", "--skip-column-names"):
        bare = ("-N",)
    return Trap("", bare, tail)


def always_answers(run: Run) -> bool:
    """Tell whether a query prints a line even if it finds nothing: a count, a table's heading, or Redis's 0."""
    if run.program in _REDIS:
        return bool(_REDIS_NUMBERS.fullmatch("".join(run.arguments.operands[:1])))
    has_heading = run.program == "psql" and not run.arguments.has("-t", "--tuples-only", "-P", "--pset")
    statement = _statement(run)
    return has_heading or bool(_ONE_ROW.match(statement) and not re.search(r"(?i)\b(group\s+by|having)\b", statement))


def _statement(run: Run) -> str:
    """Return the last statement that an SQL client is given, without its literals' text, or "" if that is unknown."""
    if run.program == "sqlite3":
        given = run.arguments.operands[1:]
    elif run.program == "psql":
        given = run.arguments.values("-c", "--command")
    elif run.program in _MYSQL:
        given = run.arguments.values("-e", "--execute")
    else:
        return ""
    text = "\n;".join(given) or (run.stdin and run.stdin.text) or ""
    text = _NO_CODE.sub(lambda found: "''" if found[0].startswith("'") else " ", text)
    return text if _TESTS_BY_STATUS.search(text) else text.strip().rstrip(";").rpartition(";")[2]


def _lists_or_prints(run: Run) -> bool:
    """Tell whether this is a `kubectl get` that is no test. One that names an object tests that it exists."""
    arguments = run.arguments
    if arguments.operands[:1] != ["get"] or arguments.has("--raw"):
        return False
    if arguments.has("--ignore-not-found", "--template", *_PRINTS_A_VALUE):
        return True
    what = arguments.operands[1:]
    return len(what) == 1 and "/" not in what[0] and UNKNOWN_WORD not in what[0]
