"""The `%nbgate` commands. They are allowed at any time."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from nbgate.core.errors import BadInput, Reason, Refused, did_you_mean
from nbgate.core.model import events as ev
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook.program import the_one_step
from nbgate.core.wording import NotebookWording, Wording
from nbgate.engine.conductor import Conductor
from nbgate.engine.session import CellFailed, Session
from nbgate.kernel import drafts, ledgers, link, locate
from nbgate.kernel.operator import NotebookOperator
from nbgate.kernel.options import CONTEXT, key_file, parse, with_options
from nbgate.runs import actions, control, identity, lifecycle, linked, outputs, requests, seals
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.openings import Context
from nbgate.runs.rollback_process import Rollback
from nbgate.views import parts
from nbgate.views.outputs import error_output
from nbgate.views.report import status_card
from nbgate_widgets.card import Card, Code, Tone, facts

_ON_THE_RECORD = ("--reason", "--key", "--config")


class Commands:
    """Carries out the `%nbgate` commands. Each has a method of its own name."""

    def __init__(self, conductor: Conductor, operator: NotebookOperator) -> None:
        self._conductor, self._operator = conductor, operator
        self._typed: dict[str, str] = {}  # The options of `%nbgate new` that a person has given, each with its cell.

    async def run(self, line: str) -> None:
        """Run one command."""
        handlers = {
            "status": self.status,
            "note": self.note,
            "pause": self.pause,
            "rollback": self.rollback,
            "resume": self.resume,
            "new": self.new,
            "inbox": self.inbox,
            "attest": self.attest,
            "signoff": self.signoff,
            "close": self.close,
            "revoke": self.revoke,
        }
        name, _, rest = (line.strip() or "status").partition(" ")
        if name not in handlers:
            raise BadInput(f"There is no %nbgate {name}.{did_you_mean(name, handlers)}")
        await handlers[name](rest.strip())

    def say(self, badge: str, text: str) -> None:
        self._conductor.ports.display.show(Card(badge, text, Tone.PLAIN))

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
        earlier = outputs.owner(home, path) if path and not self._conductor.session and home.has_ledger else ""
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
            return self._find(named).state.root
        session = self.session(verb, options)
        locks = () if outcome.progress(session.run) else session.lock_names(session.observations.snapshots.values())
        return next(filter(None, map(self._conductor.home.ledger.lock_holder, locks)), session.run.root)

    async def status(self, rest: str) -> None:
        named = parse("status", rest, "[RUN]").run
        journal = self._find(named) if named else self._run_on_the_page()
        journal = journal or self.session().journal
        if not named and journal.state.grant and not journal.state.closed:
            journal.copy_request(journal.state.grant.id)
        live, ways_on = actions.carried_on_by(journal.home, journal.state), control.ways_on(journal.home, journal.state)
        self._conductor.ports.display.show(status_card(journal.state, self._wording(journal), ways_on, live=live))
        if journal.state.stop and not live:
            self._offer_ways_on(journal.state)
        self._revisit()

    async def note(self, text: str) -> None:
        if not text:
            raise BadInput("A note needs some text.", "%nbgate note what you saw or decided")
        earlier = self._run_on_the_page()
        if earlier and actions.has_secrets(earlier.home, earlier.state):
            message = f"This kernel has not loaded the secrets of run {earlier.id}, and could not mask a note."
            raise Refused(message, "keep the note in the change's ticket", code=Reason.NO_RUN)
        journal = earlier or self.session().journal
        self.say("NOTED", actions.note(journal, text, self._operator.seat.key))
        if earlier:
            seals.refresh_copy(earlier)
            self._revisit()

    async def pause(self, reason: str) -> None:
        actions.pause(self.session().journal, reason, self._operator.seat.key)
        if step := self.session().run.current:
            self.say("PAUSING", f"The run pauses once step {step.id} is verified.")

    async def rollback(self, rest: str) -> None:
        arguments, conductor = parse("rollback", rest, "[RUN]", "--step", "--amend", *CONTEXT), self._conductor
        step = the_one_step(arguments.step or ())
        # The ticket and the emergency of `%nbgate new` were said about a new run.
        context = with_options(conductor.context.key_alone(), arguments)
        conductor.context = replace(conductor.context, key=context.key)
        root = self.chain(arguments.run, "rollback", rest)
        self._revisit()
        conductor.stop_for_linked_run(root, "to roll back")
        context = self._operator.seat.for_rollback(context, conductor.home, root)
        reason = await self._operator.roll_back(Rollback(conductor.home, root, context, step, arguments.amend))
        if reason:
            self._offer_ways_on(self._find(root).state)
            raise CellFailed(error_output("NotRolledBack", reason))

    async def resume(self, rest: str) -> None:
        arguments, conductor = parse("resume", rest, "[RUN]", "--amend", "--redo", *CONTEXT), self._conductor
        context = with_options(conductor.context, arguments)
        conductor.context = replace(conductor.context, key=context.key)  # The rest is said about this resume alone.
        root = self.chain(arguments.run, "resume", rest)
        if self._operator.seat.is_own_chain(conductor.home, root):
            conductor.left_on_the_page = root  # A refusal then names the magic, also in a new kernel.
        if drafts.needs_no_resume(conductor, root, context, amend=arguments.amend, redo=bool(arguments.redo)):
            self.say("STILL OPEN", "The run needs no resume. Choose Run All: finished steps do not run again.")
            return
        conductor.stop_for_linked_run(root, "to resume")
        head = linked.idle_head(conductor.home, root)
        context = self._operator.seat.filled_in(context, conductor.home)
        home, opened, plan, page = drafts.resumed_run(
            conductor, head, context, amend=arguments.amend, redo=arguments.redo or ()
        )
        if opened.steps and opened.requirement.signed and opened.asker is None:
            message = "The policy wants the requester's signature, and no key has been named. Nothing was resumed."
            raise Refused(message, f"%nbgate resume {rest or root} --key FILE", code=Reason.KEY_NEEDED)
        if following := await conductor.resume(home, head, opened, plan, page):
            self.say("RESUMING", f"Choose Run All, or run on from {following.label}. Finished steps do not run again.")

    async def inbox(self, rest: str) -> None:
        arguments = parse("inbox", rest, "--key", "--config")
        self._operator.open_inbox(self._home(arguments.config), key_file(arguments.key))

    async def attest(self, rest: str) -> None:
        arguments = parse("attest", rest, "[RUN]", "NAME", *_ON_THE_RECORD)
        key, meant = self._key(arguments.key), self._meant(arguments.run, arguments.config, "attest")
        journal = actions.run_to_attest(meant.home, meant.id, arguments.name)
        actions.attest(journal, arguments.name, arguments.reason, key)
        self._confirm(f"Your attestation to {arguments.name}.", journal)

    async def signoff(self, rest: str) -> None:
        arguments = parse("signoff", rest, "[RUN]", *_ON_THE_RECORD)
        key, meant = self._key(arguments.key), self._meant(arguments.run, arguments.config, "signoff")
        journal = actions.latest(meant.home, meant.id)
        actions.sign_off(journal, arguments.reason, key)
        self._confirm("Your sign-off.", journal)

    async def close(self, rest: str) -> None:
        arguments = parse("close", rest, "[RUN]", *_ON_THE_RECORD)
        if not arguments.reason.strip():
            way_on = f'%nbgate close {arguments.run + " " if arguments.run else ""}--reason "why it stays as it is"'
            raise BadInput("%nbgate close needs a --reason. Nothing was closed.", way_on)
        key, meant = self._key(arguments.key, signs=False), self._meant(arguments.run, arguments.config, "close")
        root, own = meant.state.root, self._conductor.session
        if own and not arguments.run and (holder := self.chain(None, "close", rest)) != root:
            operator = self._find(holder).state.opened.operator
            message = f"This notebook's run has started no step. {operator}'s run {holder} holds the lock."
            way_on = f"%nbgate close {holder} {rest}, if that change is to stay as it is"
            raise Refused(f"{message} Nothing was closed.", way_on, code=Reason.NOT_CONFIRMED)
        if own and own.root == root and not (own.run.stop or outcome.progress(own.run)):
            message = f"Run {root} has started no step and holds no lock, so it needs no closing."
            raise Refused(message, "%nbgate new, to leave it", code=Reason.NOTHING_TO_DO)
        self._conductor.stop_for_linked_run(root, "to close it")
        journal = actions.close(meant.home, root, arguments.reason, key)
        self._confirm("The run is closed, and its locks are released.", journal)

    async def revoke(self, rest: str) -> None:
        arguments = parse("revoke", rest, "REQUEST", *_ON_THE_RECORD)
        key, home = self._key(arguments.key), ledgers.required(self._home(arguments.config))
        request = requests.find(home, arguments.request).request
        grant = requests.decide(home, request, ev.Verdict.REVOKED, via="notebook", reason=arguments.reason, key=key)
        self._conductor.ports.display.show(Card("REVOKED", grant.explain(home.ledger.now()), Tone.WARN))

    def _wording(self, journal: RunJournal) -> Wording:
        """Return how to word this run's ways on. Run All would not repeat a run that began somewhere else."""
        wording = self._conductor.wording
        if isinstance(wording, NotebookWording):
            return replace(wording, can_run_all=self._operator.seat.is_own_chain(journal.home, journal.state.root))
        return wording

    def _offer_ways_on(self, run: Run) -> None:
        if self._operator.attended:
            self._operator.offer_ways_on(self._conductor.home, run, just_stopped=False)

    def _key(self, given: str = "", *, signs: bool = True) -> str:
        """Return the key for one command: its own `--key`, or else the one in force."""
        return key_file(given, signs=signs) or self._operator.seat.key

    def _home(self, config: str) -> Home:
        """Return the home of a command's `--config`, or else this notebook's."""
        return ledgers.under_policy(self._conductor.home, config) if config else self._conductor.home

    def _find(self, named: str, config: str = "") -> RunJournal:
        return lifecycle.find(ledgers.required(self._home(config)), named)

    def _meant(self, named: str | None, config: str, verb: str) -> RunJournal:
        """Return the run that is named, or else this notebook's."""
        if named:
            return self._find(named, config)
        return self._run_on_the_page() or self.session(verb).journal

    def _confirm(self, what: str, journal: RunJournal) -> None:
        """Say what has been recorded and how the run stands now, and bring the chain's records up to date."""
        home, own = journal.home, self._conductor.session
        chain = home.ledger.chain(journal.state.root)
        for member in chain:
            if not (own and member == own.run.id):  # That one is sealed when this cell ends.
                seals.refresh_copy(RunJournal(home, member))
        run = journal.state
        ways_on = self._wording(journal).texts(control.ways_on(home, run)) if run.stop else []
        stands = f"{run.id}, {parts.status(run)}: {parts.disposition(run)}" if run.stop else run.id
        rows = facts(("Run", stands), ("Next", Code("\n".join(ways_on)) if ways_on else None))
        self._conductor.ports.display.show(Card("RECORDED", what, Tone.PLAIN, (rows,)))
        if (earlier := self._run_on_the_page()) and earlier.id in chain:
            self._revisit()

    async def new(self, rest: str) -> None:
        arguments = parse("new", rest, "[RUN]", *CONTEXT)
        if arguments.run:
            raise BadInput("%nbgate new takes only --ticket, --emergency and --key.")
        conductor, session = self._conductor, self._conductor.session
        # Options add up until a step starts, since refusals ask for them one at a time. The key always stays.
        is_spent, cell = bool(session and (session.run.started or session.run.brief.parent)), conductor.cell
        adds = rest.strip() and not is_spent
        before = conductor.context if adds else replace(Context.from_environment(), key=conductor.context.key)
        context = with_options(before, arguments)
        keeps = adds or (cell.swept and not is_spent)
        typed = {name: key for name, key in self._typed.items() if key != cell.key and (keeps or name == "key")}
        if cell.swept:
            context = _below_what_was_said(context, conductor.context, typed)
        else:
            typed |= {name: cell.key for name in ("ticket", "emergency", "key") if getattr(arguments, name)}
        if arguments.key and context.key:
            identity.require_known(conductor.home, context.key, "%nbgate new --key FILE, with a key that is")
        conductor.leave("a new run was asked for")
        self._typed = typed
        conductor.context, context = context, self._operator.seat.filled_in(context, conductor.home)
        given = {"Ticket": context.ticket, "Emergency": context.emergency, "Key": context.key}
        in_force = "".join(f" {name}: {value}." for name, value in given.items() if value)
        self.say("READY", f"Save the notebook and Run All. The new run reads the saved file.{in_force}")


def _below_what_was_said(saved: Context, said: Context, typed: Collection[str]) -> Context:
    """Return the options of a cell that Run All has reached. What was typed, or set in the panel, counts first."""
    panel = link.from_server()
    saved = replace(saved, ticket="" if panel.ticket.strip() else saved.ticket, key="" if panel.key else saved.key)
    return replace(saved, **{name: getattr(said, name) for name in typed})


def _why_not_sealed(earlier: RunJournal, page: Path) -> str:
    """Return why this kernel must not add the page's new cells to an earlier kernel's run, or ""."""
    if actions.has_secrets(earlier.home, earlier.state):
        return f"this kernel has not loaded the secrets of run {earlier.id}, and could not mask them"
    if not seals.may_seal(earlier.home, earlier.id):
        return "this home's key is not a runner's"
    if not seals.is_sealed_in(earlier, page):
        return f"the saved notebook does not hold the closing report of run {earlier.id}"
    return ""
