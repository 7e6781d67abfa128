"""SQLAlchemy. Its drivers are what is judged; this only keeps its connection alive through a refusal."""

from typing import Any

from nbgate.execution.drivers.judging import Judge
from nbgate.execution.guard import Forbidden


def hook(module: Any, judge: Judge) -> None:
    """Tell SQLAlchemy that a refusal is no interrupt, after which it would drop the connection and its transaction."""

    def keep_connection(context: Any) -> None:
        if isinstance(context.original_exception, Forbidden):
            context.is_disconnect = False

    module.event.listen(module.engine.Engine, "handle_error", keep_connection)
