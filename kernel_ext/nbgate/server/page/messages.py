"""What a page and the server say to each other. `widgets/labextension/src/page/messages.ts` has the same types."""

from typing import Any

from msgspec import Struct

from nbgate.core.runbook.notebook import Output


class PageCell(Struct, frozen=True):
    """A cell as it stands on the page, saved or not."""

    id: str
    type: str
    source: str
    tags: tuple[str, ...] = ()
    metadata: tuple[dict[str, Any], ...] = ()  # That of its outputs, which marks a look-around.
    reports: tuple[Output, ...] = ()  # Those of its outputs that claim to be evidence.
    widgets: tuple[str, ...] = ()  # The model ids of its cards.


class Seen(Struct, frozen=True):
    """How far a page has followed. It keeps this from one answer, and sends it with its next question."""

    run: str = ""
    events: int = 0
    kernel_run: str = ""  # The run that the kernel had opened last, be it the page's own or not.
    request: str = ""  # That of the kernel's last cell.
    unfinished: tuple[str, ...] = ()  # The cell that was running, and one whose closing report was not sealed yet.
    was_running: bool = False
    wait: str = ""


class Asking(Struct, frozen=True):
    """A page's question whether anything is new."""

    page: str = ""  # The session id in its messages to the kernel.


class Following(Struct, frozen=True):
    """A page's question what it should show."""

    cells: tuple[PageCell, ...]
    page: str = ""
    seen: Seen | None = None  # None from a page that has just been loaded.
    missed: tuple[str, ...] = ()  # Cells that it sent, and whose answers were lost.
    restore: bool = False  # A person has asked for all recorded outputs.
    run: str = ""  # Those of this run, which the banner has spoken of.


class News(Struct, frozen=True):
    """A `token` that changes whenever a page may have something new to show."""

    token: str
    is_at_work: bool


class Fill(Struct, frozen=True):
    """All the outputs of one cell. With `source`, the page has lost that cell, and adds it at its end."""

    cell: str
    outputs: list[Output]
    count: int | None = None
    source: str | None = None
    trusted: bool = False  # Whether their scripts may run: only if the page's own kernel has made them.


class NewReport(Struct, frozen=True):
    """What takes the place of a cell's closing report. Its other outputs stay as they are."""

    cell: str
    output: Output | None


class Label(Struct, frozen=True):
    """A cell's role and state."""

    cell: str
    role: str
    state: str = ""
    tone: str = "plain"


class Target(Struct, frozen=True):
    """The cell to bring into view: its card that waits, or else the end of its outputs."""

    cell: str
    waits: bool


class Notice(Struct, frozen=True):
    """A word for the notebook's tab and the browser's title."""

    text: str
    tone: str


class View(Struct, frozen=True):
    """What a page should show."""

    labels: list[Label]
    seen: Seen | None
    fills: list[Fill] = []
    reports: list[NewReport] = []
    running: str = ""
    dead: dict[str, str] = {}  # By model id: what to say above a card whose kernel has gone.
    notice: Notice | None = None
    target: Target | None = None
    save: bool = False  # The run has taken values that are only on the page, and a reload would lose them.
    needs_gate: bool = False  # The page is to load nbgate, which its kernel has lost in a restart or never had.
