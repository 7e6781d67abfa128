"""What fuzzing found, each by its name."""

import subprocess
import sys
import time

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from nbgate.core.code import bash
from nbgate.core.code.interpolation import UnsafeValue, expand
from nbgate.core.errors import BadInput
from nbgate.core.evidence.dsse import public_key
from nbgate.core.identity.signers import parse_signers
from nbgate.core.times import parse_duration
from support.world import program

ESCAPES = "\\'; echo escaped; #"


def printed(words, value):
    line = expand(f"v=V; x=X; printf %s {words}", lambda _: value)
    return subprocess.run([program("bash"), "-c", line], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("before", ["{", "{12", "{1.."])
def test_a_high_character_after_a_brace_does_not_crash_the_parser(before):
    for code in range(0x1F600, 0x110000, 0x8000):
        script = f"echo {before}{chr(code)} | cat"
        assert chr(code) in bash.forgive_sigpipe(script)


def test_a_value_after_braces_does_not_join_a_variable_inside_them():
    assert printed("{a,$v}{x}", "b") == "abVb"


def test_a_quote_after_the_process_id_is_a_plain_quote():
    assert printed("$$'-{x}'", ESCAPES).partition("-")[2] == ESCAPES


@pytest.mark.parametrize(
    ("words", "value", "result"),
    [
        ("$v\\\n{x}", "a", "Va"),
        ("$\\\n{x}", ESCAPES, "X"),
        ("$\\\n'{x}'", ESCAPES, ESCAPES),
        ("'a\\\n{x}'", "b", "a\\\nb"),
    ],
    ids=["after a variable", "within ${", "within $'", "in single quotes"],
)
def test_a_continued_line_is_read_as_bash_joins_it(words, value, result):
    assert printed(words, value) == result


def test_a_continued_line_hides_no_second_parser():
    with pytest.raises(UnsafeValue, match="would read it as code"):
        expand("s\\\nh -c {x}", lambda _: "a; b")


def test_a_very_long_list_of_commands():
    assert bash.tests_nothing("echo && " * 2000 + "echo")
    assert not bash.tests_nothing("test -e x && " + "echo && " * 2000 + "echo")


def test_a_very_deep_script_is_left_as_it_is():
    script, limit = "{ " * 300 + "a; b" + "; }" * 300, sys.getrecursionlimit()
    sys.setrecursionlimit(300)  # So it is deeper than Python recurses.
    try:
        assert bash.mark_ends(script) == script
    finally:
        sys.setrecursionlimit(limit)


def test_a_key_may_be_valid_until_the_end_of_the_calendar(monkeypatch):
    with monkeypatch.context() as west:
        west.setenv("TZ", "EST5")
        time.tzset()
        try:
            (signer,) = parse_signers(
                f"approver valid-before=99991231235959 {public_key(Ed25519PrivateKey.generate())}"
            )
        finally:
            west.undo()
            time.tzset()
    assert signer.before.year == 9999


@pytest.mark.parametrize("text", ["999999d", "36500d1s", "999999d" * 3])
def test_a_duration_longer_than_a_timer_or_the_calendar_can_hold(text):
    assert parse_duration("36500d") == 36500 * 86400
    with pytest.raises(BadInput, match="over 100 years"):
        parse_duration(text)
