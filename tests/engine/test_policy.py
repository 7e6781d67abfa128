import json
import shlex
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import msgspec
import pytest
from msgspec.structs import replace

from nbgate.audit.trust import Trust, own_signer
from nbgate.audit.verify import verify
from nbgate.core.errors import BadInput
from nbgate.core.identity.signers import parse_signers
from nbgate.core.model.events import Decided, Noted, Verdict
from nbgate.core.policy import windows
from nbgate.core.policy.parse import parse_policy
from nbgate.core.policy.rules import Subject
from nbgate.preflight import find_policy
from nbgate.rules import builtin_rules
from nbgate.runs import control, requests, seals
from nbgate.runs.journals import RunJournal
from support import books
from support.books import FIRST, ONE_STEP, SECOND
from support.team import Team
from support.world import until

NIGHTS = '[windows.night]\ndays = ["sat"]\nfrom = "22:00"\nuntil = "04:00"\nzone = "Europe/Berlin"\n'


def parsed(text):
    return parse_policy(text, builtin_rules(), lambda _: "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[rule]]\n[[rule]]\naprovals = 2", "line 3: there is no key aprovals. Did you mean approvals"),
        ('\n[[rule]]\napprovals = "two"', "line 3: approvals: Expected int"),
        ("[[rule]]\napprovals = 0", "line 2"),
        ('[[rule]]\nrisk = "hihg"', "line 2"),
        ('[[rule]]\n\ngroup = "dba"', "line 3: there is no group dba"),
        ('[groups]\ndba = ["one"]\n[[rule]]\ngroup = "dba"\napprovals = 2', "line 5: there are not 2 people"),
        ('[[rule]]\nlift = ["git-amnd"]', "line 2"),
        (NIGHTS.replace("Berlin", "Berlim"), "line 5"),
        ("[[freeze]]\nfrom = 2030-01-01T00:00:00\nuntil = 2030-01-02T00:00:00", "line 2: this names no time zone"),
        ('\napprovers = "empty"', "line 2"),
        ("\n\nledgr = 1", "line 3: there is no key ledgr"),
        ("a = ", "line 1"),
    ],
)
def test_a_malformed_policy_names_its_line(text, message):
    with pytest.raises(BadInput, match=message):
        parsed(text)


@pytest.mark.parametrize(
    ("subject", "counts"),
    [
        (Subject("db-index", "high", {"env": ["dev", "Prod"]}), [2, 3]),
        (Subject("db-index", "low", {"env": "dev"}), [1]),
        (Subject("web", "low", {"env": "prod"}), [1]),
    ],
)
def test_every_matching_rule_applies(subject, counts):
    text = (
        '[[rule]]\nrisk = "high"\napprovals = 2\n[[rule]]\nrunbook = "db-*"\nparameters = {env = "prod"}\napprovals = 3'
    )
    assert [quorum.count for quorum in parsed(text).requirement(subject).quorums] == counts


@pytest.mark.parametrize(
    ("at", "opens"),
    [
        ("2030-03-30T20:59Z", "2030-03-30T21:00Z"),
        ("2030-03-31T01:59Z", "2030-03-31T01:59Z"),  # The clocks went forward that night.
        ("2030-03-31T02:00Z", "2030-04-13T20:00Z"),  # The freeze takes the next Saturday.
    ],
)
def test_windows_and_freezes_keep_their_zone(at, opens):
    freeze = '[[freeze]]\nfrom = 2030-04-01T00:00:00\nuntil = 2030-04-10T00:00:00\nzone = "Asia/Tokyo"\n'
    requirement = parsed(f'{NIGHTS}{freeze}[[rule]]\nwindow = "night"').requirement(Subject("any", "low", {}))
    assert windows.next_opening(requirement, datetime.fromisoformat(at)) == datetime.fromisoformat(opens)


def test_ticket_target_group_and_lifting(world):
    rule = 'ticket = "CHG-[0-9]+"\ntarget = true\ngroup = "dba"\nlift = ["git-amend"]\nindependent_verifier = true\n'
    team = Team(world, f'[groups]\ndba = ["second"]\n[[rule]]\nrunbook = "tu*"\n{rule}[[rule]]\nrisk = "high"\n')
    step = books.step("write('only', read())\n!true || git commit --amend")
    world.save([*books.head("authority: {git: [commit]}"), *step])
    assert "--target" in team.ask("--ticket", "CHG-1").json["reason"]
    world.save([*world.cells[:6], "%%snapshot where --target\n'here'", *step])
    assert "--ticket" in team.ask("--ticket", "soon").json["reason"]
    explained = world.cli("policy", "explain", "tune.ipynb").out
    assert "Rule 1 applies" in explained
    assert "Rule 2 does not apply: the risk is low" in explained
    request = team.ask("--ticket", "CHG-1").json["request"]
    team.approve(request, "first")
    assert (team.ask("--ticket", "CHG-1").code, world.effects) == (10, [])
    team.approve(request, "second")
    done = team.ask("--ticket", "CHG-1").json
    assert (done["status"], world.effects) == ("NEEDS_VERIFICATION", ["only"])
    assert [world.cli("signoff", done["run"], *key).code for key in ((), team.key("asker"), team.key("first"))] == [
        11,
        11,
        0,
    ]


@pytest.mark.parametrize("signed_off", [True, False])
def test_a_rollback_s_emergency_excuses_no_resume_once_it_is_signed_off(world, signed_off):
    team = Team(world, "[emergency]\nself_approval = true\n")
    world.save(books.TWO_STEPS)
    run, key = team.ask_and_get("first").json["run"], team.key("asker")
    rollback = ("rollback", run, "--step", "second", "--emergency", "it broke prod", *key)
    undone = world.answering(lambda request: team.approve(request, "asker"), *rollback).json
    if signed_off:
        assert world.cli("signoff", undone["run"], *team.key("second")).code == 0
    own_approval = team.approve(world.cli("resume", run, "--json", *key).json["request"], "asker")
    resumed = world.cli("resume", run, *key)
    assert (own_approval.code, resumed.code, world.app["label"]) == ((11, 10, "red") if signed_off else (0, 14, "blue"))


def test_a_request_for_a_later_window_and_an_emergency(world):
    thaw = datetime.now(UTC) + timedelta(days=3)
    team = Team(
        world,
        f"[[freeze]]\nfrom = 2020-01-01T00:00:00Z\nuntil = {thaw.isoformat()}\n[emergency]\nself_approval = true\n",
    )
    world.save(ONE_STEP)
    planned = world.cli("plan", "tune.ipynb", "--json", *team.key("asker")).json
    assert world.pending()[0].request.expires == thaw + timedelta(hours=24)
    team.approve(planned["request"], "first")
    early = team.ask()
    assert (early.code, "a freeze is in force" in early.json["reason"], world.effects) == (11, True, [])
    assert world.cli("show", planned["request"], "--json").json["status"] == "approved"
    review = team.ask_and_get("asker", "--emergency", "site is down")
    assert (review.code, world.effects) == (14, ["first"])
    assert world.cli("signoff", review.json["run"], "--json", *team.key("second")).json["status"] == "DONE"

    # A key that expires after the sign-off does not spoil a record that is sealed again later.
    journal = RunJournal(world.home, review.json["run"])
    people = [replace(one, before=journal.state.last_at) for one in parse_signers(team.signers.read_text())]
    journal.record(Noted("second", "All quiet."))
    later = seals.seal(journal).notebook
    assert verify(later, Trust(own_signer(world.home).runners, people)).verdict == "authentic"


def test_a_grant_for_a_later_time_does_not_start_early(world):
    world.save(ONE_STEP)
    world.approve(world.cli("plan", "tune.ipynb", "--at", "2999-01-01T00:00Z", "--json").json["request"])
    assert (world.run().code, world.effects) == (11, [])


def test_the_pinned_policy_changes_only_with_its_own_approval(world):
    team = Team(world, "[[rule]]\napprovals = 2\n")
    world.save(ONE_STEP)
    team.ask()
    (world.folder / "nbgate.toml").unlink()
    assert "pinned" in world.run().json["reason"]
    team.write("[[rule]]\nself_approval = true\n")
    assert team.ask().json["next"] == ["nbgate policy change"]
    change = ("policy", "change", "--json", *team.key("asker"))
    request = world.cli(*change).json["request"]
    team.approve(request, "first")
    assert (world.cli(*change).code, team.ask().code) == (10, 11)
    team.approve(request, "second")
    assert (world.cli(*change).code, team.ask().code) == (0, 10)
    last = world.cli("ledger", "log").out.splitlines()[-1]
    assert (request in last, '"by":"asker"' in last) == (True, True)


def test_a_change_of_policy_cannot_claim_to_be_granted_in_advance(world):
    team = Team(world, "[[rule]]\napprovals = 2\n")
    control.require_pinned(world.home, pinned := find_policy(world.runbook).content.text)
    team.write("[[rule]]\nself_approval = true\n")
    change = ("policy", "change", "--json", *team.key("asker"))
    real = requests.find(world.home, world.cli(*change).json["request"]).request
    forged = requests.open_request(world.home, msgspec.structs.replace(real, id="P-" + "f" * 32, conditional=True))
    requests.approve_conditional_rollback(
        world.home, forged.id, Decided(real.id, Verdict.APPROVED, "first", real.filed, "terminal")
    )
    assert (world.cli(*change).code, control.pinned_text(world.home)) == (10, pinned)


def test_a_freeze_stops_new_steps_and_kills_none(world):
    world.save([*books.head(), *FIRST, *SECOND])
    world.meanwhile.append(lambda: world.cli("freeze", "--reason", "incident"))
    stopped = world.apply()
    assert (stopped.code, world.effects, world.state().steps["first"].status) == (11, ["first"], "verified")
    assert world.cli("unfreeze").code == 0
    assert world.approved("resume", stopped.json["run"]).code == 0
    assert [json.loads(line)["event"]["type"] for line in world.cli("ledger", "log").out.splitlines()] == [
        "frozen",
        "unfrozen",
    ]


def test_notifications_are_masked_and_a_receiver_that_hangs_holds_nothing_up(world):
    received, release = [], threading.Event()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            release.wait(120)

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (world.folder / "nbgate.toml").write_text('notify = ["$HOOK", "no-such-scheme://x"]')
        world.env |= {"HOOK": f"json://127.0.0.1:{server.server_port}/?rto=100", "TOKEN": "hush-hush"}
        world.save([*books.head("secrets: {token: {env: TOKEN}}"), *books.step("raise ValueError(token)")])
        done = world.answering(lambda request: world.cli("approve", request, "--yes"), "run", "tune.ipynb")
        assert done.code == 13
        until(lambda: len(received) == 3)
        release.set()
        server.shutdown()
    assert sorted(one["title"].split()[1] for one in received) == ["Approval", "Approved", "BLOCKED:"]
    assert "ValueError: <secret token>" in str(received)


def test_junit_and_the_summary(world):
    world.save([*books.head(), *FIRST, *books.step("raise ValueError('<b>\\x1b')"), *SECOND])
    world.apply("--junit", "report/junit.xml", "--summary", "summary.md")
    cases = ElementTree.parse(world.folder / "report/junit.xml").iter("testcase")
    assert [[child.tag for child in case] for case in cases] == [[], ["failure"], ["skipped"], ["failure"]]
    assert (world.folder / "summary.md").read_text().startswith("# BLOCKED")


@pytest.mark.parametrize(
    "lines",
    ["first {first}", "first,first@example.com {first}", 'first {first}\nthird valid-before="20200101" {spare}'],
    ids=["plain", "two names", "an expired key"],
)
def test_a_run_that_nobody_may_sign_off_says_so_and_can_be_closed(world, lines):
    team = Team(world, "[[rule]]\nindependent_verifier = true\n")
    team.signers.write_text(f"asker {{asker}}\n{lines}\n".format_map(team.public))
    world.save([*books.head(), *books.step("assert Path('ready').exists()\nwrite('only', read())")])
    run = team.ask_and_get("first").json["run"]
    (world.folder / "ready").touch()
    resume = ("resume", run, "--redo", "only", *team.key("first"))
    done = world.answering(lambda request: team.approve(request, "asker"), *resume).json
    assert (done["status"], "Nobody may" in done["reason"]) == ("NEEDS_VERIFICATION", True)
    assert "when run" in world.cli("signoff", run, *team.key("second")).text
    closed = world.cli(*shlex.split(done["next"][0])[1:], "--json").json
    assert (closed["disposition"], closed["next"], world.events("signedoff", done["run"])) == ("abandoned", [], [])


def test_one_that_somebody_may_sign_off_cannot_be_closed_instead(world):
    team = Team(world, "[[rule]]\nindependent_verifier = true\n")
    world.save(ONE_STEP)
    run = team.ask_and_get("first").json["run"]
    assert (world.cli("close", run, "--reason", "no time").code, world.events("abandoned", run)) == (11, [])
