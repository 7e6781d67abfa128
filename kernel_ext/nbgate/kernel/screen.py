"""All output passes through here, so that the gate knows what the notebook shows."""

import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from nbgate.core.runbook.notebook import Output
from nbgate.core.times import show_duration
from nbgate.core.values.masking import Masker
from nbgate.execution.descriptors import Descriptors
from nbgate.execution.page import Collected, Page
from nbgate.views.outputs import card_output
from nbgate_widgets.card import Card, Tone

_OUTPUTS = ("stream", "display_data", "update_display_data", "execute_result", "error", "clear_output")


class Screen:
    def __init__(self, kernel: Any, store: Callable[[bytes], str], masker: Masker) -> None:
        self._kernel, self._store, self._masker = kernel, store, masker
        self._lock = threading.RLock()
        self._pid = os.getpid()
        self._page: Page | None = None
        self._descriptors: Descriptors | None = None
        self._parent: dict[str, Any] = {}
        self._on_tick: Callable[[], None] | None = None
        self._timer: list[str] | None = None  # While timers share a card: its id, once it is shown.
        self.attended = False
        self.unseen = False  # nbgate's runner takes the outputs from the ledger, so none need be sent.
        self.sealing = False  # While set, output between cells is dropped: it would alter a recorded cell.
        self._raw_send = kernel.session.send
        kernel.session.send = self._intercept
        for number, name in ((1, "stdout"), (2, "stderr")):
            self._take_stream(getattr(sys, name), name, number)

    def _take_stream(self, stream: Any, name: str, number: int) -> None:
        """Patch the object, not `sys`: logging handlers hold on to it."""
        original, flush = type(stream).write, type(stream).flush

        def write(text: str) -> int:
            if not isinstance(text, str):
                raise TypeError(f"write() argument must be str, not {type(text).__name__}")
            if os.getpid() != self._pid:  # A forked child has no threads, and its lock may be held for good.
                os.write(number, text.encode(errors="replace"))
                return len(text)
            with self._lock:
                if self._page and self._descriptors:
                    self._descriptors.drain()
                    self._page.write(name, text)
                    return len(text)
            return len(text) if self.sealing else int(original(stream, text))

        # IPython puts back the `write` that it found when `%load_ext` began, so patch the class's place.
        stream.__class__ = type(
            type(stream).__name__,
            (type(stream),),
            {
                "write": property(lambda _: write, lambda _, __: None),
                "fileno": lambda _: number,
                "flush": lambda this: None if self._page or self.sealing else flush(this),
            },
        )

    def send(self, kind: str, content: dict[str, Any], parent: dict[str, Any] | None = None) -> None:
        """Straight to the frontend, unrecorded."""
        kernel = self._kernel
        if not self.unseen:
            self._raw_send(kernel.iopub_socket, kind, content, parent or self._parent, kernel._topic(kind))

    def _intercept(self, stream: Any, message: Any, content: Any = None, *rest: Any, **named: Any) -> Any:
        kind = message if isinstance(message, str) else message["header"]["msg_type"]
        body = content if isinstance(message, str) else message["content"]
        if kind in ("comm_open", "comm_msg") and isinstance(state := body.get("data", {}).get("state"), dict):
            if self._masker:  # A widget's state is output too.
                body["data"]["state"] = {key: self._masked_state(key, value) for key, value in state.items()}
            if kind == "comm_msg" and "msg_id" in state:
                self._note_diversion(body["comm_id"], bool(state["msg_id"]))
        elif kind in _OUTPUTS and os.getpid() == self._pid:
            with self._lock:
                if self._page:
                    self.drain()
                    packed = self._kernel.session.pack(body).decode(errors="replace")
                    self._page.relay(kind, json.loads(packed))
                    return None
                if self.sealing:
                    return None
        return self._raw_send(stream, message, content, *rest, **named)

    def _masked_state(self, key: str, value: object) -> object:
        return self._masker.mask_data(value) if key in ("value", "description", "outputs", "_options_labels") else value

    def _note_diversion(self, widget: str, starts: bool) -> None:
        """Inside `with output_widget:` the frontend puts messages in the widget, not in the cell."""
        with self._lock:
            if self._page:
                self._current.flush()
                (self._page.diverted.add if starts else self._page.diverted.discard)(widget)

    @contextlib.contextmanager
    def cell(self, parent: dict[str, Any], *, attended: bool) -> Iterator[None]:
        with self._lock:
            self._parent, self.attended = parent, attended
            self._page = page = Page(self.send, self._store, self._masker)
            self._descriptors = descriptors = Descriptors(self._lock, page.write, self._tick)
        try:
            yield
        finally:
            with self._lock:
                descriptors.close()
                self._page = self._descriptors = None

    def _tick(self) -> None:
        if self._page:
            self._page.tick()
        if self._on_tick:
            self._on_tick()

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
        """The cell's outputs, complete: from here on it shows only what is sent past it."""
        with self._lock:
            page = self._current
            page.flush()
            self._page = Page(lambda _kind, _content: None, lambda _: "", self._masker)
            return page.outputs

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
        return card_output(what) if isinstance(what, Card) else what

    def share_timers(self, share: bool) -> None:
        """From now on timers take turns on one new card, or each has its own again."""
        self._timer = [] if share else None

    @contextlib.contextmanager
    def elapsed(self, title: str, detail: Callable[[], str] = str) -> Iterator[None]:
        """Once the work has taken a second, show the time, also while the main thread is blocked."""
        start, shown = time.monotonic(), 0
        display = [] if self._timer is None else self._timer

        def tick() -> None:
            nonlocal shown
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
