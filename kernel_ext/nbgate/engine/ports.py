"""The three things that the engine needs from whatever hosts it: an `Executor`, a `Display` and an `Operator`.

`nbgate.kernel` provides them in an IPython kernel. The tests provide them in their own process.
"""

import ast
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, Protocol

from nbgate.core.code.python import Code
from nbgate.core.model.records import Obligation
from nbgate.core.run.grants import Grant
from nbgate.core.run.machine import Run
from nbgate.core.runbook.headers import Header
from nbgate.core.runbook.notebook import Notebook, Output
from nbgate.execution.feed import Source
from nbgate.execution.guard import Forbidden, Guard
from nbgate.execution.processes import ShellResult
from nbgate.execution.result import Ran
from nbgate.execution.shell import ShellListener
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.openings import Context
from nbgate_widgets.card import Card

POLL_SECONDS = 0.1  # How often a wait looks at the ledger.


class Executor(Protocol):
    """Runs a runbook's code, in one namespace and under one guard. `execution.evaluator` describes each method."""

    namespace: dict[str, Any]
    guard: Guard

    @property
    def trees(self) -> Mapping[str, ast.Module]:
        """The cells that have run, by the file name that their functions carry."""

    def to_python(self, body: str) -> str: ...

    def analyse(self, body: str) -> Code: ...

    def define(self, body: str) -> None: ...

    async def run(
        self,
        body: str,
        header: Header,
        *,
        aside: bool = False,
        hidden: bool = False,
        listener: ShellListener | None = None,
    ) -> Ran: ...

    def still_running(self) -> tuple[str, ...]: ...

    def uncommitted(self) -> dict[str, str]: ...

    def discarded_writes(self, step: str, *, proved: bool) -> tuple[str, ...]: ...

    def roll_back_transactions(self) -> str: ...

    def forget_transactions(self) -> None: ...

    async def read_command(self, command: str, timeout: float) -> ShellResult | BaseException: ...

    def error_output(self, ran: Ran) -> Output: ...

    def show_value(self, body: str, header: Header, value: object) -> None: ...

    def guarded(self, header: Header, action: Callable[[], object]) -> Forbidden | None: ...

    def restored(self, value: Any, subclass: str) -> Any: ...


class Display(Protocol):
    """The outputs of the cell that is being handled."""

    def show(self, what: Card | Output) -> str:
        """Add an output, and return the id under which `update` replaces it."""

    def update(self, display_id: str, what: Card | Output) -> None: ...

    def write(self, text: str) -> None:
        """Add text, as if the cell had printed it."""

    def announce(self, source: Source) -> None:
        """Name the cell whose output follows, for a runner that shows it live."""

    def elapsed(self, title: str, detail: Callable[[], str] = str) -> AbstractContextManager[None]:
        """Show how long the block is taking."""

    def share_timers(self, share: bool, on_tick: Callable[[], None] | None = None) -> None:
        """Make the timers from now on take turns on one new card, or give each its own again.

        Another thread calls `on_tick` often, and only within an `elapsed` block.
        """

    def take_outputs(self) -> list[Output]:
        """End the cell, and return all its outputs, for the record."""

    @property
    def frontend(self) -> str:
        """What tells the frontend that sent this cell from another, or from itself before a reload."""

    def show_report(self, display_id: str, output: Output, *, new: bool) -> None:
        """Show or replace the closing report. It holds the seal, so it is no part of the recorded outputs."""


class WaitEnd(Enum):
    """Why a wait for a person ended."""

    DECIDED = auto()
    WANTS_SET = auto()  # They would rather review all remaining steps together.
    RELOADED = auto()  # They clicked on a page that would not see the step's output.
    GAVE_UP = auto()  # An interrupt, a pause, or the deadline.


@dataclass
class Controls:
    """The buttons under a card that waits. What they decide goes to the ledger; `answer` has what does not."""

    view: Mapping[str, Any]  # To be added to the data of the card's output.
    redraw: Callable[[Card], None]
    close: Callable[[Card], None]  # Given the card as the wait leaves it.
    hold_back: Callable[[bool], None] = lambda _: None  # Takes away the buttons that lead on, or puts them back.
    answer: WaitEnd | None = None


class Operator(Protocol):
    """The person who runs the cells, or their absence."""

    interrupted: bool  # Whether an interrupt has arrived during this cell. The engine clears it once it has acted.

    @property
    def attended(self) -> bool:
        """Whether somebody is at the cell that is being handled. Only then is anything offered."""

    @property
    def terminated(self) -> bool:
        """Whether the process has been told to end."""

    def saved_page(self, opened_as: Path) -> Notebook:
        """Return the run's notebook as they last saved it, or an empty one if that cannot be read."""

    async def sleep(self, seconds: float) -> None:
        """Wait this long, or until an interrupt or a click."""

    def offer_decision(self, journal: RunJournal, grant: Grant, context: Context, set_size: int) -> Controls:
        """Put up Approve and Reject, and a button to review `set_size` steps together unless that is 0.

        In mid-run there is Pause too.
        """

    def offer_attestation(self, journal: RunJournal, obligation: Obligation, context: Context) -> Controls:
        """Put up Attest. It goes on working after the cell has ended."""

    def offer_pause(self, journal: RunJournal) -> Controls:
        """Put up Pause, below a card that shows progress."""

    def offer_ways_on(self, home: Home, run: Run) -> None:
        """Show that the run has failed, is paused or awaits a review, with a button for each way on that can work."""

    async def roll_back_on_failure(self, home: Home, run: Run, context: Context) -> None:
        """Roll the run back in a fresh executor, under the grant that `on_failure: rollback` gave."""


@dataclass(frozen=True)
class Ports:
    """The three ports, as one host provides them."""

    executor: Executor
    display: Display
    operator: Operator
