"""Each runbook as a test, which passes if it lints."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from nbgate.core.errors import BadInput
from nbgate.core.evidence.content import is_executed
from nbgate.core.limits import LIMITS
from nbgate.files import is_markdown, read_notebook, read_text
from nbgate.preflight import findings_of


def is_runbook(path: Path) -> bool:
    """Tell whether a file is a runbook.

    One that cannot be read counts, so that its test fails. A page that only quotes a runbook does not.
    """
    try:
        text = read_text(path, LIMITS.notebook_bytes)
    except BadInput:
        return False
    if not re.search(r'(?m)(^|"|\\n)\s*%%runbook\b', text):
        return False
    if is_markdown(path) and not re.match(r"(?s)\s*---\s*\n.*?^(jupyter|jupytext)\s*:", text, re.MULTILINE):
        return path.parent.name == "runbooks" and path.stem.lower() != "readme"
    try:
        notebook = read_notebook(path)
    except BadInput:
        return True
    contracts = (
        cell for cell in notebook.cells if cell.type == "code" and cell.source.lstrip().startswith("%%runbook")
    )
    return any(contracts) and not is_executed(notebook)


class RunbookFile(pytest.File):
    """A runbook that pytest collects, with its lint as a test."""

    def collect(self) -> Iterator[pytest.Item]:
        yield _Lint.from_parent(self, name="lint")


class _Lint(pytest.Item):
    def runtest(self) -> None:
        try:
            findings = findings_of(read_notebook(self.path), self.path)[1]
            faults = [str(finding) for finding in findings if finding.blocking]
        except BadInput as error:
            faults = [str(error)]
        if faults:
            pytest.fail("\n".join(faults), pytrace=False)

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, f"nbgate lint {self.path.name}"
