"""What the `%%observe` cells have found, for the approver's card."""

from nbgate.core.evidence.content import printed_text
from nbgate.core.model.records import Observation, Role
from nbgate.core.values.secret_output import without_secret_variables
from nbgate.core.values.text import clip
from nbgate.engine.session import Session


def since_the_last_step(session: Session) -> tuple[Observation, ...]:
    """Return the recorded output of each `%%observe` cell that has passed since this run last started a step."""
    run = session.run
    above = run.started[-1].outline.cell if run.started else 0
    passed = session.program.required[: run.cursor]
    cells = [cell for cell in passed if cell.role is Role.OBSERVE and cell.number > above and cell.number in run.shown]
    texts = [printed_text(session.home.outputs(run.shown[cell.number].outputs)) for cell in cells]
    return tuple(
        Observation(cell.number, clip(cell.body.strip()), clip(without_secret_variables(session.plain_output(text))))
        for cell, text in zip(cells, texts, strict=True)
        if text.strip()
    )
