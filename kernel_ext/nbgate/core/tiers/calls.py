"""One simple command in its setting, as the rules and the readers see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from nbgate.core.tiers.arguments import Arguments
from nbgate.core.tiers.rules import Rule
from nbgate.core.tiers.verdicts import UNKNOWN_WORD, Tier, Verdict, is_free, joined


@dataclass(frozen=True)
class Input:
    """Standard input: known text, a known file, or (with neither) what another program prints."""

    text: str | None = None
    file: str = ""


class Nested(Protocol):
    """The way back into the classifiers, for a command that holds another."""

    def argv(self, words: Sequence[str], folder: str, stdin: Input | None) -> list[Verdict]: ...
    def script(self, text: str, folder: str, stdin: Input | None, operands: Sequence[str] = ()) -> list[Verdict]: ...
    def python(self, source: str, folder: str) -> list[Verdict]: ...


@dataclass(frozen=True)
class Call:
    program: str
    words: Sequence[str]  # Without the program.
    arguments: Arguments
    rule: Rule
    verb: int  # How many operands the verb takes up.
    folder: str
    stdin: Input | None
    nested: Nested

    @property
    def operands(self) -> list[str]:
        return self.arguments.operands[self.verb :]

    def verdict(self, tier: Tier, why: str, scripts: Sequence[str] = ()) -> Verdict:
        paths = tuple(joined(self.folder, path) for path in scripts if "://" not in path and not is_free(path))
        return Verdict(tier, why=f"{self.program} {why}", program=self.program, scripts=paths)

    def reads(self, writes: Sequence[str] = ()) -> Verdict:
        return self.verdict(Tier.T0, "only reads").writing(joined(self.folder, path) for path in writes)

    def places(self, names: Sequence[str]) -> list[str]:
        """The paths that a rule's `writes` or `scripts` point at."""
        operands = self.operands
        places = {"all": operands, "first": operands[:1], "last": operands[-1:], "rest": operands[1:]}
        places |= {"cwd": ["."], "unknown": [UNKNOWN_WORD]}
        found = []
        for name in names:
            if name.endswith("="):
                found += [word.removeprefix(name) for word in operands if word.startswith(name)]
            else:
                found += places.get(name) or self.arguments.values(name)
        return found
