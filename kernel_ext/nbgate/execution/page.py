"""The outputs of one cell, exactly as the frontend will hold them. The seal covers this copy."""

import contextlib
import json
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any

from nbgate.core.evidence.content import merged
from nbgate.core.limits import LIMITS, MB
from nbgate.core.runbook.notebook import Output
from nbgate.core.values.masking import Masker
from nbgate.execution.feed import FeedWriter
from nbgate.execution.streams import Filter, Lookout, Transcript
from nbgate_widgets.escapes import strip_escapes

Send = Callable[[str, dict[str, Any]], None]
_FLUSH_SECONDS = 0.05  # Jupyter's server drops messages that come faster than 1,000 a second.


class Collected:
    """What some code printed. The streams are kept apart, since their order is a race."""

    def __init__(self, hidden: bool) -> None:
        self.hidden = hidden
        self.streams = {"stdout": Transcript(), "stderr": Transcript()}
        self.to_bind: Collected | None = None
        self._filters: dict[str, Filter] = {}

    def keep_for_a_digest(self, masker: Masker) -> None:
        """Keep a second copy, `to_bind`, which lacks only the secrets that every job knows alike. Never show it."""
        self.to_bind = Collected(hidden=True)
        self._filters = {name: Filter(masker.bound_by_name, shown=False) for name in self.streams}

    def add_unmasked(self, name: str, text: str) -> None:
        if self.to_bind:
            self.to_bind.streams[name].add(self._filters[name].feed(text))

    def end_lines(self) -> None:
        if self.to_bind:
            for name, stream in self._filters.items():
                self.to_bind.streams[name].add(stream.flush())

    @property
    def text(self) -> str:
        return "".join(stream.text for stream in self.streams.values())

    @property
    def tail(self) -> str:
        return "".join(stream.tail for stream in self.streams.values())


class Page:
    """One cell's outputs. It is not thread-safe: the screen holds a lock around every call.

    `store` keeps an output that was cut, and returns the command that prints it, or "". `feed` gets, as text, all that
    the cell's own code shows.
    """

    def __init__(
        self, send: Send, store: Callable[[bytes], str], masker: Masker, feed: FeedWriter | None = None
    ) -> None:
        self._send, self._store, self._masker, self._feed = send, store, masker, feed
        self._id = secrets.token_hex(6)
        self._outputs: list[tuple[str, Output, bool]] = []  # Display id; output; whether it is the gate's.
        self._filters = {name: Filter(masker, again="\r", lookout=Lookout(masker)) for name in ("stdout", "stderr")}
        self._displays = Lookout(masker)
        self._unsent: list[Output] = []
        self._sent_at = 0.0
        self._room = LIMITS.output_head_chars
        self._display_room = LIMITS.display_bytes
        self._whole = Transcript()
        self._cut = 0
        self._clear_next = False
        self._collected: Collected | None = None
        self.diverted: set[str] = set()  # Output widgets that take this cell's messages for themselves.

    @property
    def outputs(self) -> list[Output]:
        return merged(output for _, output, _ in self._outputs)

    @contextlib.contextmanager
    def collecting(self, *, hidden: bool) -> Iterator[Collected]:
        self.end_lines()
        self._collected = collected = Collected(hidden)
        try:
            yield collected
        finally:
            self.end_lines()
            collected.end_lines()
            self._collected = None

    def write(self, name: str, text: str) -> None:
        if self._collected:
            self._collected.add_unmasked(name, text)
        self._masker.catch_up()
        self._text(name, self._filters[name].feed(text))

    def end_lines(self) -> None:
        """Let go of what is held back. Call it only while no code runs, since that may be half of a secret."""
        for name, stream in self._filters.items():
            self._text(name, stream.flush())
        if self._feed:
            self._feed.flush()

    @property
    def _is_hidden(self) -> bool:
        return self._collected is not None and self._collected.hidden

    def _text(self, name: str, text: str) -> None:
        # A `\r` starts a line again. The runner may still take its first state back, and a notebook cannot.
        live, text = text, text.replace("\r", "\n")
        if self._collected and text:
            self._collected.streams[name].add(text)
        if not text or self._is_hidden:
            return
        if self._feed:
            self._feed.text(live)
        self._whole.add(text)
        shown = text[: self._room]
        self._room -= len(shown)
        self._cut += len(text) - len(shown)
        if shown:
            self._unsent.append({"output_type": "stream", "name": name, "text": shown})
            self._send_text_if_due()

    def tick(self) -> None:
        """Send what has waited long enough. Call it often."""
        self._send_text_if_due()
        if self._feed and not self._is_hidden:
            self._feed.tick(lambda: self._filters["stderr"].draft or self._filters["stdout"].draft)

    def _send_text_if_due(self) -> None:
        if self._unsent and time.monotonic() - self._sent_at > _FLUSH_SECONDS:
            self._send_text()

    def _send_text(self) -> None:
        unsent, self._unsent, self._sent_at = self._unsent, [], time.monotonic()
        chunks = merged(unsent)
        if len(chunks) > 10:  # The streams alternate line by line: send each in one piece.
            chunks = merged(sorted(chunks, key=lambda chunk: chunk["name"], reverse=True))
        for output in chunks:
            self._emit(output)

    def flush(self) -> None:
        """Send all text so far, and the end of what was cut."""
        if self._collected is None:  # While code runs, what is held back may be half of a secret.
            self.end_lines()
        if self._cut and self._collected is None:
            whole, tail = self._whole, self._whole.tail[-self._cut :]
            is_torn = len(tail) < self._cut
            self._masker.learn_printed(strip_escapes(tail))  # The lookout gives up on a flood.
            tail = self._masker.mask_shown(tail, strip_escapes)
            if is_torn:
                kept = "All of it" if whole.size == len(whole.start) else f"The first {len(whole.start) // MB} MB"
                where = f" {kept}: {command}" if (command := self._store(bytes(whole.start))) else ""
                tail = f"\n[nbgate: output cut. {whole.size:,} bytes in all, SHA-256 {whole.digest}.{where}]\n{tail}"
            self._unsent.append({"output_type": "stream", "name": "stdout", "text": tail})
            self._cut = 0
        self._send_text()

    def _emit(self, output: Output, display_id: str = "", *, own: bool = False) -> None:
        if self._clear_next and not own:
            self._clear()
        self._clear_next = False
        content = {key: value for key, value in output.items() if key != "output_type"}
        self._send(output["output_type"], content | ({"transient": {"display_id": display_id}} if display_id else {}))
        if not self.diverted:
            self._outputs.append((display_id, output, own))

    def _clear(self) -> None:
        """Clear the cell's own output. The gate's cards come back."""
        self._clear_next = False
        self._send("clear_output", {"wait": False})
        if not self.diverted:
            cards, self._outputs = [entry for entry in self._outputs if entry[2]], []
            self._room, self._display_room = LIMITS.output_head_chars, LIMITS.display_bytes
            for display_id, output, _ in cards:
                self._emit(output, display_id, own=True)

    def show(self, output: Output) -> str:
        """Add an output of the gate's. Returns the id under which `update` replaces it."""
        self.flush()
        self.diverted.clear()
        if self._feed and output["output_type"] == "error" and len(output["traceback"]) > 1:
            self._feed.traceback(self._plain_text(output))  # The closing summary has only its last line.
        display_id = f"nbgate-{secrets.token_hex(8)}" if output["output_type"] == "display_data" else ""
        self._emit(output, display_id, own=True)
        return display_id

    def update(self, display_id: str, output: Output) -> None:
        self._outputs = [(key, output if key == display_id else old, own) for key, old, own in self._outputs]
        content = {"data": output["data"], "metadata": output["metadata"]}
        self._send("update_display_data", content | {"transient": {"display_id": display_id}})

    def _plain_text(self, content: dict[str, Any]) -> str:
        """Return a display or an error as lines of text, or "" if it has none."""
        stream = Filter(self._masker)
        return stream.feed(_lines_of(content)) + stream.flush()

    def relay(self, kind: str, content: dict[str, Any]) -> None:
        """Mask, record and pass on a message that the cell's own code sent."""
        if kind == "stream":
            self.write("stderr" if content["name"] == "stderr" else "stdout", content["text"])
            return
        self._masker.catch_up()
        self._displays.feed(_lines_of(content), final=True)
        unmasked, content = content, self._masker.mask_output(content, strip_escapes)
        if self._collected and kind in ("display_data", "execute_result"):
            self._collected.add_unmasked("stdout", f"{unmasked['data'].get('text/plain', '')}\n")
            self._collected.streams["stdout"].add(f"{content['data'].get('text/plain', '')}\n")
        if self._is_hidden:
            return
        if self._feed and kind == "update_display_data":
            self._feed.draft(self._plain_text(content).rstrip("\n"))
        elif self._feed:
            self._feed.text(self._plain_text(content))
        self._send_text()
        if kind == "clear_output":
            self._clear_next = True
            if not content.get("wait"):
                self._clear()
            return
        # An id is made this cell's own: an update must not reach into a cell that is already recorded.
        given = (content.pop("transient", None) or {}).get("display_id")
        display_id = f"{self._id}-{given}" if given else ""
        output = {"output_type": "display_data" if kind == "update_display_data" else kind, **content}
        if isinstance(output.get("metadata"), dict):
            output["metadata"].pop("nbgate", None)
        size = len(json.dumps(output))
        if size > self._display_room or len(self._outputs) >= LIMITS.displays:
            self.write("stderr", f"[nbgate: a display of {size:,} bytes is left out; this cell is at its limit]\n")
            return
        if any(key == display_id for key, _, _ in self._outputs if key):
            self.update(display_id, output)
        if kind != "update_display_data":
            self._display_room -= size
            self._emit(output, display_id)


def _lines_of(content: dict[str, Any]) -> str:
    text = content.get("data", {}).get("text/plain") or content.get("traceback") or ""
    return "".join(f"{line}\n" for line in (text if isinstance(text, list) else [text]) if line)
