"""The library's tests run the probes in snapshots and checks. These are the corners."""

import subprocess
import sys

import pytest

from support import books

pytestmark = pytest.mark.kernel


def test_a_probe_is_no_way_round_the_guard(world, opened):
    kernel = opened(books.ONE_STEP)
    kernel.run_each(["from nbgate import probes\nassert probes.command(['cat', 'app.json'])"])
    assert "read-only" in kernel.run("%%observe\nprobes.command('mr'[::-1].split() + ['app.json'])").error
    assert world.app == books.APP


def test_a_probe_that_cannot_read_is_not_the_failure_that_before_wants(world, rehearse):
    verify = "%%verify first --before fails\nassert probes.file('effects.txt')"
    world.save([*books.head(), "from nbgate import probes", books.FIRST[0], verify, books.FIRST[2]])
    run = rehearse(world.runbook, folder=world.folder)
    assert (run.status, world.effects) == ("BLOCKED", [])
    assert "Cannot read effects.txt" in run.reason


def test_importing_the_probes_loads_neither_pandas_nor_cryptography():
    script = "import sys, nbgate.probes; assert not {'pandas', 'cryptography'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
