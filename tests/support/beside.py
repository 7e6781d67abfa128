"""A runbook in `runbooks/`, with a policy beside it that a search from the world's folder does not find."""

from nbgate.preflight import read_policy

RUNBOOK = "runbooks/tune.ipynb"


def put_policy_beside(world, cells, text='ledger = "team.sqlite"'):
    """Returns the policy's path. The world then looks at the ledger that it names."""
    policy = world.folder / "runbooks" / "nbgate.toml"
    policy.parent.mkdir()
    policy.write_text(text)
    world.runbook = world.folder / RUNBOOK
    world.home.address = read_policy(policy).ledger or world.home.address
    world.save(cells)
    return policy
