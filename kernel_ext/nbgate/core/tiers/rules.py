"""Tier rules as data: reading them, checking them, and matching one against a command."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any

from nbgate.core.errors import BadInput, did_you_mean
from nbgate.core.tiers.arguments import Arguments, split, verb_length
from nbgate.core.tiers.effect import UNKNOWN_WORD, Effect, Tier, joined, normalised

_TIERS = {"T0": Tier.T0, "T1": Tier.T1, "T2": Tier.T2, "T3": Tier.T3, "unknown": Tier.UNKNOWN, "denied": Tier.DENIED}
_READERS = (
    "argv",
    "line",
    "xargs",
    "shell",
    "python",
    "sql",
    "sed",
    "awk",
    "find",
    "ansible",
    "curl",
    "wget",
    "httpie",
    "gh",
    "aws",
    "connection",
    "su",
    "trap",
    "input",
)
_PLACES = ("all", "first", "last", "rest", "cwd", "unknown", "chart")
_SYNTAX_SWITCHES = ("bundles", "options_first", "abbreviations")
_LIST_KEYS = ("program", "verb", "flags", "also", "without", "operands", "values", "writes", "scripts", "code", "chdir")
_KEY_TYPES: dict[str, type] = dict.fromkeys((*_LIST_KEYS, "only", "switches"), list)
_KEY_TYPES |= dict.fromkeys(("tier", "name", "why", "paths", "reader"), str)
_KEY_TYPES |= dict.fromkeys(("local", "remote", "privileged", "fold", "twin", "continues", *_SYNTAX_SWITCHES), bool)
_KEY_TYPES |= {"skip": int}


@dataclass(frozen=True)
class Rule:
    """One `[[command]]` table. Without a tier or a reader it only describes the program's syntax."""

    program: tuple[str, ...]
    tier: Tier | None = None
    name: str = ""
    why: str = ""
    verb: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    also: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    operands: tuple[str, ...] = ()
    paths: str = ""
    values: tuple[str, ...] = ()
    switches: tuple[str, ...] = ()
    bundles: bool = True
    options_first: bool = False
    abbreviations: bool = False
    twin: bool = False
    fold: bool = False
    continues: bool = False
    chdir: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()
    local: bool = False
    reader: str = ""
    code: tuple[str, ...] = ()
    skip: int | None = None
    remote: bool = False
    privileged: bool = False

    @cached_property
    def _patterns(self) -> list[list[str]]:
        return [verb.split() for verb in self.verb]

    def verb_in(self, operands: Sequence[str]) -> int | None:
        """Return how many leading operands make up one of the rule's verbs, or None if none matches."""
        if not self.verb:
            return 0
        words = [word.lower() for word in operands] if self.fold else operands
        lengths = (verb_length(pattern, words) for pattern in self._patterns)
        return next((length for length in lengths if length is not None), None)

    def match(self, arguments: Arguments, folder: str = "") -> int | None:
        """Return the number of operands that make up the verb, or None if the rule does not apply."""
        is_strict = self.tier is not None and self.tier >= Tier.UNKNOWN
        # The flags of a T0 rule with `writes` are often those that make the command write.
        makes_safe = self.tier in (Tier.T1, Tier.T2) or (self.tier is Tier.T0 and not self.writes)
        has = arguments.surely_has if makes_safe else arguments.has
        if any(wanted and not has(*wanted) for wanted in (self.flags, self.also)):
            return None
        if arguments.has(*self.without) or (self.only and not arguments.has_only(*self.only)):
            return None
        wrapped = [] if is_strict else arguments.rest[:1]  # `$` must not pass a wrapped command as a read.
        length = self.verb_in([*arguments.operands, *wrapped])
        if length is None or length > len(arguments.operands):
            return None
        if not is_strict and any(place < length for place in arguments.maybe_values):
            return None
        rest = arguments.operands[length:]
        folded = [*rest, *(word.lower() for word in rest)] if self.fold else rest
        if self.operands and not any(fnmatchcase(word, glob) for word in folded for glob in self.operands):
            return None
        paths = (normalised(joined(folder, word)) for word in rest if word)
        if self.paths and not any(UNKNOWN_WORD not in path and re.fullmatch(self.paths, path) for path in paths):
            return None
        return length


@dataclass(frozen=True)
class Rules:
    """All the tier rules in force: the built-in ones by program, and the policy's.

    `denied` holds the names of the rules that deny, and `lifted` those of them that the policy lifts. Equal rules
    share their entries in a cache. `first_syntax` says how the first release split each program's words.
    """

    builtin: Mapping[str, tuple[Rule, ...]] = field(default_factory=dict, hash=False)
    policy: tuple[Rule, ...] = ()
    denied: frozenset[str] = frozenset()
    lifted: frozenset[str] = frozenset()
    denies_twins: bool = True  # Whether the spellings that the first release let through are denied too.
    first_syntax: Mapping[str, tuple[Rule, ...]] = field(default_factory=dict, hash=False)

    @classmethod
    def parse(cls, *tables: Mapping[str, Any]) -> "Rules":
        """Build the built-in rules from parsed TOML files. Raises BadInput.

        A file's `[words]` table names lists of words, and `@name` in any file's verbs stands for one word of that list.
        """
        lists = {name: "|".join(text.split()) for table in tables for name, text in table.get("words", {}).items()}
        rules = [_with_lists(rule, lists) for table in tables for rule in _parse_rules(table.get("command", []))]
        syntax = [rule for table in tables for rule in _parse_rules(table.get("first_syntax", []))]
        denied = frozenset(rule.name for rule in rules if rule.name)
        return cls(_by_program(rules), denied=denied, first_syntax=_by_program(syntax))

    def extended(self, command_tables: Sequence[Mapping[str, Any]]) -> "Rules":
        """Return these rules with a policy's `[[command]]` entries added. Raises BadInput.

        The new entries come before all others, though a built-in denial still holds.
        """
        added = _parse_rules(command_tables)
        return replace(self, policy=added + self.policy, denied=self.denied | {r.name for r in added if r.name})

    def lifting(self, names: Iterable[str]) -> "Rules":
        """Return these rules with the named denials lifted. Raises BadInput for an unknown name."""
        wanted = frozenset(names)
        if unknown := wanted - self.denied:
            name = min(unknown)
            raise BadInput(f"There is no denied rule named {name}.{did_you_mean(name, sorted(self.denied))}")
        return replace(self, lifted=self.lifted | wanted)

    def of(self, program: str) -> tuple[Rule, ...]:
        """Return the program's built-in rules. `mkfs.ext4` falls back on `mkfs.*`, and `python3.12` on `python`."""
        return _look_up(self.builtin, program)

    def first_syntax_of(self, program: str) -> tuple[Rule, ...]:
        """Return the rules by which the first release split the program's words."""
        return _look_up(self.first_syntax, program)

    def settle(self, effect: Effect) -> Effect:
        """Return the effect, as an ordinary change (T3) if the rule that denies it does not hold."""
        return replace(effect, tier=Tier.T3, rule="", twin=False) if self.excuses(effect.rule, effect.twin) else effect

    def excuses(self, name: str, twin: bool) -> bool:
        """Return whether a denial does not hold: its rule is lifted, or it is a twin and twins are not denied."""
        return name in self.lifted or (twin and not self.denies_twins)


def read_arguments(words: Sequence[str], rules: Sequence[Rule]) -> Arguments:
    """Split a command's words into flags and operands.

    It goes by the program's syntax, then by its verb's, and stops where a wrapped command begins.
    """
    abbreviates = any(rule.abbreviations for rule in rules) and any(word.startswith("--") for word in words)
    read = partial(
        split,
        words,
        bundles=all(rule.bundles for rule in rules),
        flags_end=1 if any(rule.options_first and not rule.verb for rule in rules) else None,
        long_flags=_long_flags(rules) if abbreviates else (),
    )
    valued = {flag for rule in rules if not rule.verb for flag in rule.values}
    operands = read(valued).operands
    stop = None
    for rule in rules:
        has_syntax = rule.values or rule.options_first or rule.skip is not None
        if has_syntax and (length := rule.verb_in(operands)) is not None:
            if rule.options_first and rule.verb:
                read = partial(read, flags_end=length + 1)
            if not valued.issuperset(rule.values):
                valued.update(rule.values)
                operands = read(valued).operands
            if stop is None and rule.skip is not None:
                stop = length + rule.skip
    found = read(valued, stop=stop)
    if switches := {flag for rule in rules for flag in rule.switches}:
        last = len(found.operands) - 1  # If the last operand is a value, no verb follows it.
        found.maybe_values = {at for at, flag in found.after_flag.items() if flag not in switches and at < last}
    return found


def _by_program(rules: Iterable[Rule]) -> dict[str, tuple[Rule, ...]]:
    index: dict[str, tuple[Rule, ...]] = {}
    for rule in rules:
        for program in rule.program:
            index[program] = (*index.get(program, ()), rule)
    return index


def _look_up(index: Mapping[str, tuple[Rule, ...]], program: str) -> tuple[Rule, ...]:
    names = (program, program.partition(".")[0] + ".*", program.rstrip("0123456789."))
    return next((index[name] for name in names if name in index), ())


def _long_flags(rules: Sequence[Rule]) -> set[str]:
    """Return the long flags that the rules name."""
    named = (flag for rule in rules for flag in (*rule.flags, *rule.also, *rule.without, *rule.only, *rule.values))
    return {flag.partition("=")[0].strip("^?") for flag in named if "--" in flag and "*" not in flag}


def _with_lists(rule: Rule, lists: Mapping[str, str]) -> Rule:
    """Return the rule with each `@name` in its verbs replaced by the words of that list."""

    def words(found: re.Match[str]) -> str:
        if found[1] not in lists:
            raise BadInput(f"There is no list of words named {found[1]}.{did_you_mean(found[1], lists)}")
        return lists[found[1]]

    if not any("@" in verb for verb in rule.verb):
        return rule
    return replace(rule, verb=tuple(re.sub(r"@([a-z][a-z-]*)", words, verb) for verb in rule.verb))


def _parse_rules(entries: object) -> tuple[Rule, ...]:
    if not isinstance(entries, list | tuple):
        raise BadInput("Commands must be a list of [[command]] tables.")
    return tuple(_parse_rule(entry, f"[[command]] entry {number}") for number, entry in enumerate(entries, 1))


def _parse_rule(entry: object, where: str) -> Rule:
    if not isinstance(entry, Mapping):
        raise BadInput(f"{where} must be a table.")
    fields = {key: _parse_field(str(key), value, where) for key, value in entry.items()}
    if not fields.get("program"):
        raise BadInput(f"{where} needs the key program.")
    if fields.keys().isdisjoint(("tier", "reader", "values", "switches", "chdir", "skip", *_SYNTAX_SWITCHES)):
        raise BadInput(f"{where} needs the key tier.")
    for key, choices in (("tier", _TIERS), ("reader", _READERS)):
        if key in fields and fields[key] not in choices:
            raise BadInput(f"{where}: {key} cannot be {fields[key]!r}.{did_you_mean(fields[key], choices)}")
    if (fields.get("tier") == "denied") != bool(fields.get("name")):
        raise BadInput(f'{where}: the key name and tier = "denied" go together.')
    if fields.get("twin") and not fields.get("name"):
        raise BadInput(f'{where}: the key twin needs tier = "denied".')
    for key in ("writes", "scripts"):
        for place in fields.get(key, ()):
            if place not in _PLACES and not place.startswith("-") and not place.endswith("="):
                raise BadInput(f"{where}: {key} takes flags and places, not {place!r}.{did_you_mean(place, _PLACES)}")
    try:
        re.compile(fields.get("paths", ""))
    except re.error as error:
        raise BadInput(f"{where}: paths is not a regular expression: {error}.") from None
    if fields.get("reader") in ("argv", "line", "xargs"):
        fields.setdefault("skip", 0)
    fields["tier"] = _TIERS.get(fields.get("tier", ""))
    return Rule(**fields)


def _parse_field(key: str, value: object, where: str) -> Any:
    kind = _KEY_TYPES.get(key)
    if kind is None:
        raise BadInput(f"{where} has the unknown key {key}.{did_you_mean(key, _KEY_TYPES)}")
    if kind is list:
        if isinstance(value, str):
            return tuple(value.split("," if key == "verb" else None))
        if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
            return tuple(value)
    elif type(value) is kind:
        return value
    expected = {list: "a string or a list of strings", str: "a string", bool: "true or false", int: "a whole number"}
    raise BadInput(f"{where}: {key} must be {expected[kind]}.")
