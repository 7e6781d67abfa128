"""`%nbgate status|note|pause|rollback|resume|new|inbox`. They are allowed at any time."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from nbgate.core.errors import BadInput, Reason, Refused, did_you_mean
from nbgate.core.model import events as ev
from nbgate.core.run import outcome
from nbgate.core.runbook.program import the_one_step
from nbgate.engine.conductor import Conductor
from nbgate.engine.session import CellFailed, Session
from nbgate.kernel import drafts, locate
from nbgate.kernel.operator import NotebookOperator
from nbgate.runs import actions, lifecycle, linked, outputs, seals
from nbgate.runs.journals import RunJournal
from nbgate.runs.openings import Context
from nbgate.views.cells import passed_over_card
from nbgate.views.outputs import error_output
from nbgate.views.report import status_card
from nbgate_widgets.card import Card, Tone

_HARMLESS = ("status", "note", "inbox")
_ACTIONS = {"--amend": "store_true", "--redo": "append", "--step": "append"}
_CONTEXT = ("--ticket", "--emergency", "--key")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{self.prog}: {message}.", self.format_usage().removeprefix("usage: ").strip())


class Commands:
    """Carries out the `%nbgate` commands. Each has a method of its own name."""

    def __init__(self, conductor: Conductor, operator: NotebookOperator) -> None:
        self._conductor, self._operator = conductor, operator

    async def run(self, line: str, *, leftover: bool) -> None:
        """Run one command. A `leftover` one is on the page from before, and Run All has merely reached it."""
        handlers = {
            "status": self.status,
            "note": self.note,
            "pause": self.pause,
            "rollback": self.rollback,
            "resume": self.resume,
            "new": self.new,
            "inbox": self.inbox,
        }
        name, _, rest = (line.strip() or "status").partition(" ")
        if name not in handlers:
            raise BadInput(f"There is no %nbgate {name}.{did_you_mean(name, handlers)}")
        if leftover and name not in _HARMLESS:
            self._conductor.ports.display.show(passed_over_card("command"))
        else:
            await handlers[name](rest.strip())

    def say(self, badge: str, text: str) -> None:
        self._conductor.ports.display.show(Card(badge, text, Tone.PLAIN))

    def parse(self, name: str, rest: str, *options: str) -> argparse.Namespace:
        parser = _Parser(f"%nbgate {name}", add_help=False, allow_abbrev=False)
        parser.add_argument("run", nargs="?", metavar="RUN")
        for option in options:
            parser.add_argument(option, action=_ACTIONS.get(option, "store"))
        try:
            return parser.parse_args(shlex.split(rest))
        except ValueError:
            raise BadInput(f"%nbgate {name}: a quote is not closed.") from None

    def session(self, verb: str = "status", options: str = "") -> Session:
        """Return the open run's session. Without one it raises Refused, which offers `verb` for the page's last run."""
        if self._conductor.session:
            return self._conductor.session
        message = "No run is open in this kernel."
        if earlier := self._run_on_the_page():
            way_on = f"%nbgate {verb} {earlier.id} {options}".strip() + ", for the last run of this notebook"
            raise Refused(message, way_on, code=Reason.NO_RUN)
        raise Refused(message, f"Run All; or name a run, as in %nbgate {verb} RUN", code=Reason.NO_RUN)

    def _run_on_the_page(self) -> RunJournal | None:
        """Return the run that an earlier kernel conducted in this notebook, unless this kernel has opened its own."""
        home, path = self._conductor.home, locate.given_path()
        earlier = outputs.owner(home, path) if path and not self._conductor.session else ""
        return lifecycle.find(home, earlier) if earlier else None

    def _revisit(self) -> None:
        """Have this cell sealed with the stopped run on the page. If it cannot be, say so."""
        earlier, path = self._run_on_the_page(), locate.given_path()
        if not (earlier and path and earlier.state.stop):
            return
        if reason := _why_not_sealed(earlier, path):
            copy = earlier.home.copy_path(earlier.id, earlier.state.brief.runbook)
            text = f"No seal on this page covers this cell, since {reason}. The record to hand on is nbgate's own copy"
            self.say("NOT SEALED", f"{text}: {copy}")
        else:
            self._conductor.revisit(earlier)

    def chain(self, named: str | None, verb: str, options: str) -> str:
        """Return the first run of the chain that is meant: the one named, this kernel's, or the one in its way."""
        if named:
            return lifecycle.find(self._conductor.home, named).state.root
        session = self.session(verb, options)
        locks = () if outcome.progress(session.run) else session.lock_names(session.observations.snapshots.values())
        return next(filter(None, map(self._conductor.home.ledger.lock_holder, locks)), session.run.root)

    async def status(self, rest: str) -> None:
        named = self.parse("status", rest).run
        journal = lifecycle.find(self._conductor.home, named) if named else self._run_on_the_page()
        journal = journal or self.session().journal
        if not named and journal.state.grant and not journal.state.closed:
            journal.copy_request(journal.state.grant.id)
        live = actions.carried_on_by(journal.home, journal.state)
        self._conductor.ports.display.show(status_card(journal.state, self._conductor.wording, live=live))
        self._revisit()

    async def note(self, text: str) -> None:
        if not text:
            raise BadInput("A note needs some text.", "%nbgate note what you saw or decided")
        earlier = self._run_on_the_page()
        if earlier and _has_secrets(earlier):
            message = f"This kernel has not loaded the secrets of run {earlier.id}, and could not mask a note."
            raise Refused(message, "keep the note in the change's ticket", code=Reason.NO_RUN)
        journal = earlier or self.session().journal
        journal.record(ev.Noted(actions.acting_name(journal, self._conductor.context.key), text))
        self.say("NOTED", text)
        if earlier:
            seals.refresh_copy(earlier)
            self._revisit()

    async def pause(self, reason: str) -> None:
        actions.pause(self.session().journal, reason, self._conductor.context.key)
        if step := self.session().run.current:
            self.say("PAUSING", f"The run pauses once step {step.id} is verified.")

    async def rollback(self, rest: str) -> None:
        arguments, conductor = self.parse("rollback", rest, "--step", "--amend", *_CONTEXT), self._conductor
        step = the_one_step(arguments.step or ())
        # The ticket and the emergency of `%nbgate new` were said about a new run.
        context = _with_options(conductor.context.key_alone(), arguments)
        conductor.context = replace(conductor.context, key=context.key)
        root = self.chain(arguments.run, "rollback", rest)
        self._revisit()
        conductor.stop_for_linked_run(root, "to roll back")
        reason = await self._operator.roll_back(conductor.home, root, context, step=step, amend=arguments.amend)
        if reason:
            raise CellFailed(error_output("NotRolledBack", reason))

    async def resume(self, rest: str) -> None:
        arguments, conductor = self.parse("resume", rest, "--amend", "--redo", *_CONTEXT), self._conductor
        context = _with_options(conductor.context, arguments)
        conductor.context = replace(conductor.context, key=context.key)  # The rest is said about this resume alone.
        root = self.chain(arguments.run, "resume", rest)
        conductor.stop_for_linked_run(root, "to resume")
        head = linked.idle_head(conductor.home, root)
        home, opened, plan, page = drafts.resumed_run(
            conductor, head, context, amend=arguments.amend, redo=arguments.redo or ()
        )
        if following := await conductor.resume(home, head, opened, plan, page):
            self.say("RESUMING", f"Choose Run All, or run on from {following.label}. Finished steps do not run again.")

    async def inbox(self, rest: str) -> None:
        key = self.parse("inbox", rest, "--key").key or self._conductor.context.key
        self._operator.open_inbox(self._conductor.home, key)

    async def new(self, rest: str) -> None:
        arguments = self.parse("new", rest, *_CONTEXT)
        if arguments.run:
            raise BadInput("%nbgate new takes only --ticket, --emergency and --key.")
        conductor, session = self._conductor, self._conductor.session
        # Options add up until a step starts, since refusals ask for them one at a time. The key always stays.
        adds = rest.strip() and not (session and (session.run.started or session.run.brief.parent))
        before = conductor.context if adds else replace(Context.from_environment(), key=conductor.context.key)
        conductor.leave("a new run was asked for")
        conductor.context = context = _with_options(before, arguments)
        given = {"Ticket": context.ticket, "Emergency": context.emergency, "Key": context.key}
        in_force = "".join(f" {name}: {value}." for name, value in given.items() if value)
        self.say("READY", f"Save the notebook and Run All. The new run reads the saved file.{in_force}")


def _has_secrets(journal: RunJournal) -> bool:
    plan = seals.stored_plan(journal.home, journal.state)
    return bool(plan.contract.secrets) or any(cell.header.secret for cell in plan.snapshots)


def _why_not_sealed(earlier: RunJournal, page: Path) -> str:
    """Return why this kernel must not add the page's new cells to an earlier kernel's run, or ""."""
    if _has_secrets(earlier):
        return f"this kernel has not loaded the secrets of run {earlier.id}, and could not mask them"
    if not seals.may_seal(earlier.home, earlier.id):
        return "this home's key is not a runner's"
    if not seals.is_sealed_in(earlier, page):
        return f"the saved notebook does not hold the closing report of run {earlier.id}"
    return ""


def _with_options(context: Context, arguments: argparse.Namespace) -> Context:
    """Return the context with what the command's `--ticket`, `--emergency` and `--key` say."""
    # Set-up may change the folder before a rollback needs the key.
    key = str(Path(arguments.key).expanduser().absolute()) if arguments.key else context.key
    ticket, emergency = ((text or "").strip() for text in (arguments.ticket, arguments.emergency))
    return replace(context, ticket=ticket or context.ticket, emergency=emergency or context.emergency, key=key)
