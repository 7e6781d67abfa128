"""What a case leaves behind, as plain data: the ledger's lines, the files and the process table."""

import json
from dataclasses import dataclass, field

from nbgate.core.errors import NbgateError
from nbgate.core.evidence.content import EVIDENCE_MIME


@dataclass
class Attempt:
    """One `nbgate run`, `resume` or `rollback`."""

    command: str
    run: str = ""  # "" if it was killed before its run opened.
    seen: list[str] = field(default_factory=list)  # What another process had read of its journal by the kill.
    approved: list[str] = field(default_factory=list)  # The requests that the harness approved.
    victim: str = ""
    landed: str = ""
    code: int = 0
    said: str = ""
    orphans: list[str] = field(default_factory=list)


@dataclass
class File:
    name: str
    text: str
    verdict: str  # What `verify` says.

    @property
    def evidence(self):
        """None if there is none to be read."""
        try:
            outputs = [output for cell in json.loads(self.text)["cells"] for output in cell.get("outputs", ())]
        except ValueError:
            return None
        return next(filter(None, (output.get("data", {}).get(EVIDENCE_MIME) for output in outputs)), None)


@dataclass
class Facts:
    attempts: list[Attempt]
    effects: list[str]
    journals: dict[str, list[str]]
    seals: list[str]
    files: list[File]  # As they stood after each attempt.
    records: dict[str, File]  # nbgate's own copy of each run, at the end.
    made: list[str]
    wanted: list[str]
    locks: list[str]

    def events(self, run, kind):
        return [event for event in events(self.journals.get(run, ())) if event["type"] == kind]


def events(lines):
    return [json.loads(line)["event"] for line in lines]


def journal(world, run, start=0):
    return [line.decode() for line in world.home.ledger.lines(run, start)]


def file(world, path):
    try:
        result = world.verify(path)
        verdict = "; ".join([result.verdict, *map(str, result.differences)])
    except NbgateError as error:
        verdict = error.reason
    return File(str(path.relative_to(world.root)), path.read_text(errors="replace"), verdict)


def files(world):
    return [file(world, path) for path in sorted(world.root.rglob("*.ipynb")) if path != world.runbook]


def landing(lines):
    """Where a run was when its journal ended with these lines."""
    found = events(lines)
    kinds = [event["type"] for event in found]
    steps = len(found[0]["steps"]) if found else 0
    if not found:
        return "start-up"
    if "stopped" in kinds:
        return "sealing and delivery"
    if kinds.count("measured") == steps:
        return "closing"
    if "reserved" not in kinds:
        return "before the first step"
    if kinds.count("reserved") > kinds.count("settled"):
        return "in a step"
    return "in a verification" if kinds.count("settled") > kinds.count("measured") else "between steps"
