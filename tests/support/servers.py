"""Real servers on loopback, each a child of the test that ends with it."""

import contextlib
import os
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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


@contextlib.contextmanager
def redis_server(folder):
    """Yields the port of an empty Redis."""
    (port,) = free_ports(1)
    options = ("--bind", "127.0.0.1", "--port", port, "--save", "")
    with serving(folder, "redis-server", *options, ready=lambda: listening(port)):
        yield port


@contextlib.contextmanager
def mariadb_server(folder):
    """Yields the port of an empty MariaDB, which lets `root` in with no password."""
    (port,) = free_ports(1)
    options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M", "--skip-name-resolve"]
    options += ["--user=root"] if os.geteuid() == 0 else []
    output(program("mariadb-install-db"), *options, "--auth-root-authentication-method=normal", "--skip-test-db")
    address = ("--bind-address=127.0.0.1", f"--port={port}", "--socket=socket")
    with serving(folder, "mariadbd", *options, *address, ready=lambda: listening(port)):
        yield port


@contextlib.contextmanager
def recording_server(answer=lambda path, body: b"{}"):
    """Yields the URL of a web server that answers anything, and the list of each request's method, path and body."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1

        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            seen.append((self.command, self.path, body))
            reply = answer(self.path, body)
            self.send_response(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else reply)

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = respond

        def log_message(self, *_):
            """The list is the log."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()
