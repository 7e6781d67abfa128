"""A real pseudo-terminal, and what a person would see on it."""

import contextlib
import os
import pty
import select
import signal
import termios

import pyte


def _heed_the_terminal():
    """Tests that run under `nohup`, or after `&` in a script, would pass on that these signals are ignored."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


class Pty:
    """`start` runs a command as a shell would: in a session whose controlling terminal this is."""

    def __init__(self, world, columns=100, rows=300):
        self._world, self.raw = world, b""
        self._ours, self._theirs = pty.openpty()
        termios.tcsetwinsize(self._theirs, (rows, columns))
        self.screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self.screen)
        world.cleanups.append(self.hang_up)

    def start(self, *arguments, **variables):
        env = {k: v for k, v in self._world.env.items() if k != "NO_COLOR"} | {"TERM": "xterm", "LC_ALL": "C.UTF-8"}
        opens = ("sh", "-c", 'exec nbgate "$@" <>"$0" >&0 2>&0', os.ttyname(self._theirs))
        return self._world.start(
            *opens, *arguments, env=env | variables, start_new_session=True, preexec_fn=_heed_the_terminal
        )

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def look(self):
        """Return the screen's lines."""
        while select.select([self._ours], [], [], 0)[0]:
            chunk = os.read(self._ours, 65536)
            self.raw += chunk
            self._stream.feed(chunk)
        return [line.rstrip() for line in self.screen.display[: self.screen.cursor.y + 1]]

    def stream(self):
        """Return the terminal as a file of this process."""
        return open(self._theirs, "w", encoding="utf-8", closefd=False)

    def colour_of(self, words):
        row, line = next((row, line) for row, line in enumerate(self.look()) if words in line)
        return self.screen.buffer[row][line.index(words)].fg

    def hang_up(self):
        for descriptor in (self._ours, self._theirs):
            with contextlib.suppress(TypeError):
                os.close(descriptor)
        self._ours = self._theirs = None
