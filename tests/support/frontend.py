"""A real kernel, driven message by message as JupyterLab drives it."""

import json
import queue
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from dataclasses import dataclass, field
from datetime import timedelta

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from support import books, kinds
from support.world import COVERAGE_VARIABLE


@dataclass
class Sent:
    id: str
    source: str
    outputs: list = field(default_factory=list)
    reply: dict | None = None
    idle: bool = False

    @property
    def status(self):
        return self.reply["status"]

    @property
    def error(self):
        assert self.status == "error", self.text
        return self.reply["evalue"]

    @property
    def text(self):
        parts = (o.get("text") or o.get("evalue") or o.get("data", {}).get("text/plain", "") for o in self.outputs)
        return "\n".join(parts)


class Frontend:
    def __init__(self, world, attended=True):
        kinds.starting("kernel")
        self.world, self.attended = world, attended
        self._sockets = tempfile.mkdtemp(prefix="k")
        self.manager = KernelManager(transport="ipc", ip=f"{self._sockets}/k", connection_file=f"{self._sockets}/c")
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        self.manager._kernel_spec = KernelSpec(argv=argv, language="python")
        self.log = world.root / f"kernel-{id(self)}.log"
        with self.log.open("w") as log:
            environment = world.env | {"JPY_SESSION_NAME": str(world.runbook)}
            self.manager.start_kernel(cwd=str(world.folder), env=environment, stdout=log, stderr=subprocess.STDOUT)
        world.cleanups.append(self.close)
        self.client = self.manager.client()
        self.client.start_channels(hb=False)
        self.client.wait_for_ready(120)
        self._pauses = timedelta()  # By this page's clock, a person takes a moment over each result.
        self.sent, self.latest, self.widgets, self._displays = {}, {}, {}, {}

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=COVERAGE_VARIABLE not in self.world.env)  # A killed kernel saves no coverage.
        shutil.rmtree(self._sockets, ignore_errors=True)

    def reload(self):
        """A page that is loaded anew has another session, and can update none of the outputs that it shows."""
        self.client.session.session, self._displays = str(uuid.uuid4()), {}

    def send(self, source, cell_id=None, header=None, **content):
        content = {"code": source, "silent": False, "allow_stdin": self.attended, "stop_on_error": True} | content
        message = self.client.session.msg("execute_request", content, metadata={"cellId": cell_id} if cell_id else {})
        message["header"] |= {"date": message["header"]["date"] + self._pauses} | (header or {})
        self.client.shell_channel.send(message)
        sent = self.sent[message["header"]["msg_id"]] = Sent(message["header"]["msg_id"], source)
        self.latest[source] = sent
        return sent

    def pump(self):
        while self.client.shell_channel.msg_ready():
            reply = self.client.get_shell_msg()
            if sent := self.sent.get(reply["parent_header"].get("msg_id")):
                sent.reply = reply["content"]
        try:
            self._take(self.client.get_iopub_msg(timeout=0.01))
        except queue.Empty:
            return

    def _take(self, message):
        kind, content = message["msg_type"], message["content"]
        sent = self.sent.get(message["parent_header"].get("msg_id"))
        display_id = content.pop("transient", {}).get("display_id")
        if kind in ("comm_open", "comm_msg"):
            self.widgets.setdefault(content["comm_id"], {}).update(content["data"].get("state", {}))
        elif kind == "comm_close":
            self.widgets.pop(content["comm_id"], None)
        elif kind == "update_display_data":
            self._displays.get(display_id, {}).update(content)
        elif sent and kind == "status":
            sent.idle = content["execution_state"] == "idle"
        elif sent and kind == "clear_output":
            sent.outputs.clear()
        elif sent and kind in ("stream", "display_data", "execute_result", "error"):
            sent.outputs.append({"output_type": kind, **content})
            self._displays[display_id] = sent.outputs[-1]

    def until(self, condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "\n".join(sent.text for sent in self.sent.values())
            self.pump()
        return result

    def wait(self, sent):
        self.until(lambda: sent.reply and sent.idle)
        self._pauses += timedelta(seconds=5)
        return sent

    def run(self, source, **options):
        return self.wait(self.send(source, **options))

    def run_each(self, cells):
        for source in cells:
            if not isinstance(source, books.Prose):
                sent = self.run(source)
                assert sent.status == "ok", sent.text
        return sent

    def run_all(self, cells=None):
        return [self.send(source) for source in cells or self.world.cells if not isinstance(source, books.Prose)]

    def button(self, label):
        return self.until(
            lambda: [key for key, state in self.widgets.items() if state.get("description", "").startswith(label)]
        )[-1]

    def click(self, label, session=None):
        button = self.button(label)
        self.comm(button, {"method": "custom", "content": {"event": "click"}}, session)
        return button

    def comm(self, widget, data, session=None):
        message = self.client.session.msg("comm_msg", {"comm_id": widget, "data": data})
        message["header"]["session"] = session or message["header"]["session"]
        self.client.shell_channel.send(message)

    def shows(self, text):
        """Wait until a widget holds this text."""
        return self.until(lambda: any(text in str(state.get("value", "")) for state in self.widgets.values()))

    def approve_step(self, source):
        """Run a step, approve what it asks for, and return when the cell ends."""
        sent = self.send(source)
        self.until(lambda: sent.reply or self.world.pending())
        if not sent.reply:
            self.world.approve()
        return self.wait(sent)

    def save_as(self, path, cells=None):
        """The notebook as a browser would save it now."""
        document = books.document(cells or self.world.cells)
        for cell in document["cells"]:
            if cell["source"] in self.latest:
                sent = self.latest[cell["source"]]
                cell |= {"outputs": sent.outputs, "execution_count": (sent.reply or {}).get("execution_count")}
        path.write_text(json.dumps(document))
        return path
