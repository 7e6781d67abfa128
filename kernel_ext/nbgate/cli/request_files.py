"""`request`: approval by files, for someone who cannot reach the ledger."""

import shlex
from pathlib import Path
from typing import TypeVar

import click
import msgspec

from nbgate.cli import console, invocation, prompt
from nbgate.core.canonical import canonical
from nbgate.core.errors import BadInput
from nbgate.core.identity import statements
from nbgate.core.limits import LIMITS
from nbgate.core.model.events import Decided, Requested, Verdict
from nbgate.core.model.journal import version_for
from nbgate.core.model.records import Request
from nbgate.core.run.grants import Grant, require_conditions
from nbgate.core.wording import NextCommand
from nbgate.files import read_text, write_atomically, writing
from nbgate.runs import identity, requests
from nbgate.views.request import request_card


class _RequestFile(msgspec.Struct, frozen=True):
    nbgate_request: int
    request: Request


class _SignatureFile(msgspec.Struct, frozen=True):
    nbgate_signature: int
    decision: Decided


_VERSIONS = {_RequestFile: (1, 2), _SignatureFile: (1,)}
_File = TypeVar("_File", _RequestFile, _SignatureFile)


def _write(path: Path, content: msgspec.Struct) -> None:
    with writing(path):
        write_atomically(path, msgspec.json.format(canonical(content)) + b"\n", replace=False)


def _read(path: Path, kind: type[_File]) -> _File:
    try:
        content = msgspec.json.decode(read_text(path, LIMITS.notebook_bytes), type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not what `nbgate request` wrote for this step: {error}.") from None
    if getattr(content, kind.__struct_fields__[0]) not in _VERSIONS[kind]:
        raise BadInput(f"{path} has a format that needs a newer nbgate.")
    return content


_output_option = click.option("-o", "--output", type=Path, required=True, metavar="FILE", help="A new file.")


@click.group()
def request() -> None:
    """Approve without reaching the ledger: export, sign, import."""


@request.command("export")
@click.argument("prefix", metavar="ID")
@_output_option
def export_request(prefix: str, output: Path) -> None:
    """Write a request to a file, for an approver to sign."""
    asked = requests.find(invocation.client().home, prefix).request
    # A release that does not know one of its fields would sign another digest, so the version is its journal line's.
    _write(output, _RequestFile(version_for(Requested(asked)), asked))
    console.say(f"Next, for the approver: nbgate request sign {shlex.quote(str(output))} --key FILE -o SIGNATURE")


@request.command()
@click.argument("file", type=Path)
@console.key_option
@click.option("-y", "--yes", is_flag=True, help="Skip the typed confirmation.")
@console.reason_option
@click.option("--if", "conditions", multiple=True, metavar="CHECK", help="Only if this check passes before each step.")
@_output_option
def sign(file: Path, key: str, yes: bool, reason: str, conditions: tuple[str, ...], output: Path) -> None:
    """Show an exported request's card and sign it. This needs no ledger."""
    asked = _read(file, _RequestFile).request
    require_conditions(asked, conditions)
    if not (key := identity.chosen_key(key)):
        raise BadInput("Give the key to sign with: --key FILE.")
    try:
        card = request_card(Grant(asked), asked.filed)
    except (LookupError, TypeError, ValueError, OverflowError):
        raise BadInput(f"{file} holds no request that nbgate could have filed. Nothing was signed.") from None
    console.show(card)
    prompt.confirm(NextCommand("request", ("sign", str(file), "--key", key, "-o", str(output), "--yes")), skip=yes)
    decision = Decided(asked.id, Verdict.APPROVED, "", asked.filed, "file", reason.strip(), conditions=conditions)
    signature = identity.sign(key, statements.deciding(asked, decision))
    _write(output, _SignatureFile(1, msgspec.structs.replace(decision, signature=signature)))
    console.say(f"Next, where the ledger is: nbgate request import {shlex.quote(str(output))}")


@request.command("import")
@click.argument("file", type=Path)
def import_signature(file: Path) -> None:
    """Record a signature that `request sign` made."""
    content, home = _read(file, _SignatureFile), invocation.client().home
    console.say(requests.import_decision(home, content.decision).explain(home.ledger.now()))
