"""The rules applied to the words of one simple command. The first rule that matches decides."""

import re
from collections.abc import Sequence
from dataclasses import replace

from nbgate.core.tiers.calls import Call, Input, Nested
from nbgate.core.tiers.effect import UNKNOWN_WORD, Effect, Tier, joined
from nbgate.core.tiers.readers import READERS
from nbgate.core.tiers.rules import Rule, Rules, read_arguments

_DEFAULT_WHY = {Tier.T0: "only reads", Tier.T1: "validates locally", Tier.T2: "is a dry run", Tier.T3: "makes a change"}
_DEFAULT_WHY |= {Tier.UNKNOWN: "may change something", Tier.DENIED: "is denied"}
_INSTALLED = re.compile(r"([/~].*/|/|(.*/)?\.?venv/)s?bin/[^/]+|.*node_modules/\.bin/[^/]+")


def classify_words(
    words: Sequence[str], rules: Rules, folder: str, stdin: Input | None, nested: Nested
) -> list[Effect]:
    """Return the effects of one simple command, by the built-in rules and the policy's.

    `nested` classifies any command or program that this one holds.
    """
    if not words:
        return []
    path, program = words[0], words[0].rpartition("/")[2]
    if UNKNOWN_WORD in program:
        return [Effect(Tier.UNKNOWN, why="the program is not known yet", program=program)]
    own_file = "/" in path and not _INSTALLED.fullmatch(path)
    builtin = rules.of(program)
    policy = [rule for rule in rules.policy if {program, path, path.removeprefix("./")} & set(rule.program)]

    def by_builtin(among: Sequence[Rule]) -> list[Effect]:
        effects = _apply_first_match(program, words[1:], among, builtin, folder, stdin, nested)
        if effects and effects[0].rule and effects[0].program == program:
            first = _apply_first_match(program, words[1:], among, rules.first_syntax_of(program), folder, stdin, nested)
            if all(one.twin or not one.rule for one in first):  # Only newer syntax shows it to be the denied command.
                effects[0] = replace(effects[0], twin=True)
        return effects

    found = by_builtin(builtin)
    if any(rules.excuses(one.rule, one.twin) for one in found):  # A lifted rule must not hide another denial.
        standing = [rule for rule in builtin if not rules.excuses(rule.name, rule.twin)]
        others = by_builtin(standing)
        mere_change = not rules.denies_twins and found[0].twin and others and others[0].tier >= Tier.T3
        if mere_change or any(one.rule for one in others):  # The ordinary rule also knows which files are written.
            found = others
    if own_file and not path.startswith("/") and all(one.tier < Tier.T3 for one in found):
        found = []  # `./test` is the runbook's own file, whatever it is called.
    if policy and not any(one.rule and not rules.excuses(one.rule, one.twin) for one in found):
        # The built-in syntax grows, and must not weaken a policy. So the first release's syntax is tried as well.
        by_syntax = [
            _apply_first_match(program, words[1:], policy, [*policy, *syntax], folder, stdin, nested)
            for syntax in ((rules.first_syntax_of(program), builtin) if builtin else ((),))
        ]
        found = _gravest([*filter(None, by_syntax), *([] if all(by_syntax) else [found])], rules)
    if not found and not own_file and list(words[1:]) in (["--help"], ["--version"]):
        found = [Effect(Tier.T0, why=f"{program} only describes itself", program=program)]
    if not found:
        verb = read_arguments(words[1:], builtin).operands[:2] if builtin and not own_file else []
        why = f"no rule covers {' '.join([program, *verb]).replace(UNKNOWN_WORD, '...')}"
        found = [Effect(Tier.UNKNOWN, why=why, program=program)]
    if own_file or ("/" in path and not builtin and path.endswith((".sh", ".py"))):
        found[0] = replace(found[0], scripts=(joined(folder, path), *found[0].scripts))
    return [rules.settle(one) for one in found]


def _gravest(outcomes: Sequence[list[Effect]], rules: Rules) -> list[Effect]:
    """Return the first of the gravest outcomes. One with no effects is a command that no rule covers."""
    return max(outcomes, key=lambda found: max((rules.settle(one).tier for one in found), default=Tier.UNKNOWN))


def _apply_first_match(
    program: str,
    words: Sequence[str],
    rules: Sequence[Rule],
    syntax: Sequence[Rule],
    folder: str,
    stdin: Input | None,
    nested: Nested,
) -> list[Effect]:
    """Return the effects by the first of `rules` that matches, or an empty list.

    A rule that `continues` adds those of the next match. `syntax` are the rules that say how the words are split.
    """
    arguments = read_arguments(words, syntax)
    for target in arguments.values(*(flag for rule in syntax for flag in rule.chdir)):
        folder = joined(folder, target)
    alone = len(words) == 1 and arguments.has("--version", "-version", "-help")
    if rules and (alone or (arguments.surely_has("--help") and not arguments.rest)):
        return [Effect(Tier.T0, why=f"{program} only describes itself", program=program)]
    effects: list[Effect] = []
    for rule in rules:
        if (rule.tier is not None or rule.reader) and (verb := rule.match(arguments, folder)) is not None:
            call = Call(
                program=program,
                words=words,
                arguments=arguments,
                rule=rule,
                verb=verb,
                folder=folder,
                stdin=stdin,
                nested=nested,
            )
            found = _reader_effects(call) if rule.reader else [_tier_effect(call)]
            found[0] = found[0].writing(joined(folder, path) for path in call.places(rule.writes))
            effects += found
            if not rule.continues:
                break
    return effects


def _reader_effects(call: Call) -> list[Effect]:
    """Return the effects that the rule's reader finds in the command's arguments."""
    if call.rule.remote:
        found = READERS[call.rule.reader](replace(call, folder="")) or [call.reads()]
        found = [one.elsewhere() for one in found]
        if call.stdin and call.stdin.files and found[0].tier >= Tier.UNKNOWN:
            found.append(replace(call.reads(), scripts=call.stdin.files))  # The file is read on this side.
    else:
        found = READERS[call.rule.reader](call) or [call.reads()]
    if call.rule.privileged:
        found = [replace(one, local=False, only_writes=False) for one in found]
    return found if call.rule.tier is None else [_tier_effect(call), *found]


def _tier_effect(call: Call) -> Effect:
    """Return the effect that the rule's own tier gives the command."""
    rule, verb = call.rule, call.arguments.operands[: call.verb]
    tier = Tier.UNKNOWN if rule.tier is None else rule.tier
    if tier == Tier.T3 and verb and UNKNOWN_WORD in verb[-1]:
        return call.effect(Tier.UNKNOWN, "has a verb that is not known yet")
    scripts = call.places(rule.scripts)
    effect = call.effect(tier, " ".join([*verb, rule.why or _DEFAULT_WHY[tier]]).replace(UNKNOWN_WORD, "..."), scripts)
    if {"-", "/dev/stdin"} & set(scripts) and call.stdin:
        effect = replace(effect, scripts=(*effect.scripts, *call.stdin.files))
    git = verb[0] if call.program == "git" and verb and tier >= Tier.T3 else ""
    twin = rule.twin or (tier is Tier.DENIED and call.arguments.abbreviated)
    return replace(effect, rule=rule.name, twin=twin, git=git, local=rule.local)
