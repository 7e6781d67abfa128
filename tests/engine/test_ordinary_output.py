"""A verdict or a count in a cell's output is no secret, although its word may name one."""

import pytest

from nbgate.core.values.secret_output import secrets_in_output
from support import books
from support.books import FIRST


@pytest.mark.parametrize(
    "line",
    [
        "PASS: 3f9a1c2",
        "PASS 3f9a1c2d4e5b6a7980c1d2e3f4a5b6c7d8e9f0a1 is deployed",
        "--- PASS: TestMigrateV2",
        "    --- PASS: TestMigrateV2/empty_db#01 (0.02s)",
        "PASS src/api/v2Client.test.js",
        "pass: test_migrate_v2_again",
        "12:00:01 PASS: orders-db-replica-02.eu-west-1",
        "PASS: 0042_add_index_to_orders.sql",
        "tokens: 123456789",
        "Tokens: 123,456,789",
        "used tokens=123456789 in all",
        '{"tokens": "123456789"}',
    ],
)
def test_a_verdict_or_a_count_is_not_learnt(line):
    assert secrets_in_output(line) == []


@pytest.mark.parametrize(
    ("start", "secret"),
    [
        *((start, "3f9a1c2d") for start in ("PASS=", "DB_PASS: ", "pass: ", "login --pass ", "password: ")),
        *((start, "Qw9zK7Xp2mV4") for start in ("PASS: ", "Pass: ", "tokens: ", "PASS: TestLogin token=")),
        ("PASS: ", "3f9a1c2d4e5b6a7980c1d2e3f4a5b6c7"),
        ("PASS: ", "Winter_2024"),
        ("PASS ", "48291736"),
        ("pass: ", "test_Qw9zK7Xp2mV4"),
        ("tokens: ", "12345Qw9zK7Xp2"),
        ("token: ", "123456789"),
    ],
)
def test_a_secret_after_such_a_word_still_is(start, secret):
    assert secret in [value for _, value in secrets_in_output(start + secret)]


def test_the_approver_sees_the_commit_that_has_passed(world):
    world.configure(commit="3f9a1c2")
    looks = "%%observe\nprint('PASS:', read()['commit'])"
    world.save([*books.head(), looks, "sha = read()['commit']", f"{FIRST[0]}\nprint(sha)", *FIRST[1:]])
    card = world.cli("run", "tune.ipynb").out
    assert ("sha = '3f9a1c2'" in card, "<secret" in card) == (True, False)
