import re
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


def luminance(colour):
    parts = [int(colour[at : at + 2], 16) / 255 for at in (0, 2, 4)]
    linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def test_highlighted_code_keeps_its_text_and_reads_well_whatever_the_theme():
    source = "%%step a\n# <b>\u202e\nif len('</pre>') > 1:\n    !echo $HOME"
    html = to_html(Card("", "", Tone.PLAIN, (Code(source, "cell"),)))
    [background], colours = re.findall(r"background-color:#(\w+)", html), set(re.findall(r'[;"]color:#(\w+)', html))
    assert len(colours) == 7
    assert min((luminance(one) + 0.05) / (luminance(background) + 0.05) for one in colours) > 4.5  # WCAG AA.
    assert Tags(html).text.strip() == source.replace("\u202e", "<U+202E>")
