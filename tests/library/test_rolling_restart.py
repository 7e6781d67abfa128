import sys
import tempfile
from http.client import HTTPConnection

import pytest

from support.servers import free_ports, listening, serving
from support.world import program

pytestmark = pytest.mark.service

NAMES = [f"web{number}" for number in range(1, 6)]


@pytest.fixture
def control():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        yield f"{folder}/socket"


@pytest.fixture
def ports(tmp_path, control):
    """Five of Python's own web servers under Supervisor. Each serves the folder that it started in."""
    program("supervisorctl")
    ports = dict(zip(NAMES, free_ports(5), strict=True))
    for release in ("1", "2"):
        (tmp_path / "releases" / release).mkdir(parents=True)
        (tmp_path / "releases" / release / "release").write_text(release)
    (tmp_path / "instances").mkdir()
    config = f"""
[supervisord]
nodaemon = true
logfile = /dev/null
logfile_maxbytes = 0
childlogdir = {tmp_path}
[unix_http_server]
file = {control}
[supervisorctl]
serverurl = unix://{control}
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
"""
    for name, port in ports.items():
        (tmp_path / "instances" / name).symlink_to("../releases/1")
        config += f"""[program:{name}]
command = sh -c 'test ! -e broken-{name} && exec {sys.executable} -S -m http.server --bind 127.0.0.1 {port}'
directory = {tmp_path}/instances/{name}
startretries = 0
"""
    (tmp_path / "supervisord.conf").write_text(config)

    def started():
        log = (tmp_path / "supervisord.log").read_text()
        return all(f"{name} entered RUNNING" in log for name in NAMES) and all(map(listening, ports.values()))

    with serving(tmp_path, "supervisord", "-c", "supervisord.conf", ready=started):
        yield ports


def release_at(port):
    if not listening(port):
        return "-"
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/release")
    with connection.getresponse() as response:
        return response.read().decode()


def test_restarting_five_services(runbook, tmp_path, ports):
    instances = {name: f"http://127.0.0.1:{port}/release" for name, port in ports.items()}
    parameters = {"root": tmp_path, "release": "2", "instances": instances, "config": tmp_path / "supervisord.conf"}
    run, steps = runbook("rolling-restart", parameters), [f"restart[{name}]" for name in NAMES]
    fault = tmp_path / "releases/2/broken-web3"

    def releases():
        return "".join(map(release_at, ports.values()))

    drifted = run(after_approval=fault.touch)
    assert (drifted.status, releases()) == ("AWAITING_APPROVAL", "11111"), drifted
    assert "broken-web3" in drifted.drift

    failed = run()
    assert (failed.status, failed.completed, releases()) == ("BLOCKED", steps[:2], "22-11"), failed
    failed.roll_back()
    assert releases() == "11111"

    fault.unlink()
    done = run()
    assert (done.status, done.requests, releases()) == ("DONE", [steps[:1], steps[1:]], "22222"), done
    done.roll_back()
    assert releases() == "11111"
