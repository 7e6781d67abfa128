"""What is required after any kill. The checks read plain data, and use none of nbgate's rules."""

import json
import re
from collections import Counter

from chaos.facts import events


def _marks(facts, edge):
    """The attempt, action and step of each line of effects.txt that says `begin`, or `end`."""
    lines = [line.split() for line in facts.effects]
    return [(facts.attempts[int(number)], action, step) for number, action, step, at in lines if at == edge]


def _grant(facts, attempt, step):
    return next((one["request"] for one in facts.events(attempt.run, "reserved") if one["step"] == step), None)


def no_step_without_a_grant(facts):
    approved = {request for attempt in facts.attempts for request in attempt.approved}
    for attempt, action, step in _marks(facts, "begin"):
        request = _grant(facts, attempt, step)
        asked = [one["request"] for one in facts.events(request, "requested")]
        covered = [(one["brief"]["kind"] == "rollback", listed["id"]) for one in asked for listed in one["steps"]]
        if request is None:
            yield f"{action} {step} started, and run {attempt.run} has not reserved it"
        elif request not in approved:
            yield f"{action} {step} started under {request}, which nobody approved"
        elif (action == "undo", step) not in covered:
            yield f"{action} {step} started under {request}, which does not cover it"
        elif [one["run"] for one in facts.events(request, "claimed")] != [attempt.run]:
            yield f"{action} {step} started under {request}, which is not the grant of {attempt.run} alone"


def no_step_twice(facts):
    started = [(attempt, action, step) for attempt, action, step in _marks(facts, "begin")]
    counts = Counter((action, step, _grant(facts, attempt, step)) for attempt, action, step in started)
    for (action, step, request), count in counts.items():
        if request and count > 1:
            yield f"{action} {step} started {count} times under {request}"
    finished = set()
    for attempt, action, step in started:
        if (action, step) in finished:
            yield f"{action} {step} started again after it was verified"
        if any(one["step"] == step for one in facts.events(attempt.run, "measured")):
            finished.add((action, step))


def no_settled_event_lost(facts):
    for attempt in facts.attempts:
        if facts.journals.get(attempt.run, [])[: len(attempt.seen)] != attempt.seen:
            yield f"the journal of {attempt.run} no longer starts with what was read before the kill"
        settled = {one["step"] for one in facts.events(attempt.run, "settled")}
        started = [step for by, _, step in _marks(facts, "begin") if by is attempt]
        announced = re.findall(r"\] (\w+): (?:verified|rolled back)", attempt.said)
        for step in {*started[:-1], *announced} - settled:
            yield f"run {attempt.run} went on from step {step}, and its journal has not settled it"
    for run, record in facts.records.items():
        if record.evidence and record.evidence["journal"] != facts.journals[run]:
            yield f"the record of {run} does not hold its whole journal"


def no_truncated_notebook(facts):
    for file in (*facts.files, *facts.records.values()):
        try:
            json.loads(file.text)
        except ValueError:
            yield f"{file.name} ends after {len(file.text)} characters"


def no_orphan_process(facts):
    for attempt in facts.attempts:
        yield from (f"`{orphan}` outlived `nbgate {attempt.command}`" for orphan in attempt.orphans)


def every_record_verifies(facts):
    for run in {attempt.run for attempt in facts.attempts if attempt.run} - facts.records.keys():
        yield f"run {run} has no record"
    for file in (*facts.files, *facts.records.values()):
        if file.verdict != "authentic":
            yield f"{file.name}: {file.verdict}"
        elif file.evidence and file.evidence["seal"] not in facts.seals:
            yield f"{file.name} has a seal that the ledger does not know, so its number will be used again"


def the_way_on_works(facts):
    last = facts.attempts[-1]
    if last.code and not last.victim:
        yield f"`nbgate {last.command}` exited {last.code}: {last.said[-600:]}"
    if facts.made != facts.wanted or facts.locks:
        yield f"in the end {facts.made} are applied, not {facts.wanted}, and {len(facts.locks)} locks are held"
    for attempt in facts.attempts:
        if "Traceback (most recent" in attempt.said:
            yield f"`nbgate {attempt.command}` showed a traceback: {attempt.said[-600:]}"
    for run, lines in facts.journals.items():
        if run.startswith("R-") and not any(event["type"] == "stopped" for event in events(lines)):
            yield f"run {run} is still open"


REQUIRED = (
    no_step_without_a_grant,
    no_step_twice,
    no_settled_event_lost,
    no_truncated_notebook,
    no_orphan_process,
    every_record_verifies,
    the_way_on_works,
)


def violations(facts):
    found = [(check.__name__.replace("_", " "), text) for check in REQUIRED for text in check(facts)]
    return list(dict.fromkeys(found))
