"""What must hold after every action. The page is judged as it would be saved, since Jupyter saves when it likes."""

import copy
from collections import Counter

from nbgate.audit import trust
from nbgate.audit.verify import Authenticity, verify
from nbgate.core.runbook.notebook import parse_notebook
from wander import runbook
from wander.sitting import Failure

_NEVER_SHOWN = ("No such comm", "A fault in nbgate")
_UNSEEN_BY_THE_KERNEL = {"reload", "restart", "edit", "add"}


class Checks:
    def __init__(self, sitting, rng):
        self._sitting, self._rng = sitting, rng
        self._effects, self._changes = 0, Counter()
        self.verdicts = Counter()

    def all(self):
        self.no_step_runs_ungranted()
        self.no_step_runs_twice()
        self.no_fault_shows()
        self.no_page_reads_as_altered()

    def at_the_end(self):
        self.a_calm_page_is_authentic()

    def no_step_runs_ungranted(self):
        started = Counter(line[6:] for line in self._sitting.world.effects if line.startswith("start "))
        for name in started - self._sitting.granted:
            raise Failure(f"{name} has started {started[name]} times, and was approved {self._sitting.granted[name]}.")

    def no_step_runs_twice(self):
        """A change, with all its resumes, makes each step's change once. Only a new change makes it again."""
        world = self._sitting.world
        lines = world.effects[self._effects :]
        self._effects += len(lines)
        for name in (line[7:] for line in lines if line.startswith("change ")):
            states = map(world.state, world.home.ledger.recent_runs(100))
            root = next((run.root for run in states if any(step.id == name for step in run.started)), "no run")
            self._changes[root, name] += 1
            if self._changes[root, name] > 1:
                raise Failure(f"Step {name} has made its change twice for {root}.")

    def no_fault_shows(self):
        for cell in self._sitting.driver.cells():
            for words in (words for words in _NEVER_SHOWN if words in cell.text):
                raise Failure(f"Cell {cell.id} says: {words}.")

    def no_page_reads_as_altered(self):
        """A person who changes the text of a sealed cell does alter the record. Nothing else here may count as that."""
        sitting, document = self._sitting, self._sitting.driver.document()
        result = self._verify(document)
        self.verdicts[str(result.verdict)] += 1
        # Where another cell has the text that was typed over, that one seems to have moved.
        cells = enumerate(sitting.driver.cells(), 1)
        edited = {number for number, cell in cells if cell.id in sitting.edited or cell.source in sitting.typed_over}
        findings = [one for one in result.differences if one.cell not in edited]
        if result.verdict is Authenticity.ALTERED and any(not one.kind.startswith("unsealed") for one in findings):
            raise Failure(f"The page reads as ALTERED: {'; '.join(map(str, findings))}")
        if result.verdict is Authenticity.AUTHENTIC:
            self._no_forgery_passes(document)

    def a_calm_page_is_authentic(self):
        """At the end, the seal must cover the whole page if a run was open for all that happened to it."""
        done = self._sitting.done
        if not any(action[0] in _UNSEEN_BY_THE_KERNEL or action[-1] == "%nbgate new" for action in done):
            result = self._verify(self._sitting.driver.document())
            if result.verdict is not Authenticity.AUTHENTIC:
                raise Failure(f"The page reads as {result.verdict}: {'; '.join(map(str, result.differences))}")

    def _no_forgery_passes(self, document):
        forged = copy.deepcopy(document)
        cell = self._rng.choice([one for one in forged["cells"] if one["cell_type"] == "code"])
        cell["execution_count"] = self._rng.choice([cell["execution_count"], None, 99])
        is_planned = cell["source"].startswith(tuple(f"%%{role}" for role in ("step", "verify", "snapshot", "runbook")))
        if is_planned and cell["outputs"] and self._rng.random() < 0.5:
            del cell["outputs"][self._rng.randrange(len(cell["outputs"])) :]
        else:
            cell["outputs"].insert(0, {"output_type": "stream", "name": "stdout", "text": runbook.MENDED})
        if self._verify(forged).verdict is Authenticity.AUTHENTIC:
            raise Failure(f"The page reads as AUTHENTIC although the outputs of cell {cell['id']} were changed.")

    def _verify(self, document):
        return verify(parse_notebook(document), trust.own_signer(self._sitting.world.home))
