"""A copy of a runbook to run in JupyterLab and keep, so that the original stays free of outputs."""

import contextlib
import itertools
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from nbgate.core.evidence.content import COPIED_FROM, ORIGINAL_POLICY, RECORD_METADATA
from nbgate.core.runbook import look_arounds, parameters
from nbgate.core.runbook.notebook import PYTHON_KERNEL, Notebook, to_bytes
from nbgate.core.runbook.plan import Plan, is_parameters
from nbgate.files import write_atomically, writing
from nbgate.preflight import own_policy

_OF_ONE_RUN = ("papermill", "widgets")  # The metadata that an earlier run has left.
_DATED = re.compile(r"\.\d{8}-\d{6}(-\d+)?\.run$")  # A copy of a copy is named after the runbook.


def run_copy(runbook: Path, plan: Plan, values: Mapping[str, Any], folder: Path) -> Path:
    """Write a dated copy of the runbook into `folder`, and return its path.

    The values are typed into its parameters cell. Raises BadInput.
    """
    parameters.bind({name: plan.parameters[name] for name in values}, values)
    own = (replace(cell, count=None) for cell in plan.notebook.cells if cell != look_arounds.LEFT_OUT)
    cells = [
        replace(cell, source=parameters.typed_over(cell.source, values)) if is_parameters(cell) else cell
        for cell in own
    ]
    origin = {"copy_of": runbook.name}
    if policy := own_policy(runbook.absolute()):
        origin |= {COPIED_FROM: os.path.relpath(policy.parent, folder), ORIGINAL_POLICY: str(policy)}
    inherited = {key: value for key, value in plan.notebook.metadata.items() if key not in _OF_ONE_RUN}
    metadata = {"kernelspec": PYTHON_KERNEL} | inherited | {RECORD_METADATA: origin}
    data, stamp = to_bytes(Notebook(tuple(cells), metadata)), datetime.now().strftime("%Y%m%d-%H%M%S")
    for number in itertools.count(1):
        suffix = f"-{number}" if number > 1 else ""
        copy = folder / f"{_DATED.sub('', runbook.stem)}.{stamp}{suffix}.run.ipynb"
        with writing(copy), contextlib.suppress(FileExistsError):
            write_atomically(copy, data, replace=False)
            break
    return copy
