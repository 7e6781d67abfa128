"""The routing function: where a run stands, from the facts alone. The first match wins."""

from typing import NamedTuple

from nbgate.core.model.records import Route

WITH_STATUS_FILE = (Route.DONE, Route.PARTIAL, Route.BLOCKED, Route.NEEDS_REVIEW)
# The executor has nothing more to do. A person may still move the last two on.
ENDINGS = (*WITH_STATUS_FILE, Route.NEEDS_VERIFICATION)


class Facts(NamedTuple):
    """All that decides a run's status."""

    failed: bool = False
    steps_remain: bool = False
    paused: bool = False
    granted: bool = False
    untried_candidate: bool = False
    authority_not_asked: bool = False
    cells_remain: bool = False  # Read-only ones, the closing health checks among them.
    open_for_review: bool = False
    awaits_signoff: bool = False


def route(facts: Facts) -> Route:
    """Return the status of the first row whose condition holds, or DONE if none does."""
    table = (
        (facts.failed, Route.BLOCKED),
        (facts.steps_remain and facts.paused, Route.PARTIAL),
        (facts.steps_remain and not facts.granted, Route.AWAITING_APPROVAL),
        (facts.steps_remain, Route.CONTINUE),
        (facts.untried_candidate, Route.CONTINUE_RECOVERY),
        (facts.authority_not_asked, Route.REQUEST_AUTHORITY),
        (facts.cells_remain, Route.CONTINUE),
        (facts.open_for_review, Route.NEEDS_REVIEW),
        (facts.awaits_signoff, Route.NEEDS_VERIFICATION),
    )
    return next((result for condition, result in table if condition), Route.DONE)
