"""What a step leaves running: the gate names just what does not outlive the kernel."""

import contextlib
import json
import os
import re
import signal
import socket
import urllib.request

import psutil
import pytest

from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import Header
from support import books
from support.cells import Cells
from support.frontend import Frontend
from support.world import runs, until

STEP = Header(Role.STEP)


@pytest.fixture
def cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with contextlib.closing(Cells(tmp_path / "scratch")) as made:
        made.step("import asyncio, socket, subprocess, threading")
        yield made


def test_a_process_is_a_doubt_until_a_later_step_stops_it(cells):
    ran = cells.run("server = subprocess.Popen(['sleep', '600'])\nsubprocess.run(['true'])", STEP)
    assert ran.left_running == (f"process {cells.names['server'].pid} (sleep 600)",)
    assert cells.run("pass", STEP).left_running == ()
    assert cells.evaluator.still_running() == ran.left_running
    cells.step("server.kill(); server.wait()")
    assert cells.evaluator.still_running() == ()


def test_no_value_of_an_option_is_shown(cells):
    ran = cells.run("p = subprocess.Popen(['sh', '-c', 'read -r x', 'sh', '-phunter2'], stdin=subprocess.PIPE)", STEP)
    assert ran.left_running == (f"process {cells.names['p'].pid} (sh -c read …)",)
    cells.step("p.communicate()")


def test_nothing_after_the_script_is_shown(cells):
    body = "p = subprocess.Popen(['sh', 'serve.sh', 'admin', 'hunter2'], stdin=subprocess.PIPE)"
    cells.step("with open('serve.sh', 'w') as script: script.write('read -r x')")
    assert cells.run(body, STEP).left_running == (f"process {cells.names['p'].pid} (sh serve.sh …)",)
    cells.step("p.communicate()")


def test_what_runs_inside_the_kernel_is_named_and_an_idle_pool_is_not(cells):
    ran = cells.run(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "pool = ThreadPoolExecutor(); pool.submit(lambda: 1).result()\n"
        "stop, began = threading.Event(), threading.Event()\n"
        "def sync():\n    began.set(); stop.wait()\n"
        "thread = threading.Thread(target=sync, name='sync'); thread.start(); began.wait()\n"
        "async def tick():\n    await asyncio.sleep(600)\n"
        "task = asyncio.create_task(tick(), name='clock')\n"
        "server = socket.create_server(('127.0.0.1', 0))",
        STEP,
    )
    port = cells.names["server"].getsockname()[1]
    assert ran.left_running == (
        f"a server in the kernel, on 127.0.0.1:{port}",
        "the thread sync",
        "the task clock (tick)",
    )
    cells.step("stop.set(); thread.join(); server.close(); pool.shutdown(); task.cancel(); await asyncio.sleep(0)")
    assert cells.evaluator.still_running() == ()


# Each writes its process id to the file of its name. Once `over` exists it prints, and answers in a second file.
WORKER = """import os, signal, sys, time
name = sys.argv[1]
if name.startswith("daemon"):
    os.fork() and os._exit(0)
    name == "daemon" and os.setsid()
open(name + ".new", "w").write(str(os.getpid())); os.rename(name + ".new", name + ".pid")
while not os.path.exists("over"):
    time.sleep(0.02)
print("a request", flush=True)
open(name + ".lived", "w").close()
"""
STARTS = """import concurrent.futures, multiprocessing, os, subprocess, sys, time
python, log = sys.executable, open("log", "a")
quiet = dict(stdin=subprocess.DEVNULL, stdout=log, stderr=log)
kept = [
    subprocess.Popen([python, "-S", "worker.py", "popen"], **quiet),
    subprocess.Popen([python, "-S", "worker.py", "session"], start_new_session=True, **quiet),
    subprocess.Popen([python, "-S", "worker.py", "session-loud"], start_new_session=True),
    subprocess.Popen([python, "-S", "worker.py", "session-piped"], start_new_session=True, stdout=subprocess.PIPE),
]
subprocess.run(f"nohup {python} -S worker.py nohup >>log 2>&1 &", shell=True)
subprocess.run([python, "-S", "worker.py", "daemon"], **quiet)
subprocess.run([python, "-S", "worker.py", "daemon-in-group"], **quiet)
!setsid {python} -S worker.py setsid >>log 2>&1 </dev/null &
!setsid {python} -S worker.py setsid-loud &
!setsid {python} -m http.server {port} --bind 127.0.0.1 >>server.log 2>&1 </dev/null &
fork = multiprocessing.get_context("fork")
pool = concurrent.futures.ProcessPoolExecutor(1, fork)
pool.submit(int).result()
fork.Process(target=os.execv, args=(python, [python, "-S", "worker.py", "forked"]), daemon=True).start()
while len(list(Path().glob("*.pid"))) < 10:
    time.sleep(0.02)"""
ASKS = """import gc
(background,) = [one for one in gc.get_objects() if type(one).__name__ == "Background"]
Path("named.json").write_text(json.dumps(background.still_running()))"""


@pytest.mark.kernel
@pytest.mark.parametrize("host", ["headless", "jupyter"])
def test_just_the_processes_that_are_named_end_with_the_run(world, host):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (world.folder / "worker.py").write_text(WORKER)
    world.cleanups.append(lambda: end_what_works_in(world.folder))
    start, ask = (f"%%step {name} --irreversible trial\n{body}" for name, body in (("start", STARTS), ("ask", ASKS)))
    head, proofs = [*books.head(), f"port = {port}"], ["%%verify start\nassert read()", "%%verify ask\nassert read()"]
    world.save([*head, start, proofs[0], ask, proofs[1]])
    if host == "headless":
        world.apply()
    else:
        kernel = Frontend(world)
        kernel.run_each(head)
        for step, proof in zip((start, ask), proofs, strict=True):
            kernel.approve_step(step)
            kernel.run(proof)
        kernel.manager.shutdown_kernel()  # As JupyterLab does.
        world.cleanups[-1] = kernel.client.stop_channels
    pids = {path.stem: int(path.read_text()) for path in world.folder.glob("*.pid")}
    named = {int(re.match(r"process (\d+)", one)[1]) for one in json.loads((world.folder / "named.json").read_text())}
    (world.folder / "over").touch()
    until(lambda: not any(runs(process_of(pid)) for pid in pids.values()))
    died = {name for name in pids if not (world.folder / f"{name}.lived").exists()}
    orphans = {"nohup", "daemon-in-group"}  # They end only if the kernel is slow to, so they stay a doubt.
    assert died - orphans == {"popen", "session-loud", "session-piped", "setsid-loud", "forked"}
    assert named == {pids[name] for name in died | orphans}
    assert until(lambda: status_at(port)) == 200


def process_of(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid)


def status_at(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"http://127.0.0.1:{port}/") as answer:
        return answer.status


def end_what_works_in(folder):
    for process in psutil.process_iter(["cwd", "cmdline"]):
        if process.info["cwd"] == str(folder) and {"worker.py", "http.server"} & set(process.info["cmdline"]):
            with contextlib.suppress(OSError):
                os.kill(process.pid, signal.SIGKILL)
