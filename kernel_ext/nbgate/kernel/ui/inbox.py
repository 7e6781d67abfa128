"""`%nbgate inbox`: the open requests, for an approver in their own Jupyter."""

from nbgate.core.model.events import Verdict
from nbgate.core.run import admission
from nbgate.core.run.grants import Grant
from nbgate.core.values.text import count
from nbgate.kernel import ledgers
from nbgate.kernel.seat import Seat
from nbgate.kernel.ui import approval
from nbgate.runs import control, identity, requests
from nbgate.runs.home import Home, user
from nbgate.views.outputs import card_output
from nbgate.views.parts import title
from nbgate.views.request import scope
from nbgate_widgets.card import Card, Code, Text, Tone, facts
from nbgate_widgets.live import Action, Panel


class Inbox:
    """The widget that lists the open requests, and lets an approver decide them. `key` is one named for it alone."""

    def __init__(self, seat: Seat, home: Home, key: str) -> None:
        self._seat, self._home, self._own_key, self._panel = seat, home, key, Panel(explain=seat.explain)

    @property
    def _key(self) -> str:
        return self._own_key or self._seat.key

    def open(self) -> None:
        output = card_output(self._list())
        output["data"] |= self._panel.view
        self._seat.screen.show(output)

    def _list(self, _: str = "") -> Card:
        grants = requests.pending(self._home) if self._home.has_ledger else []
        card = self._card(len(grants))
        actions = [self._opener(grant.id, f"{title(grant.request.brief)}: {scope(grant.request)}") for grant in grants]
        self._panel.show(card, [*actions, Action("Refresh", self._list)])
        return card

    def _card(self, waiting: int) -> Card:
        """Draw how many requests are open, and where. An empty list from the wrong ledger would mislead."""
        home = self._home
        may_be_elsewhere = home.other_ledgers_below() or not (waiting or home.policy_file)
        elsewhere = ("For another", Code("\n".join(ledgers.other_inboxes(home))) if may_be_elsewhere else None)
        if not home.has_ledger:
            return Card("NO LEDGER", home.absence, Tone.WARN, (facts(elsewhere),))
        frozen = control.frozen(home)
        rows = facts(
            ("Frozen", Text(f"By {frozen.by}: {frozen.reason}", Tone.BAD) if frozen else None),
            ("Ledger", f"{home.ledger.name}\n{home.origin}"),
            elsewhere,
        )
        return Card("INBOX", f"{count(waiting, 'request')} open", Tone.ASK if waiting else Tone.PLAIN, (rows,))

    def _opener(self, request: str, label: str) -> Action:
        return Action(f"{request[:10]} {label}", lambda _: self._review(request))

    def _review(self, request: str) -> None:
        home, panel = self._home, self._panel
        grant = requests.find(home, request)
        if not grant.stands(home.ledger.now()) or grant.approval:
            self._list()
            panel.say(Card("NO LONGER OPEN", grant.explain(home.ledger.now()), Tone.PLAIN))
            return

        def decide(verdict: Verdict, reason: str) -> None:
            decided = approval.decide(home, grant, verdict, reason, self._key)
            self._list()
            tone = Tone.GOOD if verdict is Verdict.APPROVED else Tone.BAD
            panel.say(Card(verdict.upper(), decided.explain(home.ledger.now()), tone))

        objection = self._why_not_approve(grant)
        actions = [*approval.buttons(decide, may_approve=not objection), Action("Back", self._list)]
        panel.show(control.card(home, grant), actions, ask_reason=True)
        if objection:
            panel.say(Card("NOT YOURS TO APPROVE", objection, Tone.PLAIN))

    def _why_not_approve(self, grant: Grant) -> str:
        """Say why this person's approval would not count, or return ""."""
        requirement, name = grant.request.requirement, user()
        if requirement.signed:
            if not (key := identity.chosen_key(self._key)):
                return "The policy counts only signatures. Run %nbgate inbox --key FILE, with your SSH key."
            if not (name := identity.signer_name(requirement.signers, key, self._home.ledger.now())):
                return f"The key {key} is not among this request's approvers, or is not valid now."
            name = name.split(",")[0]
        return admission.approval_objection(grant, name, self._home.ledger.now())
