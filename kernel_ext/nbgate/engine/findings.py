"""What a resume's investigation has found, for its approver and for the key of its request."""

from dataclasses import dataclass, field
from enum import Enum

from nbgate.core.model.records import Notice, Reading


class Concern(Enum):
    """A finding that needs a new approval, since the request that the stopped run filed did not show it.

    The values go into the digest under which open grants are stored. Nobody reads them, and they must never change.
    """

    OTHERS_CHANGES = "Changed since the run stopped"
    OTHER_VALUES = "Values that differ from the first run"
    LAPSE = "Finished step {} no longer verifies"
    STRAYS = "Step {} changed something outside its footprint"
    DISTURBED = "An earlier attempt moved something outside the footprint of {}"
    UNEXPLAINED = "Changed outside the footprint of {}"
    NOT_IN_EFFECT = "Step {} cannot count as already in effect"
    NEVER_FAILED = "Nothing shows that the verification of {} ever failed"


@dataclass
class Findings:
    """What a resume's investigation found."""

    notices: list[Notice] = field(default_factory=list)
    concerns: list[tuple[Concern, str]] = field(default_factory=list)  # Each with its step, or "".
    snapshots: tuple[Reading, ...] = ()  # The state that it looked at.
    in_effect: str = ""  # The step that is proposed as done.
    repeats: dict[str, Notice] = field(default_factory=dict)  # By step: a later card's warning of a second run.
    expected: set[str] = field(default_factory=set)  # Steps whose lapse a later one explains, as unlock does lock's.

    def add(self, concern: Concern, step: str, notice: Notice | None) -> None:
        """Note a concern. One with no notice has proved harmless, and counts only because stored keys have it."""
        self.concerns.append((concern, step))
        if notice:
            self.notices.append(notice)

    def key_words(self, *, with_expected: bool = True) -> list[str]:
        """Return what these findings add to a request's key."""
        left_out = set() if with_expected else {(Concern.LAPSE, step) for step in self.expected}
        words = [concern.value.format(step) for concern, step in self.concerns if (concern, step) not in left_out]
        return [self.in_effect, *words] if self.in_effect else words
