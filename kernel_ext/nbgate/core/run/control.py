"""The ledger's own journal: the pinned policy, and the freeze that stops all new steps."""

from dataclasses import dataclass

from nbgate.core.errors import Reason, RuleBroken
from nbgate.core.model.events import Frozen, Pinned, Unfrozen
from nbgate.core.model.journal import Entry


@dataclass
class Control:
    """The state of the ledger's own journal: which policy is pinned, and whether changes are frozen."""

    pinned: Pinned | None = None
    frozen: Frozen | None = None
    frozen_seq: int = 0  # The latest freeze's place in the journal, which the signature that lifts it covers.

    def apply(self, entry: Entry) -> None:
        """Admit the journal's next entry and update the state. Raises RuleBroken."""
        match event := entry.event:
            case Pinned() if self.pinned and self.pinned.policy and not event.request:
                raise RuleBroken("The policy is replaced without a request.")
            case Pinned():
                self.pinned = event
            case Frozen() if self.frozen:
                raise RuleBroken(
                    f"{self.frozen.by} has frozen all changes already: {self.frozen.reason}", code=Reason.NOTHING_TO_DO
                )
            case Frozen():
                self.frozen, self.frozen_seq = event, entry.seq
            case Unfrozen() if self.frozen:
                self.frozen = None
            case _:
                raise RuleBroken("There is no freeze to lift.", code=Reason.NOTHING_TO_DO)
