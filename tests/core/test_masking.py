import base64
import hashlib
import json
from urllib.parse import quote_plus

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgate.core.canonical import digest
from nbgate.core.values import trees
from nbgate.core.values.masking import Masker
from nbgate.core.values.stretching import same_digest, stretched
from nbgate.execution.streams import Filter

SECRETS = st.text("QZXJ'\"\\ /+&é", min_size=8, max_size=80).map(lambda text: f"Q{text}Z")


def masker_of(secret):
    masker = Masker()
    masker.add("s", secret)
    return masker


@given(SECRETS, st.integers(1, 9))
def test_a_secret_is_masked_in_any_spelling_however_it_is_split(secret, size):
    spellings = [secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], quote_plus(secret)]
    spellings += [base64.encodebytes(secret.encode()).decode().strip()]
    text, stream = "".join(f"({spelling})\n" for spelling in spellings), Filter(masker_of(secret))
    shown = "".join(stream.feed(text[at : at + size]) for at in range(0, len(text), size)) + stream.flush()
    assert shown == "(<secret s>)\n" * len(spellings)


@given(SECRETS, st.text("ab", max_size=3))
def test_it_is_masked_inside_a_longer_base64_text(secret, user):
    masked = masker_of(secret).mask(base64.b64encode(f"{user}:{secret}\n".encode()).decode())
    assert len(masked.replace("<secret s>", "")) <= 12


def test_text_that_only_begins_like_a_secret_comes_out_whole():
    stream = Filter(masker_of("hunter22"))
    assert [stream.feed("go hunt"), stream.feed("ing, hunt"), stream.flush()] == ["go ", "hunting, ", "hunt"]


@given(st.integers(12, 63), st.integers(1, 20))
def test_either_end_of_a_secret_is_masked_however_it_is_split(length, size):
    secret = hashlib.sha256(b"a").hexdigest()
    text, stream = f"({secret[:length]}...{secret[-length:]}) {secret[:11]}", Filter(masker_of(secret))
    shown = "".join(stream.feed(text[at : at + size]) for at in range(0, len(text), size)) + stream.flush()
    assert shown == f"(<secret s>...<secret s>) {secret[:11]}"


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        (
            "postgres",
            "Step restart-postgres: no login with postgres",
            "Step restart-postgres: no login with <secret s>",
        ),
        ("postgres", "{'postgres': 'postgres'}", "{'postgres': '<secret s>'}"),
        ("postgres", "~ conf.postgres: 'postgres' → 1", "~ conf.postgres: '<secret s>' → 1"),
        ("postgres", "the password 'postgres': wrong", "the password '<secret s>': wrong"),
        ("Xk29fjq0", "{'Xk29fjq0': 1}", "{'<secret s>': 1}"),
        ("1234", "R-00001234abcd0000 has 1234", "R-00001234abcd0000 has <secret s>"),
        ("secret", "a secret", "a <secret s>"),
    ],
)
def test_ids_keys_and_markers_stay_whole(secret, text, shown):
    masker = masker_of(secret)
    masker.keep(["restart-postgres"])
    assert masker.mask(text) == masker.mask(shown) == shown


def test_what_a_path_can_name_is_masked_only_if_it_is_surely_a_secret():
    masker = masker_of("postgres")
    masker.add("t", "Xk29fjq0")
    masker.add("pin", "73196428")
    frame = pd.DataFrame({"owner": ["postgres"]}, index=["postgres"])
    value = {"postgres": {"postgres"}, 1: "postgres", "Xk29fjq0": [b"Xk29fjq0", 73196428], "frame": frame}
    masked = trees.decode(masker.mask_data(trees.encode(value)))
    assert masked.pop("frame").to_dict() == {"owner": {"postgres": "<secret s>"}}
    assert masked == {"postgres": {"postgres"}, 1: "<secret s>", "<secret t>": [b"<secret t>", "<secret pin>"]}


def test_json_that_looks_like_a_stored_value_is_masked_in_an_output():
    output = {"data": {"application/json": {"$type": "Login", "key": "Xk29fjq0"}}}
    assert masker_of("Xk29fjq0").mask_output(output)["data"]["application/json"]["key"] == "<secret s>"


def test_each_of_many_secrets_is_masked_however_it_is_split():
    tokens = [f"sk_live_common_{hashlib.sha256(bytes(number)).hexdigest()[:20]}" for number in range(1200)]
    masker, frame = Masker(), trees.encode(pd.DataFrame({"token": tokens}))
    masker.learn_snapshot("users", frame)
    text, stream = "".join(f"({token})\n" for token in tokens[::40]), Filter(masker)
    shown = "".join(stream.feed(text[at : at + 7]) for at in range(0, len(text), 7)) + stream.flush()
    assert shown == "(<secret users.token>)\n" * 30
    assert set(trees.decode(masker.mask_data(frame)).token) == {"<secret users.token>"}


def test_a_stretched_digest_is_the_same_as_its_plain_one_and_no_other():
    one, other = digest("one"), digest("other")
    assert one not in stretched(one)
    assert [same_digest(stretched(one), found) for found in (one, stretched(one), other)] == [True, True, False]
    assert [same_digest(found, stretched(one)) for found in (one, stretched(other))] == [True, False]
