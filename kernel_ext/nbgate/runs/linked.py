"""The openings of linked runs: a rollback or a resume of an earlier run's chain."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nbgate.core.errors import BadInput, Reason, Refused, did_you_mean
from nbgate.core.model.events import Attested, Opened
from nbgate.core.model.records import (
    Brief,
    Disposition,
    Kind,
    Obligation,
    Progress,
    Reading,
    Role,
    Route,
    RunKind,
    StepStatus,
)
from nbgate.core.run import doubts, next_commands, outcome
from nbgate.core.run.compare import moved
from nbgate.core.run.machine import Run
from nbgate.core.runbook import amendments, look_arounds, parameters, program
from nbgate.core.runbook.corrections import corrections
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.runbook.plan import Plan
from nbgate.core.values.stretching import same_digest
from nbgate.core.wording import NextCommand
from nbgate.files import read_notebook, to_python
from nbgate.preflight import checked_plan
from nbgate.runs import lifecycle, openings
from nbgate.runs.home import LEDGER_VARIABLE, Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.seals import stored_plan


@dataclass(frozen=True)
class LinkedStart:
    """What a linked run starts from."""

    home: Home
    head: Run
    amend: bool = False
    path: Path | None = None
    folder: Path | None = None
    saved: Notebook | None = None  # The runbook, where the caller has read it already.
    looked_at: Collection[str] = ()  # The cells that the caller's kernel has run outside any plan.
    given: Mapping[str, Any] = field(default_factory=dict)
    context: openings.Context = openings.NO_CONTEXT
    options: Sequence[str] = ()  # Those of the command, to be named again in its ways on.

    @property
    def runbook(self) -> Path:
        return self.path or Path(self.head.opened.path)

    @property
    def values(self) -> dict[str, Any]:
        return self.home.parameters(self.head.brief)


def idle_head(home: Home, prefix: str) -> Run:
    """Return the run that knows how a chain stands. Raises Refused while its kernel is still at work."""
    head = lifecycle.head(home, lifecycle.find(home, prefix).state).state
    lifecycle.require_idle(home, head)
    return head


def home_of(found_in: Home, head: Run, runbook: Path) -> Home:
    """Return the home for a linked run: that of its runbook, whose ledger must be the one that holds the chain.

    Otherwise the run would go ahead under the runbook's policy, and past the freezes and locks of that policy's
    ledger. Raises Refused.
    """
    home = found_in.for_runbook(runbook)
    if home.address != found_in.address:
        # A URL may hold a password.
        address = "URL" if "://" in found_in.address else shlex.quote(found_in.address)
        raise Refused(
            f"Run {head.root} is in the ledger {found_in.ledger.name}, and the policy of its runbook, "
            f"{home.policy_file}, names another. Nothing ran.",
            f"to go on in the ledger that holds the run, set {LEDGER_VARIABLE}={address}",
            code=Reason.OTHER_LEDGER,
        )
    return home


def rollback(link: LinkedStart, only: str = "", *, conditional: bool = False) -> Opened:
    """Return the opening of a rollback, of all steps or `only` one. Raises Refused.

    `conditional` asks to act under the grant that `on_failure: rollback` gave.
    """
    head, chain = link.head, outcome.progress(link.head)
    old = stored_plan(link.home, head)
    plan = _corrected_plan(link, old).expanded(old.expansions) if link.amend else old
    amendment = amendments.amendment(old, plan, chain, undoing=True)
    for name in doubts.to_undo_again(chain, only, amendments.corrected_rollbacks(old, plan)):
        chain[name] = replace(chain[name], status=StepStatus.FAILED, doubts=(), needs_review=False, undo_again=True)
    replaced = _take_amendment(link, old, plan, chain) if amendment else ()
    undo = program.backward(plan, chain, head.root, only, unresolved=outcome.unresolved(head))
    first_chance = conditional and link.home.ledger.chain(head.root)[-1] == head.id and not (only or link.amend)
    opened = _linked(
        link,
        undo,
        RunKind.ROLLBACK,
        amendment=amendment,
        known=replaced,
        only=only,
        stops_at=undo.stops_at,
        conditional=outcome.conditional_grant(head) if first_chance else None,
    )
    opened = replace(opened, inherited=tuple(chain.values()))
    # The chain's cards counted the items of lists that no step has begun, which a rollback does not read.
    return replace(opened, total_steps=head.total_steps) if plan.steps.keys() == old.steps.keys() else opened


def has_corrected_rollback(link: LinkedStart) -> bool:
    """Tell whether the saved runbook has other rollback or set-up cells, in an amendment that would be taken."""
    try:
        return require_usable_correction(link)
    except (BadInput, Refused):
        return False


def require_usable_correction(link: LinkedStart) -> bool:
    """Do the same, and raise BadInput or Refused for an amendment that a rollback would not take."""
    old = stored_plan(link.home, link.head)
    new = _corrected_plan(link, old).expanded(old.expansions)
    amendments.amendment(old, new, outcome.progress(link.head), undoing=True)
    was, now = ([cell.cell.source for cell in plan.having(Role.SETUP)] for plan in (old, new))
    return was != now or bool(amendments.corrected_rollbacks(old, new))


def _take_amendment(
    link: LinkedStart, old: Plan, new: Plan, chain: dict[str, Progress], *, retried: Collection[str] | None = None
) -> tuple[Reading, ...]:
    """Bring `chain` in line with an amendment. Returns the stored variables that the rollback cells no longer get.

    In a resume that is only for the `retried` steps, and never for what the first attempt read from the system.
    """
    edits, steps = corrections(old, new, to_python), list(chain) if retried is None else retried
    names = edits.recomputed - _changed_by_steps(link)
    if retried is not None:
        # After an attempt that changed nothing, what the step reads now is what its retry applies, and is to be undone.
        idle = [name for name in retried if chain[name].after and not moved(chain[name].baseline, chain[name].after)]
        applied = {one.name for step in link.head.started if step.id in idle for one in step.inputs}
        names -= edits.read_directly | (edits.read_from_the_system - applied)
    replaced = {one.name: one for step in steps for one in chain[step].variables if one.name in names and one.blob}
    for step in steps:
        chain[step] = replace(
            chain[step],
            variables=tuple(one for one in chain[step].variables if one.name not in names),
            for_proof=tuple(one for one in chain[step].for_proof if one.name not in names),
        )
    narrowed = [f"an amendment has left out of its proof: {one}" for one in amendments.newly_ignored(old, new)]
    added = [cell.name for cell in new.snapshots if cell.name not in [one.name for one in old.snapshots]]
    late = [f"snapshot {name} was added after its first attempt, and does not show what that changed" for name in added]
    for step, one in chain.items():
        if one.status is not StepStatus.ROLLED_BACK:
            unseen = [] if one.status is StepStatus.VERIFIED else late
            chain[step] = replace(one, differences=(*one.differences, *narrowed, *unseen))
    return tuple(replaced.values())


def _changed_by_steps(link: LinkedStart) -> set[str]:
    """Return the variables whose values are a step's work, which no set-up cell could give again."""
    changed: set[str] = set()
    for run in (run for run in RunJournal(link.home, link.head.id).chain_runs() if not run.undoes):
        first: dict[str, str] = {}
        for one in (one for step in run.started for one in (*step.inputs, *step.variables_before, *step.variables)):
            if one.kind is Kind.VARIABLE and not same_digest(first.setdefault(one.name, one.digest), one.digest):
                changed.add(one.name)
        for step in run.started:
            changed |= {one.name for one in step.variables} - {
                one.name for one in (*step.inputs, *step.variables_before)
            }
    return changed


def _corrected_plan(link: LinkedStart, old: Plan) -> Plan:
    """Return the saved runbook's plan, without the cells that the chain's kernels ran outside their plans."""
    return _saved_plan(link, old, _one_offs(RunJournal(link.home, link.head.id).chain_runs()), undoing=True)


def _one_offs(runs: Sequence[Run]) -> set[str]:
    return {one.source for run in runs for one in run.shown.values() if one.key}


def _saved_plan(link: LinkedStart, old: Plan, left_out: Collection[str], *, undoing: bool = False) -> Plan:
    saved = link.saved or read_notebook(link.runbook)
    adopted = look_arounds.cleared(saved) if link.amend else set()
    unplanned = {*link.looked_at} - adopted | {*left_out}
    runbook = amendments.without_look_arounds(saved, old, unplanned, to_python, undoing=undoing)
    return checked_plan(runbook, link.runbook, link.home.policy)


def _plan_to_resume(link: LinkedStart, old: Plan) -> Plan:
    """Return the plan that a resume would follow. Raises BadInput.

    Another kernel's one-off cell may be meant as the correction, so only a deviation is sure to be left out.
    """
    if not (link.saved or link.amend or link.path or link.runbook.exists()):
        return old  # On another machine the file may be absent, and the ledger's plan has the same fingerprint.
    runs = RunJournal(link.home, link.head.id).chain_runs()
    asked = (grant.request for run in runs for grant in run.grants.values())
    left_out = [request.steps[0].code.source for request in asked if request.deviation]
    if not link.amend:
        left_out += amendments.mere_looks(_one_offs(runs), old, to_python)
    return _saved_plan(link, old, left_out)


def _compared(link: LinkedStart, old: Plan) -> tuple[Plan, tuple[str, ...]]:
    """Return the plan that a resume would follow, and how it differs from the old one. Raises BadInput or Refused."""
    head, chain = link.head, outcome.progress(link.head)
    saved = _plan_to_resume(link, old)
    if link.saved and saved.contract.id != old.contract.id:
        raise BadInput(f"Run {head.id} is of the runbook {old.contract.id}, and this is {saved.contract.id}.")
    plan = saved.expanded(old.expansions)
    if plan.fingerprint != old.fingerprint and not link.amend:
        raise Refused(
            f"{link.runbook} has changed since run {head.id}: {amendments.what_differs(old, plan)}. Nothing ran.",
            NextCommand("resume", (head.root, "--amend")),
            code=Reason.RUNBOOK_CHANGED,
        )
    afresh = [NextCommand("rollback", (head.root,))] if outcome.can_roll_back(head) else []
    failed = plan.fingerprint != old.fingerprint and _read_only_cell_failed(link)
    amendment = amendments.amendment(old, plan, chain, undoing=False, after_read_only_failure=failed, otherwise=afresh)
    return saved, amendment


def is_amended(link: LinkedStart) -> bool:
    """Tell whether a resume would follow another plan. Raises BadInput or Refused if it could not."""
    return bool(_compared(link, stored_plan(link.home, link.head))[1])


def resume(link: LinkedStart, redo: Sequence[str] = (), present: Collection[str] = ()) -> tuple[Opened, Plan]:
    """Return the opening of a resume, and its plan as it is saved. Raises BadInput or Refused.

    `present` are the variables that the kernel still has from the first run.
    """
    head, chain = link.head, outcome.progress(link.head)
    require_resumable(head)
    old = stored_plan(link.home, head)
    saved, amendment = _compared(link, old)
    plan = saved.expanded(old.expansions)
    retried = [name for name, one in chain.items() if one.status in (StepStatus.FAILED, StepStatus.UNKNOWN)]
    redo = [name for given in redo for name in [one for one in retried if group_of(one) == given] or [given]]
    if name := next((name for name in redo if name not in retried), ""):
        why = "A finished step never runs again." if name in chain else did_you_mean(name, retried).strip()
        raise BadInput(f"--redo takes a step that failed or whose outcome is unknown, and {name} is none. {why}")
    rest = program.resumed(plan, chain)
    if lost := amendments.lost_variables(rest, chain, to_python, present):
        raise Refused(
            f"A variable cannot be restored, so nothing ran: {'; '.join(lost)}. Make it in a set-up cell.",
            NextCommand("resume", (head.root, "--amend")),
            code=Reason.VARIABLE_LOST,
        )
    if amendment:
        _take_amendment(link, old, plan, chain, retried=retried)
        for name in retried:  # A verification that was edited has not been seen to fail.
            if [c.body for c in old.steps[name].verifies] != [c.body for c in plan.steps[name].verifies]:
                chain[name] = replace(chain[name], seen_failing=False, refuted=False)
    last = head.grant.request.steps if head.grant else ()
    known = {one.name: one for step in last for one in step.readings if one.kind is Kind.VARIABLE and one.blob}
    known = {name: one for name, one in known.items() if name not in plan.item_variables.values()}
    owed = _unattested_amendments(link)
    if amendment:
        owed += amendments.obligations_for(old, plan, chain, amendment, head.id)
    if not rest.steps:  # Otherwise the run comes to owe these after its last step.
        owed += doubts.obligations(doubts.awaiting_review(chain.values()))
    opened = _linked(
        link, rest, RunKind.RESUME, owed, amendment=amendment, redo=tuple(redo), known=tuple(known.values())
    )
    return replace(opened, inherited=tuple(chain.values())), saved


def _unattested_amendments(link: LinkedStart) -> list[Obligation]:
    """Return what the chain still owes for amendments. A rollback keeps the amended plan, and owes nothing itself."""
    owed = _last_forward_run(link).closeout.open_obligations
    return [one for one in owed if one.is_amendment]


def _last_forward_run(link: LinkedStart) -> Run:
    run = link.head
    while run.undoes:
        run = RunJournal(link.home, run.brief.parent).state
    return run


def _brief_to_keep(link: LinkedStart, kind: RunKind) -> Brief:
    """Return what a linked run takes over. A rollback's own emergency ends with its sign-off, and excuses no resume.

    Until then the resume keeps it, or nobody would come to sign it off.
    """
    head = link.head
    if kind is RunKind.RESUME and head.undoes and head.closeout.signoff:
        return replace(head.brief, emergency=_last_forward_run(link).brief.emergency)
    return head.brief


def _still_attested(link: LinkedStart, plan: Plan, obligations: Sequence[Obligation]) -> tuple[Attested, ...]:
    """Return the attestations that carry over. After a rollback, only those whose step stays applied do."""
    earlier, done = _last_forward_run(link).closeout, outcome.progress(link.head)
    applied = {group_of(name) for name, one in done.items() if one.status is StepStatus.VERIFIED}
    applied -= {group_of(name) for name, one in done.items() if one.status is not StepStatus.VERIFIED}
    # In a resume an obligation holds the next step that is left, so the whole plan says which one it is for.
    step_for = {one.id: one.holds for one in program.forward(plan).obligations}
    unchanged = {
        one.id
        for one in obligations
        if (old := earlier.obligations.get(one.id))
        and old.text == one.text
        and (not link.head.undoes or step_for.get(one.id) in applied)
    }
    return tuple(one for one in earlier.attested.values() if one.id in unchanged)


def _read_only_cell_failed(link: LinkedStart) -> bool:
    """Tell whether a set-up or `%%observe` cell has failed in the chain's head, or in a resume since then."""
    members = link.home.ledger.chain(link.head.root)
    runs = (RunJournal(link.home, one).state for one in members[members.index(link.head.id) :])
    cells = (stored_plan(link.home, run).numbered.get(run.failure.cell) for run in runs if run.failure)
    return any(cell and cell.role in amendments.READ_ONLY for cell in cells)


def require_resumable(head: Run) -> None:
    """Check that a chain has something left that a resume may do. Raises Refused."""
    if step := outcome.exhausted_step(head):
        raise Refused(
            f"Step {step} has failed in {outcome.MOST_RESUMES} resumes, which is the limit. The run is handed off.",
            NextCommand("status", (head.id,)),
            *next_commands.to_resolve(head),
            code=Reason.RESUME_LIMIT,
        )
    for_a_person = head.route is Route.NEEDS_VERIFICATION or outcome.doubt_bars_resume(head)
    if not (outcome.can_resume(head) or outcome.partly_undone(head)) or for_a_person:
        undone = head.route is Route.DONE and outcome.disposition(head) is Disposition.ROLLED_BACK
        raise Refused(
            f"Run {head.id} is {head.route}, {outcome.disposition(head)}, so there is nothing to resume.",
            *next_commands.for_run(head),
            *(["run the runbook again, to make the change afresh"] if undone else []),
            code=Reason.NOTHING_TO_DO,
        )


def _linked(
    link: LinkedStart, cells: program.Program, kind: RunKind, owed: Sequence[Obligation] = (), **rest: Any
) -> Opened:
    """Return the opening of a linked run. `owed` are obligations beside those of its cells."""
    head, plan, earlier = link.head, cells.plan, link.values
    bound = parameters.bind(plan.parameters, earlier)
    for name, value in link.given.items():
        if value != bound[name]:
            raise Refused(
                f"Run {head.root} is bound to {name} = {bound[name]!r}, and a linked run keeps its parameters.",
                "for another value, roll this change back or close it, and run the runbook afresh",
                *next_commands.to_resolve(head) if outcome.unresolved(head) else (),
                code=Reason.PARAMETER_CHANGED,
            )
    original = Path(head.opened.folder)
    opened = openings.for_program(
        link.home,
        cells,
        link.runbook,
        bound,
        folder=link.folder or (original if original.is_dir() else Path.cwd()),
        injected=parameters.injected_source(bound) if bound else "",
        context=link.context.over(_brief_to_keep(link, kind)),
        kind=kind,
        parent=head.id,
        options=link.options,
    )
    revocations = [one for one in head.closeout.open_obligations if one.is_revocation]
    opened = replace(opened, obligations=(*opened.obligations, *owed, *revocations))
    if opened.requirement != head.opened.requirement:
        rest.pop("conditional", None)  # It was granted under another policy.
    involved = [head.opened.operator, head.brief.on_behalf_of, *(g.request.requester for g in head.grants.values())]
    return replace(
        opened,
        root=head.root,
        inherited=tuple(outcome.progress(head).values()),
        last_seen=head.last_seen,
        locks=head.locks,
        unresolved=outcome.unresolved(head),
        health_baseline=tuple(head.closeout.baseline.values()),
        attested=_still_attested(link, plan, opened.obligations),
        earlier_operators=tuple(dict.fromkeys([*head.opened.earlier_operators, *filter(None, involved)])),
        **rest,
    )
