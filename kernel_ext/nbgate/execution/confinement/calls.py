"""What becomes of one call of a client that a shim stands in for."""

import contextlib
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nbgate.core.runbook.permissions import Permissions
from nbgate.core.tiers import Effect, Input, Rules, Tier, classify_argv
from nbgate.execution.confinement import databases, landlock, programs, shim
from nbgate.execution.confinement.programs import Command

_SQL_FILE_BYTES = 1_000_000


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
    effects, fed = classify_argv(call.argv, rules), ""
    if name in known.read_input and effects != classify_argv(call.argv, rules, Input()):
        fed = read_input()
        effects = classify_argv(call.argv, rules, Input(text=fed))
    if name in known.databases:
        effects, filed = _with_files_read(call, effects, rules)
        fed += filed
    for effect in (one.under(call.folder) for one in effects):
        if permissions.changes(effect) and (objection := permissions.objection(effect)):
            return Ruling(call, objection)
    command = Command(shlex.join(call.argv), effects)
    if name in known.databases:
        return _in_a_session(call, command, fed, permissions)
    if command.is_open and name in known.privileged and not landlock.unavailable():
        why = f"`{command.text}` cannot run in a read-only cell: the rules do not know it as a read, and {name} cannot"
        return Ruling(call, f"{why} work where writes are blocked. {permissions.ways_on()}")
    if name in known.own_business:
        return Ruling(replace(call, variables=shim.without_shims(call.variables)))
    if command.is_open:
        return Ruling(call)
    # What a known read starts needs no judging, nor a read-only session, whose option a pooler would refuse.
    plain = databases.plain_libpq(shim.without_shims(call.variables))
    return Ruling(replace(call, variables=plain), outside=command.runs_outside)


def _with_files_read(call: Call, effects: Sequence[Effect], rules: Rules) -> tuple[list[Effect], str]:
    """Put the effects of the statements in the place of each file of them. Returns them, and the statements."""
    found, statements = [], ""
    client = [call.argv[0], ":memory:"] if call.argv[0] == "sqlite3" else call.argv[:1]
    for effect in effects:
        texts = []
        for path in (Path(call.folder, one) for one in effect.scripts):
            with contextlib.suppress(OSError):
                if path.is_file() and path.stat().st_size <= _SQL_FILE_BYTES:
                    texts.append(path.read_text(errors="replace"))
        if effect.tier is Tier.UNKNOWN and texts and len(texts) == len(effect.scripts):
            inner = [one for text in texts for one in classify_argv(client, rules, Input(text=text))]
            found += [replace(one, text=effect.text) for one in inner]
            statements += "\n".join(["", *texts])
        else:
            found.append(effect)
    return found, statements


def _in_a_session(call: Call, command: Command, fed: str, permissions: Permissions) -> Ruling:
    """Give a database client a read-only session, which also stops a function that writes."""
    name, plain = call.argv[0], databases.plain_libpq(call.variables)
    if name == "sqlite3":
        found = databases.sqlite_file(call.argv, call.folder)
        if not found or permissions.is_free(str(found[0])):
            return Ruling(call)
        if found[1] and not command.is_open:  # A reader makes the log's two files, and removes them again.
            return Ruling(call, outside=True)
        return Ruling(replace(call, argv=[name, "-readonly", *call.argv[1:]]))
    if not command.is_open and databases.needs_a_plain_session(f"{command.text}\n{fed}"):
        return Ruling(replace(call, variables=plain))
    if name == "psql":
        session = replace(call, variables=databases.read_only_libpq(plain))
        return Ruling(session, for_a_pooler=None if command.is_open else plain)
    return Ruling(replace(call, argv=databases.read_only_mysql(call.argv)))
