"""The report as one HTML page that loads no other file and runs no script."""

from collections.abc import Sequence

from nbgate.audit.rendering import render
from nbgate.audit.report_picture import picture
from nbgate.audit.timeline import Moment
from nbgate_widgets.card import Card


def to_page(card: Card, timeline: Sequence[Moment]) -> str:
    """Return a report's card as HTML, with a picture of `timeline` in its `TimelineSection`."""
    return render("report.html", card=card, picture=picture(timeline))
