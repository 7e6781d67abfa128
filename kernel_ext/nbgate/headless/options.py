"""How a headless run is to be made."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from nbgate.core.run.grants import Grant
from nbgate.core.run.machine import Run
from nbgate.runs.openings import NO_CONTEXT, Context

if TYPE_CHECKING:
    from nbgate.headless.progress import ProgressPrinter


@dataclass(frozen=True)
class RunOptions:
    """How a headless run is carried out, and where its results go."""

    context: Context = NO_CONTEXT
    folder: Path | None = None  # Where the cells run.
    kernel: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)  # For the kernel's environment.
    run_id: str = ""

    wait: float = 0  # Seconds to wait for a decision.
    ask_again: bool = False
    tied: bool = False  # A notebook or the panel has started it.
    plan_only: bool = False
    fail: str = ""  # The step that a rehearsal fails once its body has run.

    output: Path | None = None
    with_record: bool = False  # Whether the answer holds the sealed notebook even without `output`.
    junit: Path | None = None
    summary: Path | None = None

    # Called whenever the journal has grown.
    on_progress: Callable[[Run], None] = lambda _: None
    # Gets the cells' output as it comes. It must be `on_progress` too.
    progress: "ProgressPrinter | None" = None
    # For an automatic rollback: the feed of the run that failed, whose runner shows this one too.
    feed: str = ""
    # Puts an open request to a person, and returns False if they leave it undecided.
    ask: Callable[[Grant], Awaitable[bool]] | None = None
    # Tells whether whoever wanted this run has gone, in which case a wait for approval ends.
    abandoned: Callable[[], bool] = lambda: False
