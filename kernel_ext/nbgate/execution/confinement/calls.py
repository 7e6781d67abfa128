"""What becomes of one call of a client that a shim stands in for."""

import contextlib
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nbgate.core.runbook.permissions import Permissions
from nbgate.core.tiers import Effect, Input, Rules, Tier, classify_argv
from nbgate.core.tiers.rules import read_arguments
from nbgate.core.tiers.sql_read_only import asks_if_read_only, steers_transaction
from nbgate.core.tiers.sql_tokens import Dialect, Statement, statements
from nbgate.execution.confinement import databases, landlock, programs, psql, shim, wrapped
from nbgate.execution.confinement.programs import Command

_SQL_FILE_BYTES = 1_000_000
_SQL_FLAGS = {Dialect.POSTGRESQL: ("-c", "--command"), Dialect.MYSQL: ("--init-command", "-e", "--execute")}
# What asks a web server, Redis, memcached, ZooKeeper, HAProxy or a mail server how it is.
_ONLY_ASKS = re.compile(
    r"((get|head|show|ehlo|helo|info|stats) .*|ping|info|stats?|version|ruok|mntr|srvr|quit|[\w-]+: .*)?", re.IGNORECASE
)


@dataclass(frozen=True)
class Call:
    """A program that is about to run."""

    argv: list[str]
    folder: str
    variables: dict[str, str]


@dataclass(frozen=True)
class Ruling:
    """Why a call is refused, or else how it runs."""

    call: Call
    objection: str = ""
    outside: bool = False  # The kernel runs it, since it cannot work under Landlock.
    for_a_pooler: dict[str, str] | None = None  # The variables for a second try, if a pooler refuses the first.


def rule_on(call: Call, permissions: Permissions, rules: Rules, read_input: Callable[[], str]) -> Ruling:
    """Judge a call by the tier rules. `read_input` takes in its standard input, and is called only if that matters."""
    name, known = call.argv[0], programs.known()
    if name in known.only_with and known.only_with[name] not in call.argv:
        return Ruling(call)
    rules = programs.for_shims(rules)
    effects, fed = classify_argv(call.argv, rules), ""
    clients = {one.program for one in effects if not one.remote} & known.databases
    client, rewrap = wrapped.find_client(call.argv, clients) or (call.argv, None)
    program = Path(client[0]).name
    if program in known.read_input and effects != classify_argv(call.argv, rules, Input()):
        fed = read_input()
        effects = classify_argv(call.argv, rules, Input(text=fed))
    if program in known.databases:
        effects, filed = _with_files_read(program, call.folder, effects, rules)
        fed += filed
    for effect in (one.under(call.folder) for one in effects):
        if permissions.changes(effect) and (objection := permissions.objection(effect.without_arguments())):
            return Ruling(call, objection)
    command = Command(shlex.join(call.argv), effects)
    if why := _why_not(call, command, read_input):
        return _refused(call, why, permissions)
    if rewrap and program in known.databases:
        ruling = _in_a_session(replace(call, argv=client), command, fed, permissions, rules, behind=name)
        if name == program or ruling.objection:
            return ruling
        variables = databases.plain_libpq(shim.without_shims(call.variables))
        behind = Call(rewrap(ruling.call.argv), call.folder, call.variables if command.is_open else variables)
        return Ruling(behind, outside=command.runs_outside)
    if clients - {"sqlite3"} and not command.is_open:
        why = f"{min(clients)} cannot be given a read-only session there. Give {name} the client's command alone"
        return _refused(call, f"{why}, with pipes and variables outside it", permissions)
    if name in known.own_business:
        return Ruling(replace(call, variables=shim.without_shims(call.variables)))
    if command.is_open:
        return Ruling(call)
    # What a known read starts needs no judging, nor a read-only session, whose option a pooler would refuse.
    plain = databases.plain_libpq(shim.without_shims(call.variables))
    return Ruling(replace(call, variables=plain), outside=command.runs_outside or name in known.read_processes)


def _why_not(call: Call, command: Command, read_input: Callable[[], str]) -> str:
    """Return why a call that the rules do not know cannot be left to Landlock, or ""."""
    name, known = call.argv[0], programs.known()
    if not command.is_open:
        return ""
    if name in known.raw and not all(_ONLY_ASKS.fullmatch(line.strip()) for line in read_input().splitlines()):
        return "the rules do not know what it sends as a read"
    if name in known.privileged and not landlock.unavailable():
        return f"the rules do not know it as a read, and {name} cannot work where writes are blocked"
    if name in known.read_processes and programs.names_hidden(command.text) and not landlock.unavailable():
        return "the rules do not know it as a read, and other processes are hidden where writes are blocked"
    return ""


def _refused(call: Call, why: str, permissions: Permissions) -> Ruling:
    """Refuse a call. Its arguments are left out, since they may be secrets that only the script knows."""
    return Ruling(call, f"`{call.argv[0]} …` cannot run in a read-only cell: {why}. {permissions.ways_on()}")


def _with_files_read(program: str, folder: str, effects: Sequence[Effect], rules: Rules) -> tuple[list[Effect], str]:
    """Put the effects of the statements in the place of each file of them. Returns them, and the statements."""
    found, filed = [], ""
    client = [program, ":memory:"] if program == "sqlite3" else [program]
    for effect in effects:
        texts = []
        for path in (Path(folder, one) for one in effect.scripts):
            with contextlib.suppress(OSError):
                if path.is_file() and path.stat().st_size <= _SQL_FILE_BYTES:
                    texts.append(path.read_text(errors="replace"))
        if effect.tier is Tier.UNKNOWN and texts and len(texts) == len(effect.scripts):
            inner = [one for text in texts for one in classify_argv(client, rules, Input(text=text))]
            found += [replace(one, text=effect.text) for one in inner]
            filed += "\n;\n".join(["", *texts])
        else:
            found.append(effect)
    return found, filed


def _in_a_session(
    call: Call, command: Command, fed: str, permissions: Permissions, rules: Rules, behind: str
) -> Ruling:
    """Give a database client a read-only session, which also stops a function that writes.

    `behind` is the program that was called: the client itself, or a wrapper.
    """
    name, plain = Path(call.argv[0]).name, replace(call, variables=databases.plain_libpq(call.variables))
    if name == "sqlite3":
        found = databases.sqlite_file(call.argv, call.folder)
        if not found or permissions.is_free(str(found[0])):
            return Ruling(call)
        if found[1] and not command.is_open:  # A reader makes the log's two files, and removes them again.
            return Ruling(call, outside=True)
        return Ruling(replace(call, argv=[call.argv[0], "-readonly", *call.argv[1:]]))
    dialect = Dialect.of(name)
    given = read_arguments(call.argv[1:], rules.of(name)).values(*_SQL_FLAGS[dialect])
    sql = [one for text in (*given, fed) for one in statements(text, dialect)]
    if any(map(asks_if_read_only, sql)):
        why = "it asks for a setting that its read-only session changes. Ask for that in a call of its own"
        return _refused(call, why, permissions) if command.is_open else Ruling(plain)
    parsed = [one for one in sql if isinstance(one, Statement)]
    if not command.is_open and any(databases.needs_a_plain_session(one, dialect) for one in parsed):
        return Ruling(plain)
    if name != "psql":
        return Ruling(replace(call, argv=databases.read_only_mysql(call.argv)))
    if psql.picks_server_by_mode(call.argv, plain.variables, rules):
        if command.is_open or not all(map(_fits_one_transaction, sql)):
            why = "its target_session_attrs rules out a read-only session. Use `primary` or `standby` there"
            return _refused(call, why, permissions)
        return Ruling(replace(plain, argv=psql.in_read_only_transaction(call.argv, rules)) if sql else plain)
    if behind == name and "options" not in psql.settings(call.argv, rules):
        session = replace(call, variables=databases.read_only_libpq(plain.variables))
        return Ruling(session, for_a_pooler=None if command.is_open else plain.variables)
    if behind != name and not command.is_open and (not sql or databases.names_a_pooler(plain.variables, call.argv)):
        return Ruling(plain)
    inherited = {} if behind in ("sudo", "doas") else plain.variables
    return Ruling(replace(plain, argv=psql.with_read_only_option(call.argv, inherited, rules)))


def _fits_one_transaction(statement: Statement | str) -> bool:
    """Tell whether it neither ends a transaction nor waits in one, where the time and the statistics stand still."""
    if isinstance(statement, str):
        return not re.match(r"\\(watch|c|connect)\b", statement)
    return not steers_transaction(statement) and not any(word.startswith("pg_sleep") for word in statement)
