"""Read-only cells, turned into results and readings."""

import itertools
import time
from collections.abc import Iterable
from dataclasses import dataclass

from nbgate.core.canonical import digest
from nbgate.core.limits import LIMITS
from nbgate.core.model.records import Kind, Reading, Result, Role
from nbgate.core.runbook.headers import Header
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.values import trees
from nbgate.core.values.text import clip, count, show, show_state
from nbgate.engine.session import Session
from nbgate.execution.result import Ran
from nbgate.runs.vault import is_encrypted
from nbgate_widgets.escapes import strip_escapes

_SET_THE_SCENE = (Role.SETUP, Role.STEP)  # A snapshot below one of these may need it.
_NOTHING_TESTED = "it tested nothing. Add an assert, a shell test, or a last line that is True or False."


@dataclass(frozen=True)
class Probed:
    """A snapshot's or a preview's reading, with the run of the cell that gave it."""

    reading: Reading
    ran: Ran


def verdict(ran: Ran) -> tuple[str, bool]:
    """Return why the cell did not pass, or ""; and whether it crashed rather than said no."""
    if ran.error:
        return ran.message, not ran.said_no
    kind = type(ran.value)
    if kind is bool or (kind.__module__ == "numpy" and kind.__name__.startswith("bool")):
        return ("" if ran.value else "its last line is False."), False
    return ("", False) if ran.tested else (_NOTHING_TESTED, True)


async def check(
    session: Session, cell: PlanCell, *, aside: bool, poll: bool = False, hidden: bool = False
) -> tuple[Result, Ran]:
    """Run a check or a verification. With `poll`, repeat it until it passes or `--within` is up."""
    if not aside:
        await learn_ahead(session, cell)
    start, attempts, detail = time.monotonic(), 0, ""
    deadline = start + (cell.header.within if poll else 0)
    polls, said_no_first = deadline > start, False

    def so_far() -> str:
        return f", {count(attempts, 'attempt')}: {clip(detail, 160).splitlines()[0]}" if detail else ""

    with session.display.elapsed(cell.label.capitalize(), so_far):
        while True:
            ran = await session.execute(cell, aside=aside, hidden=hidden or polls)
            attempts += 1
            detail, crashed = verdict(ran)
            tested_nothing = crashed and ran.error is None  # Trying again would not change that.
            if not detail or tested_nothing or ran.missing or time.monotonic() >= deadline:
                break
            said_no_first |= not crashed
            wake = min(time.monotonic() + cell.header.every, deadline)
            while (left := wake - time.monotonic()) > 0 and not session.operator.interrupted:
                await session.operator.sleep(left)
            if session.operator.interrupted:
                break
    if detail or attempts > 1:  # A secret may have changed since it was last read, and be what the check saw.
        await _learn_secrets(
            session, (one for one in session.plan.snapshots if one.name in session.observations.snapshots)
        )
        detail = ran.message = session.home.masker.mask(detail)
    if polls and not aside:
        session.display.write(ran.printed.text)
    result = Result(
        cell.number,
        cell.role,
        cell.name,
        passed=not detail,
        detail=detail,
        output=clip(session.plain_output(ran.printed.tail)),
        crashed=crashed or bool(ran.missing),
        attempts=attempts,
        ms=int((time.monotonic() - start) * 1000),
        missing=ran.missing,
        said_no_first=said_no_first,
        doubt="" if detail else ran.doubt,
    )
    return result, ran


async def snapshot(session: Session, cell: PlanCell, *, aside: bool, hidden: bool = False) -> Probed:
    """Run a snapshot and store its value.

    The digest leaves out the ignored paths. The stored value keeps them, so a rollback loses nothing.
    """
    if not (aside or cell.header.secret):
        await learn_ahead(session, cell)
    header, ran = cell.header, await session.execute(cell, aside=aside, hidden=hidden)
    problem = ran.message
    if not problem and ran.value is None:
        problem = (
            "its last line gives no value, or None. End it with an expression: for a command, `out = !cmd`, "
            "then `out`. Put a value that may be absent into a dict, as in `{'value': r.get(key)}`."
        )
    if not problem:
        try:
            vault, tree = session.home.vault, trees.encode(ran.value)
            if not header.secret:
                session.home.masker.learn_evident("", tree)
            blob = vault.put_state(tree, secret=header.secret)
            found, text = _digest_and_text(session, header, tree, holds_a_secret=is_encrypted(blob))
            reading = Reading(
                Kind.SNAPSHOT,
                cell.name,
                digest=found,
                text=text,
                blob=blob,
                ignore=header.ignore,
                ignore_lines=header.ignore_lines,
                volatile=header.volatile,
                target=header.target,
            )
            return Probed(reading, ran)
        except trees.NotPlainData as error:
            problem = f"{error}. Give JSON-like data, text, bytes or a DataFrame."
    unreadable = Reading(
        Kind.SNAPSHOT, cell.name, "unreadable", problem, volatile=header.volatile, target=header.target, unreadable=True
    )
    return Probed(unreadable, ran)


def _digest_and_text(session: Session, header: Header, tree: trees.Tree, *, holds_a_secret: bool) -> tuple[str, str]:
    """Return a snapshot's digest, and what a card shows. A target's digest names a lock, so it is never stretched."""
    vault, ignored = session.home.vault, header.ignored
    shown = bound = ignored.apply(tree)
    if holds_a_secret:
        shown, bound = (
            ignored.apply(redact(tree, secret=header.secret)) for redact in (vault.redact, vault.for_digest)
        )
    found = trees.tree_digest(bound)
    if holds_a_secret and not (header.secret or header.target):
        found = vault.unguessable(found, bound)
    return found, session.home.masker.mask(show_state(shown))


async def _learn_secrets(session: Session, cells: Iterable[PlanCell]) -> None:
    """Run the `--secret` snapshots among these cells off the page, only so that the masker knows their values."""
    for cell in cells:
        if cell.header.secret and not session.operator.interrupted:
            await session.execute(cell, aside=True)


async def learn_ahead(session: Session, cell: PlanCell) -> None:
    """Learn the secrets that this cell may show, before it runs in its place.

    Those of a verification may be the step's own work. Any other cell may stand above the snapshot that has them.
    """
    if cell.role is Role.VERIFY:
        await _learn_secrets(session, session.plan.snapshots)
    elif any(one.header.secret and one.number > cell.number for one in session.plan.snapshots):
        below = (one for one in session.plan.cells if one.number > cell.number)
        await _learn_secrets(session, itertools.takewhile(lambda one: one.role not in _SET_THE_SCENE, below))


def secret_first(cells: Iterable[PlanCell]) -> list[PlanCell]:
    """Return snapshots in the order in which to take them off the page. The others may hold the secret ones' values."""
    return sorted(cells, key=lambda cell: not cell.header.secret)


async def snapshots(session: Session) -> tuple[Reading, ...]:
    """Take every snapshot again, off the page."""
    cells = session.plan.snapshots
    taken = {cell: (await snapshot(session, cell, aside=True)).reading for cell in secret_first(cells)}
    return tuple(taken[cell] for cell in cells)


def preview_name(cell: PlanCell) -> str:
    """Return the name under which a preview's reading is bound."""
    return f"cell-{cell.number}"


def _failed_preview(name: str, ran: Ran) -> Probed:
    return Probed(Reading(Kind.PREVIEW, name, "", ran.message, volatile=True, unreadable=True), ran)


async def preview(session: Session, cell: PlanCell, *, aside: bool) -> Probed:
    """Run a preview. Its reading is all that it printed, and its last value."""
    if not aside:
        await learn_ahead(session, cell)
    ran, name = await session.execute(cell, aside=aside), preview_name(cell)
    if ran.error:
        return _failed_preview(name, ran)
    inputs, masker, printed = session.inputs, session.home.masker, ran.printed.to_bind
    assert printed is not None
    parts = [stream.digest for stream in printed.streams.values() if stream.size > len(stream.start)]
    ignored = cell.header.ignored
    # An expression is written for the lines as people see them.
    parts.append(inputs.mask_text(ignored.text(strip_escapes(printed.text)) if ignored.lines else printed.text))
    text, value = inputs.mask_text(ran.printed.text), None
    if ran.value is not None:
        try:
            value = inputs.mask_tree(trees.encode(ran.value))
            parts.append(trees.tree_digest(ignored.apply(value)))
            shown = masker.mask_data(value)
            text += _as_printed(shown)
        except trees.NotPlainData:
            if refusal := session.executor.guarded(
                cell.header, lambda: parts.append(ignored.text(inputs.mask_text(repr(ran.value))))
            ):
                ran.error, ran.message = refusal, str(refusal)
                return _failed_preview(name, ran)
            text += parts[-1]
    vault, text = session.home.vault, session.plain_output(text)
    found, head = vault.unguessable(digest(" ".join(parts)), [parts, value]), clip(text, LIMITS.output_head_chars)
    blob = vault.put(trees.dump(text))
    reading = Reading(Kind.PREVIEW, name, found, head, blob, volatile=cell.header.volatile, ignore_lines=ignored.lines)
    return Probed(reading, ran)


def _as_printed(value: trees.Tree) -> str:
    """Return a preview's last value as text. A list of lines, which `out = !cmd` gives, is shown as those lines."""
    if isinstance(value, list) and value and all(isinstance(line, str) for line in value):
        return "\n".join(value)
    return value if isinstance(value, str) else show(value)
