"""A card as a person in a notebook sees it."""

import re
from html.parser import HTMLParser

from nbgate_widgets.card import Facts
from nbgate_widgets.html import to_html


class _Reader(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.all, self.in_view, self._folds = "", "", 0
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self._folds += tag == "details"

    def handle_endtag(self, tag):
        self._folds -= tag == "details"
        if tag in ("div", "pre", "td", "b"):
            self.handle_data("\n")

    def handle_data(self, data):
        self.all += data
        self.in_view += "" if self._folds else data


def text_of(html):
    return _Reader(html).all


def in_view(card):
    """The text of a card, or of its HTML, that can be read without opening a fold."""
    return _Reader(card if isinstance(card, str) else to_html(card)).in_view


def ways_on_in(card):
    rows = (row for block in card.blocks if isinstance(block, Facts) for row in block.rows)
    return [line for label, blocks in rows if label == "Next" for line in blocks[0].text.split("\n")]


def only_for_a_terminal(card):
    """The lines in view that name a terminal's command and no magic for it. No magic lifts a freeze or plans ahead."""
    lines = [line for line in in_view(card).split("\n") if line.strip()]
    return [
        line
        for line, below in zip(lines, [*lines[1:], ""], strict=True)
        if re.search(r"(?<![%\w])nbgate (?!unfreeze|plan)[a-z]+ [-/\w]", line)
        and not below.startswith("In a notebook: %nbgate ")
    ]
