import contextlib

import pytest

from support.servers import free_ports, listening, output, serving
from support.world import program, until

pytestmark = pytest.mark.service

PASSWORD = "hush-hush"


def ask(port, *words):
    return output(program("redis-cli"), "-p", port, "--no-auth-warning", "-a", PASSWORD, *words)


@pytest.fixture
def pair(tmp_path):
    ports = free_ports(2)
    with contextlib.ExitStack() as stack:
        for port, own in zip(ports, ("appendonly yes", f"replicaof 127.0.0.1 {ports[0]}"), strict=True):
            (folder := tmp_path / str(port)).mkdir()
            (folder / "redis.conf").write_text(
                f"bind 127.0.0.1\nport {port}\nrequirepass {PASSWORD}\nmasterauth {PASSWORD}\n"
                f"repl-diskless-sync-delay 0\n{own}\n"
            )
            stack.enter_context(serving(folder, "redis-server", "redis.conf", ready=lambda port=port: listening(port)))
        until(lambda: "state=online" in ask(ports[0], "INFO", "replication"))
        yield ports


def test_promoting_a_replica(runbook, tmp_path, pair):
    old, new = pair
    parameters = {"primary": f"127.0.0.1:{old}", "replica": f"127.0.0.1:{new}"}
    run = runbook("redis-promote-replica", parameters, {"REDISCLI_AUTH": PASSWORD})

    def primaries():
        """By what the servers say, and by what they would be after a restart."""
        live = [port for port in pair if ask(port, "ROLE").startswith("master")]
        assert live == [port for port in pair if "replicaof" not in (tmp_path / f"{port}/redis.conf").read_text()]
        return live

    def appendonly():
        return ask(new, "CONFIG", "GET", "appendonly").split()[1]

    drifted = run(after_approval=lambda: ask(old, "CONFIG", "SET", "appendonly", "no"))
    assert (drifted.status, primaries()) == ("AWAITING_APPROVAL", [old]), drifted
    assert "appendonly.old" in drifted.drift
    ask(old, "CONFIG", "SET", "appendonly", "yes")

    failed = run(fail="cut-over")
    assert (failed.status, failed.completed, primaries()) == ("BLOCKED", ["prepare"], [new]), failed
    failed.roll_back()
    assert (primaries(), appendonly()) == ([old], "no")

    ask(old, "SET", "before", "1")
    done = run()
    assert (done.status, done.requests) == ("DONE", [["prepare"], ["cut-over"]]), done
    assert (primaries(), appendonly(), ask(new, "GET", "before")) == ([new], "yes", "1")
    assert PASSWORD not in done.notebook.read_text()
    ask(new, "SET", "after", "2")
    done.roll_back()
    assert (primaries(), appendonly(), ask(old, "GET", "after")) == ([old], "no", "2")
