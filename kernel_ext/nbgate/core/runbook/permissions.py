"""Which cell may do what. Lint applies this to the source, and the kernel to what really starts."""

import fnmatch
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from nbgate.core.model.records import Role
from nbgate.core.runbook.contract import Authority
from nbgate.core.runbook.headers import CHANGING, Header
from nbgate.core.tiers import UNKNOWN_WORD, Effect, Tier

_REMOVES_A_TREE = re.compile(r"(rm|shutil\.rmtree)\b")
_NO_HEADER = (Role.SETUP, Role.LOAD, Role.PARAMETERS)


@dataclass(frozen=True)
class Permissions:
    """What one cell may do, given its header and the contract's authority."""

    header: Header
    authority: Authority = field(default_factory=Authority)
    is_free: Callable[[str], bool] = lambda _: False  # Whether anyone may write this path.
    absolute: Callable[[str], str] = str  # Spells a path, or a protected pattern, in one way.

    def changes(self, effect: Effect) -> bool:
        """Return whether the effect counts as a change. Writing only free paths does not."""
        excused = effect.only_writes and all(map(self.is_free, effect.writes))
        return effect.tier is Tier.DENIED or (effect.tier is Tier.T3 and not excused)

    def objection(self, effect: Effect) -> str:
        """Return why this cell may not have the effect, and the fix. Return "" if it may."""
        header, what = self.header, f"`{effect.text.replace(UNKNOWN_WORD, '…')}`"
        if effect.tier is Tier.DENIED:
            return f"{what} is denied by the rule {effect.rule}: {effect.why}. No approval allows it."
        for path in effect.writes:
            whole_tree = bool(_REMOVES_A_TREE.match(effect.program or effect.text))
            if pattern := self._protecting_pattern(path, whole_tree=whole_tree):
                return f"{what} writes {path}, and the contract protects {pattern}. Leave it alone."
        if header.role in CHANGING:
            if effect.git and effect.git not in self.authority.git_verbs:
                return (
                    f"{what} needs the Git authority `{effect.git}`, which the contract does not give. "
                    f"Add it under `authority: {{git: [...]}}`."
                )
            return ""
        if header.role is Role.RECOVER:
            inside = all(self.is_free(path) or self._is_in_working_folder(path) for path in effect.writes)
            local = effect.tier < Tier.UNKNOWN or (effect.only_writes and inside)
            return "" if local else f"{what} is more than a repair of files in the working folder, and needs a step."
        if header.read_only:
            return ""
        if self.changes(effect):
            return f"{what} changes something ({effect.why}), and this cell is read-only. {self.ways_on()}"
        if effect.tier is Tier.UNKNOWN and header.role in _NO_HEADER:
            return (
                f"nbgate cannot tell whether {what} changes something ({effect.why}). "
                "Start the cell with %%observe if it only reads, or with %%step ID if not."
            )
        return ""

    def ways_on(self) -> str:
        """Return what to do about a change that this cell may not make."""
        if self.header.role is Role.RECOVER:
            return "Put it in a %%step."
        once = ", or delete it if it was needed only once" if self.header.role in _NO_HEADER else ""
        line = self.header.with_read_only()
        return f"Put it in a %%step{once}. If that is a false alarm, make `{line}` the cell's first line."

    def _is_in_working_folder(self, path: str) -> bool:
        return self.absolute(path).startswith(self.absolute(".").rstrip("/") + "/")

    def _protecting_pattern(self, path: str, *, whole_tree: bool) -> str:
        """Return the protected pattern that covers this path, or "".

        With `whole_tree`, a pattern for anything inside the path counts too.
        """
        if UNKNOWN_WORD in path:
            return ""
        written = self.absolute(path).rstrip("/")
        for pattern in self.authority.protected_paths:
            protected = self.absolute(pattern).rstrip("/")
            above = [protected]
            if whole_tree:
                above += map(str, PurePosixPath(protected).parents)
            if fnmatch.fnmatchcase(written, f"{protected}/*") or any(
                fnmatch.fnmatchcase(written, one) or fnmatch.fnmatchcase(one, written) for one in above
            ):
                return pattern
        return ""
