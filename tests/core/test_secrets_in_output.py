"""What is evidently a secret in a cell's output is masked, and prose and code are not."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgate.core.values.masking import Masker
from nbgate.execution.page import Page

SECRET = "Zx81kq0PPa7w"
SHOWINGS = [
    f"DB_PASSWORD={SECRET}",
    f"export API_TOKEN='{SECRET}'",
    f"  password: {SECRET}",
    f"password = {SECRET}",
    f"got {{'user': 'app', 'db_password': '{SECRET}'}}",
    f'{{"password":"{SECRET}"}}',
    f"connecting to postgres://u:{SECRET}@h/d now",
    f"ALTER ROLE app PASSWORD '{SECRET}';",
    f"> Authorization: Bearer {SECRET}",
    f"\x1b[33mpass\x1b[1mword\x1b[0m=\x1b[35m{SECRET}\x1b[0m",
]


def shown(*writes):
    page = Page(lambda _kind, _content: None, lambda _: "", Masker())
    for text in writes:
        page.write("stdout", text)
    page.flush()
    return "".join(output["text"] for output in page.outputs)


@given(st.sampled_from(SHOWINGS), st.lists(st.integers(0, 60), max_size=6), st.sampled_from(["", "\n"]))
def test_an_evident_secret_is_masked_however_the_writes_fall(line, cuts, end):
    text = line + end
    ends = [0, *sorted(cuts), len(text)]
    output = shown(*(text[begin:end] for begin, end in itertools.pairwise(ends)))
    assert ("<secret " in output, SECRET[:4] in output, SECRET[-4:] in output) == (True, False, False)


@pytest.mark.parametrize(
    "line",
    [
        'FATAL:  password authentication failed for user "app"',
        "Changed the password successfully!",
        "Rotating password... done",
        "['<secret token>', <secret db.password>]",
        "Password: ********",
        "password_encryption=scram-sha-256",
        "secret/db-login created",
        "secret: db-login",
        "connect(password=os.environ['PW'], token=args.token)",
        "token=get_token()",
        "PASSWORD=${DB_PASSWORD}",
        "['password', 'created_at']",
        "token file /var/run/secrets/token",
        "GET https://example.com:8443/v1/keys?page=2",
    ],
)
def test_prose_and_code_stay_readable(line):
    assert shown(line, "\n") == shown(*line, "\n") == f"{line}\n"


def test_the_end_of_a_flood_is_searched_too():
    output = shown(*["the key of a row\n" * 4000] * 20, f"DB_PASSWORD={SECRET}\n")
    assert output.splitlines()[-1].startswith("DB_PASSWORD=<secret ")
