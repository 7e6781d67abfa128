"""`%%preview --produces`: the file that was reviewed is stored with the request, and put back for the step."""

import contextlib
from pathlib import Path

from nbgate.core.errors import Reason, Refused
from nbgate.core.limits import LIMITS
from nbgate.core.model.records import Kind, Reading
from nbgate.core.run.grants import Grant
from nbgate.core.runbook.plan import PlanCell, Step
from nbgate.core.values import trees
from nbgate.engine.checks import readers
from nbgate.engine.session import Session
from nbgate.files import write_atomically


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_ctime_ns) if path.is_file() else None


async def run_preview(session: Session, cell: PlanCell, *, aside: bool) -> readers.Probed:
    """Run a preview. With `--produces` it may write its one file, which is then stored."""
    if not cell.header.produces:
        return await readers.preview(session, cell, aside=aside)
    path = session.inputs.product_path(cell)
    before = _stamp(path)
    with session.executor.guard.producing(path):
        probed = await readers.preview(session, cell, aside=aside)
    if probed.reading.unreadable:
        return probed
    try:
        if _stamp(path) in (None, before):
            raise ValueError("it did not write it")
        if path.stat().st_size > LIMITS.value_bytes // 2:
            raise ValueError(f"it is over the limit of {LIMITS.value_bytes // 2:,} bytes")
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        probed.ran.message = f"it should produce {path}, and {error}."
        return readers.Probed(
            Reading(Kind.PREVIEW, probed.reading.name, "", probed.ran.message, unreadable=True), probed.ran
        )
    vault = session.home.vault
    found = vault.keyed_digest(data)
    text = f"{session.inputs.mask_name(str(path))}: {len(data):,} bytes, keyed digest {found[:16]}"
    blob = vault.put_tree(trees.encode(data), secret=True)
    session.saved_plans.note_made(cell.number, Reading(Kind.PRODUCT, probed.reading.name, found, text, blob))
    return probed


def adopt(session: Session, step: Step, grant: Grant) -> None:
    """Take the step's files, and what their previews said, from this request."""
    stored = {(one.kind, one.name): one for one in grant.request.steps[0].readings}
    for cell in step.previews:
        if product := stored.get((Kind.PRODUCT, readers.preview_name(cell))):
            session.saved_plans.note_filed(cell.number, product)
            session.observations.note_preview(cell.number, stored[Kind.PREVIEW, product.name])


def forget_filed(session: Session, step: Step) -> bool:
    """Forget an earlier request's files, which a new one never shows. Returns whether a preview must run again."""
    stale = session.saved_plans.drop_filed(cell.number for cell in step.previews)
    session.observations.forget(stale)
    return bool(stale)


def restore(session: Session, cell: PlanCell) -> Reading:
    """Put the stored file in its place, and return its reading. Raises Refused."""
    product, vault = session.saved_plans.products[cell.number], session.home.vault
    path = session.inputs.product_path(cell)
    data = trees.decode(vault.exact(product.blob))
    if not isinstance(data, bytes) or vault.keyed_digest(data) != product.digest:
        raise Refused(
            f"The stored {path} is not the file that the request shows. Nothing ran.", code=Reason.INPUT_CHANGED
        )
    try:
        if not (path.is_file() and path.read_bytes() == data):
            write_atomically(path, data, mode=0o600)
    except OSError as error:
        raise Refused(
            f"The approved {path} cannot be put in place: {error.strerror}. Nothing ran.", code=Reason.CANNOT_START
        ) from None
    return product


def sweep(session: Session) -> None:
    """Remove the saved files from `scratch`, which is in nbgate's home and must hold no secret in clear."""
    for path in session.inputs.produced:
        if path.is_relative_to(session.home.scratch_path(session.run.root)):
            with contextlib.suppress(OSError):
                path.unlink()
