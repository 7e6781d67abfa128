"""What the wandering operator needs of a notebook's page, be that a model of one or a browser."""

from typing import NamedTuple, Protocol


class SeenCell(NamedTuple):
    """A cell as a person sees it. `text` is what its outputs and their widgets say."""

    id: str
    type: str
    source: str
    text: str
    has_error: bool
    prompt: int | None  # A cell that was cancelled has none, and may show what it showed before.


class Driver(Protocol):
    """Each action returns once it has been given. A cell is named by its place on the page, from 0."""

    def cells(self) -> list[SeenCell]: ...

    def buttons(self) -> list[str]:
        """The labels of the buttons on the page that can be clicked, from the top down."""

    def is_busy(self) -> bool:
        """Whether the kernel has anything left to do that this page, or an earlier one, has sent."""

    def is_waiting(self) -> bool:
        """Whether the kernel is at an approval card, on this page or an earlier one, and has no click to handle."""

    def document(self) -> dict:
        """The notebook as it would be saved now."""

    def listen(self) -> None:
        """Let a moment pass, in which the page takes what the kernel has sent."""

    def run_all(self) -> None: ...

    def run(self, place: int) -> None: ...

    def add(self, place: int, source: str) -> None: ...

    def edit(self, place: int, source: str) -> None: ...

    def click(self, label: str) -> None:
        """Click the last button whose label starts so."""

    def interrupt(self) -> None: ...

    def save(self) -> None: ...

    def reload(self) -> None:
        """Load the page anew from the saved file. The kernel goes on."""

    def restart(self) -> None: ...
