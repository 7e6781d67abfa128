"""All output passes through here, so that the gate knows what the notebook shows."""

import contextlib
import functools
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ipykernel.connect import get_connection_file

from nbgate.compat import ipykernel as ipykernel_compat
from nbgate.core.runbook.notebook import Output
from nbgate.core.times import show_duration
from nbgate.core.values.masking import Masker
from nbgate.execution.descriptors import Descriptors
from nbgate.execution.feed import FeedWriter, Source
from nbgate.execution.page import Collected, Page
from nbgate.kernel.link import Notes
from nbgate.views.outputs import card_output
from nbgate_widgets.card import Card, Tone
from nbgate_widgets.escapes import strip_escapes

_OUTPUTS = ("stream", "display_data", "update_display_data", "execute_result", "error", "clear_output")


class Screen:
    """The engine's `Display` in a kernel.

    `store` keeps an output that was cut. While `is_recording`, output between cells is dropped, because it would
    alter a recorded cell. With `unseen` nothing is sent: nbgate's runner takes the outputs from the ledger, and
    follows them through the `feed` that its launch options name.
    """

    def __init__(
        self,
        kernel: Any,
        masker: Masker,
        store: Callable[[bytes], str],
        is_recording: Callable[[], bool],
        *,
        unseen: bool,
        feed: str = "",
    ) -> None:
        self._masker, self._store, self._is_recording, self._unseen = masker, store, is_recording, unseen
        self._lock = threading.RLock()
        self._pid = os.getpid()
        self.feed = FeedWriter(Path(get_connection_file()).parent / feed) if feed else None
        self._page: Page | None = None
        self._descriptors: Descriptors | None = None
        self._on_tick: Callable[[], None] | None = None
        self._timer: list[str] | None = None  # While timers share a card: its id, once it is shown.
        self._with_timer: Callable[[], None] | None = None
        self.request: dict[str, Any] = {}  # The message of the cell that ran last.
        self.attended = False
        self.notes: Notes | None = None  # For the extension. nbgate's own runner needs none.
        self._channel = ipykernel_compat.Channel(kernel, self._take_message)
        for number, name in ((1, "stdout"), (2, "stderr")):
            take = functools.partial(self._take_text, name, number)
            ipykernel_compat.divert_stream(getattr(sys, name), number, take, lambda: bool(self._page) or is_recording())

    def _take_text(self, name: str, number: int, text: str) -> bool:
        """Take what is written to a stream. Returns False to let it go its usual way."""
        if os.getpid() != self._pid:  # A forked child has no threads, and its lock may be held for good.
            os.write(number, text.encode(errors="replace"))
            return True
        with self._lock:
            if self._page and self._descriptors:
                self._descriptors.drain()
                self._page.write(name, text)
                return True
        return self._is_recording()

    def _take_message(self, kind: str, content: dict[str, Any]) -> bool:
        """Take a message that the kernel is about to send. Returns False to let it go its usual way."""
        if self.notes and kind in ("comm_open", "comm_close"):
            self.notes.note_comm(content["comm_id"], is_open=kind == "comm_open")
        if kind in ("comm_open", "comm_msg") and isinstance(state := content.get("data", {}).get("state"), dict):
            if self._masker:  # A widget's state is output too.
                content["data"]["state"] = {key: self._masked_state(key, value) for key, value in state.items()}
            if kind == "comm_msg" and "msg_id" in state:
                self._note_diversion(content["comm_id"], bool(state["msg_id"]))
        elif kind in _OUTPUTS and os.getpid() == self._pid:
            with self._lock:
                if self._page:
                    self.drain()
                    self._page.relay(kind, json.loads(self._channel.pack(content).decode(errors="replace")))
                    return True
                return self._is_recording()
        return False

    def send(self, kind: str, content: dict[str, Any], parent: dict[str, Any] | None = None) -> None:
        """Send a message straight to the frontend, unrecorded."""
        if not self._unseen:
            self._channel.send(kind, content, parent or self.request)
        if self.notes and kind in _OUTPUTS:
            self.notes.note_change()

    @property
    def frontend(self) -> str:
        return str(self.request.get("header", {}).get("session", ""))

    def show_report(self, display_id: str, output: Output, *, new: bool) -> None:
        content = {"data": output["data"], "metadata": output["metadata"], "transient": {"display_id": display_id}}
        self.send("display_data" if new else "update_display_data", content)

    @contextlib.contextmanager
    def cancelled_cell(self, parent: dict[str, Any]) -> Iterator[Callable[[Output], None]]:
        """Address the cell with this request, which does not run. Yields a function that sends it an output."""

        def send(output: Output) -> None:
            self.send(output["output_type"], {key: value for key, value in output.items() if key != "output_type"})

        ran_last, self.request = self.request, parent
        try:
            yield send
        finally:
            self.request = ran_last

    def write(self, text: str) -> None:
        self._take_text("stdout", 1, text)
        with self._lock:
            if self._page:
                self._page.end_lines()

    def announce(self, source: Source) -> None:
        with self._lock:
            if self.feed and self._page:
                self._current.end_lines()
                self.feed.begin(source)

    def _masked_state(self, key: str, value: object) -> object:
        if key not in ("value", "description", "outputs", "_options_labels"):
            return value
        self._masker.catch_up()
        return self._masker.mask_json(value, strip_escapes)

    def _note_diversion(self, widget: str, starts: bool) -> None:
        """Note that `with output_widget:` has begun or ended. Meanwhile the frontend puts messages in the widget."""
        with self._lock:
            if self._page:
                self._current.flush()
                if starts:
                    self._page.diverted.add(widget)
                else:
                    self._page.diverted.discard(widget)

    @contextlib.contextmanager
    def cell(self, parent: dict[str, Any], *, attended: bool) -> Iterator[None]:
        """Take all output in the block as that of the cell with this request."""
        with self._lock:
            self.request, self.attended = parent, attended
            self._page = page = Page(self.send, self._store, self._masker, self.feed)
            self._descriptors = descriptors = Descriptors(self._lock, page.write, self._tick)
            if self.notes:
                self.notes.begin(parent, attended=attended)
        try:
            yield
        finally:
            with self._lock:
                descriptors.close()
                self._page = self._descriptors = None
                if self.notes:
                    self.notes.end()

    def _tick(self) -> None:
        if self._page:
            self._page.tick()
        if self._on_tick:
            self._on_tick()
        if self.notes and (page := self._page):
            self.notes.tick(lambda: page.outputs)

    def drain(self) -> None:
        with self._lock:
            if self._descriptors:
                self._descriptors.drain()

    @property
    def _current(self) -> Page:
        assert self._page is not None
        self.drain()
        return self._page

    def take_outputs(self) -> list[Output]:
        """Return the cell's outputs, complete. From here on it shows only what is sent past it."""
        with self._lock:
            page = self._current
            page.flush()
            self._page = Page(lambda _kind, _content: None, lambda _: "", self._masker)
            outputs = page.outputs
            if self.notes:
                self.notes.keep(outputs, is_final=True)
            return outputs

    @contextlib.contextmanager
    def collecting(self, *, hidden: bool) -> Iterator[Collected]:
        with contextlib.ExitStack() as stack:
            with self._lock:
                collected = stack.enter_context(self._current.collecting(hidden=hidden))
            try:
                yield collected
            finally:
                with self._lock:
                    self.drain()
                    stack.close()

    def show(self, what: Card | Output) -> str:
        with self._lock:
            return self._current.show(self._output(what))

    def update(self, display_id: str, what: Card | Output) -> None:
        with self._lock:
            self._current.update(display_id, self._output(what))

    def _output(self, what: Card | Output) -> Output:
        if isinstance(what, Card):
            return card_output(what)
        if self.notes:
            self.notes.before_showing(what)
        return what

    def share_timers(self, share: bool, on_tick: Callable[[], None] | None = None) -> None:
        """Make the timers from now on take turns on one new card, or give each its own again."""
        self._timer, self._with_timer = [] if share else None, on_tick

    @contextlib.contextmanager
    def elapsed(self, title: str, detail: Callable[[], str] = str) -> Iterator[None]:
        """Show the time once the work has taken a second, also while the main thread is blocked."""
        start, shown = time.monotonic(), 0
        display = [] if self._timer is None else self._timer

        def tick() -> None:
            nonlocal shown
            if self._with_timer and self._page and not self._page.diverted:
                self._with_timer()
            if self._page and (seconds := int(time.monotonic() - start)) > shown and not self._page.diverted:
                shown = seconds
                card = Card("RUNNING", f"{title}: {show_duration(seconds)} elapsed{detail()}", Tone.ASK)
                if display:
                    self.update(display[0], card)
                else:
                    display.append(self.show(card))

        self._on_tick = tick if self.attended else None
        try:
            yield
        finally:
            with self._lock:
                self._on_tick = None
                if shown:
                    took = show_duration(time.monotonic() - start)
                    self.update(display[0], Card("TIME", f"{title}: {took}", Tone.PLAIN))
