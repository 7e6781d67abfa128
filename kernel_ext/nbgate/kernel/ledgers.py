"""Which ledger a `%nbgate` command reads. Opening one makes it, and an empty one would mislead, so these look first."""

import shlex
from pathlib import Path

from nbgate.kernel import locate
from nbgate.runs.home import Home


def required(home: Home) -> Home:
    """Return the home, if its ledger exists. Raises BadInput."""
    return home.existing("add --config FILE, or use %cd FOLDER first, to name the runbook's nbgate.toml")


def other_inboxes(home: Home) -> list[str]:
    """Return the commands that would open the inbox of another policy's ledger."""
    below = [f"%nbgate inbox --config {shlex.quote(str(path))}" for path in home.other_ledgers_below()]
    return below or ["%nbgate inbox --config FILE, where FILE is your team's nbgate.toml"]


def under_policy(home: Home, config: str) -> Home:
    """Return a home under the policy file that `--config` names. Its first use raises BadInput if there is none."""
    policy = Path(config).expanduser().absolute()
    other = Home(home.path, folder=home.folder, masker=home.masker)
    other.policy_file = policy
    return locate.worded_for_jupyter(other)
