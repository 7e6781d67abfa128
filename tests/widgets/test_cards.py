from html.parser import HTMLParser

from nbgate_widgets.card import Card, Code, Diff, Section, Table, Text, Tone, facts
from nbgate_widgets.html import to_html
from nbgate_widgets.text import to_text


def card_full_of(text):
    blocks = (Text(text, Tone.BAD), Code(text), Diff((text,)), facts((text, text)), Table((text,), ((Text(text),),)))
    return Card(text, text, Tone.ASK, (Section(text, blocks, folded=True),))


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, attrs))

    def handle_data(self, data):
        self.text += data


def test_markup_stays_text():
    markup = "\"'></pre><img src=x onerror=alert(1)>{}"
    page = Tags(to_html(card_full_of(markup)))
    assert page.tags == Tags(to_html(card_full_of("p" * len(markup)))).tags
    assert page.text.count(markup) == 10


def test_what_could_hide_a_command_is_spelt_out():
    card = card_full_of("é\x1b[2K\r\u202erm\u200b\u3164")
    spelt = "é<U+001B>[2K<U+000D><U+202E>rm<U+200B><U+3164>"
    assert to_text(card).count(spelt) == Tags(to_html(card)).text.count(spelt) == 10
