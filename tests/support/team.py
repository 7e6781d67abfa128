"""Keys made by the real ssh-keygen, a policy over them, and a real PostgreSQL on loopback."""

import functools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

from support import kinds
from support.world import program

TWO_OTHERS = "[[rule]]\napprovals = 2\n"


def make_key(path, kind="ed25519", passphrase=""):
    size = ["-b", "2048"] if kind == "rsa" else []  # The default size takes seconds to make.
    subprocess.run([program("ssh-keygen"), "-q", "-t", kind, *size, "-N", passphrase, "-C", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text().strip()


@functools.cache
def _team_key(name):
    """Return a private and a public key, made once for all the teams of this process."""
    with tempfile.TemporaryDirectory() as folder:
        public = make_key(Path(folder, name))
        return Path(folder, name).read_text(), public


class Team:
    """`asker`, `first` and `second` may sign. `spare` is a second key of `first`, and `stranger` is nobody's."""

    def __init__(self, world, policy=""):
        self.world, self.folder = world, world.root / "keys"
        self.folder.mkdir()
        self.public = {}
        for name in ("asker", "first", "second", "spare", "stranger"):
            private, self.public[name] = _team_key(name)
            (self.folder / name).touch(mode=0o600)
            (self.folder / name).write_text(private)
            (self.folder / f"{name}.pub").write_text(self.public[name] + "\n")
        owners = {"asker": "asker", "first": "first", "second": "second", "spare": "first"}
        self.signers = world.folder / "allowed_signers"
        self.signers.write_text("".join(f"{owner} {self.public[key]}\n" for key, owner in owners.items()))
        self.write(policy)

    def write(self, policy):
        (self.world.folder / "nbgate.toml").write_text(f'approvers = "allowed_signers"\n{policy}')

    def key(self, name):
        return ("--key", self.folder / name)

    def ask(self, *arguments):
        return self.world.run(*self.key("asker"), *arguments)

    def ask_and_get(self, approver, *arguments):
        """Run, and have one person approve the request while the run waits."""
        command = ("run", self.world.runbook.name, *self.key("asker"), *arguments)
        return self.world.answering(lambda request: self.approve(request, approver), *command)

    def ask_and_wait(self, *arguments):
        """The process, which goes on once its request is approved. That saves a second kernel."""
        command = ("run", self.world.runbook.name, "--json", "--wait", "3m", *self.key("asker"), *arguments)
        return self.world.start("nbgate", *command)

    def approve(self, request, name, **options):
        return self.world.cli("approve", request, "--yes", *self.key(name), **options)


class Postgres:
    def __init__(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self.bin = Path(program("initdb", *map(str, found[-1:]))).parent
        self.folder = Path(tempfile.mkdtemp(prefix="pg"))
        self.account = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root.
        if self.account:
            shutil.chown(self.folder, "nobody")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.call("initdb", "--no-sync", "--auth=trust", "--username=nbgate", "--encoding=UTF8", "--locale=C")
        self.start()

    def call(self, name, *arguments):
        command = [self.bin / name, "-D", self.folder / "data", *arguments]
        subprocess.run(command, check=True, cwd=self.folder, stdout=subprocess.DEVNULL, **self.account)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories="
        self.call("pg_ctl", "--wait", "--log", self.folder / "log", "-o", options, "start")

    def stop(self):
        self.call("pg_ctl", "--wait", "--mode=fast", "stop")

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def database(self):
        kinds.starting("service")
        name, server = f"d{secrets.token_hex(6)}", f"postgresql://nbgate:hush-hush@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


def shorten_leases(world, seconds):
    """Every process that opens the ledger from now on beats, waits and gives up that much sooner."""
    world.home.ledger.set_meta("lease_seconds", str(seconds))
    world.home.ledger.lease_seconds = seconds


def use_ledger(world, address):
    world.env["NBGATE_LEDGER"] = world.home.address = address
