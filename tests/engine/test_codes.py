"""Whatever is not done says why in `code`, for programs."""

import ast
import re
from pathlib import Path

import pytest

import nbgate
from nbgate.core.errors import Reason
from support import books
from support.books import FIRST, ONE_STEP
from support.team import Team

HEAD = books.head()


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        (ONE_STEP, None),
        ([*HEAD, "%%check up\nassert not read()", *FIRST], "precondition_failed"),
        ([*HEAD, "1 / 0", *FIRST], "cell_failed"),
        ([*HEAD, "getattr(Path('x'), 'hcuot'[::-1])()", *FIRST], "forbidden"),
        ([*HEAD, *books.step("1 / 0")], "step_failed"),
        ([*HEAD, *books.step("pass", verify="assert not read()")], "verification_failed"),
        ([*HEAD, *books.step("write('only', {'port': 1})", "--changes conf.port")], "outside_footprint"),
        ([*HEAD, *books.step("import time\ntime.sleep(60)", "--timeout 50ms")], "outcome_unknown"),
        ([*HEAD, "%%health low\nassert read()['workers'] < 5", *FIRST], "health_regression"),
        ([*HEAD, *FIRST, "%%manual told --external\nThey know."], "needs_review"),
        ([*books.head("independent_verifier: true"), *FIRST], "awaiting_signoff"),
        ([*HEAD, "%%step only\npass"], "bad_input"),
    ],
)
def test_how_a_run_ends(world, cells, code):
    world.save(cells)
    answer = world.apply().json
    assert answer["code"] == code
    assert answer["run"] is None or world.cli("status", answer["run"], "--json").json["code"] == code


@pytest.mark.parametrize(("verb", "code"), [("reject", "rejected"), ("revoke", "revoked")])
def test_a_denied_request(world, verb, code):
    world.save(ONE_STEP)
    request = world.run().json["request"]
    assert (world.cli("approve", request, "--json").json["code"], len(world.pending())) == ("not_confirmed", 1)
    assert world.cli(verb, request, "--json").json["code"] == code
    assert (world.run().json["code"], world.effects) == (code, [])
    assert world.cli("approve", request, "--yes", "--json").json["code"] == "not_open"


def test_what_other_runs_and_edits_refuse(world):
    world.save([*HEAD, "%%manual told\nThey know.", *books.step("write('only', read())\n1 / 0")])
    waiting = world.run().json
    assert waiting["code"] == "awaiting_attestation"
    world.cli("attest", waiting["run"], "told")
    run = world.apply().json["run"]
    assert world.run().json["code"] == "unresolved_run"
    assert world.cli("resume", run, "-p", "workers", "1", "--json").json["code"] == "parameter_changed"
    assert world.cli("pause", run, "--json").json["code"] == "nothing_to_do"
    world.save(ONE_STEP)
    assert world.cli("resume", run, "--json").json["code"] == "runbook_changed"
    assert world.cli("resume", run, "--amend", "--json").json["code"] == "amendment_refused"
    assert world.effects == ["only"]


def test_what_a_policy_refuses(world):
    team = Team(world, "[[rule]]\nticket = true\n")
    world.save(ONE_STEP)
    assert team.ask().json["code"] == "against_policy"
    assert world.run("--ticket", "1").json["code"] == "key_needed"
    request = team.ask("--ticket", "1").json["request"]
    codes = [world.cli("approve", request, "-y", "--json", *team.key(n)).json["code"] for n in ("asker", "stranger")]
    assert codes == ["approval_not_counted", "bad_signature"]
    team.write("")
    assert (team.ask().json["code"], world.effects) == ("policy_not_pinned", [])


def test_what_verify_finds(world):
    world.save([*HEAD, *books.step("print('trying')\n1 / 0")])
    world.apply("-o", "out.ipynb")
    record = world.folder / "out.ipynb"
    assert world.cli("verify", record, "--json").json["code"] is None
    assert world.cli("verify", record, "--require-done", "--json").json["code"] == "check_failed"
    elsewhere = world.env | {"NBGATE_HOME": str(world.root / "other")}
    assert world.cli("verify", record, "--json", env=elsewhere).json["code"] == "untrusted"
    record.write_text(record.read_text().replace("trying", "flying", 1))
    assert world.cli("verify", record, "--json").json["code"] == "altered"


def test_no_refusal_in_the_source_goes_without_a_code():
    calls = [
        (path.name, node)
        for path in Path(nbgate.__file__).parent.rglob("*.py")
        if "Refused(" in path.read_text()
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Refused"
    ]
    assert len(calls) > 50
    assert [(name, call.lineno) for name, call in calls if "code" not in [one.arg for one in call.keywords]] == []


def test_the_docs_list_exactly_the_codes():
    section = (Path(__file__).parents[2] / "docs/cli.md").read_text().partition("## Codes")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"(?m)^\| ([^|]+)", section))
    assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted(Reason)
