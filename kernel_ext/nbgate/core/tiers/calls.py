"""One simple command in its setting, as the rules and the readers see it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from nbgate.core.tiers.arguments import Arguments
from nbgate.core.tiers.effect import UNKNOWN_WORD, Effect, Tier, is_free, joined
from nbgate.core.tiers.rules import Rule


@dataclass(frozen=True)
class Input:
    """Standard input: known text, a known file, or (with neither) what another program prints."""

    text: str | None = None
    file: str = ""
    sources: tuple[str, ...] = ()  # The files that the other program made its output from.

    @property
    def files(self) -> tuple[str, ...]:
        return (self.file,) if self.file else self.sources


class Nested(Protocol):
    """The classifiers that a reader calls when a command holds another command, a script or Python code."""

    def argv(self, words: Sequence[str], folder: str, stdin: Input | None) -> list[Effect]: ...
    def script(self, text: str, folder: str, stdin: Input | None, operands: Sequence[str] = ()) -> list[Effect]: ...
    def python(self, source: str, folder: str) -> list[Effect]: ...


@dataclass(frozen=True)
class Call:
    """One simple command, with the rule that matched it and the folder and input that it runs with."""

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
        """The operands after the verb."""
        return self.arguments.operands[self.verb :]

    def effect(self, tier: Tier, why: str, scripts: Sequence[str] = ()) -> Effect:
        """Return an effect of this command. `why` completes a sentence that starts with the program's name."""
        paths = tuple(joined(self.folder, path) for path in scripts if "://" not in path and not is_free(path))
        return Effect(tier, why=f"{self.program} {why}", program=self.program, scripts=paths)

    def reads(self, writes: Sequence[str] = ()) -> Effect:
        """Return the effect of this command if it only reads, apart from the files in `writes`."""
        return self.effect(Tier.T0, "only reads").writing(joined(self.folder, path) for path in writes)

    def places(self, names: Sequence[str]) -> list[str]:
        """Return the paths that a rule's `writes` or `scripts` point at."""
        operands = self.operands
        places = {"all": operands, "first": operands[:1], "last": operands[-1:], "rest": operands[1:]}
        places |= {"cwd": ["."], "unknown": [UNKNOWN_WORD]}
        found = []
        for name in names:
            if name.endswith("="):
                found += [word.removeprefix(name) for word in operands if word.startswith(name)]
            elif name.endswith(","):
                found += [path for value in self.arguments.values(name[:-1]) for path in value.split(",") if path]
            elif name.endswith("@"):
                found += [value[1:] for value in self.arguments.values(name[:-1]) if value.startswith("@")]
            elif name == "chart":
                # The chart follows the release's name, which may be left out.
                charts = operands[1:2] or operands[:1]
                found += [word for word in charts if self._is_local_chart(word)]
            else:
                found += places.get(name) or self.arguments.values(name)
        return found

    def _is_local_chart(self, word: str) -> bool:
        """Return whether a Helm chart is a local path.

        `a/b` is taken for a repository's chart, unless `a` is a customary folder.
        """
        in_repository = re.fullmatch(r"(?!(charts?|helm|deploy)/)\w[\w.-]*/[\w.-]+(?<!\.tgz)", word)
        return not in_repository and not self.arguments.has("--repo")
