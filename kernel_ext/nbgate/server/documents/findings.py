"""Lint's findings on the saved file, each with its cell."""

import msgspec

from nbgate.core.errors import BadInput
from nbgate.core.runbook.build import Finding
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.runbook.plan import is_injected, is_papermill_notice
from nbgate.core.values.text import count
from nbgate.files import read_notebook
from nbgate.preflight import findings_of
from nbgate.server.documents.arguments import Nothing
from nbgate.server.place import Place


class SavedCell(msgspec.Struct):
    """What lint read of a cell. The page compares its own with it, to tell whether the findings still hold."""

    id: str | None
    type: str
    source: str
    tags: tuple[str, ...]


class PlacedFinding(msgspec.Struct):
    """A finding, and the index of its cell in the file."""

    index: int | None
    kind: str  # "error" or "notice"
    text: str


class Linted(msgspec.Struct):
    """The findings, errors first."""

    summary: str
    findings: list[PlacedFinding]
    cells: list[SavedCell]


def lint(place: Place, _: Nothing) -> Linted:
    """Lint the saved file under its policy. As in `nbgate lint`, a file or a policy that is unusable is a finding."""
    notebook = Notebook(())
    try:
        notebook = read_notebook(place.path)
        findings = findings_of(notebook, place.path, place.home.policy)[1]
    except BadInput as error:
        findings = [Finding(None, error.reason)]
    # Lint does not count papermill's cells.
    own = [index for index, cell in enumerate(notebook.cells) if not (is_injected(cell) or is_papermill_notice(cell))]
    placed = [
        PlacedFinding(
            index=own[one.cell - 1] if one.cell else None,
            kind="error" if one.blocking else "notice",
            text=place.home.masker.mask(one.message),
        )
        for one in sorted(findings, key=lambda one: not one.blocking)
    ]
    errors = sum(one.blocking for one in findings)
    counts = {"error": errors, "notice": len(findings) - errors}
    return Linted(
        summary=", ".join(count(number, kind) for kind, number in counts.items() if number),
        findings=placed,
        cells=[SavedCell(id=cell.id, type=cell.type, source=cell.source, tags=cell.tags) for cell in notebook.cells],
    )
