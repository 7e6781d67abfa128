"""Two shell texts compared by program, verb, flags and operands. This explains; it never authorises."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

from nbgate.core.code import bash
from nbgate.core.tiers.effect import UNKNOWN_WORD
from nbgate.core.tiers.rules import Rules, read_arguments
from nbgate.core.tiers.words import expand, source


@dataclass(frozen=True)
class _Signature:
    """One command, redirect, assignment or heredoc, reduced to the parts that are compared."""

    program: str
    verb: str = ""
    flags: tuple[str, ...] = ()
    operands: tuple[str, ...] = ()
    kind: str = "command"


def explain_mismatch(old: str, new: str, rules: Rules) -> list[str]:
    """Return a phrase for each way in which the new shell text differs from the old.

    Spacing, quoting, comments and the order of flags do not count.
    """
    try:
        before, after = _signatures(old, rules), _signatures(new, rules)
    except RecursionError:
        return []
    found = []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(
        None, before, after, autojunk=False
    ).get_opcodes():
        if tag == "equal":
            continue
        unmatched = after[new_start:new_end]
        for one in before[old_start:old_end]:
            if other := next((each for each in unmatched if each.program == one.program), None):
                unmatched.remove(other)
                found += _differences(one, other)
            else:
                found.append(f"drops the {one.kind} {one.program}")
        found += [f"adds the {one.kind} {one.program}" for one in unmatched]
    return found


def _differences(old: _Signature, new: _Signature) -> list[str]:
    found = [_describe_change("verb", old.verb, new.verb)] if old.verb != new.verb else []
    found += [f"adds {flag}" for flag in new.flags if flag not in old.flags]
    found += [f"drops {flag}" for flag in old.flags if flag not in new.flags]
    noun = "operand" if old.kind == "command" else f"{old.kind} {old.program}"
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(
        None, old.operands, new.operands, autojunk=False
    ).get_opcodes():
        if tag != "equal":
            pairs = zip_longest(old.operands[old_start:old_end], new.operands[new_start:new_end], fillvalue="")
            found += [_describe_change(noun, *pair) for pair in pairs]
    return found


def _describe_change(noun: str, old: str, new: str) -> str:
    if old and new:
        return f"{noun} {old} becomes {new}"
    return f"adds the {noun} {new}" if new else f"drops the {noun} {old}"


def _signatures(script: str, rules: Rules) -> list[_Signature]:
    found = []
    for node in bash.walk(bash.parse(script.encode("utf-8", "replace") + b"\n")):
        if node.type == "command":
            words = []
            for part in node.children_by_field_name("name") + node.children_by_field_name("argument"):
                value = " ".join(expand(part, {}))
                words.append(source(part).strip('"') if UNKNOWN_WORD in value else value)
            found += _command_signatures(words, rules)
        elif node.type == "file_redirect":
            operator = "".join(
                source(child) for child in node.children if child.type == "file_descriptor" or not child.is_named
            )
            targets = tuple(map(source, node.children_by_field_name("destination")))
            found.append(_Signature(operator, operands=targets, kind="redirect"))
        elif node.type == "variable_assignment":
            name, _, value = source(node).partition("=")
            found.append(_Signature(name, operands=(value,), kind="variable"))
        elif node.type == "heredoc_body":
            found.append(_Signature("line", operands=tuple(source(node).splitlines()), kind="heredoc"))
    return found


def _command_signatures(words: list[str], rules: Rules) -> list[_Signature]:
    """Return the command's signature, followed by those of any command that it wraps."""
    if not words:
        return []
    program = words[0].rpartition("/")[2]
    known = [*(rule for rule in rules.policy if program in rule.program), *rules.of(program)]
    arguments = read_arguments(words[1:], known)
    rule = next(
        (rule for rule in known if (rule.tier is not None or rule.reader) and rule.match(arguments) is not None), None
    )
    length = (rule.match(arguments) or 0) if rule else 0
    if not length and any(each.verb for each in known):
        length = 1
    flags = tuple(sorted(name if value is None else f"{name}={value}" for name, value in arguments.flags))
    wraps = rule is not None and rule.reader in ("argv", "line", "xargs") and len(arguments.rest) > 1
    verb, operands = " ".join(arguments.operands[:length]), tuple(arguments.operands[length:])
    if wraps:
        own = _Signature(program=words[0], verb=verb, flags=flags, operands=operands)
        return [own, *_command_signatures(arguments.rest, rules)]
    return [_Signature(program=words[0], verb=verb, flags=flags, operands=(*operands, *arguments.rest))]
