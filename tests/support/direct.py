"""The command line in the test's own process, which saves a start-up wherever no kernel is needed."""

import contextlib
import io
import os
from unittest import mock

from nbgate.cli import main
from support.world import Done, World

_WITH_A_KERNEL = ("run", "plan", "rollback", "resume", "doctor")


def call(arguments):
    out, err = io.StringIO(), io.StringIO()
    with mock.patch.multiple("sys", stdin=io.StringIO(), stdout=out, stderr=err):
        code = main.run([str(word) for word in arguments])
    assert "Traceback (most recent" not in err.getvalue(), err.getvalue()
    return Done(int(code), out.getvalue(), err.getvalue())


class DirectWorld(World):
    def cli(self, *arguments, **options):
        if arguments[0] in _WITH_A_KERNEL:
            return super().cli(*arguments, **options)
        folder, env = options.get("cwd", self.folder), options.get("env", self.env)
        with contextlib.chdir(folder), mock.patch.dict(os.environ, env, clear=True):
            return call(arguments)
