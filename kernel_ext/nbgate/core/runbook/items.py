"""`%%step --each`: how a list becomes steps, and how those are named."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nbgate.core.errors import BadInput
from nbgate.core.limits import LIMITS
from nbgate.core.values.text import count

_LONGEST_LABEL = 253  # Of a host name.
_MAX_LISTED_ITEMS = 6


@dataclass(frozen=True)
class Item:
    """One item of a `--each` step's list."""

    variable: str
    blob: str  # Of the whole list.
    index: int
    label: str


def item_id(step: str, label: str) -> str:
    """Return the id of the step for one item: `STEP[LABEL]`."""
    return f"{step}[{label}]"


def group_of(step: str) -> str:
    """Return the id that the runbook gives the step: `STEP` for `STEP[LABEL]`. No id there holds a bracket."""
    return step.partition("[")[0]


def label_of(step: str) -> str:
    """Return `LABEL` for `STEP[LABEL]`, and "" for a step that is no item."""
    return step.partition("[")[2][:-1]


def names(items: Sequence[object]) -> tuple[str, ...]:
    """Return each item's label: its text, or its `name`.

    Return an empty tuple if an item has no usable one. Raises BadInput if the list is empty or too long, or repeats
    a label.
    """
    if not 0 < len(items) <= LIMITS.items:
        raise BadInput(f"it holds {count(len(items), 'item')}, and must hold 1 to {LIMITS.items:,}")
    given = [item.get("name") if isinstance(item, dict) else item for item in items]
    texts = [str(name) if isinstance(name, str | int | float) else "" for name in given]
    if not all(0 < len(text) <= _LONGEST_LABEL and text.isprintable() for text in texts):
        return ()
    for text, same in itertools.groupby(sorted(texts)):
        if len(list(same)) > 1:
            raise BadInput(f"it holds {text} twice")
    return tuple(texts)


def listed(steps: Iterable[str]) -> str:
    """Return the step ids as a list for a sentence, with a long run of items cut short."""
    parts = []
    for _, together in itertools.groupby(steps, group_of):
        ids = list(together)
        parts += ids if len(ids) <= _MAX_LISTED_ITEMS else [f"{ids[0]} to {ids[-1]} ({len(ids)} items)"]
    return ", ".join(parts)
