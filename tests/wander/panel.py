"""The operator who has the run panel too, and who at the end trusts its first button rather than the cards' text."""

from collections import Counter

from nbgate.audit.verify import Authenticity
from nbgate.core.model.records import Route
from nbgate.runs import leases
from wander import actions, advice
from wander.checks import Checks
from wander.sequence import Operator
from wander.sitting import Failure, Sitting

_MOST_MOVES = 40
_MOST_REPEATS = 3
_AT_AN_END = ("Done", "Closed", "Rolled back")


class PanelSitting(Sitting):
    def __init__(self, world, driver):
        super().__init__(world, driver)
        self.was_busy = False  # Before the last action.
        self.outdated = None  # The run whose seal cannot cover what the operator has done to the page since.

    def do(self, action):
        name, run = action[0], self.run_state()
        self.was_busy = self.driver.is_busy()
        leaves_it = name in ("edit", "add") or action[-1] == "%nbgate new"
        if run and (leaves_it or (name in ("type", "run", "run_all") and self.is_done())):
            self.outdated = run.id
        super().do(action)
        self.driver.catch_up()
        if name == "press":
            self.news = self.driver.cells()

    def click(self, label, times=1):
        if any(one.startswith(label) for one in self.driver.buttons()):
            asked = self.asked()
            if label == "Approve":
                self._note_approval(asked)
            self.driver.click(label, times)
            if asked and label in ("Approve", "Reject"):
                self._until(lambda: asked.id not in [one.id for one in self.world.pending()])

    def press(self, label):
        """Click a button of the panel's."""
        if label in self.driver.offers():
            if label == "Approve" and not self.run_state().undoes:
                self._note_approval(self.asked())
            self.driver.press(label)

    def is_done(self):
        run = self.run_state()
        return run and run.route is Route.DONE and not run.undoes and not self.driver.is_busy()

    def _is_at_rest(self):
        run = self.run_state()
        if run and run.undoes and not run.stop and leases.alive(self.world.home.ledger, run.id):
            return self.asked()
        return super()._is_at_rest() and "Starting the rollback" not in self.driver.panel_text()


class PanelChecks(Checks):
    def all(self):
        super().all()
        self.no_dialog_is_in_the_way()
        self.a_way_on_is_on_screen()
        self.a_new_card_comes_into_view()

    def no_dialog_is_in_the_way(self):
        if text := self._sitting.driver.dialog():
            raise Failure(f"Jupyter asks: {text}")

    def a_way_on_is_on_screen(self):
        """Only a step that is at work, and a change that has come to its end, need none."""
        sitting, driver = self._sitting, self._sitting.driver

        def shows_one():
            if sitting.held() or driver.shows_the_first_offer() or driver.shows_a_waiting_card():
                return True
            if _asks_for_a_mend(driver):
                return True
            return driver.panel.node.get_by_role("status").inner_text() in _AT_AN_END and "Run again" in driver.offers()

        driver.until(shows_one, f"No way on is on screen. The panel says: {driver.panel_text()[:400]}")

    def a_new_card_comes_into_view(self):
        """That holds for a wait which the last action has set off, and for one that a reloaded page finds."""
        sitting, driver = self._sitting, self._sitting.driver
        is_new = not sitting.was_busy or sitting.done[-1] == ["reload"]
        if is_new and driver.is_busy() and not sitting.held():
            driver.until(driver.shows_a_waiting_card, "The card that waits does not come into view.")

    def at_the_end(self):
        world = self._sitting.world
        result = world.verify(world.runbook)
        if result.verdict is not Authenticity.AUTHENTIC:
            raise Failure(f"The saved file reads as {result.verdict}: {'; '.join(map(str, result.differences))}")
        if result.run.id != world.state().id or result.run.route is not Route.DONE:
            raise Failure(f"The saved file holds {result.run.id}, which is not the run that is DONE.")


def _asks_for_a_mend(driver):
    """Tell whether the way on is in words, since no button works until the saved file is mended."""
    return "undo the edit, and save" in driver.panel_text() and not driver.first_offer()


def choose(rng, sitting):
    """Return the next action: one of the panel's buttons, or what an operator with no panel would do."""
    offers, cells = sitting.driver.offers(), sitting.driver.cells()
    usual = actions.choose(rng, sitting)
    while usual[0] == "run" and not cells[usual[1]].source:  # Shift+Enter in the last cell adds an empty one.
        usual = actions.choose(rng, sitting)
    choices = [(30, usual)]
    choices += [
        (weight, ["press", label])
        for weight, label in ((10, "Approve"), (1, "Reject"), (2, "Pause"), (10, "Resume"))
        if label in offers
    ]
    weights, chosen = zip(*choices, strict=True)
    return rng.choices(chosen, weights)[0]


def follow(sitting):
    """Yield actions until a run is DONE and saved. Raises Failure if the panel leads nowhere."""
    tried = Counter()
    for _ in range(_MOST_MOVES):
        if sitting.is_done() and sitting.run_state().id != sitting.outdated:
            yield ["save"]
            return
        moves = _moves(sitting)
        tried[attempt := (len(sitting.world.effects), len(sitting.edited), str(moves))] += 1
        if tried[attempt] > _MOST_REPEATS:
            break
        yield from moves
    raise Failure(f"The panel's first button leads to no end. It says: {sitting.driver.panel_text()[:600]}")


def _moves(sitting):
    driver, cells = sitting.driver, sitting.driver.cells()
    if sitting.held():
        return [["wait"]]
    said = " ".join([driver.panel_text(), *(" ".join(cell.text.split()) for cell in sitting.news)])
    wants_a_mend = _asks_for_a_mend(driver)
    blamed = [] if driver.is_busy() and not wants_a_mend else advice.blamed(sitting, cells, said)
    mends = [["edit", place, source] for place, source in blamed if source != cells[place].source]
    return [*mends, ["save"] if wants_a_mend else ["press", driver.first_offer() or "Run again"]]


WITH_THE_PANEL = Operator(PanelSitting, PanelChecks, choose, follow, "python -m wander --browser")
