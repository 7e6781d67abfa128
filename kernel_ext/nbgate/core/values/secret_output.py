"""The secrets in what a cell prints, which nobody has declared: what is evident in a file or a snapshot is so here.

Each is masked wherever it appears from then on. Output is full of prose and code, so those are left alone.
"""

import re

from nbgate.core.values import withholding
from nbgate.core.values.secret_parts import Part, looks_like_a_password, names_a_secret, secrets_of_environment

_LONGEST_PASSWORD = 100
_PUNCTUATION = ",;:.!?…)]}'\""
# A cell may print what was masked before. A very long word or gap would only take very long to search.
_NO_SECRET = re.compile(r"<secret [^>\n]{0,200}>|(?<![\w+/=.-])[\w+/=.-]{4096,}")
_GAP = re.compile(r"[ \t]{40,}")
_QUOTED_PAIR = re.compile(r"""(["'])([\w.-]+)\1\s*(?::|=>)\s*b?(["'])(\S+?)\3""")
_STANDS_FOR_ONE = re.compile(r"[$`{<%].*|[A-Za-z_.]+[(\[].*|[A-Za-z]*[_.][A-Za-z_.]*")
_VARIABLE = re.compile(r"(?m)^((?:export |declare -x )?([A-Z][A-Z\d_]*)=)(\S.*)")
_BEFORE_A_VALUE = re.compile(r"(?i)\s+(?:(?:[=:]|bearer|basic)\s+)?")
_NAME = re.compile(r"""(?<![\w.-])([\w.-]+)["']?[=:]""")
# `PASS` is also a test's verdict, and `tokens` a count. `DB_PASS`, `--pass` and `PASS=` are neither.
_VERDICT = re.compile(r"(?<![\w.-])(PASS|Pass|pass)(:?[ \t]+)(?=(\S+))")
_COUNT = re.compile(r"""(?i)(?<![\w.-])tokens(?=["']?[ \t]*[:= ][ \t]*["']?\d[\d,._]*[kmb]?(?![^\s"';)}]))""")
_COMMIT = re.compile(r"(?=\d*[a-f])[\da-f]{7,12}|[\da-f]{40}|sha256:[\da-f]+")
_A_TEST = re.compile(
    r"(?:Test|Example|Benchmark|Fuzz)[A-Z_][\w/#-]*|test(?:_[a-z]+\d{0,2})+|[\w/.-]+\.(?:[jt]sx?|py(?:::.+)?)"
)
_PIECE_OF_A_NAME = re.compile(r"(?:[a-z]*|(?:[A-Z][a-z]{2,})+|[A-Z]+)(?:V?\d{1,2})?|v?\d+[a-z]{0,2}")
_IN_A_LOGIN = re.compile(r"://[^/]*$")


def secrets_in_output(text: str) -> list[Part]:
    """Return the passwords, tokens and private keys that a text without terminal sequences announces."""
    text = _NO_SECRET.sub("<>", _GAP.sub(" ", text))
    text = _COUNT.sub("count", _VERDICT.sub(_unless_a_verdict, text))
    found = withholding.evident_secrets("", f"\n{text}\n")
    found += [(key, value) for _, key, _, value in _QUOTED_PAIR.findall(text) if names_a_secret(key)]
    return [(label or "password", value) for label, value in dict.fromkeys(found) if _is_a_value(label, value)]


def _unless_a_verdict(found: re.Match[str]) -> str:
    """Drop the word `PASS` before what has passed: a test, a commit, a host or a file. Keep it before anything else.

    Unless it is in capitals it is more often a setting's key, so then only a test counts.
    """
    word, gap, subject = found[1], found[2], found[3].strip(_PUNCTUATION + "([")
    pieces = re.split(r"[-_./:]+", subject)
    is_a_name = re.search(r"[./:]", subject) and all(map(_PIECE_OF_A_NAME.fullmatch, pieces))
    is_a_verdict = _A_TEST.fullmatch(subject) or (word == "PASS" and (is_a_name or _COMMIT.fullmatch(subject)))
    return f"ok{gap}" if is_a_verdict else found[0]


def _is_a_value(label: str, text: str) -> bool:
    """Tell a secret from the end of a sentence, a row of stars, and the code that fetches one."""
    bare = text.rstrip(_PUNCTUATION)
    is_filler = len(bare) > _LONGEST_PASSWORD and len(set(bare)) < len("0123456789")
    if is_filler or not any(map(str.isalnum, bare)) or _STANDS_FOR_ONE.fullmatch(bare):
        return False
    return looks_like_a_password(bare, label)


def may_end_in_a_secret(line: str) -> bool:
    """Tell whether the last word of an unfinished line stands where a secret would, so that its rest is needed."""
    *before, last = _BEFORE_A_VALUE.split(line)
    names = [*re.findall(r"[\w.-]+", "".join(before[-1:]))[-1:], *_NAME.findall(last)]
    return any(map(names_a_secret, names)) or bool(_IN_A_LOGIN.search(last))


def without_secret_variables(text: str) -> str:
    """Return a text without the values of its lines such as `DB_PASSWORD=plain`, however ordinary those look."""

    def shown(found: re.Match[str]) -> str:
        start, name, value = found.groups()
        is_secret = names_a_secret(name) and "<secret " not in value and any(secrets_of_environment({name: value}))
        return start + withholding.WITHHELD if is_secret else found[0]

    return _VARIABLE.sub(shown, text)
