import pytest

from nbgate.cli import main
from support.world import Done


@pytest.fixture
def nbgate(tmp_path, monkeypatch, capsys):
    """The command line in this process, working in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        code = main.run([str(argument) for argument in arguments])
        done = Done(code, *capsys.readouterr())
        assert "Traceback (most recent" not in done.err, done.err
        return done

    return call


@pytest.fixture
def refused(nbgate, tmp_path):
    """Run a command that must exit 2 and write nothing. Returns its message."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def call(*arguments):
        before, done = contents(), nbgate(*arguments)
        assert (done.code, contents()) == (2, before), done.text
        return done.text

    return call
