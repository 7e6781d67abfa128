"""Where the contract's secrets lead, as far as that is known before a step."""

import ast
import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from nbgate.core.code import python
from nbgate.core.errors import BadInput
from nbgate.core.runbook.contract import SecretSource
from nbgate.core.values.addresses import address_in, beyond_the_address, names_an_address
from nbgate.core.values.secret_parts import names_a_secret
from nbgate.core.values.withholding import leaves
from nbgate.engine.inputs import carriers, targets
from nbgate.engine.inputs.ambient import Usage
from nbgate.files import read_text


def leading_somewhere(
    sources: Mapping[str, SecretSource], namespace: Mapping[str, object], usage: Usage
) -> dict[str, str | None]:
    """Return each secret with an address that a step may use. It is None where one may turn up when the step runs."""
    read = {*usage.code.reads, *usage.code.dollars}
    found: dict[str, str | None] = {}
    for name, source in sources.items():
        value = _peek(source) if source.for_steps else namespace.get(name)
        if isinstance(value, str) and not (address_in(value) or beyond_the_address(value)):
            continue
        may_get_it = bool(source.as_env) if source.for_steps else _may_come_by(str(value), usage)
        if name not in read and not may_get_it:
            continue
        if isinstance(value, str):
            found[name] = value
        elif _may_hold_an_address(name, source, usage.code):
            found[name] = None
    return found


def _may_come_by(secret: str, usage: Usage) -> bool:
    """Tell whether a step that does not name a secret may still get it: in a variable, or through the environment."""
    if usage.targets or usage.variables:
        return True
    trees = (carriers.contents_of(value, deep=True).tree for value in usage.known.values())
    return any(secret in text for tree in trees for _, text in leaves(tree))


def _peek(source: SecretSource) -> str | None:
    """Return a step's secret if it lies there already. No command runs, and no cell gets it."""
    if source.kind == "env":
        return os.environ.get(source.reference)
    path = Path(source.reference).expanduser()
    with contextlib.suppress(BadInput, OSError):
        return read_text(path) if source.kind == "file" and path.is_file() else None
    return None


def _may_hold_an_address(name: str, source: SecretSource, code: python.Code) -> bool:
    """Tell whether the step takes more from a secret than a login."""
    for variable, field in source.as_env.items():
        is_login = names_a_secret(variable) or variable.endswith(("USER", "USERNAME", "KEY", "KEY_ID"))
        if not is_login and (not field or targets.chooses_a_target(variable)):
            return True
    texts = {str(node.value) for tree in code.trees for node in python.nodes(tree) if isinstance(node, ast.Constant)}
    takes_only_the_login = "password" in texts and not any(map(names_an_address, texts))
    return (name in code.reads or name in code.dollars) and not (names_a_secret(name) or takes_only_the_login)
