"""Importing a notebook file: repair it, draft a runbook from it, and save that under a new name."""

import warnings
from dataclasses import dataclass
from pathlib import Path

from nbgate.authoring import saving
from nbgate.authoring.drafts import draft
from nbgate.authoring.repair import Note, repair
from nbgate.core.errors import BadInput
from nbgate.core.runbook.build import Finding
from nbgate.core.runbook.lint import lint
from nbgate.core.runbook.notebook import parse_json, to_document
from nbgate.files import is_markdown, read_bytes, read_notebook, to_python
from nbgate.preflight import find_policy


@dataclass(frozen=True)
class Imported:
    """The report of an import: what was repaired, what was changed, and what lint finds in the draft."""

    repairs: list[Note]  # By the original's cell numbers.
    changes: list[Note]  # By the draft's, like the findings.
    findings: list[Finding]


def import_notebook(source: Path, output: Path) -> Imported:
    """Write a draft runbook made from `source` to `output`. Raises BadInput, and then nothing was written."""
    saving.require_free(output)
    rules = find_policy(output).rules()
    content = to_document(read_notebook(source)) if is_markdown(source) else read_bytes(source)
    # Old code is full of escapes such as "\d", and Python warns of each as it parses.
    with warnings.catch_warnings(action="ignore"):
        try:
            sound, repairs = repair(parse_json(content) if isinstance(content, bytes) else content)
            runbook, changes = draft(sound, source.stem, rules)
        except BadInput as error:
            raise BadInput(f"{source} cannot be imported: {error}. Nothing was written.") from None
        findings = lint(runbook, to_python, rules)[1]
    if is_markdown(output):
        changes += [
            Note(
                number, f"Markdown cannot hold its attachments ({', '.join(cell.attachments)}). Link to files instead."
            )
            for number, cell in enumerate(runbook.cells, 1)
            if cell.attachments
        ]
    saving.save(output, runbook)
    return Imported(repairs, changes, findings)
