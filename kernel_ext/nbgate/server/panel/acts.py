"""What the buttons do to a run, and setting the ticket, the key and the emergency."""

from pathlib import Path
from typing import Literal

import msgspec

from nbgate.core.errors import BadInput, Reason, Refused
from nbgate.core.policy.rules import Subject
from nbgate.core.run import outcome
from nbgate.core.runbook.build import build_plan
from nbgate.files import read_notebook
from nbgate.runs import actions, identity, lifecycle, linked
from nbgate.runs.openings import Context
from nbgate.runs.rollback_process import Rollback
from nbgate.runs.settings import for_rollback
from nbgate.server import chains, settings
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
            if click.name == "ticket":  # Setting it anew puts it before one that was typed in the notebook.
                settings.set_ticket(place, said.ticket)
                settings.tell_kernel(place)
            late_settings.stop_to_ask_again(place, click.target, said.key, is_corrected=click.name == "correction")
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
        if value:
            _require_fitting_ticket(place, value)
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


def _require_fitting_ticket(place: Place, ticket: str) -> None:
    """Check a ticket against the rules that hold for this runbook, whatever its parameters. Raises Refused."""
    try:
        contract = build_plan(read_notebook(place.path))[0].contract
    except BadInput:
        return  # Run All says what is wrong with the file.
    with chains.reading(place.home) as reader:
        chain = chains.of_notebook(place, reader)
        carries_one = chain and outcome.unresolved(chain.head) and chain.head.brief.emergency
    emergency = bool(settings.said(place).emergency or place.variables.get("NBGATE_EMERGENCY") or carries_one)
    for rule in place.home.policy.demands(Subject(contract.id, contract.risk, {}, emergency)):
        if not rule.takes_ticket(ticket):
            message = f"The policy demands a ticket that matches {rule.ticket}. Nothing was set."
            ways_on = ["give one that does"]
            if place.home.policy.content.settings.emergency and not emergency:
                ways_on.append("if this is an emergency, set that first")
            raise Refused(message, *ways_on, code=Reason.AGAINST_POLICY)


class Rename(msgspec.Struct):
    """The path that a notebook had, as Jupyter names it."""

    old: str = ""


def tell(place: Place, rename: Rename) -> None:
    """Tell a notebook's kernel what is set, as soon as there is a kernel or a new name."""
    if rename.old:
        settings.follow_rename(place, place.root / rename.old)
    settings.tell_kernel(place)
