import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgate_widgets.escapes import keep_colours, strip_escapes


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("\x1b[32m+\x1b[0m create \x1b[1mbucket\x1b[m", "+ create bucket"),
        ("\x1b[01;31m\x1b[Kfound\x1b[m\x1b[K", "found"),
        ("\x1b[38:2::1:2:3mexact\x1b(B\x1b[m", "exact"),
        ("keep \x1b[8mdestroy\x1b[28m", "keep destroy"),
        ("destroy\n\x1b[1A\x1b[2K\x1b[?25lkeep", "destroy\nkeep"),
        ("\x1b]8;;https://example.com\x1b\\docs\x1b]8;;\x07", "docs"),
        ("\x1b]0;left open\ndestroy\x07", "\x1b]0;left open\ndestroy\x07"),
        ("one\r\ntwo", "one\ntwo"),
        ("[32m is text", "[32m is text"),
    ],
)
def test_sequences_are_removed_and_no_text_is(output, shown):
    assert strip_escapes(output) == shown


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("\x1b[01;32mok\x1b[m", "\x1b[1;32mok\x1b[0m"),
        ("\x1b[31mleft on", "\x1b[31mleft on\x1b[0m"),
        ("\x1b[8mconcealed \x1b[30;40mblack", "concealed black"),
        ("\x1b[38;5;31;1ma\x1b[48;2;31;32;33mb", "\x1b[1mab\x1b[0m"),
        ("no\b\bok\rfine\x1b[2K\x9b8m", "no<U+0008><U+0008>ok<U+000D>fine<U+009B>8m"),
    ],
)
def test_a_terminal_gets_only_legible_colours(line, shown):
    assert keep_colours(line) == shown


@given(st.text("\x1b[]()0138;:mAK\\\x07\b\rx"))
def test_no_other_control_reaches_a_terminal(line):
    assert re.sub(r"\x1b\[(?:(?:0|1|3[1-69]);?)+m", "", keep_colours(line)).isprintable()
