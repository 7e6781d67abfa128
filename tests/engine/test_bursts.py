"""Which cells count as queued behind an error, when the page was still sending them."""

from datetime import UTC, datetime, timedelta

import pytest

from nbgate.kernel.bursts import Burst

START = datetime(2026, 1, 1, tzinfo=UTC)
SOURCES = {"step": "%%step one\npass", "verify": "%%verify one\npass"}


def cancelled(script):
    """Play `CELL@MS` words, with `!` if it fails and `-` if ipykernel cancels it. Returns those that nbgate cancels."""
    burst, found = Burst(), []
    for word in script.split():
        cell, _, ms = word.rstrip("!-").partition("@")
        header = {"session": "page", "date": START + timedelta(milliseconds=int(ms))}
        request = {"header": header, "metadata": {"cellId": cell}, "content": {"code": SOURCES.get(cell, "1")}}
        if not word.endswith("-") and burst.is_behind_an_error(request):
            found.append(word)
        if word.endswith(("!", "-")) or word in found:
            burst.note_stop(request)
    return " ".join(found)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        pytest.param("a@0 b@5! c@10- d@15 e@20", "d@15 e@20", id="the rest"),
        pytest.param("a@0! verify@800 look@810", "verify@800 look@810", id="a browser that stalls"),
        pytest.param("a@0! look@800 verify@810", "", id="a person who looks around"),
        pytest.param("a@0! step@1500", "", id="a person who runs another step"),
        pytest.param("a@0 b@5! c@10- a@200 b@205 c@210", "", id="a second Run All at once"),
        pytest.param("a@0 b@5! c@10- a@900- b@905- c@910", "c@910", id="a second Run All that is cancelled in part"),
    ],
)
def test_a_run_all_stops_whole_and_nothing_else_does(script, expected):
    assert cancelled(script) == expected
