"""`doctor`."""

import asyncio
import contextlib
import importlib.util
import shutil
from collections.abc import Callable
from pathlib import Path

import click

from nbgate.answer import Answer
from nbgate.cli import console, invocation
from nbgate.core.errors import BadInput, Exit, NbgateError, Reason, Refused
from nbgate.core.evidence.dsse import key_id, public_key
from nbgate.core.wording import NextCommand
from nbgate.execution.confinement import landlock
from nbgate.runs import control, identity, notifications
from nbgate.runs.home import Home


async def _load_the_extension(name: str) -> str:
    from nbgate.headless import kernels

    async with kernels.started(name, str(Path.cwd()), {}, {}) as kernel:
        client = kernel.manager.client()
        client.start_channels(stdin=False, hb=False)
        try:
            await client.wait_for_ready(timeout=120)
            for source in ("%load_ext nbgate", "!true"):
                reply = (await client.execute(source, allow_stdin=False, reply=True, timeout=120))["content"]
                if reply["status"] != "ok":
                    raise BadInput(f"`{source}` fails: {reply.get('evalue')}")
        except (RuntimeError, TimeoutError) as error:
            raise BadInput(f"it does not answer: {error}") from None
        finally:
            client.stop_channels()
    return f"{name} loads nbgate and runs bash"


def _confinement() -> str:
    """Say how far the system confines. A system that cannot is still fit, and its cards and records say so."""
    if reason := landlock.unavailable():
        return f"none, since {reason}. A script in a read-only cell can change files here"
    works = "Landlock keeps the programs of read-only cells from writing, in runbooks of version 2"
    return f"{works}. It is too old to stop {gaps}" if (gaps := landlock.gaps()) else works


def _policy(home: Home) -> str:
    policy = home.policy
    if notifications.addresses(home) and not importlib.util.find_spec("apprise"):
        raise BadInput("it names notifications, and Apprise is not installed. Install the `notify` extra.")
    return f"{policy.digest[:12]}, with {len(policy.content.signers)} approvers' keys" if policy.digest else "none"


def _ledger(home: Home) -> str:
    home.ledger.require_sound()
    with home.ledger.transaction():
        home.ledger.set_mark("doctor", home.ledger.now().isoformat())  # Only a write shows that it takes one.
        pinned = control.pinned_text(home)
    if pinned and pinned != home.policy.content.text:
        raise Refused(
            "it is pinned to another policy than the one in force here.",
            NextCommand("policy", ("change",)),
            code=Reason.POLICY_NOT_PINNED,
        )
    control.require_thawed(home)
    fit = f"{home.ledger.name} is writable"
    if pinned:
        fit += ", and pinned to this policy"
    return ". ".join(filter(None, [fit, home.unknown_runs_warning()]))


def _runner_key(home: Home) -> str:
    fingerprint = key_id(public_key(home.key))
    if home.key_path.exists() and home.key_path.stat().st_mode & 0o077:
        raise BadInput(f"others can read {home.key_path}.", f"chmod 600 {home.key_path}")
    return fingerprint


def _own_key(home: Home, key: str) -> str:
    signers = home.policy.content.signers
    if signers and not shutil.which("ssh-keygen"):
        raise BadInput("ssh-keygen is not on PATH. Install OpenSSH's client.")
    if not (signers and identity.chosen_key(key)):
        return "not tried; give --key FILE" if signers else "not needed"
    return f"signs as {identity.sign_as(signers, key, b'nbgate doctor', home.ledger.now())[0]}"


@click.command()
@click.option("-k", "--kernel", default="python3", metavar="NAME", help="The kernel to try.")
@console.key_option
@console.json_option
def doctor(kernel: str, key: str, as_json: bool) -> int:
    """Check the kernel, confinement, the ledger, the keys and the policy. Exit 2 if any is not fit."""
    home = invocation.client().home
    probes: dict[str, Callable[[], str]] = {
        "kernel": lambda: asyncio.run(_load_the_extension(kernel)),
        "confinement": _confinement,
        "policy": lambda: _policy(home),
        "ledger": lambda: _ledger(home),
        "runner key": lambda: _runner_key(home),
        "your key": lambda: _own_key(home, key),
    }
    checks = []
    for name, probe in probes.items():
        try:
            fit, detail = True, probe()
        except NbgateError as error:
            ways_on = [way for way in error.ways_on if way != NextCommand("doctor")]
            fit, detail = False, home.wording.with_next(error.reason, ways_on)
        checks.append({"name": name, "ok": fit, "detail": detail})
        console.say(f"{'ok  ' if fit else 'FAIL'}  {name}: {detail}", aside=as_json)
    with contextlib.suppress(NbgateError):  # An unusable policy or ledger has been reported above.
        console.warn_of_other_ledgers(NextCommand("doctor"))
    failed = [f"{one['name']}: {one['detail']}" for one in checks if not one["ok"]]
    code = Exit.BAD_INPUT if failed else Exit.OK
    if as_json:
        console.print_json(
            Answer(reason="; ".join(failed) or None, code=Reason.CHECK_FAILED if failed else None, exit=code),
            checks=checks,
        )
    return code
