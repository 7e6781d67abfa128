"""Real servers on loopback, each a child of the test that ends with it."""

import contextlib
import os
import socket
import subprocess
import threading

from support import kinds
from support.world import program, until


def free_ports(count):
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def output(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@contextlib.contextmanager
def repeating(action, seconds=0.3):
    """Calls `action` again and again, on another thread, until the block ends."""
    over = threading.Event()

    def repeat():
        while not over.wait(seconds):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@contextlib.contextmanager
def serving(folder, name, *arguments, ready, env=None):
    """Runs the program until the block ends. Its log is in the folder, and in the failure if it does not start."""
    kinds.starting("service")
    log = folder / f"{name}.log"
    with log.open("a") as file:
        process = subprocess.Popen(
            [program(name, f"/usr/sbin/{name}"), *map(str, arguments)],
            cwd=folder,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
        )
    try:
        until(lambda: process.poll() is not None or ready(), 180)
        assert process.poll() is None, log.read_text()[-4000:]
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
