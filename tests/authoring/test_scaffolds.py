import subprocess
import sys
import tomllib

import nbformat
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from nbgate.core.policy.parse import parse_policy
from nbgate.preflight import read_plan
from nbgate.rules import builtin_rules


@pytest.mark.parametrize(
    ("name", "file", "runbook_id"),
    [
        ("restart", "restart.ipynb", "restart"),
        ("v1.2", "v1.2.ipynb", "v1-2"),
        ("no.md", "no.md", "no"),
        ("Mise à jour.md", "Mise à jour.md", "mise-à-jour"),
    ],
)
def test_a_new_runbook_has_no_findings(nbgate, tmp_path, name, file, runbook_id):
    assert nbgate("new", name, "--json").json["notebook"] == file
    assert nbgate("lint", file, "--json").json["findings"] == []
    assert read_plan(tmp_path / file).contract.id == runbook_id


@pytest.mark.parametrize(
    ("command", "runbook", "before"),
    [(["init"], "runbooks/example.ipynb", None), (["new", "a.md"], "a.md", b"old\r\n")],
)
def test_a_scaffold_runs_verifies_and_rolls_back(world, command, runbook, before):
    target = world.folder / "message.txt"
    if before:
        target.write_bytes(before)
    world.cli(*command)
    done = world.approved("run", runbook, "-p", "message", "Back at noon.")
    assert (done.code, target.read_text()) == (0, "Back at noon."), done.text
    assert world.cli("verify", done.json["notebook"], "--require-done").code == 0
    nbformat.validate(nbformat.read(done.json["notebook"], 4))
    assert world.approved("rollback", done.json["run"]).code == 0
    assert (target.read_bytes() if target.exists() else None) == before


@pytest.mark.parametrize(
    ("name", "cause"),
    [("mine", "exists already"), ("", "not a name"), (".md", "not a name"), ("nowhere/a", "No such file")],
)
def test_new_refuses(refused, tmp_path, name, cause):
    (tmp_path / "mine.ipynb").write_text("mine")
    assert cause in refused("new", name)


def test_init_makes_a_folder_that_lints_clean(nbgate, tmp_path):
    nbgate("init", "ops é")
    assert nbgate("lint", "ops é/runbooks/example.ipynb", "--json").json["findings"] == []
    assert tomllib.loads((tmp_path / "ops é/nbgate.toml").read_text()) == {}
    assert (tmp_path / "ops é/.gitignore").read_text() == "*.run.ipynb\n"


def test_the_sample_in_the_new_policy_is_a_valid_one(nbgate, tmp_path):
    nbgate("init")
    sample = (tmp_path / "nbgate.toml").read_text().partition("all keys.")[2].replace("#", "")
    keys = [
        Ed25519PrivateKey.generate().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) for _ in "ab"
    ]
    signers = "".join(f"signer{number} {key.decode()}\n" for number, key in enumerate(keys))
    assert parse_policy(sample, builtin_rules(), lambda _: signers).content.settings.rule[0].approvals == 2


def test_init_keeps_what_is_there_and_adds_its_line_once(nbgate, tmp_path):
    (tmp_path / ".gitignore").write_bytes(b"a\r\nb")
    (tmp_path / "nbgate.toml").write_text("# mine")
    nbgate("init")
    assert set(nbgate("init", "--json").json["files"].values()) == {"kept"}
    assert (tmp_path / ".gitignore").read_bytes() == b"a\r\nb\r\n*.run.ipynb\r\n"
    assert (tmp_path / "nbgate.toml").read_text() == "# mine"


def test_init_refuses_a_file_in_the_place_of_its_folder(refused, tmp_path):
    (tmp_path / "runbooks").write_text("")
    assert "Cannot make the folder" in refused("init")


def test_other_commands_load_neither_nbformat_nor_jupytext(tmp_path):
    script = (
        "import sys; from nbgate.cli.main import run; run(['new', 'a']); assert run(['lint', 'a.ipynb']) == 0; "
        "assert not {'nbformat', 'jupytext'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
