"""What a command or a Python call would do, judged from its text without running it."""

from nbgate.core.tiers.calls import Input
from nbgate.core.tiers.classify import classify_argv, classify_shell
from nbgate.core.tiers.effect import UNKNOWN_WORD, Effect, Tier
from nbgate.core.tiers.python import classify_python
from nbgate.core.tiers.rules import Rules
from nbgate.core.tiers.signature import explain_mismatch

__all__ = [
    "UNKNOWN_WORD",
    "Effect",
    "Input",
    "Rules",
    "Tier",
    "classify_argv",
    "classify_python",
    "classify_shell",
    "explain_mismatch",
]
