"""Which planned cell a request is, and whether it may run now.

papermill and nbclient send only the source, so cells are known by source and position. JupyterLab
also sends the cell's id, which tells an edited set-up cell from a new one.
"""

from nbgate.core.errors import BadInput, Reason, Refused
from nbgate.core.model.records import Role, StepStatus
from nbgate.core.run import mismatch, outcome
from nbgate.core.runbook.headers import MAGICS, magic_of, split_header
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.values.diff import text_diff
from nbgate.engine import cells
from nbgate.engine.finish import Recorder
from nbgate.engine.session import Session
from nbgate_widgets.card import Card, Tone

_LOOKS = (Role.SETUP, Role.OBSERVE)
_ABOVE = (Role.PROSE, Role.LOAD, Role.PARAMETERS, Role.RUNBOOK)


class CellOrder:
    """Knows where a run stands among its cells, and refuses a cell that is edited or out of turn."""

    def __init__(self, session: Session, recorder: Recorder) -> None:
        self.session, self.recorder = session, recorder
        program = session.program
        self._cells = [cell for cell in program.cells if cell.role not in _ABOVE]
        self._place = {cell.number: place for place, cell in enumerate(self._cells)}
        self._turn = {cell.number: turn for turn, cell in enumerate(program.required)}
        self._by_id = {cell.cell.id: cell for cell in self._cells if cell.cell.id}
        self._by_source: dict[str, list[PlanCell]] = {}
        for cell in self._cells:
            self._by_source.setdefault(cell.cell.source, []).append(cell)
        self._seen_as: dict[str, PlanCell] = {}  # By the frontend's id, which the file may lack.
        self.last = session.plan.contract_cell.number  # The planned cell that ran last.
        self.flowing = True  # Whether the cells since the contract have come one after another, without error.
        self.from_the_top = False  # Whether the contract ran again, as it does in a second Run All.

    def break_flow(self) -> None:
        """Note that the next cell does not come from an unbroken Run All."""
        self.flowing = False

    def restart(self) -> None:
        """Note that the contract has run again, as in a second Run All."""
        self.last = self.session.plan.contract_cell.number
        self.flowing = self.from_the_top = True

    @property
    def expected(self) -> PlanCell | None:
        """The cell whose turn it is."""
        required, cursor = self.session.program.required, self.session.run.cursor
        return required[cursor] if cursor < len(required) else None

    def _follows(self, cell: PlanCell) -> bool:
        """Tell whether Run All would come to this cell next."""
        between = self._cells[self._place.get(self.last, -1) + 1 : self._place[cell.number]]
        ahead = self._place[cell.number] > self._place.get(self.last, -1)
        return self.flowing and ahead and not any(one.number in self._turn for one in between)

    def identify(self, source: str, cell_id: str | None) -> PlanCell | None:
        """Return the planned cell that this is, or is an edit of. None for a cell outside the plan."""
        alike = self._by_source.get(source, [])
        named = self._by_id.get(cell_id or "") or self._seen_as.get(cell_id or "")
        if cell_id and len(alike) == 1 and not named:
            self._seen_as[cell_id] = alike[0]
        if named and (named in alike or not alike):
            return named
        if alike:
            following = next((cell for cell in alike if self._follows(cell)), None)
            if following or self.expected in alike:
                return following or self.expected
            if cell_id and self._by_id and alike[0].role in _LOOKS:
                self._seen_as.pop(cell_id, None)
                return None
            done = [cell for cell in alike if self._turn.get(cell.number, 0) < self.session.run.cursor]
            return done[-1] if done else alike[0]
        return self._same_header(source)

    def identify_cancelled(self, source: str, cell_id: str | None, after: int) -> PlanCell | None:
        """Do the same for a cell that was queued behind cell `after`. Of cells that are alike, it is the next."""
        found = self.identify(source, cell_id)
        if found is None or cell_id in self._by_id:
            return found
        is_a_copy = cell_id and self._by_id and found.role in _LOOKS  # Of a cell that the queue has passed.
        ahead = (cell for cell in self._by_source.get(source, []) if cell.number > after)
        return next(ahead, None if is_a_copy else found)

    def _same_header(self, source: str) -> PlanCell | None:
        role = magic_of(source)
        if role not in MAGICS or role == Role.OBSERVE:
            return None
        try:
            name = split_header(source)[0].name
        except BadInput:
            return None
        same = [cell for cell in self._cells if cell.role == role and cell.name == name]
        return self.expected if self.expected in same else next(iter(same), None)

    async def run(self, cell: PlanCell, source: str) -> bool:
        """Run a planned cell, or pass over it where that is due. Returns whether it really ran. Raises Refused."""
        session, run, follows = self.session, self.session.run, self._follows(cell)
        turn = self._turn.get(cell.number)
        self.from_the_top &= follows
        if source == cell.cell.source and cell.number in session.program.skipped:
            self.recorder.show_kept(cell.number)
            if cell.role is Role.STEP:
                session.display.show(Card("FINISHED", f"Step {cell.name} is done, and does not run again.", Tone.PLAIN))
            self.last, self.flowing = cell.number, True
            return False
        if source == cell.cell.source and turn is None and follows:
            self.last = cell.number
            return False
        fresh = turn == run.cursor and not run.closed and source == cell.cell.source
        passed = turn is not None and turn < run.cursor
        repeat = passed and not (run.closed or self.from_the_top) and cell.role not in (Role.STEP, Role.ROLLBACK)
        if fresh:
            self.from_the_top = False
            await cells.run_next(session, cell)
        elif repeat and source == cell.cell.source:
            await cells.run_again(session, cell)
        else:
            self.recorder.show_kept(cell.number)
            if not (passed and self.from_the_top and source == cell.cell.source):
                raise self._refusal(cell, source, turn)
        self.last, self.flowing = cell.number, True
        return fresh

    def _refusal(self, cell: PlanCell, source: str, turn: int | None) -> Refused:
        run, expected = self.session.run, self.expected
        anew = (
            "%nbgate resume, with --amend after a correction; or %nbgate rollback"
            if outcome.unresolved(run)
            else "Run All, to start a new run"
        )
        if turn is None and cell.role is not Role.ROLLBACK and source == cell.cell.source:
            return Refused(
                f"{cell.label.capitalize()} runs only when its check fails. Nothing ran.", code=Reason.OUT_OF_ORDER
            )
        if turn is None and cell.role is Role.ROLLBACK and (source == cell.cell.source or run.closed):
            return Refused(
                "A rollback cell does not run by hand: it needs its own approval and proof. Nothing ran.",
                *(["%nbgate rollback"] if run.started else []),
                code=Reason.OUT_OF_ORDER,
            )
        if run.closed:
            return Refused(
                f"Run {run.id} is closed ({run.route}), so {cell.label} did not run. To look around, use a new cell.",
                anew,
                code=Reason.RUN_CLOSED,
            )
        if source != cell.cell.source:
            way = "save the notebook, then Run All"
            if outcome.progress(run):
                way = "undo the edit; or save the notebook, then %nbgate resume --amend"
            difference = "\n".join([*text_diff(cell.cell.source, source), *self._in_words(cell, source)])
            return Refused(
                f"{cell.label.capitalize()} is not as it was saved, so it did not run:\n{difference}",
                way,
                code=Reason.RUNBOOK_CHANGED,
            )
        go_on = [f"run {expected.label}"] if expected else []
        if turn is not None and turn < run.cursor:
            status = run.steps[cell.name].status if cell.name in run.steps else StepStatus.VERIFIED
            return Refused(
                f"Step {cell.name} has run already ({status}), and a grant is spent once.",
                *go_on,
                code=Reason.OUT_OF_ORDER,
            )
        return Refused(
            f"Cells run in order, and it is not the turn of {cell.label}. Nothing ran.",
            *go_on,
            code=Reason.OUT_OF_ORDER,
        )

    def _in_words(self, cell: PlanCell, source: str) -> list[str]:
        """Say what an edit does to the cell's shell lines."""
        session = self.session
        try:
            old, new = (session.executor.analyse(body).shell for body in (cell.body, split_header(source)[1]))
        except (SyntaxError, BadInput):
            return []
        return mismatch.of_lines(old, new, session.executor.guard.rules)
