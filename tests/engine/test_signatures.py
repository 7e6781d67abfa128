import json
import subprocess

import pytest
from msgspec.structs import replace

from nbgate.core.errors import BadInput
from nbgate.core.identity import statements
from nbgate.core.identity.sshsig import signing_key
from nbgate.core.model.events import Decided, Verdict
from nbgate.core.policy.parse import parse_policy
from nbgate.rules import builtin_rules
from nbgate.runs import control, identity, requests
from nbgate.runs.home import user
from nbgate.runs.journals import RequestJournal
from support import books
from support.team import TWO_OTHERS, Team, make_key
from support.world import program, until


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_what_ssh_keygen_signs_is_accepted_and_nothing_else(tmp_path, kind):
    public = make_key(tmp_path / "key", kind)

    def signed(namespace):
        command = ["ssh-keygen", "-Y", "sign", "-n", namespace, "-f", tmp_path / "key"]
        return subprocess.run(command, input="yes", capture_output=True, text=True, check=True).stdout

    assert signing_key(signed("nbgate"), b"yes") == public
    assert signing_key(signed("nbgate"), b"no") is None
    assert signing_key(signed("git"), b"yes") is None
    assert {signing_key(signed("nbgate")[:length], b"yes") for length in range(0, 250, 7)} == {None}


def test_two_other_people_must_sign_and_ssh_keygen_agrees(world):
    team = Team(world, TWO_OTHERS)
    world.save(books.ONE_STEP)
    assert (world.run().code, world.pending()) == (11, [])
    request = team.ask("--on-behalf-of", "Second ").json["request"]
    assert "self-approval" in team.approve(request, "second").err
    request = team.ask().json["request"]
    assert "only signatures" in world.cli("approve", request, "--yes").err
    assert "self-approval" in team.approve(request, "asker").err
    assert "not among" in team.approve(request, "stranger").err
    assert "1 of 2" in team.approve(request, "first").out
    assert "counts once" in team.approve(request, "spare").err
    assert (team.ask().code, world.effects) == (10, [])
    team.approve(request, "second")
    assert (world.run("-o", "out.ipynb").code, world.effects) == (0, ["first"])

    grant = requests.find(world.home, request)
    (world.root / "sig").write_text(grant.approval.signature)
    command = [
        "ssh-keygen",
        "-Y",
        "verify",
        "-f",
        team.signers,
        "-I",
        "second",
        "-n",
        "nbgate",
        "-s",
        world.root / "sig",
    ]
    assert subprocess.run(command, input=statements.deciding(grant.request, grant.approval)).returncode == 0

    trusted = world.root / "trusted"
    trusted.write_text(world.cli("key").out)
    assert world.cli("verify", "out.ipynb", "--trust", trusted).code == 21
    trusted.write_text(trusted.read_text() + team.signers.read_text())
    assert world.cli("verify", "out.ipynb", "--trust", trusted).code == 0
    world.cli("report", "out.ipynb", "-o", "report.md")
    assert "2 approvals, signed, not by the requester" in (world.folder / "report.md").read_text()


def test_rows_written_straight_into_the_ledger_grant_nothing(world):
    team = Team(world)
    world.save(books.ONE_STEP)
    other, request = (team.ask("-p", "workers", count).json["request"] for count in ("3", "8"))
    team.approve(other, "first")
    bare = Decided(request, Verdict.APPROVED, "first", world.home.ledger.now(), "terminal")
    borrowed = replace(requests.find(world.home, other).approval, request=request)
    RequestJournal(world.home, request).record(bare, borrowed, replace(bare, under=other))
    assert (team.ask().json["request"], world.effects) == (request, [])

    genuine = requests.find(world.home, request).request
    lax = replace(genuine, id="P-" + "0" * 32, requirement=type(genuine.requirement)())
    requests.decide(world.home, requests.open_request(world.home, lax).request, Verdict.APPROVED, via="terminal")
    assert (team.ask().code, world.effects) == (10, [])


def test_dates_and_namespaces_are_honoured(world):
    team = Team(world)
    limits = {"first": 'valid-before="20200101"', "second": 'valid-after="29990101Z"', "spare": 'namespaces="git"'}
    lines = [f"{name} {limits.get(name, '')} {key}\n" for name, key in team.public.items()]
    team.signers.write_text("".join(lines))
    world.save(books.ONE_STEP)
    request = team.ask().json["request"]
    assert [team.approve(request, name).code for name in limits] == [11, 11, 11]
    assert requests.find(world.home, request).approvals == []
    assert team.approve(request, "stranger").code == 0


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda line: line[:-8], "line 1: the key is cut short"),
        (lambda line: line.replace("ssh-ed25519", "ssh-rsa"), "not of the type ssh-rsa"),
        (lambda line: line.replace("first", "*@example.org"), "is a pattern"),
    ],
)
def test_a_line_that_names_no_whole_key_or_no_one_person_is_refused(tmp_path, spoil, message):
    line = spoil(f"first {make_key(tmp_path / 'key')}")
    with pytest.raises(BadInput, match=message):
        parse_policy('approvers = "signers"', builtin_rules(), lambda _: line)


def test_a_passphrase_and_an_agent(world, monkeypatch):
    key, askpass, socket = world.root / "key", world.root / "askpass", world.root / "agent"
    public = make_key(key, passphrase="open sesame")
    askpass.write_text("#!/bin/sh\necho open sesame\n")
    askpass.chmod(0o755)
    for name, value in {"SSH_ASKPASS": askpass, "SSH_ASKPASS_REQUIRE": "force", "SSH_AUTH_SOCK": socket}.items():
        monkeypatch.setenv(name, str(value))
    assert signing_key(identity.sign(str(key), b"m"), b"m") == public
    world.start(program("ssh-agent"), "-D", "-a", socket)
    until(socket.exists)
    subprocess.run(["ssh-add", "-q", key], check=True)
    key.unlink()
    assert signing_key(identity.sign(f"{key}.pub", b"m"), b"m") == public


def test_an_approver_with_no_ledger_signs_a_file(world):
    team = Team(world)
    world.save(books.ONE_STEP)
    request, away = team.ask().json["request"], {"cwd": world.root, "env": world.env | {"NBGATE_HOME": "/dev/null/x"}}
    exported = world.root / "request.json"
    world.cli("request", "export", request, "-o", exported)
    (world.root / "softened.json").write_text(exported.read_text().replace("The app is tuned.", "Nothing changes."))
    for edit, options in (({"steps": []}, ()), ({"expires": "2030-01-01T00:00:00"}, ()), ({}, ("--if", "nope"))):
        content = json.loads(exported.read_text())
        (world.root / "odd.json").write_text(json.dumps(content | {"request": content["request"] | edit}))
        refused = world.cli("request", "sign", "odd.json", "-y", *options, *team.key("first"), "-o", "odd.sig", **away)
        assert (refused.code, (world.root / "odd.sig").exists()) == (2, False), edit
    exported.write_text(exported.read_text(), "utf-16")  # As PowerShell saves it.
    for name, code in (("softened", 11), ("request", 0)):
        signed = world.cli("request", "sign", f"{name}.json", "-y", *team.key("first"), "-o", f"{name}.sig", **away)
        assert 'write("first"' in signed.out
        assert world.cli("request", "import", world.root / f"{name}.sig").code == code
    assert (team.ask().code, world.effects) == (0, ["first"])


def test_an_automatic_rollback_stands_on_the_signed_approval(world):
    team = Team(world)
    world.save([*books.head("on_failure: rollback"), *books.step("write('only', {'port': 1})\n!false")])
    assert (team.ask_and_get("first").json["disposition"], world.app) == ("rolled back", books.APP)
    assert world.verify().verdict == "authentic"


def test_a_stop_is_recorded_under_the_name_of_its_key_and_never_waits_for_one(world):
    team = Team(world)
    locked = make_key(team.folder / "locked", passphrase="not given")
    team.signers.write_text(f"{team.signers.read_text()}oncall {locked}\n")
    world.save([*books.head(), *books.FIRST, *books.setting("second", "label", "label", "--separately")])
    team.approve(team.ask().json["request"], "first")
    run = team.ask().json["run"]
    assert world.cli("pause", run, "--json", *team.key("locked")).json["reason"] == "Paused by oncall."
    world.cli("close", run, "--reason", "enough", env=world.env | {"NBGATE_KEY": str(team.folder / "second.pub")})
    assert world.state(run).abandoned.by == "second"
    for key, name in [("locked", "oncall"), ("stranger", user()), ("absent", user())]:
        assert (world.cli("freeze", *team.key(key)).code, control.current(world.home).frozen.by) == (0, name)
        assert world.cli("unfreeze", *team.key("first")).code == 0
