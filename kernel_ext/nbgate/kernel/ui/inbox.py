"""`%nbgate inbox`: the open requests, for an approver in their own Jupyter."""

from nbgate.core.model.events import Verdict
from nbgate.core.values.text import count
from nbgate.kernel.screen import Screen
from nbgate.kernel.ui import approval
from nbgate.runs import requests
from nbgate.runs.home import Home
from nbgate.views.outputs import card_output
from nbgate.views.parts import title
from nbgate.views.request import request_card, scope
from nbgate_widgets.card import Card, Tone
from nbgate_widgets.live import Action, Panel


class Inbox:
    """The widget that lists the open requests, and lets an approver decide them."""

    def __init__(self, home: Home, key: str) -> None:
        self._home, self._key, self._panel = home, key, Panel()

    def open(self, screen: Screen) -> None:
        output = card_output(self._list())
        output["data"] |= self._panel.view
        screen.show(output)

    def _list(self, _: str = "") -> Card:
        grants = requests.pending(self._home)
        card = Card("INBOX", f"{count(len(grants), 'request')} open", Tone.ASK if grants else Tone.PLAIN)
        actions = [self._opener(grant.id, f"{title(grant.request.brief)}: {scope(grant.request)}") for grant in grants]
        self._panel.show(card, [*actions, Action("Refresh", self._list)])
        return card

    def _opener(self, request: str, label: str) -> Action:
        return Action(f"{request[:10]} {label}", lambda _: self._review(request))

    def _review(self, request: str) -> None:
        home = self._home
        grant = requests.find(home, request)

        def decide(verdict: Verdict, reason: str) -> None:
            decided = approval.decide(home, grant, verdict, reason, self._key)
            self._list()
            self._panel.say(Card("RECORDED", decided.explain(home.ledger.now()), Tone.GOOD))

        actions = [*approval.buttons(grant, decide, by_requester=False), Action("Back", self._list)]
        self._panel.show(request_card(grant, home.ledger.now()), actions, ask_reason=True)
