"""`%%preview --produces`: the file that was reviewed is stored with the request, and put back for the step."""

import contextlib
import os
from pathlib import Path

from nbgate.core.errors import Reason, Refused
from nbgate.core.limits import LIMITS
from nbgate.core.model.records import Kind, Reading
from nbgate.core.run.grants import Grant
from nbgate.core.runbook.plan import PlanCell, Step
from nbgate.core.values import trees
from nbgate.files import write_atomically
from nbgate.kernel import probes
from nbgate.kernel.session import Session


def _path(session: Session, cell: PlanCell) -> Path:
    path = Path(session.tools.inputs.path(cell.header.produces, "--produces")).expanduser()
    session.tools.inputs.produced.add(os.path.realpath(path))
    return path


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_ctime_ns) if path.is_file() else None


async def make(session: Session, cell: PlanCell, *, aside: bool) -> probes.Probed:
    """Run the preview, which may write its one file, and store that file."""
    tools, path = session.tools, _path(session, cell)
    before, tools.guard.product = _stamp(path), os.path.realpath(path)
    try:
        probed = await probes.preview(session, cell, aside=aside)
    finally:
        tools.guard.product = ""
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
        return probes.Probed(
            Reading(Kind.PREVIEW, probed.reading.name, "", probed.ran.message, unreadable=True), probed.ran
        )
    vault = tools.home.vault
    found = vault.keyed_digest(data)
    text = f"{tools.inputs.by_name(str(path))}: {len(data):,} bytes, keyed digest {found[:16]}"
    blob = vault.put_tree(trees.encode(data), secret=True)
    session.products[cell.number] = Reading(Kind.PRODUCT, probed.reading.name, found, text, blob)
    return probed


def adopt(session: Session, step: Step, grant: Grant) -> None:
    """From now on the step's files, and what their previews said, are those of this request."""
    stored = {(one.kind, one.name): one for one in grant.request.steps[0].readings}
    for cell in step.previews:
        if product := stored.get((Kind.PRODUCT, probes.preview_name(cell))):
            session.products[cell.number] = product
            session.previews[cell.number] = stored[Kind.PREVIEW, product.name]
            session.filed.add(cell.number)


def forget_filed(session: Session, step: Step) -> bool:
    """A new request never shows the file of an earlier one. True if a preview must now run again."""
    stale = [cell.number for cell in step.previews if cell.number in session.filed]
    for number in stale:
        session.filed.remove(number)
        del session.products[number], session.previews[number]
    return bool(stale)


def restore(session: Session, cell: PlanCell) -> Reading:
    """Raises Refused."""
    product, path, vault = session.products[cell.number], _path(session, cell), session.tools.home.vault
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
    """`scratch` is in nbgate's home, which must hold no secret in clear."""
    for path in map(Path, session.tools.inputs.produced):
        if path.is_relative_to(session.tools.home.scratch_path(session.run.root)):
            with contextlib.suppress(OSError):
                path.unlink()
