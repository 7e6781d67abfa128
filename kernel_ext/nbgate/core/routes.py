"""The routing function: where a run stands, from the facts alone. The first match wins."""

from dataclasses import dataclass

from nbgate.core.records import Route


@dataclass(frozen=True)
class Facts:
    failed: bool = False
    work_remains: bool = False
    paused: bool = False
    granted: bool = False


def route(facts: Facts) -> Route:
    if facts.failed:
        return Route.BLOCKED
    if facts.work_remains and facts.paused:
        return Route.PARTIAL
    if facts.work_remains and not facts.granted:
        return Route.AWAITING_APPROVAL
    if facts.work_remains:
        return Route.CONTINUE
    return Route.DONE
