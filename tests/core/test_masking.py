import base64
import hashlib
import json
from urllib.parse import quote_plus

from hypothesis import given
from hypothesis import strategies as st

from nbgate.core.values.masking import Masker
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
