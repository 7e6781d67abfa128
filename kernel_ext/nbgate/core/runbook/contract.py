"""The `%%runbook` cell: what the runbook is for, and the rules that it sets itself."""

import keyword
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from nbgate.core.errors import BadInput, did_you_mean
from nbgate.core.runbook.versions import VERSIONS, Strict
from nbgate.core.runbook.yamltext import is_null, parse_yaml
from nbgate.core.tiers import Rules
from nbgate.core.times import parse_duration

RESERVED_NAMES = ("baseline", "scratch")  # The gate sets these.
RISKS = ("low", "medium", "high", "critical")
_REQUIRED = ("version", "id", "title", "outcome", "risk")
_SECRET_KINDS = ("env", "file", "command")
_LIST_KEYS = ("systems", "constraints", "non_goals", "sources", "locks")
_KEYS = (
    *_REQUIRED,
    *_LIST_KEYS,
    "parameters",
    "grant_ttl",
    "secrets",
    "authority",
    "tools",
    "on_failure",
    "independent_verifier",
)


@dataclass(frozen=True)
class Constraint:
    """The limits that the contract puts on one parameter.

    Choices stay as YAML gave them until the parameter's type is known.
    """

    required: bool = False
    choices: tuple[Any, ...] = ()
    pattern: str = ""
    min: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class SecretSource:
    """The place that a secret is read from."""

    kind: str  # env, file or command
    reference: str
    for_steps: bool = False  # Whether only a granted step or rollback gets it.
    as_env: dict[str, str] = field(default_factory=dict)  # By variable: a field of its JSON, or "" for all of it.
    revoke: str = ""

    @property
    def commands(self) -> list[str]:
        """The commands that fetch and revoke it."""
        return [one for one in (self.reference if self.kind == "command" else "", self.revoke) if one]

    def describe(self) -> str:
        """Say where it comes from, who gets it, and how it is revoked."""
        parts = [f"from {self.kind} {self.reference}"]
        if self.for_steps:
            parts.append(f"only inside a step{', as ' + ' and '.join(self.as_env) if self.as_env else ''}")
        if self.revoke:
            parts.append(f"revoked by {self.revoke}")
        return "; ".join(parts)


@dataclass(frozen=True)
class Authority:
    """The contract's `authority` table: the Git verbs that steps may use, the protected paths, and the workspace."""

    git: tuple[str, ...] = ()
    protected_paths: tuple[str, ...] = ()
    workspace: tuple[str, ...] = ()

    @property
    def git_verbs(self) -> set[str]:
        """The Git verbs that steps may use.

        `commit` brings the staging verbs with it. Nothing else implies anything: a commit is no licence to push.
        """
        return {*self.git, *(("add", "rm", "mv") if "commit" in self.git else ())}


@dataclass(frozen=True)
class Tool:
    """The other places where a check's program may be found."""

    paths: tuple[str, ...] = ()
    env: str = ""
    fallback: str = ""
    cache: str = ""


@dataclass(frozen=True)
class Contract:
    """The parsed `%%runbook` cell."""

    id: str
    title: str
    outcome: str
    risk: str
    systems: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    non_goals: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    locks: tuple[str, ...] = ()
    parameters: dict[str, Constraint] = field(default_factory=dict)
    grant_ttl: float = 3600
    secrets: dict[str, SecretSource] = field(default_factory=dict)
    authority: Authority = field(default_factory=Authority)
    tools: dict[str, Tool] = field(default_factory=dict)
    rolls_back_on_failure: bool = False
    independent_verifier: bool = False
    version: int = 1

    def enforces(self, rule: Strict) -> bool:
        """Tell whether this rule holds for a runbook of this version."""
        return self.version >= rule.since

    @property
    def step_secrets(self) -> dict[str, SecretSource]:
        """The secrets that only a granted step or rollback gets."""
        return {name: source for name, source in self.secrets.items() if source.for_steps}

    def tier_rules(self, rules: Rules) -> Rules:
        """Return the rules as they hold for a runbook of this version."""
        return replace(rules, denies_twins=self.enforces(Strict.DENIED_TWINS))


@lru_cache(maxsize=64)  # Each seal builds the plan again.
def parse_contract(body: str) -> Contract:
    """Parse and check the YAML body of a `%%runbook` cell. Raises BadInput."""
    table = _table(parse_yaml(body), "the contract", _KEYS)
    if missing := [key for key in _REQUIRED if key not in table]:
        raise BadInput(f"the contract lacks {', '.join(missing)}. Add each as a line of `key: value`.")
    if table["version"] not in (known := [str(version) for version in VERSIONS]):
        raise BadInput(f"version is {table['version']}, and this nbgate reads version {' or '.join(known)}.")
    runbook_id, risk = _text(table["id"], "id"), _text(table["risk"], "risk")
    if not re.fullmatch(r"\w[\w.-]{0,99}", runbook_id):
        raise BadInput(f"id {runbook_id!r} is not a name. Use letters, digits, dots, - and _.")
    if risk not in RISKS:
        raise BadInput(f"risk cannot be {risk!r}.{did_you_mean(risk, RISKS)}")
    rules = _table(table.get("parameters"), "parameters")
    if (on_failure := _text(table.get("on_failure", "stop"), "on_failure")) not in ("stop", "rollback"):
        raise BadInput(f"on_failure is stop or rollback, and not {on_failure}.")
    authority = _table(table.get("authority"), "authority", ("git", "protected_paths", "workspace"))
    optional: dict[str, Any] = {key: _texts(table.get(key), key) for key in _LIST_KEYS}
    if "grant_ttl" in table:
        optional["grant_ttl"] = _duration(table["grant_ttl"], "grant_ttl")
    return Contract(
        id=runbook_id,
        title=_text(table["title"], "title"),
        outcome=_text(table["outcome"], "outcome"),
        risk=risk,
        version=int(table["version"]),
        parameters={name: _constraint(name, rule) for name, rule in rules.items()},
        secrets={name: _secret(name, source) for name, source in _table(table.get("secrets"), "secrets").items()},
        authority=Authority(**{key: _texts(value, f"authority.{key}") for key, value in authority.items()}),
        tools={name: _tool(name, tool) for name, tool in _table(table.get("tools"), "tools").items()},
        rolls_back_on_failure=on_failure == "rollback",
        independent_verifier=_flag(table.get("independent_verifier", "false"), "independent_verifier"),
        **optional,
    )


def _table(value: Any, where: str, keys: Collection[str] | None = None) -> dict[str, Any]:
    """Check that the value is a mapping, with only `keys` if those are given, and return it. Null counts as empty."""
    if is_null(value):
        return {}
    if not isinstance(value, dict):
        raise BadInput(f"{where} must be lines of `key: value`.")
    for key in value:
        if keys is not None and key not in keys:
            raise BadInput(f"{where} has an unknown key, {key}.{did_you_mean(key, keys)}")
    return value


def _text(value: Any, where: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise BadInput(f"{where} must be some text. Put it in quotes if it holds a colon or a bracket.")
    return value.strip()


def _texts(value: Any, where: str) -> tuple[str, ...]:
    if is_null(value):
        return ()
    items = value if isinstance(value, list) else [value]
    return tuple(_text(item, f"each of {where}") for item in items)


def _flag(value: Any, where: str) -> bool:
    word = _text(value, where).lower()
    if word not in ("true", "false", "yes", "no"):
        raise BadInput(f"{where} must be true or false.")
    return word in ("true", "yes")


def _duration(value: Any, where: str) -> float:
    try:
        seconds = parse_duration(_text(value, where))
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None
    if seconds <= 0:
        raise BadInput(f"{where} must be longer than zero.")
    return seconds


def _number(value: Any, where: str) -> float | None:
    if value is None:
        return None
    text = _text(value, where)
    if not re.fullmatch(r"[-+]?[0-9]{1,99}(\.[0-9]+)?([eE][-+]?[0-9]+)?", text):
        raise BadInput(f"{where} must be a number.")
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _constraint(name: str, value: Any) -> Constraint:
    where = f"parameters.{name}"
    rule = _table(value, where, ("required", "choices", "pattern", "min", "max"))
    choices = rule.get("choices", [])
    if not isinstance(choices, list) or ("choices" in rule and not choices):
        raise BadInput(f"{where}.choices must be a list, such as [dev, prod].")
    pattern = _text(rule["pattern"], f"{where}.pattern") if "pattern" in rule else ""
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise BadInput(f"{where}.pattern is not a regular expression: {error}.") from None
    required = _flag(rule.get("required", "false"), f"{where}.required")
    low, high = _number(rule.get("min"), f"{where}.min"), _number(rule.get("max"), f"{where}.max")
    if low is not None and high is not None and low > high:
        raise BadInput(f"{where}.min is above its max.")
    return Constraint(required=required, choices=tuple(choices), pattern=pattern, min=low, max=high)


def _secret(name: str, value: Any) -> SecretSource:
    if not name.isidentifier() or keyword.iskeyword(name) or name in RESERVED_NAMES:
        raise BadInput(f"the secret {name} becomes a variable, and cannot have that name. Rename it.")
    where = f"secrets.{name}"
    kinds = [key for key in value if key in _SECRET_KINDS] if isinstance(value, dict) else []
    table = _table(value, where, (*_SECRET_KINDS, "scope", "as_env", "revoke")) if isinstance(value, dict) else {}
    if len(kinds) != 1:  # The value is not echoed: it may be the secret itself.
        raise BadInput(f"{where} must be one reference: {{env: VAR}}, {{file: PATH}} or {{command: ...}}.")
    if (scope := _text(table.get("scope", "run"), f"{where}.scope")) not in ("run", "step"):
        raise BadInput(f"{where}.scope is run or step, and not {scope}.")
    if scope == "run" and (extra := [key for key in ("as_env", "revoke") if key in table]):
        raise BadInput(f"{where}.{extra[0]} is for a secret that only steps get. Add `scope: step`.")
    return SecretSource(
        kind=kinds[0],
        reference=_text(table[kinds[0]], f"{where}.{kinds[0]}"),
        for_steps=scope == "step",
        as_env=_as_env(table["as_env"], f"{where}.as_env") if "as_env" in table else {},
        revoke=_text(table["revoke"], f"{where}.revoke") if "revoke" in table else "",
    )


def _as_env(value: Any, where: str) -> dict[str, str]:
    if isinstance(value, dict):
        fields = {variable: _text(path, f"{where}.{variable}") for variable, path in value.items()}
    else:
        fields = {_text(value, where): ""}
    for variable in fields:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
            raise BadInput(
                f"{where} takes the name of an environment variable, such as PGPASSWORD, and not {variable}."
            )
    return fields


def _tool(name: str, value: Any) -> Tool:
    table = _table(value, f"tools.{name}", ("paths", "env", "fallback", "cache"))
    texts = {key: _text(text, f"tools.{name}.{key}") for key, text in table.items() if key != "paths"}
    return Tool(paths=_texts(table.get("paths"), f"tools.{name}.paths"), **texts)
