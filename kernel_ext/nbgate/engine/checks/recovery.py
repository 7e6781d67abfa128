"""A check, with the few things that may be done when it fails. Steps are never retried or substituted."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from nbgate.core.model import events as ev
from nbgate.core.model.records import Candidate, Place, Result, Role
from nbgate.core.run.closeout import Search
from nbgate.core.runbook.contract import Tool
from nbgate.core.runbook.headers import Header
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.tiers import classify_shell
from nbgate.engine.checks import readers
from nbgate.engine.session import Session
from nbgate.execution.result import Ran
from nbgate.views.closeout import search_blocks
from nbgate_widgets.card import Card, Tone

_OVERRIDE, _FALLBACK = "the override variable", "the declared fallback"
_PROJECT_FOLDERS = (".venv/bin", "venv/bin", "node_modules/.bin")


class CheckRunner:
    """Runs one check or verification, and tries what is allowed to get it going if it fails."""

    def __init__(self, session: Session, cell: PlanCell, phase: ev.Phase, *, aside: bool, poll: bool = False) -> None:
        self.session, self.cell, self.phase, self.aside, self.poll = session, cell, phase, aside, poll

    async def run(self) -> tuple[Result, Ran]:
        """Return the last result. Each one is journalled, unless an interrupt cut it short."""
        session, cell = self.session, self.cell
        result, ran = await self.once(cell)
        if result.missing and cell.number in session.observations.shims:  # What stood in earlier has gone too.
            session.observations.drop_shim(cell.number)
            result, ran = await self.once(cell)
        if result.passed or session.operator.interrupted or self.phase in (ev.Phase.REPEATED, ev.Phase.INVESTIGATION):
            return result, ran
        if result.missing and not isinstance(ran.error, ModuleNotFoundError):
            result, ran = await self.look_for(result.missing) or (result, ran)
        if not result.passed and (repair := session.plan.recoveries.get(cell.number)):
            result, ran = await self.repair(repair) or (result, ran)
        for equivalent in session.plan.equivalents.get(cell.number, ()):
            if result.missing:
                result, ran = await self.once(equivalent, via=f"its equivalent {equivalent.name}")
        return result, ran

    async def once(self, cell: PlanCell, via: str = "") -> tuple[Result, Ran]:
        """Run the check, or the equivalent that `via` names, and journal the result as the check's."""
        session = self.session
        hidden = self.phase is ev.Phase.INVESTIGATION
        result, ran = await readers.check(session, cell, aside=self.aside, poll=self.poll, hidden=hidden)
        via = via or ("a program found elsewhere" if cell.number in session.observations.shims else "")
        result = replace(result, cell=self.cell.number, name=self.cell.name, role=self.cell.role, via=via)
        if not session.operator.interrupted:
            session.journal.record(ev.Checked(self.phase, result))
        return result, ran

    def search(self, program: str) -> Search:
        return self.session.run.closeout.searches[self.cell.number, program]

    def conclude(self, program: str) -> None:
        """Show what was tried, and record a request for whatever needs installing or a remote change."""
        for candidate in self.search(program).unasked:
            self.session.journal.record(ev.AuthorityAsked(self.cell.number, program, candidate.text))
        blocks = tuple(search_blocks(self.search(program)))
        self.session.display.show(Card("RECOVERY", self.cell.label.capitalize(), Tone.WARN, blocks))

    async def look_for(self, program: str) -> tuple[Result, Ran] | None:
        """Look for a missing program, and run the check with each safe candidate until one starts."""
        session, number, found = self.session, self.cell.number, None
        places, candidates = _six_places(session, program, session.plan.contract.tools.get(program, Tool()))
        session.journal.record(ev.Searched(number, program, tuple(places), tuple(candidates)))
        while untried := self.search(program).untried:
            command = untried[0].text
            session.observations.use_shim(number, _shim(session, number, program, command))
            result, ran = await self.once(self.cell)
            started = result.missing != program and not (result.missing and result.missing in command)
            if not started:
                outcome = "it did not start"
            elif result.passed:
                outcome = "it passed"
            else:
                outcome = "it started, and failed"
            session.journal.record(ev.Tried(number, program, command, started, outcome))
            if started:
                found = result, ran
            else:
                session.observations.drop_shim(number)
        self.conclude(program)
        return found

    async def repair(self, repair: PlanCell) -> tuple[Result, Ran] | None:
        """Run a `%%recover` cell once, if it only repairs local files, and then the check again."""
        session, number = self.session, self.cell.number
        if (number, "") in session.run.closeout.searches:
            return None
        permissions = session.executor.guard.permissions(repair.header)
        beyond = [one.text for one in session.inputs.effects(repair.body) if permissions.objection(one)]
        text = f"the repair in cell {repair.number}" + (f" ({'; '.join(beyond)})" if beyond else "")
        session.journal.record(ev.Searched(number, "", (), (Candidate(text, safe=not beyond),)))
        found = None
        if not beyond:
            repaired = await session.execute(repair, hidden=self.aside)
            found = None if repaired.error else await self.once(self.cell)
            worked = bool(found and found[0].passed)
            outcome = repaired.message or f"the check {'passed' if worked else 'still fails'}"
            session.journal.record(ev.Tried(number, "", text, worked, outcome))
        self.conclude("")
        return found


def _six_places(session: Session, program: str, tool: Tool) -> tuple[list[Place], list[Candidate]]:
    """Look for a program in each of the six places. Returns what each held, and the candidates to try."""
    override = os.environ.get(tool.env, "") if tool.env else ""
    searched = {
        "the project's environment": [*_PROJECT_FOLDERS, str(Path(sys.executable).parent)],
        "PATH": os.environ.get("PATH", "").split(os.pathsep),
        "the declared paths": list(tool.paths),
        _OVERRIDE: [override] if override else [],
        _FALLBACK: [],
        "the declared cache": [tool.cache] if tool.cache else [],
    }
    places, candidates = [], []
    for place, paths in searched.items():
        hits = [shlex.quote(hit) for hit in dict.fromkeys(_executables(program, paths, named=place != "PATH"))]
        if place == _FALLBACK and tool.fallback:
            places.append(Place(place, "found", tool.fallback))
            permissions = session.executor.guard.permissions(Header(Role.OBSERVE))
            safe = not any(map(permissions.objection, classify_shell(tool.fallback, session.executor.guard.rules)))
            candidates.append(Candidate(tool.fallback, safe))
        elif hits:
            places.append(Place(place, "found", ", ".join(hits)))
            candidates += [Candidate(hit, safe=True) for hit in hits]
        elif paths:
            places.append(Place(place, "not found", f"no executable {program} in {', '.join(dict.fromkeys(paths))}"))
        elif place == _OVERRIDE and tool.env:
            places.append(Place(place, "not found", f"{tool.env} is not set"))
        else:
            places.append(Place(place, "not applicable", f"the contract declares none under tools.{program}"))
    needs_installing = [] if any(not one.safe for one in candidates) else [Candidate(f"install {program}", safe=False)]
    return places, [*dict.fromkeys(candidates), *needs_installing]


def _executables(program: str, paths: list[str], *, named: bool) -> Iterator[str]:
    """Yield each executable of that name. A declared path may be the program itself, or a folder that holds it."""
    for path in (Path(path).expanduser() for path in paths if path):
        for one in (path / Path(program).name, *([path, path / "bin" / Path(program).name] if named else [])):
            if one.is_file() and shutil.which(one.absolute()):
                yield str(one.absolute())


def _shim(session: Session, cell: int, program: str, command: str) -> Path:
    """Make a folder for the front of PATH, while this one cell runs, in which `program` is the candidate."""
    folder = session.home.copy_path(session.run.id, "").parent / "shims" / str(cell)
    folder.mkdir(parents=True, exist_ok=True)
    shim = folder / Path(program).name
    shim.write_text(f'#!/bin/sh\nPATH={shlex.quote(os.environ.get("PATH", ""))}\n{command} "$@"\n')
    shim.chmod(0o700)
    return folder
