import os

import pytest

from nbgate import probes
from support.repositories import git, project


def test_a_working_copy(tmp_path):
    work, _ = project(tmp_path)
    git(work, "tag", "v1")
    head = git(work, "rev-parse", "HEAD")
    os.utime(work / "VERSION", (0, 0))  # A plain `git status` would now rewrite the index.
    index = (work / ".git/index").read_bytes()
    assert probes.git(work) == {"branch": "main", "head": head, "tags": {"v1": head}, "changed": {}, "untracked": []}
    assert (work / ".git/index").read_bytes() == index

    (work / "sub").mkdir()
    (work / "sub/new é\n").touch()
    git(work, "mv", "VERSION", "V")
    git(work, "checkout", "--detach")
    (work / "V").write_text("2")
    first = probes.git(work / "sub")
    assert (first["branch"], first["untracked"]) == (None, ["sub/new é\n"])
    assert {path: one["status"] for path, one in first["changed"].items()} == {"V": "AM", "VERSION": "D "}
    (work / "V").write_text("3")
    assert probes.git(work) != first


def test_a_new_repository_has_no_head_and_a_plain_folder_raises(tmp_path):
    with pytest.raises(probes.ProbeError, match="status 128"):
        probes.git(tmp_path)
    git(tmp_path, "init", "--initial-branch=main")
    assert (probes.git(tmp_path)["branch"], probes.git(tmp_path)["head"]) == ("main", None)


def test_a_remote_is_asked_itself(tmp_path):
    work, remote = project(tmp_path)
    git(remote, "tag", "-a", "-m", "one", "v1", "main")
    head, tag = git(remote, "rev-parse", "main", "v1").split()
    assert probes.git_remote("origin", "refs/tags/*", folder=work) == {"refs/tags/v1": tag, "refs/tags/v1^{}": head}
    remote.rename(tmp_path / "moved")
    with pytest.raises(probes.ProbeError, match="status 128"):
        probes.git_remote(folder=work)
