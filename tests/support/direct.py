"""The command line in the test's own process, which saves its start-up. The kernel is a real one."""

import contextlib
import io
import os
from unittest import mock

from nbgate.cli import main
from support.servers import repeating
from support.world import Done, World


def _set_environment(wanted):
    now = dict(os.environ)
    for name in now.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update(wanted.items() - now.items())
    return now


@contextlib.contextmanager
def environment(variables):
    """Give the block just these variables. Unlike `mock.patch.dict`, it sets only those that differ."""
    before = _set_environment(variables)
    try:
        yield
    finally:
        _set_environment(before)


def call(arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with mock.patch.multiple("sys", stdin=io.StringIO(), stdout=out, stderr=err):
        code = main.run([str(word) for word in arguments])
    assert "\nTraceback (most recent" not in f"\n{err.getvalue()}", err.getvalue()
    return Done(int(code), out.buffer.getvalue().decode(), err.getvalue())


class DirectWorld(World):
    def cli(self, *arguments, cwd=None, env=None):
        with contextlib.chdir(cwd or self.folder), environment(env or self.env):
            return call(arguments)

    def approved(self, *command):
        with repeating(self.approve_all, 0.05):
            return self.cli(*command, "--json", "--wait", "3m")
