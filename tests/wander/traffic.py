"""What a browser's page has asked of its kernel and its server, and what has been answered. It only listens."""

import queue
import re

from jupyter_client.blocking import BlockingKernelClient

_HEADER = re.compile(rb'"msg_id":"([^"]+)","msg_type":"execute_request"')


class Traffic:
    """It has a line of its own to the kernel, since a page that is being reloaded hears nothing."""

    def __init__(self, page):
        self._page = page
        self.sent, self.started, self._ended = [], [], set()  # The ids of execute requests.
        self.redraws = 0  # How often the kernel has changed a widget.
        self.calls, self.answered = [], set()  # The page's HTTP requests.
        self._listeners = {
            "websocket": lambda socket: socket.on("framesent", self._note_frame),
            "request": lambda call: self.calls.append(call),  # Playwright cannot take a built-in.
            "requestfinished": lambda call: self.answered.add(call),
        }
        for event, listener in self._listeners.items():
            page.on(event, listener)
        self._kernel = None

    def connect(self, connection_file):
        self._kernel = BlockingKernelClient(connection_file=str(connection_file))
        self._kernel.load_connection_file()
        self._kernel.start_channels(shell=False, hb=False, stdin=False, control=False)

    def close(self):
        for event, listener in self._listeners.items():
            self._page.remove_listener(event, listener)
        if self._kernel:
            self._kernel.stop_channels()

    def _note_frame(self, frame):
        if found := _HEADER.search(frame if isinstance(frame, bytes) else frame.encode()):
            self.sent.append(found[1].decode())

    def listen(self):
        while True:
            try:
                message = self._kernel.get_iopub_msg(timeout=0)
            except queue.Empty:
                return
            self.redraws += message["msg_type"] == "comm_msg"
            request, state = message["parent_header"], message["content"].get("execution_state")
            if request.get("msg_type") == "execute_request" and state == "busy":
                self.started.append(request["msg_id"])
            elif request.get("msg_type") == "execute_request" and state == "idle":
                self._ended.add(request["msg_id"])

    @property
    def unfinished(self):
        return {*self.sent, *self.started} - self._ended

    def forget_the_queue(self):
        self._ended |= self.unfinished

    def has_answered(self, method, path, since):
        """Whether a call of the page's has been answered, other than its first `since`."""
        calls = (one for one in self.calls[since:] if one in self.answered and one.method == method)
        return any(re.search(path, one.url.partition("?")[0]) for one in calls)
