"""A model of a JupyterLab page with no extension, over a real kernel.

It keeps the habits that matter. A cell is cleared when it is queued, gets its prompt number with the reply, and listens
to its last request for good. Only a display that this page has received can be updated. A reload goes back to the saved
file under another session, while the kernel works through the queue. A restart forgets the queue and the widgets.
"""

import copy
import html
import json
import queue
import re
import time
import uuid
from datetime import timedelta

from wander.driver import SeenCell
from wander.kernels import Kernel

_WIDGET = "application/vnd.jupyter.widget-view+json"
_OUTPUTS = ("stream", "display_data", "execute_result", "error")
_MOMENT = timedelta(seconds=5)  # By the page's clock, a person takes this long over each action.


class ProtocolPage:
    def __init__(self, world):
        self._world, self._ahead, self._added = world, timedelta(), 0
        self._kernel = None
        self._load()
        self.restart()
        world.cleanups.append(lambda: self._kernel.close())

    def _load(self):
        self._document = json.loads(self._world.runbook.read_text())
        self._cells, self._session = self._document["cells"], str(uuid.uuid4())
        self._listening, self._displays = {}, {}  # The cell of each request; the outputs of each display id.

    def reload(self):
        self._load()

    def restart(self):
        if self._kernel:
            self._kernel.close()
        self._kernel, self._widgets = Kernel(self._world), {}
        self._views = []  # Each output with a widget that the kernel has sent, to whichever page.
        self._listening, self._displays = {}, {}
        self._unanswered, self._unfinished, self._interrupted, self._clicks = set(), set(), set(), set()
        self._heard = False
        while not self._heard:  # What is published before this page has subscribed is lost.
            assert self._kernel.is_alive, (self._world.root / "kernel.log").read_text()
            self._kernel.client.kernel_info()
            self._kernel.client.get_shell_msg(timeout=120)
            self.listen()

    def save(self):
        self._world.runbook.write_text(json.dumps(self.document()))

    def document(self):
        return copy.deepcopy(self._document)

    def interrupt(self):
        self._interrupted = set(self._unanswered)
        self._kernel.interrupt()

    def add(self, place, source):
        self._added += 1
        cell = {"cell_type": "code", "id": f"added-{self._added}", "metadata": {}, "source": source}
        self._cells.insert(place, cell | {"outputs": [], "execution_count": None})

    def edit(self, place, source):
        self._cells[place]["source"] = source

    def run_all(self):
        self._ahead += _MOMENT
        for cell in self._cells:
            self._queue(cell)

    def run(self, place):
        self._ahead += _MOMENT
        self._queue(self._cells[place])

    def _queue(self, cell):
        if cell["cell_type"] != "code":
            return
        cell |= {"outputs": [], "execution_count": None}
        if not cell["source"].strip():
            return
        content = {"code": cell["source"], "silent": False, "store_history": True, "user_expressions": {}}
        content |= {"allow_stdin": True, "stop_on_error": True}
        request = self._send("execute_request", content, {"cellId": cell["id"], "deletedCells": []})
        self._unanswered.add(request)
        self._unfinished.add(request)
        self._listening = {sent: other for sent, other in self._listening.items() if other is not cell}
        self._listening[request] = cell

    def click(self, label):
        button = [key for key, text in self._buttons() if text.startswith(label)][-1]
        data = {"method": "custom", "content": {"event": "click"}}
        self._clicks.add(self._send("comm_msg", {"comm_id": button, "data": data}))
        self._unfinished.add(self._send("kernel_info_request", {}))  # A click as a cell ends is never acknowledged.

    def _send(self, kind, content, metadata=None):
        message = self._kernel.client.session.msg(kind, content, metadata=metadata)
        message["header"] |= {"session": self._session, "date": message["header"]["date"] + self._ahead}
        self._kernel.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def is_busy(self):
        return bool(self._unanswered or self._unfinished)

    def is_waiting(self):
        asks = any(label == "Reject" for _, label in self._buttons(self._views))
        is_ending = self._interrupted and self._interrupted <= self._unanswered
        return asks and not (self._clicks or is_ending)

    def listen(self):
        client, deadline = self._kernel.client, time.monotonic() + 0.02
        try:
            while True:
                self._take(client.get_iopub_msg(timeout=max(deadline - time.monotonic(), 0.005)))
        except queue.Empty:
            while client.shell_channel.msg_ready():
                reply = client.get_shell_msg()
                request = reply["parent_header"]["msg_id"]
                self._unanswered.discard(request)
                if cell := self._listening.get(request):
                    cell["execution_count"] = reply["content"].get("execution_count")

    def _take(self, message):
        kind, content, request = message["msg_type"], message["content"], message["parent_header"].get("msg_id")
        cell, display = self._listening.get(request), content.pop("transient", {}).get("display_id")
        self._heard = True
        if kind == "display_data" and _WIDGET in content["data"]:
            self._views.append(dict(content))
        if kind in ("comm_open", "comm_msg"):
            self._widgets.setdefault(content["comm_id"], {}).update(content["data"].get("state", {}))
        elif kind == "comm_close":
            self._widgets.pop(content["comm_id"], None)
        elif kind == "status" and content["execution_state"] == "idle":
            self._clicks.discard(request)
            if message["parent_header"].get("msg_type") == "execute_request":
                self._clicks.clear()
            self._unfinished.discard(request)
        elif kind == "update_display_data":
            for output in self._displays.get(display, []):
                output.update(content)
        elif cell and kind == "clear_output":
            cell["outputs"] = []
        elif cell and kind in _OUTPUTS:
            cell["outputs"].append({"output_type": kind, **content})
            self._displays.setdefault(display, []).append(cell["outputs"][-1])

    def cells(self):
        return [self._seen(cell, cell.get("outputs", [])) for cell in self._cells]

    def _seen(self, cell, outputs):
        return SeenCell(
            id=cell["id"],
            type=cell["cell_type"],
            source=cell["source"],
            text="\n".join(map(self._text, outputs)),
            has_error=any(output["output_type"] == "error" for output in outputs),
            prompt=cell.get("execution_count"),
        )

    def _text(self, output):
        if widgets := list(self._widgets_in(output)):
            markup = " ".join(str(state.get("value", "")) for _, state in widgets)
            return html.unescape(re.sub("<style.*?</style>|<[^>]*>", " ", markup, flags=re.DOTALL))
        return output.get("text") or output.get("evalue") or output.get("data", {}).get("text/plain", "")

    def buttons(self):
        return [label for _, label in self._buttons()]

    def _buttons(self, outputs=None):
        if outputs is None:
            outputs = [output for cell in self._cells for output in cell.get("outputs", [])]
        for key, state in (one for output in outputs for one in self._widgets_in(output)):
            if state.get("_model_name") == "ButtonModel" and not state.get("disabled"):
                yield key, state["description"]

    def _widgets_in(self, output):
        """Yield the living widgets that an output shows. A reloaded page asks the kernel for all of them."""
        keys = [output.get("data", {}).get(_WIDGET, {}).get("model_id")]
        while keys:
            if state := self._widgets.get(key := keys.pop(0)):
                yield key, state
                keys[:0] = [child.removeprefix("IPY_MODEL_") for child in state.get("children", [])]
