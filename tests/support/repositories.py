"""A Git working copy with a bare remote, untouched by the user's own settings."""

import os

from support.servers import output
from support.world import program

ISOLATED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "test"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "test@example.invalid"),
}


def git(folder, *words):
    return output(program("git"), *words, cwd=folder, env=os.environ | ISOLATED)


def project(folder):
    """Returns the working copy and its remote, both at one commit that holds VERSION."""
    work, remote = folder / "project", folder / "remote.git"
    git(folder, "init", "--bare", "--initial-branch=main", remote)
    git(folder, "init", "--initial-branch=main", work)
    (work / "VERSION").write_text("1.0.0\n")
    for words in ("add VERSION", "commit -m first", "remote add origin ../remote.git", "push origin main"):
        git(work, *words.split())
    return work, remote
