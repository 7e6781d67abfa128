import pytest

from support.repositories import ISOLATED, git, project

pytestmark = pytest.mark.service


def test_releasing(runbook, tmp_path):
    work, remote = project(tmp_path)
    run = runbook("git-release", {"repository": work, "version": "1.1.0"}, ISOLATED)

    def someone_pushes():
        git(work, "commit", "--allow-empty", "-m", "second")
        git(work, "push", "origin", "main")

    def state():
        return git(work, "show-ref"), git(work, "status", "--porcelain"), git(remote, "show-ref")

    drifted = run(after_approval=someone_pushes)
    assert (drifted.status, git(work, "log", "-1", "--format=%s")) == ("AWAITING_APPROVAL", "second"), drifted
    assert "published" in drifted.drift
    before = state()

    failed = run(fail="tag")
    assert (failed.status, git(work, "tag"), git(remote, "tag")) == ("BLOCKED", "v1.1.0", ""), failed
    failed.roll_back()
    assert (state(), (work / "VERSION").read_text()) == (before, "1.0.0\n")

    hook = remote / "hooks/update"
    hook.write_text('#!/bin/sh\ncase "$1" in refs/tags/*) exit 1;; esac\n')
    hook.chmod(0o755)
    refused = run()
    assert (refused.status, refused.requests) == ("BLOCKED", [["commit", "tag"], ["push"]]), refused
    assert git(remote, "show-ref") == before[2], "the branch went without its tag"

    hook.unlink()
    done = refused.resume()
    assert done.status == "DONE", done
    assert (git(remote, "describe", "main"), git(remote, "show", "v1.1.0:VERSION")) == ("v1.1.0", "1.1.0")
    released = state()
    with pytest.raises((AssertionError, pytest.fail.Exception), match="Release a new version"):
        done.roll_back()
    assert state() == released
