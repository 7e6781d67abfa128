"""Acts on the ledger as a whole: pinning and changing the policy, freezing and unfreezing."""

import json
import socket
from pathlib import Path

from nbgate.core.canonical import digest
from nbgate.core.errors import Reason, Refused
from nbgate.core.identity import statements
from nbgate.core.model import events as ev
from nbgate.core.model.records import Asker, Brief, Listing, Notice, Proposal, Request, Requirement, RunKind
from nbgate.core.policy import windows
from nbgate.core.policy.rules import POLICY_ID, Policy
from nbgate.core.run import next_commands
from nbgate.core.run.control import Control
from nbgate.core.run.grants import OPEN_FOR, Grant, RequestStatus
from nbgate.core.run.machine import Run
from nbgate.core.values.diff import text_diff
from nbgate.core.wording import NextCommand, WayOn
from nbgate.preflight import policy_from
from nbgate.runs import identity, notifications, postponed, requests
from nbgate.runs.home import Home, user
from nbgate.runs.journals import ControlJournal, RequestJournal
from nbgate.views.request import request_card
from nbgate_widgets.card import Card


def current(home: Home) -> Control:
    """Return the state of the ledger's own journal."""
    journal = ControlJournal(home, home.ledger.id)
    return journal.state if journal.exists else Control()


def frozen(home: Home) -> ev.Frozen | None:
    """Return the freeze that is in force. Whoever shows it watches the journal `home.ledger.id` for news."""
    return current(home).frozen


def card(home: Home, grant: Grant, *, folded: bool = False) -> Card:
    """Draw a request as it stands now, with any freeze."""
    return request_card(grant, home.ledger.now(), folded=folded, frozen=frozen(home))


def ways_on(home: Home, run: Run) -> list[WayOn]:
    """Return the ways on from a run as the ledger stands now, which may be after the freeze that stopped it."""
    found = next_commands.for_run(run)
    thawed = next_commands.once_thawed(found)
    return found if thawed == found or frozen(home) else thawed


def pinned_text(home: Home) -> str:
    """Return the policy that the ledger has pinned, as JSON, or ""."""
    pinned = current(home).pinned
    return pinned.policy if pinned else ""


def require_pinned(home: Home, text: str, key: str = "") -> None:
    """Check that this is the ledger's policy. Raises Refused.

    The first team policy that a ledger meets is pinned. From then on no other will do, nor none.
    """
    with home.ledger.transaction():
        pinned = pinned_text(home)
        if not pinned and policy_from(text).governs:
            ControlJournal(home, home.ledger.id).record(ev.Pinned(text, _pinner(home, text, key)))
        elif pinned and pinned != text:
            found = "another one" if text else "none"
            raise Refused(
                f"This ledger is pinned to policy {digest(pinned)[:12]}, and {found} is in force here. Nothing ran.",
                NextCommand("policy", ("change",)),
                code=Reason.POLICY_NOT_PINNED,
            )


def _pinner(home: Home, policy: str, key: str) -> str:
    return identity.unsigned_name(policy_from(policy).content.signers, key, home.ledger.now())


def require_thawed(home: Home) -> None:
    """Check that nobody has frozen the ledger. Raises Refused."""
    if found := frozen(home):
        raise Refused(f"{found.by} has frozen all changes: {found.reason}", NextCommand("unfreeze"), code=Reason.FROZEN)


def require_open_hours(home: Home, run: Run) -> None:
    """Check that a change could start now, so that a run which cannot asks nobody to hurry. Raises Refused."""
    require_thawed(home)
    closed = windows.objection(run.opened.requirement, home.ledger.now())
    if closed and not run.opened.conditional:
        ways = [next_commands.plan_instead(run)]
        if policy_from(run.opened.policy).content.settings.emergency and not run.brief.emergency:
            ways.append(next_commands.in_an_emergency(run))
        raise Refused(closed, *ways, code=Reason.OUTSIDE_WINDOW)


def freeze(home: Home, reason: str, key: str = "") -> None:
    """Stop all new steps. Anyone may, since it only takes authority away."""
    signers = policy_from(pinned_text(home)).content.signers or home.policy.content.signers
    by = identity.unsigned_name(signers, key, home.ledger.now())
    with postponed.if_locked(home, home.ledger.id, ev.Frozen(by, reason)):
        record_freeze(home, ev.Frozen(by, reason))


def record_freeze(home: Home, event: ev.Frozen) -> None:
    """Put a freeze in the ledger's journal, and tell the team. Raises Refused."""
    with home.ledger.transaction():
        ControlJournal(home, home.ledger.id).record(event)
        home.ledger.on_commit(home.ledger.checkpoint)
        notifications.send(home, "All changes are frozen", f"{event.by}: {event.reason}")


def unfreeze(home: Home, reason: str, key: str) -> None:
    """Lift the freeze, with a signature if the pinned policy has approvers."""
    state, content = current(home), policy_from(pinned_text(home)).content
    by, signature = user(), ""
    if state.frozen and content.signers:
        message = statements.unfreezing(home.ledger.id, state.frozen_seq, reason)
        by, signature = identity.sign_as(content.signers, key, message, home.ledger.now())
    with home.ledger.transaction():
        ControlJournal(home, home.ledger.id).record(ev.Unfrozen(by, reason, signature))
        notifications.send(home, "The freeze is lifted", f"{by}: {reason}")


def asker(home: Home, requirement: Requirement, brief: Brief, key: str) -> Asker | None:
    """Return the requester's signature, where the policy wants one and there is a key."""
    if not (requirement.signed and identity.chosen_key(key)):
        return None
    now = home.ledger.now()
    name, signature = identity.sign_as(requirement.signers, key, statements.asking(home.ledger.id, brief, now), now)
    return Asker(name, now, signature)


def change(home: Home, policy: Policy, key: str, on_behalf_of: str) -> Grant | None:
    """Pin this policy if the pinned one has approved that. Otherwise return the request, which is still open."""
    ledger, old, new = home.ledger, pinned_text(home), policy.content.text if policy.governs else ""
    if not old or old == new:
        require_pinned(home, new, key)
        return None
    requirement, request_key = policy_from(old).requirement_to_change(), digest(f"policy {old} {new}")
    with ledger.transaction():
        if latest := ledger.latest_request(request_key):
            journal = RequestJournal(home, latest)
            grant = journal.state
            genuine = grant.request.requirement == requirement and grant.request.brief.fingerprint == digest(new)
            genuine &= not grant.request.conditional  # Only a run can vouch for a conditional grant.
            if genuine and grant.status(ledger.now()) is RequestStatus.OPEN:
                return grant
            if genuine and grant.status(ledger.now()) is RequestStatus.APPROVED and pinned_text(home) == old:
                grant.require_live(ledger.now())
                journal.record(ev.Claimed(latest, POLICY_ID), ev.Ended(latest, ev.Ending.SPENT))
                ControlJournal(home, ledger.id).record(ev.Pinned(new, _pinner(home, old, key), latest))
                return None
    outcome = "The ledger is governed by the new policy." if new else "The ledger is governed by no policy."
    brief = Brief(
        RunKind.POLICY, POLICY_ID, "Change the policy", outcome, "critical", digest(new), on_behalf_of=on_behalf_of
    )
    signed, now = asker(home, requirement, brief, key), ledger.now()
    before, after = (json.dumps(json.loads(text or "{}"), indent=1) for text in (old, new))
    request = Request(
        id=requests.new_id(),
        key=request_key,
        ledger=ledger.id,
        run="",
        brief=brief,
        requester=signed.name if signed else user(),
        host=socket.gethostname(),
        folder=str(Path.cwd()),
        filed=now,
        expires=now + OPEN_FOR,
        idle_ms=int(OPEN_FOR.total_seconds() * 1000),
        steps=(Proposal("pin", 1, Listing(0, after)),),
        total_steps=1,
        notices=(Notice("What changes", "", tuple(text_diff(before, after))),),
        requirement=requirement,
        asker=signed,
    )
    return requests.open_request(home, request)
