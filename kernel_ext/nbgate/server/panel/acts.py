"""What the buttons do to a run, and setting the ticket, the key and the emergency."""

from pathlib import Path
from typing import Literal

import msgspec

from nbgate.core.errors import BadInput
from nbgate.runs import actions, identity, lifecycle, linked
from nbgate.runs.openings import Context
from nbgate.runs.rollback_process import Rollback
from nbgate.runs.settings import for_rollback
from nbgate.server import settings
from nbgate.server.panel import late_settings, rollbacks
from nbgate.server.panel.offers import Action
from nbgate.server.place import Place

_LONGEST_SETTING = 1000


class Act(msgspec.Struct):
    """A click on an `Offer`, with the answer to its question."""

    action: Action
    target: str
    name: str = ""
    amend: bool = False
    text: str = ""


def act(place: Place, click: Act) -> None:
    """Do what a button offers. Raises NbgateError."""
    home, client, said = place.home.existing(), place.client, settings.said(place)
    match click.action:
        case Action.PAUSE:
            client.pause(click.target, click.text, said.key)
        case Action.ASK_AGAIN:
            late_settings.stop_to_ask_again(place, click.target, said.key)
        case Action.CLOSE:
            if not click.text.strip():
                raise BadInput("Say why the change stays as it is. Nothing was closed.")
            client.close(click.target, click.text, said.key, as_shown=True)
        case Action.NOTE:
            client.note(click.target, click.text, said.key)
        case Action.ATTEST:
            client.attest(click.target, click.name, click.text, said.key, as_shown=True)
        case Action.SIGN_OFF:
            client.sign_off(click.target, click.text, said.key, as_shown=True)
        case Action.ROLL_BACK:
            head = linked.idle_head(home, click.target)
            if live := actions.live_run_id(home, head):
                lifecycle.require_idle(home, lifecycle.find(home, live).state)
            context = for_rollback(Context(key=said.key), settings.as_told(place), home, place.path, head.root)
            python = place.kernel.python or place.python
            rollbacks.start(Rollback(home, head.root, context, step=click.name, amend=click.amend, python=python))
        case _:
            raise BadInput(f"The server does not carry out {click.action}.", "reload the page")


class Setting(msgspec.Struct):
    """A new value, or "" to forget the old one."""

    name: Literal["ticket", "key", "emergency"]
    value: str


def set_value(place: Place, setting: Setting) -> None:
    """Keep a value. When this returns, the kernel has been told. Raises NbgateError."""
    value = setting.value.strip()
    if len(value) > _LONGEST_SETTING or not value.isprintable():
        raise BadInput(f"Give one line of at most {_LONGEST_SETTING} characters. Nothing was set.")
    if setting.name == "key":
        settings.set_key(place, _checked_key(place, value) if value else "")
    elif setting.name == "ticket":
        settings.set_ticket(place, value)
    else:
        settings.set_emergency(place, value)
    settings.tell_kernel(place)


def _checked_key(place: Place, given: str) -> str:
    """Return a key's whole path, if it can sign and the policy knows it. Raises BadInput or Refused."""
    if "PRIVATE KEY" in given or (given.startswith(("ssh-", "ecdsa-", "sk-")) and " " in given):
        raise BadInput("Give the path of the key's file, and not its text. Nothing was set.")
    try:
        key = str(place.folder / Path(given).expanduser())
    except RuntimeError:
        raise BadInput(f"There is no key file {given}.") from None
    identity.require_key(key)
    identity.require_known(place.home, key)
    return key


class Rename(msgspec.Struct):
    """The path that a notebook had, as Jupyter names it."""

    old: str = ""


def tell(place: Place, rename: Rename) -> None:
    """Tell a notebook's kernel what is set, as soon as there is a kernel or a new name."""
    if rename.old:
        settings.follow_rename(place, place.root / rename.old)
    settings.tell_kernel(place)
