"""A few of the wandering operator's sequences, and proof that its checks can fail."""

import pytest

from wander import sequence

pytestmark = pytest.mark.kernel
APPROVE, RUN_ALL = ["click", "Approve"], ["run_all"]


@pytest.mark.parametrize("seed", [2, 6, 9])
def test_an_operator_who_wanders_comes_to_no_harm(tmp_path, seed):
    outcome = sequence.play(seed, tmp_path)
    assert not outcome.failure, f"{outcome}\n{outcome.page}"


FOUND = {
    "a look that fails above every other cell": [RUN_ALL, ["interrupt"], ["type", 0, "!grep nothing app.json"]],
    "an unsaved command above every other cell": [RUN_ALL, APPROVE, ["interrupt"], ["type", 0, "%nbgate new"]],
    "a rollback that is edited in mid-run": [RUN_ALL, ["interrupt"], ["edit", 8, "%%rollback first\npass"]],
}


@pytest.mark.parametrize("case", FOUND)
def test_what_was_a_dead_end_leads_on(tmp_path, case):
    outcome = sequence.play(1, tmp_path, script=FOUND[case])
    assert not outcome.failure, f"{outcome}\n{outcome.page}"


SABOTAGE = {
    "first has started 1 times, and was approved 0": (
        [RUN_ALL],
        """
from nbgate.core.model.events import Verdict
from nbgate.runs import requests
file = requests.file
def approved_at_once(journal, request):
    grant = file(journal, request)
    requests.decide(journal.home, request, Verdict.APPROVED, via="terminal")
    return grant
requests.file = approved_at_once""",
    ),
    "Step first has made its change twice": (
        [RUN_ALL, APPROVE],
        """
from nbgate.execution.evaluator import Evaluator
run = Evaluator.run
async def twice(self, body, header, **named):
    if header.role == "step":
        await run(self, body.replace("start ", "again "), header, **named)
    return await run(self, body, header, **named)
Evaluator.run = twice""",
    ),
    "reads as ALTERED": (
        [RUN_ALL, ["click", "Reject"]],
        """
from nbgate.execution.page import Page
def unrecorded(self, key, output):
    self._send("update_display_data", {"data": output["data"], "transient": {"display_id": key}})
Page.update = unrecorded""",
    ),
    "leads to no end": (
        [RUN_ALL, APPROVE, ["pause"]],
        """
from nbgate.core.errors import Refused
from nbgate.runs import linked
def refuse(*_):
    raise Refused("Not now.", "%nbgate resume")
linked.idle_head = refuse""",
    ),
}


@pytest.mark.parametrize("failure", SABOTAGE)
def test_a_gate_that_is_broken_on_purpose_is_found_out(tmp_path, failure):
    script, code = SABOTAGE[failure]

    def break_the_gate(world):
        startup = world.root / "ipython/profile_default/startup"
        startup.mkdir(parents=True)
        (startup / "sabotage.py").write_text(f"exec({code!r}, {{}})")

    outcome = sequence.play(1, tmp_path, script=script, prepare=break_the_gate)
    assert failure in outcome.failure
    assert "--seeds 1 --replay" in str(outcome)
