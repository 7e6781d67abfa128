"""What a Redis command would do: by the rules of `redis-cli`, and by the flags that the server gives it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache

from nbgate.core.tiers.classify import classify_argv
from nbgate.core.tiers.effect import Effect, Tier
from nbgate.core.tiers.rules import Rules

_GROUPS = re.compile(
    r"(?i)acl|client|cluster|command|config|debug|function|latency|memory|module|object|pubsub|script|sentinel|slowlog"
    r"|xgroup|xinfo"
)
# What a client library sends to set up and steer its own connection.
_OF_THE_CONNECTION = re.compile(
    r"hello|auth|select|ping|quit|reset|readonly|readwrite|asking|multi|exec|discard|(un)?watch|wait(aof)?"
    r"|[ps]?(un)?subscribe|script exists|command( \w+)?"
    r"|client (id|setname|setinfo|tracking|caching|maint_notifications|no-touch|no-evict)"
)


def command_name(words: Sequence[str]) -> str:
    """Return a command's name in lower case, with its subcommand. It holds no key and no value."""
    return " ".join(words[: 2 if _GROUPS.fullmatch(words[0]) else 1]).lower()


@lru_cache(maxsize=256)
def command_effect(words: tuple[str, ...], rules: Rules) -> Effect:
    """Return the effect of a command, as far as the rules know it. What they do not know as a read is a change."""
    name = command_name(words)
    if _OF_THE_CONNECTION.fullmatch(name):
        return Effect(Tier.T0)
    effect = max(classify_argv(["redis-cli", *words], rules), key=lambda one: one.tier)
    if effect.tier in (Tier.UNKNOWN, Tier.T3):
        why = f"a script may write, unless {name.upper()}_RO runs it" if name in ("eval", "evalsha", "fcall") else ""
        effect = Effect(Tier.T3, why=why or "Redis does not flag this command as read-only")
    return replace(effect, text=name.upper())


def flagged_as_read(flags: Collection[str]) -> bool:
    """Tell whether the server's flags make a command a read. CONFIG SET, EVAL and PUBLISH have neither flag."""
    return "readonly" in flags and "write" not in flags
