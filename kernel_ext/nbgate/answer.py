"""What `Client` returns, and what `--json` prints."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from nbgate.core.errors import Exit, NbgateError
from nbgate.core.run import next_commands, outcome
from nbgate.core.run.failures import failure_record
from nbgate.core.run.machine import Run
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.wording import PLAIN, WayOn, Wording


@dataclass(frozen=True)
class Answer:
    """The keys of `--json`, which are only ever added to, and the objects behind them."""

    status: str | None = None
    run: str | None = None
    request: str | None = None
    notebook: str | None = None
    reason: str | None = None
    code: str | None = None
    disposition: str | None = None
    error_type: str | None = None
    next: tuple[WayOn, ...] = ()
    exit: int = Exit.OK

    state: Run | None = field(default=None, repr=False)
    record: Notebook | None = field(default=None, repr=False)  # The sealed notebook, if the options ask for it.
    carried_on_by: str = field(default="", repr=False)  # A later run of the chain that is at work now.

    @classmethod
    def of_error(cls, error: NbgateError) -> "Answer":
        return cls(reason=error.reason, code=error.code, next=error.ways_on, exit=error.exit)

    @classmethod
    def of_run(cls, run: Run, notebook: Path | None) -> "Answer":
        failure = failure_record(run)
        return cls(
            status=run.route,
            run=run.id,
            request=run.grant.id if run.grant else None,
            notebook=str(notebook) if notebook else None,
            reason=outcome.reason(run) or None,
            code=outcome.reason_code(run),
            disposition=outcome.disposition(run),
            error_type=failure.error_type if failure else None,
            next=tuple(next_commands.for_run(run)),
            exit=outcome.exit_code(run),
            state=run,
        )

    def to_json(self, wording: Wording = PLAIN) -> dict[str, Any]:
        keys = {one.name: getattr(self, one.name) for one in fields(self) if one.repr}
        return keys | {"next": wording.texts(self.next)}
