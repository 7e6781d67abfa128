"""The ticket, the signing key and the emergency reason that are set in the panel, and telling a kernel of them.

Each person has one file in Jupyter's configuration folder, so they outlast the kernel and the server. They are not
in the notebook, where a copy would take yesterday's ticket along.
"""

import contextlib
import threading
import time
from pathlib import Path
from urllib.parse import quote

import msgspec
from jupyter_core.paths import jupyter_config_dir
from msgspec.structs import replace

from nbgate.core.errors import BadInput, NbgateError
from nbgate.files import write_atomically, writing
from nbgate.runs import outputs
from nbgate.runs.home import LEDGER_VARIABLE, user
from nbgate.runs.identity import KEY_VARIABLE
from nbgate.runs.kernel_link import FromServer, ledger_name
from nbgate.runs.openings import Context
from nbgate.runs.settings import is_over, now
from nbgate.server.place import Place

_MOST_PAGES = 50
_lock = threading.RLock()


class _OfNotebook(msgspec.Struct, frozen=True, omit_defaults=True):
    ticket: str = ""
    ticket_set: float = 0
    emergency: str = ""
    declared: float = 0


class _Versioned(msgspec.Struct):
    version: int = 1


class _Saved(_Versioned):
    key: str = ""
    notebooks: dict[str, _OfNotebook] = {}  # By absolute path.

    def of(self, place: Place) -> _OfNotebook:
        return self.notebooks.get(str(place.path), _OfNotebook())


def _path(place: Place) -> Path:
    folder = Path(place.variables.get("JUPYTER_CONFIG_DIR") or jupyter_config_dir())
    return folder / "nbgate" / f"{quote(user(), safe='')}.json"


def _read(place: Place) -> _Saved:
    """Return what is saved. A file that cannot be read counts as empty, and the panel shows that nothing is set."""
    saved = _Saved()
    with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
        text = _path(place).read_bytes()
        saved.version = msgspec.json.decode(text, type=_Versioned).version  # A newer one must not be overwritten.
        return msgspec.json.decode(text, type=_Saved)
    return saved


def _write(place: Place, saved: _Saved) -> None:
    path = _path(place)
    if saved.version != 1:
        raise BadInput(f"{path} has format {saved.version}, which needs a newer nbgate. Nothing was set.")
    saved.notebooks = {name: one for name, one in saved.notebooks.items() if one.ticket or one.emergency}
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, msgspec.json.encode(saved), mode=0o600)


def _update(place: Place, **changes: object) -> None:
    with _lock:
        saved = _read(place)
        saved.notebooks[str(place.path)] = replace(saved.of(place), **changes)
        _write(place, saved)


def said(place: Place) -> Context:
    """Return what is set for this notebook. The key may also come from the environment."""
    saved = _read(place)
    own = saved.of(place)
    return Context(ticket=own.ticket, emergency=own.emergency, key=saved.key or place.variables.get(KEY_VARIABLE, ""))


def as_told(place: Place) -> FromServer:
    """Return what is set for this notebook, as its kernel is told it."""
    saved = _read(place)
    own = saved.of(place)
    return FromServer(
        path=str(place.path),
        ticket=own.ticket,
        ticket_set=own.ticket_set,
        key=saved.key,
        emergency=own.emergency,
        declared=own.declared,
        ledger=ledger_name(place.variables.get(LEDGER_VARIABLE, "")),
    )


def set_key(place: Place, key: str) -> None:
    """Keep a person's key, or forget it. Raises BadInput."""
    with _lock:
        _write(place, replace(_read(place), key=key))


def set_ticket(place: Place, ticket: str) -> None:
    """Keep a notebook's ticket, or forget it. Raises BadInput."""
    _update(place, ticket=ticket, ticket_set=time.time())


def set_emergency(place: Place, reason: str) -> None:
    """Keep an emergency reason until a step starts, and for an hour at most; or forget it. Raises NbgateError."""
    _update(place, emergency=reason, declared=now(place.home) if reason else 0)


def _forget_a_past_emergency(place: Place) -> None:
    own = _read(place).of(place)
    if own.emergency and is_over(place.home, place.path, own.declared):
        with _lock:
            if _read(place).of(place).declared == own.declared:
                set_emergency(place, "")


def follow_rename(place: Place, old: Path) -> None:
    """Give a notebook the settings and the run of its old name, unless a file still has that. Raises BadInput."""
    if old.exists():
        return
    with contextlib.suppress(NbgateError):  # The kernel's own note names the run too.
        if place.home.has_ledger:
            outputs.follow_rename(place.home, old, place.path)
    with _lock:
        saved = _read(place)
        if str(old) in saved.notebooks:
            saved.notebooks[str(place.path)] = saved.notebooks.pop(str(old))
            _write(place, saved)


def tell_kernel(place: Place, page: str = "") -> None:
    """Bring `FromServer` up to date for the notebook's kernel, if it has one. Raises BadInput.

    `page` is the session id of a page that takes its outputs from the ledger, and is added to those known.
    """
    with contextlib.suppress(NbgateError):  # While the ledger or the policy is unusable, no run can open.
        _forget_a_past_emergency(place)
    if place.link is None:
        return
    with _lock:
        told = place.link.read(FromServer)
        if told.path not in ("", str(place.path)):
            if not place.path.exists():
                return  # The request was sent before the rename.
            follow_rename(place, Path(told.path))
        pages = told.pages
        if page and page not in pages:
            pages = (*pages, page)[-_MOST_PAGES:]
        news = replace(as_told(place), pages=pages)
        if news != told:
            try:
                place.link.write(news)
            except OSError as error:
                raise BadInput(f"The kernel cannot be told what is set in the panel: {error.strerror}.") from None
