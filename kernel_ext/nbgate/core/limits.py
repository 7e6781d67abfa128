"""Every size limit. docs/runbooks.md lists them."""

from dataclasses import dataclass

KB = 1024
MB = 1024 * KB


@dataclass(frozen=True)
class Limits:
    """The largest sizes that nbgate takes in or shows."""

    notebook_bytes: int = 200 * MB
    cells: int = 20_000
    items: int = 5_000
    cell_chars: int = 1 * MB
    nesting: int = 100
    yaml_bytes: int = 1 * MB
    yaml_aliases: int = 100
    yaml_nodes: int = 200_000
    value_bytes: int = 256 * MB
    # Output past these is cut, not refused. Jupyter's server drops streams faster than 1 MB a second.
    output_head_chars: int = 100 * KB
    output_tail_chars: int = 20 * KB
    output_stored_bytes: int = 16 * MB
    display_bytes: int = 10 * MB
    displays: int = 1_000
    shown_chars: int = 4_000
    shown_changes: int = 50


LIMITS = Limits()
