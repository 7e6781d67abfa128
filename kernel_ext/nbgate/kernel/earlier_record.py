"""Run All has cleared the page, and the next save would lose the record that the notebook's file still holds."""

from nbgate.engine.conductor import Conductor
from nbgate.kernel import locate
from nbgate.runs import kept_records
from nbgate_widgets.card import Card, Tone


def keep(conductor: Conductor) -> None:
    """Keep that record, and say where if it was new to this home. Raises BadInput.

    It comes before anything that could refuse the run, since the way on from a refusal is often to save.
    """
    if conductor.ports.operator.attended and (path := locate.given_path()):
        kept = kept_records.keep(conductor.home, path)
        if kept and not kept.is_own:
            conductor.ports.display.show(Card("KEPT", str(kept), Tone.PLAIN))
