"""The routes of the run panel and the inbox."""

from datetime import UTC, datetime

import msgspec

from nbgate.core.canonical import digest
from nbgate.server import settings
from nbgate.server.handler import Route
from nbgate.server.panel import acts, decisions, inbox, view
from nbgate.server.place import Place


class Look(msgspec.Struct):
    """One turn of the page's polling."""

    stamp: str = ""  # That of what the page has.
    busy: bool = False  # Whether the page takes its kernel to be running a cell.


class News(msgspec.Struct):
    """The answer, with no `content` if the page has that already."""

    stamp: str
    now: datetime  # The browser's clock may be wrong.
    content: object


def _news(content: object, look: Look) -> News:
    stamp = digest(msgspec.json.encode(content))
    return News(stamp, datetime.now(UTC), None if stamp == look.stamp else content)


def _panel(place: Place, look: Look) -> News:
    settings.tell_kernel(place)
    return _news(view.of_notebook(place, busy=look.busy), look)


def _inbox(place: Place, look: Look) -> News:
    return _news(inbox.of_place(place), look)


ROUTES = {
    "panel": Route(_panel, Look),
    "panel/act": Route(acts.act, acts.Act),
    "panel/set": Route(acts.set_value, acts.Setting),
    "panel/tell": Route(acts.tell, acts.Rename),
    "panel/review": Route(decisions.review, decisions.ToReview),
    "panel/decide": Route(decisions.decide, decisions.Decision),
    "panel/report": Route(inbox.report, inbox.ToRead),
    "inbox": Route(_inbox, Look),
}
