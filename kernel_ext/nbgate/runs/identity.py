"""Signing as a person. `ssh-keygen` does it, so key files, passphrases, agents and hardware keys all work."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from nbgate.core.errors import BadInput, Reason, Refused
from nbgate.core.evidence.dsse import key_id
from nbgate.core.identity.signers import signer_of
from nbgate.core.identity.sshsig import NAMESPACE, signing_key
from nbgate.core.model.records import Signer
from nbgate.runs.home import Home, user

KEY_VARIABLE = "NBGATE_KEY"
_may_prompt = True


def never_prompt() -> None:
    """Keep ssh-keygen from asking for a passphrase on this process's terminal, at which a server's user is not."""
    global _may_prompt
    _may_prompt = False


def chosen_key(given: str = "") -> str:
    """Return the key file that was named, else that of the environment, else ""."""
    return given or os.environ.get(KEY_VARIABLE, "")


def unsigned_name(signers: Sequence[Signer], key: str, at: datetime) -> str:
    """Return the name under which to record an act that needs no signature, such as a freeze.

    That is the name which the policy gives this key, or else the system's user. Only the key's public half is read, so
    that stopping a change never waits for a passphrase, and never fails for a key.
    """
    if not (signers and (key := chosen_key(key))):
        return user()
    return signer_name(signers, key, at) or user()


def signer_name(signers: Sequence[Signer], key: str, at: datetime) -> str:
    """Return the name that the policy gives a key file, or "" if it does not know that key. Nothing is signed."""
    listed = _described(key)
    return next((one.principal for one in signers if key_id(one.key) in listed and one.vouches(one.key, at)), "")


def require_known(home: Home, key: str, *ways_on: str) -> None:
    """Check a key when it is named: a policy with approvers must know it. Raises Refused."""
    signers = home.policy.content.signers
    if signers and not signer_name(signers, key, datetime.now(UTC)):
        message = f"The key {key} is not among the approvers of {home.policy_file}, or is not valid now."
        raise Refused(f"{message} Nothing was set.", *ways_on, code=Reason.BAD_SIGNATURE)


def _described(key: str) -> list[str]:
    """Return the words in which ssh-keygen describes a key, from its size to its type, or none if it cannot."""
    command = ["ssh-keygen", "-l", "-E", "sha256", "-f", str(Path(key).expanduser())]
    try:
        listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    return listed.decode(errors="replace").split()


def require_key(key: str, *, signs: bool = True) -> None:
    """Check a key file when it is named, and not only when it is needed. Raises BadInput.

    If it `signs`, that is tried too, unless it is a hardware key, which would wait for a touch.
    """
    if not Path(key).expanduser().is_file():
        raise BadInput(f"There is no key file {key}.", "name your SSH key, such as ~/.ssh/id_ed25519")
    described = _described(key)
    if not described and shutil.which("ssh-keygen"):
        raise BadInput(f"{key} is not an SSH key, or others can read it.", "name your SSH key, whose mode must be 600")
    if signs and not (described and described[-1].endswith("-SK)")):
        sign(key, b"nbgate tries a key, and this approves nothing")


def sign(key: str, message: bytes) -> str:
    """Sign with a private key file, or with a public one whose private half is in the agent. Raises BadInput."""
    path = Path(key).expanduser()
    if not path.is_file():
        raise BadInput(f"There is no key file {key}.")
    # The message goes by file, since a passphrase may be asked for on the terminal.
    with tempfile.TemporaryDirectory(prefix="nbgate-") as folder:
        statement = Path(folder, "statement")
        statement.write_bytes(message)
        command = ["ssh-keygen", "-Y", "sign", "-q", "-n", NAMESPACE, "-f", str(path), str(statement)]
        try:
            done = subprocess.run(
                command,
                stdin=None if _may_prompt else subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=300,
                start_new_session=not _may_prompt,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise BadInput(f"ssh-keygen could not sign: {error}. It comes with OpenSSH 8.2 or later.") from None
        if done.returncode:
            raise BadInput(
                f"ssh-keygen could not sign with {key}: {done.stderr.strip()}",
                f"ssh-add {key}, if it has a passphrase and there is no terminal",
            )
        return statement.with_suffix(".sig").read_text()


def sign_as(signers: Sequence[Signer], key: str, message: bytes, at: datetime, of: str = "") -> tuple[str, str]:
    """Return the signer's name and the signature. Raises Refused unless the policy knows the key."""
    if not (key := chosen_key(key)):
        raise Refused(
            f"The policy counts only signatures. Add --key FILE, or set {KEY_VARIABLE}.", code=Reason.KEY_NEEDED
        )
    signature = sign(key, message)
    return name_of(signers, signature, message, at, of), signature


def name_of(signers: Sequence[Signer], signature: str, message: bytes, at: datetime, of: str = "") -> str:
    """Return the name of whoever made a signature. Raises Refused unless the policy knows the key.

    `of` names the request or the run whose signers these are, since the policy may have changed after it began.
    """
    public = signing_key(signature, message)
    if public is None:
        raise Refused("The signature is not one of this, so it counts for nothing.", code=Reason.BAD_SIGNATURE)
    if not (name := signer_of(signers, signature, message, at)):
        kept = f" Only those count whom the policy named when {of} began." if of else ""
        raise Refused(
            f"The key {key_id(public)} is not among the policy's approvers, or is not valid now.{kept}",
            code=Reason.BAD_SIGNATURE,
        )
    return name
