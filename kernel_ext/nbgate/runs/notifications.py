"""Notifications, through Apprise. They go from a process of their own, so they never hold up or fail a run."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading

from nbgate.core.values.text import clip
from nbgate.runs.home import Home
from nbgate_widgets.card import visible

NOTIFY_VARIABLE = "NBGATE_NOTIFY"
_GIVE_UP_SECONDS = 60


def addresses(home: Home) -> list[str]:
    """Return the Apprise URLs. The policy's may hold `$VARIABLE`, which keeps a token out of the file."""
    return [*map(os.path.expandvars, home.policy.notify), *os.environ.get(NOTIFY_VARIABLE, "").split()]


def send(home: Home, title: str, body: str) -> None:
    """Send a notification, once the open transaction has committed."""
    if (urls := addresses(home)) and not home.rehearses:
        title, body = (clip(visible(home.masker.mask(text)), 1500) for text in (title, body))
        home.ledger.on_commit(lambda: _hand_off(json.dumps([urls, f"nbgate: {title}", body])))


def _hand_off(message: str) -> None:
    with contextlib.suppress(OSError):
        quiet = subprocess.DEVNULL
        command = [sys.executable, "-P", "-m", __name__]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
        assert process.stdin is not None
        with process.stdin as pipe:
            pipe.write(message.encode())
        threading.Thread(target=process.wait, daemon=True).start()


def _deliver() -> None:
    signal.alarm(_GIVE_UP_SECONDS)
    urls, title, body = json.load(sys.stdin)
    import apprise

    apprise.Apprise(urls).notify(title=title, body=body, body_format=apprise.NotifyFormat.TEXT)


if __name__ == "__main__":
    _deliver()
