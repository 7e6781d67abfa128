"""What others change after one step is shown to whoever approves the next."""

import pytest

from nbgate.engine.ports import WaitEnd
from support import books
from support.engine import Sitting


@pytest.mark.parametrize(("port", "shown"), [(80, []), (81, [("~ conf.port: 80 → 81",)])])
def test_the_next_card_shows_it(world, port, shown):
    sitting = Sitting(world, books.TWO_STEPS).run_each([*books.head(), *books.FIRST[:2]])
    world.configure(port=port)
    sitting.run_each(books.SECOND[:2])
    first, second = (grant.request.notices for grant in world.state().grants.values())
    assert (first, [notice.diff for notice in second]) == ((), shown)


def test_the_card_for_the_whole_set_does_not_repeat_a_change_that_was_put_back(world):
    sitting = Sitting(world, [*books.TWO_STEPS, *books.THIRD]).run_each([*books.head(), *books.FIRST[:2]])
    world.configure(port=99)

    def put_back_and_ask_for_the_set(_):
        world.configure(port=80)
        sitting.host.operator.controls.answer, sitting.on_request = WaitEnd.WANTS_SET, world.approve

    sitting.on_request = put_back_and_ask_for_the_set
    sitting.run_each(books.SECOND[:1])
    requests = [grant.request for grant in world.state().grants.values()]
    assert [(len(one.steps), len(one.notices)) for one in requests] == [(1, 0), (1, 1), (2, 0)]
