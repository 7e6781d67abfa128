"""What others change after one step is shown to whoever approves the next."""

import pytest

from support import books
from support.engine import Sitting


@pytest.mark.parametrize(("port", "shown"), [(80, []), (81, [("~ conf.port: 80 → 81",)])])
def test_the_next_card_shows_it(world, port, shown):
    sitting = Sitting(world, books.TWO_STEPS).run_each([*books.head(), *books.FIRST[:2]])
    world.configure(port=port)
    sitting.run_each(books.SECOND[:2])
    first, second = (grant.request.notices for grant in world.state().grants.values())
    assert (first, [notice.diff for notice in second]) == ((), shown)
