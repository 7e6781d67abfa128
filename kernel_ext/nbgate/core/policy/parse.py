"""Reading `nbgate.toml`. Every error names its line."""

import re
import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec.structs import fields, replace

from nbgate.core.errors import BadInput, did_you_mean
from nbgate.core.identity.signers import names_of, parse_signers
from nbgate.core.model.records import Signer
from nbgate.core.policy.rules import Content, Demands, FreezeTable, Policy, Settings, WindowTable
from nbgate.core.tiers import Rules

Place = tuple[str, int, str]  # A table, which one of that name, and a key in it.
_TABLES: dict[str, type[msgspec.Struct]] = {
    "": Settings, "rule": Demands, "emergency": Demands, "freeze": FreezeTable, "windows": WindowTable,
}  # fmt: skip


def parse_policy(text: str, builtin: Rules, read_file: Callable[[str], str]) -> Policy:
    """Parse and check the text of a policy. Raises BadInput.

    `read_file` returns the text of the file that `approvers` names.
    """
    try:
        settings = msgspec.convert(tomllib.loads(text), Settings)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        ending = f"at line {text.rstrip().count(chr(10)) + 1}"
        raise BadInput(f"it is not valid TOML: {str(error).replace('at end of document', ending)}.") from None
    except msgspec.ValidationError as error:
        raise _error_at(text, *_explain_validation_error(str(error))) from None
    try:
        signers = tuple(parse_signers(read_file(settings.approvers))) if settings.approvers else ()
    except BadInput as error:
        raise _error_at(text, ("", 0, "approvers"), f"{settings.approvers}: {error}") from None
    if fault := next(_faults(settings, signers, builtin), None):
        raise _error_at(text, *fault)
    content = Content(replace(settings, ledger="", notify=[]), signers)
    return Policy(content=content, builtin=builtin, ledger=settings.ledger, notify=settings.notify)


def _explain_validation_error(message: str) -> tuple[Place, str]:
    """Return the place that a msgspec error is about, and the problem in TOML's terms."""
    problem, _, path = message.partition(" - at `$")
    table, index, key = re.match(r"(?:\.(\w+))?(?:\[(\d+)\]|\[\.\.\.\])?(?:\.(\w+))?", path).groups("")  # type: ignore[union-attr]
    if unknown := re.search(r"unknown field `(.*)`", problem):
        known = [one.encode_name for one in fields(_TABLES[table])] if table in _TABLES else []
        return (table, int(index or 0), unknown[1]), f"there is no key {unknown[1]}.{did_you_mean(unknown[1], known)}"
    problem = problem.replace("`", "").replace("Object", "the table").replace("object", "table")
    place = (table, int(index or 0), key) if key or index else ("", 0, table)
    return place, f"{key or table}: {problem}."


def _error_at(text: str, place: Place, problem: str) -> BadInput:
    """Return an error that starts with the line of this place. tomllib keeps no positions, so the text is searched."""
    table, index, key = place
    lines = text.split("\n")
    headers = [n for n, line in enumerate(lines) if table and re.match(rf"\s*\[+\s*{re.escape(table)}\b", line)]
    start = headers[index] if index < len(headers) else 0
    named = (n for n in range(start, len(lines)) if key and re.match(rf"\s*\[*\s*\"?{re.escape(key)}\b", lines[n]))
    return BadInput(f"line {next(named, start) + 1}: {problem}")


def _faults(settings: Settings, signers: tuple[Signer, ...], builtin: Rules) -> Iterator[tuple[Place, str]]:
    """Yield the place and the problem of each mistake that the types alone do not catch."""
    if settings.approvers and not signers:
        yield ("", 0, "approvers"), f"{settings.approvers} has no key for the namespace nbgate."
    known = {name.casefold() for one in signers for name in one.principal.split(",")}
    for name in sorted(name for name in known if re.search(r"[*?!]", name)):
        yield ("", 0, "approvers"), f"{settings.approvers}: {name} is a pattern. Give each key its owner's name."
    for group, members in settings.groups.items():
        for name in members:
            if signers and name.casefold() not in known:
                yield ("groups", 0, group), f"{name} has no key in {settings.approvers}.{did_you_mean(name, known)}"
    for index, entry in enumerate(settings.command):
        yield from _fault_from(("command", index, ""), partial(builtin.extended, [entry]))
    rules = builtin.extended(settings.command)
    yield from _fault_from(("", 0, "lift"), partial(rules.lifting, settings.lift))
    for index, window in enumerate(settings.windows.values()):
        yield from _zone_faults(("windows", index, "zone"), window.zone)
    for index, freeze in enumerate(settings.freeze):
        if freeze.zone or not (freeze.start.tzinfo and freeze.until.tzinfo):
            yield from _zone_faults(("freeze", index, "zone" if freeze.zone else "from"), freeze.zone)
        if freeze.moment(freeze.until) <= freeze.moment(freeze.start):
            yield ("freeze", index, "until"), "the freeze ends before it starts."
    entries = [("rule", index, one) for index, one in enumerate(settings.rule)]
    if settings.emergency:
        entries.append(("emergency", 0, settings.emergency))
    for table, index, one in entries:
        for key, name, names in (("group", one.group, settings.groups), ("window", one.window, settings.windows)):
            if name and name not in names:
                yield (table, index, key), f"there is no {key} {name}.{did_you_mean(name, names)}"
        people = settings.groups[one.group] if one.group else known
        if people and one.approvals > len({names_of(signers, name) for name in people}):
            yield (table, index, "approvals"), f"there are not {one.approvals} people who could approve."
        yield from _fault_from((table, index, "lift"), partial(rules.lifting, one.lift))
        yield from _fault_from((table, index, "ticket"), partial(re.compile, str(one.ticket)))


def _fault_from(place: Place, action: Callable[[], object]) -> Iterator[tuple[Place, str]]:
    """Run the action, and yield its error, if any, as a fault at this place."""
    try:
        action()
    except (BadInput, re.error) as error:
        yield place, str(error)


def _zone_faults(place: Place, name: str) -> Iterator[tuple[Place, str]]:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        yield place, f'{name or "this"} names no time zone. Give one such as zone = "Europe/Berlin".'
