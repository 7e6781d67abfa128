"""Which cells count as sent in one burst with a run's own."""

from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from nbgate.engine import leftovers
from nbgate.engine.outside import Incoming

CLICK = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("sent_after", "last_started_after", "queued"),
    [(0.1, 60, True), (0.5, 0.2, False), (10, 60, False), (-1, 60, False)],
    ids=["with the page", "after the last cell began", "typed during a wait", "by a clock that is behind"],
)
def test_a_cell_was_queued_once_if_it_came_with_the_first(sent_after, last_started_after, queued):
    with mock.patch.object(leftovers, "time", **{"monotonic.side_effect": [0, last_started_after]}):
        page = leftovers.Leftovers(Incoming("%%runbook", sent=CLICK), [])
        page.note_planned()
    cell = Incoming("%nbgate rollback", sent=CLICK + timedelta(seconds=sent_after))
    assert [page.was_queued(cell), page.was_queued(cell)] == [queued, False]
