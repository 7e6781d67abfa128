"""The entry points for shell text and for argument lists.

A shell command can hold Python, and Python can start a shell command. `shell` therefore takes the Python
classifier as an argument, and this module supplies it.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from nbgate.core.tiers import shell
from nbgate.core.tiers.calls import Input
from nbgate.core.tiers.effect import Effect
from nbgate.core.tiers.python import classify_program
from nbgate.core.tiers.rules import Rules


def classify_shell(
    script: str, rules: Rules, variables: Mapping[str, str] = MappingProxyType({}), stdin: Input | None = None
) -> list[Effect]:
    """Return one effect for each simple command and each writing redirect in the script. Never raises."""
    return shell.script_effects(script, rules, classify_program, variables, stdin)


def classify_argv(argv: Sequence[str], rules: Rules, stdin: Input | None = None) -> list[Effect]:
    """Return the effects of a command that is already split into words. Never raises."""
    return shell.argv_effects(argv, rules, classify_program, stdin)
