"""Whatever a parser is given, it answers or raises its own error, and what it answers holds up."""

import base64
import contextlib
import json
import math
import re
import subprocess
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st

from chaos import effort
from nbgate.audit import verify
from nbgate.audit.trust import Trust
from nbgate.core.canonical import digest
from nbgate.core.code import bash, interpolation
from nbgate.core.errors import BadInput
from nbgate.core.evidence import dsse, seal
from nbgate.core.evidence.content import EVIDENCE_MIME, cell_digest
from nbgate.core.identity import sshsig
from nbgate.core.identity.signers import parse_signers
from nbgate.core.model.records import Disposition, Role, Route, Signer
from nbgate.core.runbook.headers import MAGICS, split_header
from nbgate.core.runbook.notebook import Cell, Notebook
from nbgate.core.times import parse_duration, parse_moment, show_duration, show_moment
from nbgate.core.values.keypaths import parse_pattern, show_path
from support import simulator
from support.team import make_key
from support.world import program

fuzzed = settings(max_examples=effort.times(100))
KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
PUBLIC = dsse.public_key(KEY)
OPTIONS = sorted({option for _, options in MAGICS.values() for option in options})
SHELL = [*"'\"\\ `${}()[]#~=,a|;&<\n", "{x}", "{x}", "{x!r}", "{x:>3}", "{{", "}}", "$'", "$(", "${", "$v", "sh -c "]
QUOTES = st.sampled_from(["{}", "'{}'", '"{}"', "$'{}'", "${{u:-{}}}", "{{a,{}}}"])
BETWEEN_QUOTES = st.lists(
    st.sampled_from([*"'\"\\ $#~=a", "{x}", "{x}", "{{", "}}", "$v", "$$", "\\\n"]), max_size=3
).map("".join)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3) | st.sampled_from(["a", "b", "P-1", "R-1", 1, 4]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
) | st.sampled_from(["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "2025-01-01T00:00:00", 10**30, -1])


def made_of(*pieces):
    """Text from a grammar's own pieces, with any character among them now and then."""
    piece = st.sampled_from(pieces)
    return st.lists(st.one_of(piece, piece.map(str), st.characters()), max_size=12).map("".join)


def parsed(parse, text):
    """None if the parser refuses. What a test goes on to do with the answer may not be refused."""
    try:
        return parse(text)
    except BadInput:
        return None


@st.composite
def spliced(draw, data):
    at = draw(st.integers(0, len(data)))
    return data[:at] + draw(st.binary(max_size=4)) + data[at + draw(st.integers(0, 4)) :]


@fuzzed
@given(
    st.sampled_from(list(MAGICS)),
    made_of(*(f" {option} " for option in OPTIONS), *" ='\"\\#.*,", " x", "5s", "0", "fails", " in "),
)
def test_a_header(role, line):
    if found := parsed(split_header, f"%%{role} {line}\nbody"):
        header, body = found
        assert (header.role, body) == (role, f"{line}\nbody".partition("\n")[2])
        assert 0 < header.timeout < math.inf
        assert all(parse_pattern(path) for path in (*header.changes, *header.ignore))
        assert header.name or not MAGICS[Role(role)][0]


@fuzzed
@given(made_of(*'a.*"\\ ', "\\u00e9", "\\ud800", '"x.y"'))
def test_a_key_path(text):
    assert all(key is None or isinstance(key, str) for key in parsed(parse_pattern, text) or ())


@fuzzed
@given(st.lists(made_of(*'a.*"\\ \n'), min_size=1, max_size=3).map(tuple))
def test_a_path_that_is_shown_names_the_same_keys(path):
    assert parse_pattern(show_path(path)) == path


@fuzzed
@given(made_of(*"0159.smhd -", "ms", "999999", "1s"))
def test_a_duration(text):
    if (seconds := parsed(parse_duration, text)) is not None:
        assert parse_duration(show_duration(seconds).replace(" ", "")) == pytest.approx(seconds, abs=0.5)


@fuzzed
@given(made_of("2030", "2999-12-31", "0001-01-01", "T", "23:59", "+23:59", "-01", "Z", "W01", ":", ".5"))
def test_a_moment(text):
    if moment := parsed(parse_moment, text):
        assert show_moment(moment).endswith("UTC")


@fuzzed
@given(
    made_of(*'" ,=!*#\n', "namespaces=", "nbgate", "cert-authority", "valid-after=", PUBLIC),
    st.from_regex(r"(0001|1970|2030|9999)(0101|1231|0230)(0000|2359)?Z?", fullmatch=True),
)
def test_allowed_signers(options, date):
    for text in (options, f"approver {options} {PUBLIC}", f"approver valid-before={date} {PUBLIC}"):
        for signer in parsed(parse_signers, text) or ():
            assert signer.key.split()[1] in text
            signer.vouches(PUBLIC, simulator.START)


@pytest.fixture(scope="module", params=["ed25519", "ecdsa", "rsa"])
def signed(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("key") / "key"
    public, sign = make_key(path, request.param), [program("ssh-keygen"), "-Y", "sign", "-n", "nbgate", "-f", path]
    armoured = subprocess.run(sign, input=b"message", capture_output=True, check=True).stdout.decode()
    assert sshsig.signing_key(armoured, b"message") == public
    return SimpleNamespace(public=public, blob=base64.b64decode("".join(armoured.splitlines()[1:-1])))


@fuzzed
@given(st.data())
def test_an_ssh_signature(signed, data):
    armoured = base64.b64encode(data.draw(spliced(signed.blob))).decode()
    assert sshsig.signing_key(armoured, b"message") in (None, signed.public)
    assert sshsig.signing_key(armoured, b"another") is None
    assert isinstance(sshsig.claimed_key(armoured), str)


@fuzzed
@given(made_of(*SHELL), st.sampled_from(["a b", ["a", "b"], 7, None, b"\xff"]))
def test_a_shell_line(line, value):
    with contextlib.suppress(interpolation.UnsafeValue):
        filled = interpolation.expand(line, lambda _: value)
        assert filled == line or "{" in line
    for rewritten in (bash.forgive_sigpipe(line), bash.mark_ends(line)):
        rest = iter(rewritten)
        assert all(char in rest for char in line)  # A rewrite only inserts.


@fuzzed
@given(
    st.lists(st.builds(str.format, QUOTES, BETWEEN_QUOTES), max_size=4).map("".join),
    st.sampled_from(["'", '"', "\\", "a  b", "$v", "$(echo c)", "`echo c`", "{a,b}", "}", "#", "~", "\n", "*", "n"]),
)
def test_among_any_quotes_bash_takes_a_value_as_it_takes_a_plain_word(tmp_path_factory, words, value):
    def received(text):
        line = interpolation.expand(f"v=V; printf '<%s>' {words}{{x}} {words} end", lambda _: text)
        done = subprocess.run([program("bash"), "-c", line], capture_output=True, cwd=tmp_path_factory.getbasetemp())
        return None if done.returncode else re.sub("[0-9]+", "PID", done.stdout.decode(errors="replace"))

    with contextlib.suppress(interpolation.UnsafeValue):
        if (plain := received("QQ")) is not None:
            assert received(value) == plain.replace("QQ", value)


def predicate(lines):
    cells = (cell_digest(record({}).cells[0]),)
    head, run = digest(lines[-1]), simulator.RUN
    about = (simulator.START, Route.DONE, Disposition.APPLIED, len(lines), head, cells, PUBLIC)
    return seal.Predicate(run, "L-1", 1, "", *about)


def record(evidence):
    output = {"output_type": "display_data", "data": {EVIDENCE_MIME: evidence}, "metadata": {}}
    return Notebook((Cell("code", "pass", outputs=(output,)),))


def places(tree):
    """Each container in a JSON tree, with each of its keys."""
    keys = list(tree) if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    return [place for key in keys for place in [(tree, key), *places(tree[key])]]


def mutate(data, tree):
    found = places(tree)
    holder, key = found[data.draw(st.integers(0, len(found) - 1))]
    if data.draw(st.booleans()):
        holder[key] = data.draw(JSON)
    else:
        del holder[key]


LINES = [line.decode() for line in simulator.lines(simulator.events())]
SEAL = seal.sign(predicate(LINES), KEY)
TRUST = Trust([Signer("runner", PUBLIC)])


@fuzzed
@given(st.data())
def test_evidence_is_authentic_only_as_it_was_sealed(data):
    sealed = {"version": "1", "journal": LINES, "seal": SEAL}
    evidence = json.loads(json.dumps(sealed))
    holder, key = data.draw(st.sampled_from([(evidence, "seal"), (evidence["journal"], 1), (evidence, None)]))
    if key is None:
        mutate(data, evidence)
    else:
        holder[key] = data.draw(spliced(holder[key].encode())).decode(errors="surrogateescape")
    assert verify.verify(record(sealed), TRUST).verdict == "authentic"
    with contextlib.suppress(BadInput):
        assert (verify.verify(record(evidence), TRUST).verdict == "authentic") == (evidence == sealed)


@fuzzed
@given(st.data())
def test_a_journal_that_anyone_wrote_and_signed(data):
    entries, lines = [json.loads(line) for line in LINES], []
    mutate(data, entries[data.draw(st.sampled_from([0, 1]) | st.integers(0, len(LINES) - 1))])
    for entry in entries:
        lines.append(json.dumps(entry | {"prev": digest(lines[-1]) if lines else ""}))
    evidence = {"version": "1", "journal": lines, "seal": seal.sign(predicate(lines), KEY)}
    if run := verify.verify(record(evidence), TRUST).run:
        assert all(run.grants[step.request].approval for step in run.started)
