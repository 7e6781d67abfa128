"""The record of one difference, shared by `diff` and `frame_diff`."""

from dataclasses import dataclass

from nbgate.core.values.keypaths import KeyPath
from nbgate.core.values.tags import Tree, tagged

ABSENT = tagged("absent", None)
ROW_ORDER = "row order"  # Ends the path of a change in the order of a frame's rows.


@dataclass(frozen=True)
class Change:
    """One difference between two trees. `before` is ABSENT for an addition, and `after` for a removal."""

    path: KeyPath
    before: Tree
    after: Tree
