"""One case, played through the real command line. The harness is the approver and the killer."""

import contextlib
import subprocess
import time
from collections import Counter

import psutil

from chaos import facts, family, runbook
from chaos.cases import STEPS
from support.team import use_ledger
from support.world import World

PATIENCE = 15  # Seconds in which the processes of a killed run must be gone.
_LONGEST = 120
_IDLE, _ALERT = 0.02, 0.001  # Seconds between two looks at the ledger.


def play(case, root, address=None):
    """Call it in a process that adopts orphans, and has no other children."""
    with contextlib.closing(World(root)) as world:
        if address:
            use_ledger(world, address)
        world.env["TMPDIR"] = str(root)
        world.save(runbook.cells(case.styles))
        (world.folder / "made").mkdir()
        attempts, files, command = [], [], ["run", world.runbook.name]
        for kill in (*case.kills, None):
            attempts.append(_attempt(world, command, len(attempts), kill))
            files += facts.files(world)
            if not (kill and (command := _way_on(world, case, attempts))):
                break
        return _gather(world, attempts, files)


def _way_on(world, case, attempts):
    """What an operator would type now, or None if the work is done."""
    started = [one.run for one in attempts if one.run and world.events("reserved", one.run)]
    if not started:
        return ["run", world.runbook.name]
    last = attempts[-1]
    if last.victim and last.run and (last.command == "rollback" or case.way_on == "resume"):
        # A run that was killed after its last step may lack nothing but its seal.
        finished = len(world.events("measured", last.run)) == len(world.events("opened", last.run)[0]["steps"])
        status = world.call("nbgate", "status", last.run, "--json").json if finished else {}
        if status.get("status") == "DONE" or status.get("disposition") == "rolled back":
            return None
    elif not last.victim and (last.code or last.command == case.way_on or case.way_on == "resume"):
        return None
    return [case.way_on, started[0]]


def _attempt(world, command, number, kill):
    attempt, log = facts.Attempt(command[0]), world.root / f"attempt-{number}.log"
    earlier = set(world.home.ledger.all_runs())
    stalled = STEPS[kill.nth - 1] if kill and kill.stalls else ""
    with log.open("w") as said:
        runner = world.start(
            *("nbgate", *command, "-o", f"out-{number}.ipynb", "--wait", "2m"),
            env=world.env | {runbook.ATTEMPT_VARIABLE: str(number), runbook.STALL_VARIABLE: stalled},
            stdout=said,
            stderr=subprocess.STDOUT,
        )
    _follow(world, runner, attempt, earlier, kill)
    try:
        attempt.code = runner.wait(_LONGEST if attempt.victim else 0)
    except subprocess.TimeoutExpired:
        attempt.orphans.append("the runner, which hangs")
        runner.kill()
        attempt.code = runner.wait()
    attempt.orphans += family.survivors(PATIENCE)
    if attempt.victim and "://" not in world.home.address:
        _let_go_as_if_killed(world)
    attempt.run = _new_run(world, earlier)
    attempt.said = log.read_text(errors="replace")
    if kill and not attempt.victim:
        attempt.landed = "too late"
    return attempt


def _let_go_as_if_killed(world):
    """After a real crash no connection is left, and the next to open the ledger must recover its log."""
    left = {path: path.read_bytes() for path in world.home.path.glob("ledger.sqlite*")}
    vars(world.home).pop("ledger").close()
    for path, content in left.items():
        path.write_bytes(content)


def _is_kernel(child):
    with contextlib.suppress(psutil.Error):
        return "ipykernel" in " ".join(child.cmdline())
    return False


def _new_run(world, earlier):
    return next((run for run in world.home.ledger.all_runs() if run not in earlier), "")


def _follow(world, runner, attempt, earlier, kill):
    """Approve what the run asks for, until it ends or has been killed."""
    deadline, due = time.monotonic() + _LONGEST, None
    parent, kernel, met = psutil.Process(runner.pid), None, Counter()
    while runner.poll() is None and time.monotonic() < deadline:
        if kill and not kernel:
            kernel = next(filter(_is_kernel, parent.children()), None)
            met["spawned"] = int(bool(kernel))
        attempt.run = attempt.run or _new_run(world, earlier)
        lines = facts.journal(world, attempt.run, len(attempt.seen))
        attempt.seen += lines
        for event in facts.events(lines):
            met[event["type"]] += 1
            if event["type"] == "requested" and event["request"]["id"] in (one.id for one in world.pending()):
                attempt.approved.append(world.approve(event["request"]["id"]))
        if kill and due is None and met[kill.milestone] >= kill.nth:
            due = time.monotonic() + kill.delay
        if due and time.monotonic() >= due:
            with contextlib.suppress(psutil.NoSuchProcess):
                (kernel if kill.victim == "kernel" else parent).kill()
                attempt.victim = kill.victim
                attempt.run = attempt.run or _new_run(world, earlier)
                attempt.seen += facts.journal(world, attempt.run, len(attempt.seen))
                attempt.landed = facts.landing(attempt.seen)
                return
            kill = due = None
        time.sleep(_ALERT if kill and attempt.run else _IDLE)


def _gather(world, attempts, files):
    ledger, records = world.home.ledger, {}
    for run in ledger.all_runs():
        # Nothing else has a reason to look at a dead run that started no step, or that had finished.
        if any(one.victim and one.run == run for one in attempts) and not world.state(run).links:
            attempts[-1].said += world.call("nbgate", "status", run).err
        if world.record(run).exists():
            records[run] = facts.file(world, world.record(run))
    journals = {run: facts.journal(world, run) for run in ledger.all_runs()}
    asked = [event for lines in journals.values() for event in facts.events(lines) if event["type"] == "requested"]
    journals |= {one["request"]["id"]: facts.journal(world, one["request"]["id"]) for one in asked}
    return facts.Facts(
        attempts,
        world.effects,
        journals,
        [seal for _, seal in ledger.all_seals()],
        files,
        records,
        made=sorted(path.name for path in (world.folder / "made").iterdir()),
        wanted=[] if attempts[-1].command == "rollback" else list(STEPS),
        locks=ledger.lock_holders(),
    )
