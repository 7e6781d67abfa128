"""The pytest plugin: it lints each runbook that pytest meets, and gives tests the `rehearse` fixture.

pytest imports this in every session, so the rest of nbgate is imported only when it is needed.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Callable

    from nbgate.testing.rehearsal import Rehearsal

__all__ = ["rehearse"]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() not in (".ipynb", ".md"):
        return None
    from nbgate.testing.collecting import RunbookFile, is_runbook

    return RunbookFile.from_parent(parent, path=file_path) if is_runbook(file_path) else None


@pytest.fixture
def rehearse(tmp_path_factory: pytest.TempPathFactory) -> "Iterator[Callable[..., Rehearsal]]":
    """Run a runbook under a throw-away ledger, approving what it asks for. Its steps really run.

    rehearse(runbook, parameters=None, *, folder=None, env=None, fail="", after_approval=None)
    """
    from nbgate.testing.rehearsal import Stage

    stages: list[Stage] = []

    def run(
        runbook: str | Path,
        parameters: Mapping[str, Any] | None = None,
        *,
        folder: str | Path | None = None,
        env: Mapping[str, object] | None = None,
        fail: str = "",
        after_approval: "Callable[[], object] | None" = None,
    ) -> "Rehearsal":
        __tracebackhide__ = True
        stages.append(Stage(tmp_path_factory.mktemp("rehearsal"), Path(runbook), Path(folder or ""), env or {}))
        return stages[-1].run(parameters or {}, fail, after_approval)

    yield run
    for stage in stages:
        stage.close()
