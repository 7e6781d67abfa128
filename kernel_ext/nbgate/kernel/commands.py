"""`%nbgate status|note|pause|rollback|resume|new|inbox`. They are allowed at any time."""

import argparse
import shlex
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

from nbgate.core.errors import BadInput, Reason, Refused, did_you_mean
from nbgate.core.model import events as ev
from nbgate.core.run import outcome
from nbgate.core.wording import PLAIN
from nbgate.kernel.session import CellFailed, Session
from nbgate.runs import actions, lifecycle
from nbgate.runs.home import user
from nbgate.runs.openings import Context
from nbgate.views.outputs import error_output
from nbgate.views.report import status_card
from nbgate_widgets.card import Card, Tone

if TYPE_CHECKING:
    from nbgate.kernel.dispatch import Dispatcher

_HARMLESS = ("status", "note", "inbox")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{self.prog}: {message}.", self.format_usage().removeprefix("usage: ").strip())


class Commands:
    def __init__(self, dispatcher: "Dispatcher") -> None:
        self.dispatcher, self.tools = dispatcher, dispatcher.tools

    async def run(self, line: str, *, leftover: bool) -> None:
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
            self.say("PASSED OVER", "This command was saved with the notebook. Run it once more to mean it.")
        else:
            await handlers[name](rest.strip())

    def say(self, badge: str, text: str) -> None:
        self.tools.screen.show(Card(badge, text, Tone.PLAIN))

    def parse(self, name: str, rest: str, *options: str) -> argparse.Namespace:
        parser = _Parser(f"%nbgate {name}", add_help=False, allow_abbrev=False)
        parser.add_argument("run", nargs="?", metavar="RUN")
        for option in options:
            parser.add_argument(option, action={"--amend": "store_true", "--redo": "append"}.get(option, "store"))
        try:
            return parser.parse_args(shlex.split(rest))
        except ValueError:
            raise BadInput(f"%nbgate {name}: a quote is not closed.") from None

    @property
    def session(self) -> Session:
        if self.dispatcher.session is None:
            raise Refused(
                "No run is open in this kernel.", "Run All; or name a run, as in %nbgate status RUN", code=Reason.NO_RUN
            )
        return self.dispatcher.session

    def chain(self, named: str | None) -> str:
        """The first run of the chain that is meant: the one named, this kernel's, or the one in its way."""
        if named:
            return lifecycle.find(self.tools.home, named).state.root
        session = self.session
        locks = () if outcome.progress(session.run) else session.lock_names(session.snapshots.values())
        return next(filter(None, map(self.tools.home.ledger.lock_holder, locks)), session.run.root)

    async def status(self, rest: str) -> None:
        named = self.parse("status", rest).run
        journal = lifecycle.find(self.tools.home, named) if named else self.session.journal
        if not named and journal.state.grant and not journal.state.closed:
            journal.copy_request(journal.state.grant.id)
        self.tools.screen.show(status_card(journal.state, PLAIN))

    async def note(self, text: str) -> None:
        if not text:
            raise BadInput("A note needs some text.", "%nbgate note what you saw or decided")
        self.session.journal.record(ev.Noted(user(), text))
        self.say("NOTED", text)

    async def pause(self, reason: str) -> None:
        actions.pause(self.session.journal, reason)
        if step := self.session.run.current:
            self.say("PAUSING", f"The run pauses once step {step.id} is verified.")

    def give_way(self, root: str, purpose: str) -> None:
        """Stop this kernel's run, if it is the one that a linked run is to take over from."""
        own = self.dispatcher.session
        if own and own.run.root == root and outcome.progress(own.run) and not own.run.closed:
            if step := own.run.current:
                own.journal.record(ev.Failed(ev.Cause.UNKNOWN, f"Stopped {purpose}, with step {step.id} not verified."))
            elif outcome.remaining(own.run):
                own.journal.record(ev.Paused(user(), purpose))
            else:
                own.journal.record(ev.Failed(ev.Cause.INTERRUPTED, f"Stopped {purpose}, before the close."))
            self.dispatcher.stop_now()

    async def rollback(self, rest: str) -> None:
        from nbgate.kernel import undoing

        arguments = self.parse("rollback", rest, "--step", "--amend")
        root = self.chain(arguments.run)
        self.give_way(root, "to roll back")
        options = ["--step", arguments.step] * bool(arguments.step) + ["--amend"] * arguments.amend
        options += ["--key", key] if (key := self.dispatcher.context.key) else []
        if reason := await undoing.in_this_cell(self.tools, root, options):
            raise CellFailed(error_output("NotRolledBack", reason))

    async def resume(self, rest: str) -> None:
        arguments = self.parse("resume", rest, "--amend", "--redo")
        root = self.chain(arguments.run)
        self.give_way(root, "to resume")
        following = await self.dispatcher.resume(root, amend=arguments.amend, redo=arguments.redo or ())
        if following:
            self.say("RESUMING", f"Choose Run All, or run on from {following.label}. Finished steps do not run again.")

    async def inbox(self, rest: str) -> None:
        from nbgate.kernel.inbox import Inbox

        Inbox(self.tools, self.parse("inbox", rest, "--key").key or "").open()

    async def new(self, rest: str) -> None:
        arguments = self.parse("new", rest, "--ticket", "--emergency", "--key")
        if arguments.run:
            raise BadInput("%nbgate new takes only --ticket, --emergency and --key.")
        self.dispatcher.leave("a new run was asked for")
        given = {key: value for key, value in vars(arguments).items() if value}
        self.dispatcher.context = replace(Context.from_environment(), **given)
        self.tools.key = self.dispatcher.context.key
        self.say("READY", "Save the notebook and Run All. The new run reads the saved file.")
