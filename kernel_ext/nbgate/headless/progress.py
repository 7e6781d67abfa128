"""What is printed while a run goes: a line for each turn, drawn from its journal, with its cells' output between."""

import contextlib
import time
from collections import Counter, deque
from collections.abc import Callable
from pathlib import Path

from nbgate.core.errors import NbgateError
from nbgate.core.model.records import StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run, StepState
from nbgate.core.runbook.items import group_of, label_of
from nbgate.core.times import show_duration
from nbgate.core.values.text import count
from nbgate.core.wording import NextCommand
from nbgate.execution import feed
from nbgate.headless.terminal import Terminal
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.views import parts
from nbgate.views.summary import summary_card
from nbgate_widgets.card import Card, Tone

_BAR_WIDTH = 20


class ProgressPrinter:
    """Call it with a run's state, and it prints what is new. With `waits`, that includes whom the run waits for.

    The journal and the feed are read at different moments. So each piece of output says after how many turns it came,
    and the feed is always read after the journal.
    """

    def __init__(self, terminal: Terminal, word: Callable[[NextCommand], str], *, waits: bool) -> None:
        self._terminal, self._word, self._waits = terminal, word, waits
        self._rollback_problem = ""  # Why an automatic rollback is not done.
        self._lines: _StepLines | None = None
        self._said: set[str] = set()
        self._feed: tuple[feed.FeedReader, Home] | None = None
        self._unshown: deque[feed.Record] = deque()
        self._rollback: RunJournal | None = None  # That of an automatic rollback, from its start.
        self._rollback_lines: _StepLines | None = None

    def read_from(self, path: Path, home: Home) -> None:
        """Make the feed at this path, and show what comes through it."""
        self._feed = feed.FeedReader(path), home

    def __call__(self, run: Run) -> None:
        self._lines = self._lines or _StepLines(self._terminal, run)
        self._lines.run = run
        self.tick()
        if self._waits and not run.stop:
            self._say_what_is_awaited(run)

    def warn(self, text: str) -> None:
        """Print a line that is not drawn from the journal."""
        self._terminal.say("", text, Tone.WARN)

    def tick(self) -> None:
        """Print the output that has come, and redraw the last line. Call it often."""
        if self._lines is None:
            return
        self._follow_the_rollback()
        if self._feed:
            self._unshown += self._feed[0].read()
        while self._unshown and self._show(self._unshown[0], self._lines):
            self._unshown.popleft()
        lines = self._rollback_lines or self._lines
        if not self._unshown or isinstance(self._unshown[0], feed.Source):
            lines.catch_up()
        self._terminal.refresh(lines.status())

    def close(self) -> None:
        """Print what is left, and wait until it is written."""
        self.tick()
        while self._lines and self._unshown:  # The ledger was lost, so the journal will not catch up.
            record = self._unshown.popleft()
            if not self._show(record, self._lines) and isinstance(record, feed.Source):
                self._terminal.begin(record.label)
        if self._feed:
            self._feed[0].close()
            self._feed = None
        self._terminal.settle()

    def summary(self, run: Run) -> Card:
        """Draw the run's closing summary, which repeats no output that has just been printed."""
        is_on_screen = run.failure is not None and self._terminal.has_just_shown(run.failure.output)
        return summary_card(run, rollback_problem=self._rollback_problem, with_output=not is_on_screen)

    def _show(self, record: feed.Record, own: "_StepLines") -> bool:
        """Show a record of the feed. Returns False if it is ahead of what has been read of the journal."""
        match record:
            case feed.Source():
                lines = own if record.run == own.run.id else self._rollback_lines
                if lines is None or feed.turns_taken(lines.run) < record.turn:
                    return False
                lines.catch_up(record.turn)
                self._terminal.begin(record.label)
            case feed.Printed():
                self._terminal.output(record.text)
            case feed.Draft():
                self._terminal.draft(record.text)
            case feed.LeftOut():
                self._terminal.left_out(record.characters)
            case feed.RollingBack():
                if not (own.run.stop and self._feed):
                    return False
                own.catch_up()
                self._rollback = RunJournal(self._feed[1], record.run)
                self._follow_the_rollback()
                self._unshown += self._feed[0].read()
            case feed.RollbackEnded():
                self._follow_the_rollback()
                self._rollback_problem = record.problem
        return True

    def _follow_the_rollback(self) -> None:
        with contextlib.suppress(NbgateError):  # The rollback meets the same error, and reports it.
            if self._rollback and self._rollback.exists:
                self._rollback_lines = self._rollback_lines or _StepLines(self._terminal, self._rollback.state)
                self._rollback_lines.run = self._rollback.state

    def _say_what_is_awaited(self, run: Run) -> None:
        awaited = {
            one.id: (f"{one.text}\n", NextCommand("attest", (run.id, one.id)))
            for one in outcome.holding_obligations(run)
        }
        if (grant := run.grant) and not (grant.approval or grant.denial or grant.ending):
            awaited[grant.id] = ("", NextCommand("approve", (grant.id,)))
        for subject, (about, command) in awaited.items():
            if subject not in self._said:
                self._said.add(subject)
                self._terminal.say(f"{about}Waiting for: ", self._word(command), Tone.ASK)


class _StepLines:
    """One run's lines. Where the terminal can redraw, items that go as planned share a bar and one closing line."""

    def __init__(self, terminal: Terminal, run: Run) -> None:
        self.run, self._terminal = run, terminal
        self._turns = self._drifts = 0
        self._work, self._work_began = ("", ""), 0.0  # A step and what is being done with it; since when.
        self._items: list[StepState] = []  # Those that have gone well, and have no line yet.
        self._sizes: Counter[str] = Counter()  # How many items this run has of each step.
        terminal.say(f"Run {run.id}: {parts.title(run.brief)}")

    def catch_up(self, turns: int | None = None) -> None:
        """Print the lines of the first `turns` turns, or all that the journal has."""
        run = self.run
        while self._turns < (feed.turns_taken(run) if turns is None else turns):
            position, is_end = divmod(self._turns, 2)
            self._turns += 1
            if is_end:
                self._say_the_end(run.started[position])
            else:
                self._say_the_start(run.started[position])
        if turns is None:
            self._say_drifts()
            if run.stop or not run.held:
                self._say_the_items()

    def status(self) -> str:
        """Return the line that shows the work in hand, or ""."""
        run = self.run
        if run.stop or not run.started or not (self._turns % 2 or self._items):
            return ""
        step = run.started[(self._turns - 1) // 2]
        doing = "verifying" if step.status is StepStatus.RAN and not run.undoes else "running"
        if (step.id, doing) != self._work:
            self._work, self._work_began = (step.id, doing), time.monotonic()
        seconds = int(time.monotonic() - self._work_began)
        so_far = f"{doing}, {show_duration(seconds)}" if seconds and self._turns % 2 else ""
        if not label_of(step.id):
            return f"{self._head(step)}{so_far}" if so_far else ""
        group = group_of(step.id)
        if group not in self._sizes:
            self._sizes = Counter(map(group_of, run.steps))
        total = self._sizes[group] if run.undoes else len(run.expansions[group].labels)
        done = total - self._sizes[group] + sum(group_of(one.id) == group for one in run.started[: self._turns // 2])
        bar = f"{'#' * (_BAR_WIDTH * done // total):-<{_BAR_WIDTH}}"
        return f"{group} [{bar}] {done} of {total}  {label_of(step.id)}{f': {so_far}' if so_far else ''}"

    def _numbered(self, step: StepState) -> tuple[int, int]:
        """Return a step's number, and how many the runbook has."""
        request = self.run.grants[step.request].request
        return request.proposal_for(step.id).number, request.total_steps

    def _head(self, step: StepState) -> str:
        number, total = self._numbered(step)
        return f"[{number}/{total}] {step.id}: "

    def _shares_a_bar(self, step: StepState) -> bool:
        return self._terminal.redraws and bool(label_of(step.id)) and not step.adopted

    def _say_the_start(self, step: StepState) -> None:
        self._say_drifts(before=step)
        if step.adopted and not self.run.undoes:
            self._terminal.say(self._head(step), "already in effect", Tone.WARN)
        elif not self._shares_a_bar(step):
            self._terminal.say(self._head(step), "rolling back" if self.run.undoes else "started", Tone.ASK)

    def _say_the_end(self, step: StepState) -> None:
        polls = [parts.polling(one) for one in step.verified.values() if one.attempts > 1]
        in_doubt = parts.is_unproved(self.run, step)
        if self._shares_a_bar(step) and step.status is StepStatus.VERIFIED and not (polls or in_doubt):
            self._items.append(step)
            if self._ends_its_step(step):
                self._say_the_items()
            return
        self._say_the_items()
        status = outcome.step_status(self.run, step)
        took = [show_duration(step.ms / 1000)] if step.ms else []  # Else it did not run, or nobody saw it end.
        details = "; ".join([*took, *(f"its verification {poll}" for poll in polls)])
        words, tone = str(status), parts.STEP_TONES.get(status, Tone.PLAIN)
        if in_doubt:
            words, tone = f"{status}, but not proved", Tone.WARN
        self._terminal.say(self._head(step), f"{words} ({details})" if details else words, tone)

    def _ends_its_step(self, item: StepState) -> bool:
        group = group_of(item.id)
        return item.id == next(name for name in reversed(self.run.steps) if group_of(name) == group)

    def _say_the_items(self) -> None:
        items, self._items = self._items, []
        if not items:
            return
        (first, _), (last, total) = self._numbered(items[0]), self._numbered(items[-1])
        status, took = outcome.step_status(self.run, items[0]), show_duration(sum(one.ms for one in items) / 1000)
        if len(items) == 1:
            self._terminal.say(self._head(items[0]), f"{status} ({took})", Tone.GOOD)
        else:
            head = f"[{first}-{last}/{total}] {group_of(items[0].id)}: "
            self._terminal.say(head, f"{count(len(items), 'item')} {status} ({took})", Tone.GOOD)

    def _say_drifts(self, before: StepState | None = None) -> None:
        """Print the drifts, or those that voided an earlier grant than that of the step which is to start."""
        for drift in self.run.drifts[self._drifts :]:
            requests = list(self.run.grants)
            if before and drift.request in requests[requests.index(before.request) :]:
                return
            self._drifts += 1
            self._say_the_items()
            self._terminal.say("", "Drift since the approval:", Tone.WARN)
            for line in drift.diff:
                self._terminal.say(f"  {line}")
