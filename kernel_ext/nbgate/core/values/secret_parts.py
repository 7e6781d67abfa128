"""Which parts of a value are secrets, and which are ordinary words and numbers that must stay readable.

A value under a name that says password, token or secret is one, however plain it looks. Any other value inside
something secret is one unless it is ordinary: a short word, a number, a date or an address.
"""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from urllib.parse import unquote

from nbgate.core.limits import LIMITS
from nbgate.core.values import trees
from nbgate.core.values.trees import Tree

Part = tuple[str, str]  # A name for its marker, and the secret.

SHORTEST = 4  # Masking anything shorter would wreck all output, and give the secret away by its gaps.
_SHORTEST_UNNAMED = 6
_LONGEST_KEY = 4096
_LONGEST_PHRASE = 20
_LONGEST_NUMBER = 7  # In digits. A longer one may be a PIN or a card's number.


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SECRET_ENDING = re.compile(
    r"(?:pass(?:word|wd|phrase|code)s?|secrets?|token|credentials?|(?:api|access|secret|private)keys?)$"
)
_SECRET_WORDS = _set_of("pass pwd pw psk authorization creds requirepass masterauth sshpass")
_SECRET_IF_LAST = _set_of("auth pin cookie")  # AUTH_IMAGE is the image of a service.
_SECRET_KEYS = _set_of("api access private signing encryption master license account client app shared session storage")
_MAY_REFER = _set_of("secret secrets credential credentials creds auth key keys")
_PLACES = _set_of("host hostname server endpoint address addr")
_VERSION = re.compile(r"v?\d+(\.\d+)+([-+][\w.]+)?")
_MANY_SECRETS = _set_of("passwords passphrases tokens keys pins")
# After a secret word, these make the name one of something about the secret: TOKEN_FILE, password_min_length.
_DESCRIBING = _set_of(
    "file files filename path dir directory folder url uri endpoint host hostname server address addr port sock socket "
    "name names user username login email id arn ref type kind method mode format scheme provider backend store source "
    "helper command cmd plugin algorithm encryption policy header field prefix scope scopes audience issuer domain "
    "region zone project namespace database dbname version length len size count limit min max ttl timeout age "
    "lifetime expiry expires expiration at date time days seconds interval enabled disabled required authentication "
    "changed rotated status state label description stdin prompt env var variable engine cluster bucket role "
    "created updated used validity"
)
_OWNERS = _set_of("user role cluster env project database host server region zone")
_ASKING = _set_of("use has is no skip ask need needs require enable disable allow show max min num")
_FLAGS = _set_of("true false none null yes no on off enabled disabled required optional prompt unset")
_AUTH_METHODS = _set_of("basic bearer digest trust peer simple plain ldap oauth oidc kerberos password token default")
_SHELL_VARIABLES = ("PWD", "OLDPWD")

_WORD = r"(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,15}|(?:[A-Z][a-z]{2,12}){2,3})"
_PLAIN_PIECE = re.compile(rf"{_WORD}|v?\d{{1,{_LONGEST_NUMBER}}}[A-Za-z]{{0,3}}")
_NAME_PIECE = re.compile(rf"{_WORD}?\d{{0,4}}[a-z]{{0,3}}\d?|\d+")
_WORD_AND_NUMBER = re.compile(r"[A-Z]\w{3,}[-_.@]\d{2,}")  # As people make passwords: Admin@123.
_SEPARATORS = re.compile(r"[-_./:@, ~]+")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(?:Z|[+-][\d:]+)?)?|-?\d{1,7}\.\d+")
_ADDRESS = re.compile(r"[~.]{0,2}/.*|(?:[\w.-]+@)?[\w-]+(?:\.[\w-]+)+(?::\d+)?")
_URL = re.compile(r"[A-Za-z][\w+:.-]{0,30}://\S+")
_URL_USER = re.compile(r"://([^\s:/@]*)(?::([^\s/]*|(?!\d+/)[^\s@]*))?@")
_MYSQL_DSN = re.compile(r"[^\s:]+:(\S+)@(?:tcp|unix)\(")
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_PAIR = re.compile(rf"(?<![\w.-])([\w.-]+)[\"']?\s*=\s*({_QUOTED}|\{{[^}}]*\}}|[^\s;&]+)")
_SETTING = re.compile(r"""(?:export\s+|-\s+)?["']?([\w.-]+)["']?(?:\s*=\s*|:\s+|\s+)(.+)""")
_FILE_NAME = re.compile(r"[a-z][a-z_-]{2,}\d{0,2}")
_BINARY = re.compile("[\0\udc80-\udcff]")
_ELEMENT = re.compile(r"<([\w.-]+)>([^<]+)</")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


@lru_cache(maxsize=4096)
def names_a_secret(name: str) -> bool:
    """Tell whether a variable's or a key's name says that its value is a password, a token or another secret.

    `PGPASSWORD`, `apiKey` and `db_pwd` do. `TOKEN_FILE`, `use_token`, `max_tokens` and the shell's `PWD` do not.
    """
    words = _words(name)
    if name in _SHELL_VARIABLES or not words or words[0] in _ASKING:
        return False
    if words[-2:] == ["secret", "id"]:  # Vault's AppRole calls its password that, and AWS a secret's name.
        return not {"vault", "role", "approle"}.isdisjoint(words)
    if words[-2:] in (["pull", "secret"], ["version", "pin"]):
        return False
    if words[-1] in _SECRET_IF_LAST or words == ["tokens"]:
        return True
    for at in reversed(range(len(words))):
        is_key = words[at] in ("key", "keys") and at > 0 and words[at - 1] in _SECRET_KEYS
        if is_key or words[at] in _SECRET_WORDS or _SECRET_ENDING.search(words[at]):
            after = words[at + 1 :]
            # DB_PASSWORD_READONLY_USER says whose it is, and TOKEN_REFRESH_URL still describes one.
            return not after or not (after[0] in _DESCRIBING or after[-1] in _DESCRIBING - _OWNERS)
    return False


def _last_word(name: str) -> str:
    return "".join(_words(name)[-1:])


def _is_ordinary(key: str, text: str) -> bool:
    """Tell whether a text, which its key does not call a secret, is too common to be masked wherever it appears."""
    if len(text) < _SHORTEST_UNNAMED or _MOMENT.fullmatch(text):
        return True
    if _last_word(key) in _PLACES and _ADDRESS.fullmatch(text):  # A cloud's host names have random parts.
        return True
    pieces = [piece for piece in _SEPARATORS.split(text) if piece]
    if _ADDRESS.fullmatch(text) or _last_word(key) in _DESCRIBING:
        return all(map(_NAME_PIECE.fullmatch, pieces))
    return len(text) <= _LONGEST_PHRASE and all(map(_PLAIN_PIECE.fullmatch, pieces))


def is_common(secret: str) -> bool:
    """Tell whether a secret is also an ordinary word or number, such as `postgres`, that turns up by itself."""
    return _is_ordinary("", secret)


def looks_like_a_password(text: str, name: str = "secret") -> bool:
    """Tell whether a value that only its name marks as secret is one.

    After a word such as `secret`, several words in a row are the name of one. After `password` they are a passphrase.
    """
    pieces = [piece for piece in _SEPARATORS.split(text) if piece]
    if _last_word(name) in _MAY_REFER:
        return not (_is_ordinary("", text) or (len(pieces) > 1 and all(map(_NAME_PIECE.fullmatch, pieces))))
    return not _is_ordinary("", text) or bool(_WORD_AND_NUMBER.fullmatch(text))


def names_a_place(text: str) -> bool:
    """Tell whether a text is made like a path, a host, an image or an ARN, which decide where a step goes."""
    is_spelt_so = re.fullmatch(
        r"arn:.*|[a-z\d-]+(\.[a-z\d-]+)*\.[a-z]{2,6}([:/].*)?|[\w./-]+/[\w.-]+[:@][\w.:-]+", text
    )
    return bool(is_spelt_so) or ("/" in text and _is_ordinary("name", text))


def is_json(text: str) -> bool:
    """Tell whether a text is a JSON object or array."""
    return _as_json(text.strip()) is not None


def _unquoted(text: str) -> str:
    quoted = re.match(_QUOTED, text)
    return quoted[0][1:-1] if quoted else text


def _passwords_in(text: str) -> Iterator[str]:
    """Yield the passwords and tokens in a URL or a connection string."""
    for user, password in _URL_USER.findall(text):
        if password:
            yield from (password, unquote(password))
            # A parser takes what is not escaped for the start of a port or a path, and quotes that piece in its error.
            yield from (piece for piece in re.split(r"[/?#@:]", password) if not _is_ordinary("", piece))
        elif not _is_ordinary("user", user):  # A token in the user's place.
            yield user
    if found := _MYSQL_DSN.match(text):
        yield found[1]
    if "=" in text:
        for key, value in _PAIR.findall(text):
            if (names_a_secret(key.lower()) or names_a_secret(key) or key == "sig") and value.lower() not in _FLAGS:
                plain = _unquoted(value).removeprefix("{").removesuffix("}")
                yield from (plain, unquote(plain))


def _decoded(text: str) -> str:
    """Return the text that this one is the base64 of, as in a Kubernetes Secret, or ""."""
    if not _BASE64.fullmatch(text):
        return ""
    plain = base64.b64decode(text).decode("ascii", "replace").strip()
    return plain if plain.isascii() and "".join(plain.split()).isprintable() else ""


def _as_json(text: str) -> Tree:
    try:
        return trees.encode(json.loads(text)) if text[:1] in ("{", "[") else None
    except (ValueError, RecursionError, trees.NotPlainData):
        return None


def _in_line(line: str, depth: int) -> Iterator[Part]:
    """Yield the secrets in one line of an .env, INI, YAML, XML, .netrc or .pgpass file, or of a table."""
    if elements := _ELEMENT.findall(line):
        for key, value in elements:
            yield from _in_text(key, value, depth)
        return
    setting = _SETTING.fullmatch(line)
    if setting and setting[2].strip("=") and (names_a_secret(setting[1]) or re.match(r"[^=:]*(=|: )", line)):
        key, value = setting.groups()
        for one in {_unquoted(value), _unquoted(re.split(r"\s+[#;]", value)[0].rstrip(",;"))}:
            yield from _in_text(key, one, depth)
        return
    fields = line.split(":")
    if len(fields) == 5 and re.fullmatch(r"\d+|\*", fields[1]):
        yield "password", fields[4]
        return
    words = [word.strip("\"'[](){}<>,;:#") for word in re.split(r"[\s,|]+", line)]
    for before, word in zip(["", *words], words, strict=False):
        if before == "password" and not line.startswith("#"):
            yield before, word
        elif _URL.fullmatch(word):
            yield from _in_text("", word, depth)
        elif not _is_ordinary("", word):
            yield from (("", one) for one in (word, *word.split(":")) if not _is_ordinary("", one))


def _in_text(key: str, text: str, depth: int) -> Iterator[Part]:
    text, depth = text.strip(), depth + 1
    if len(text) < SHORTEST or text.lower() in _FLAGS or depth > LIMITS.nesting:
        return
    if _last_word(key) in _SECRET_IF_LAST and (text.lower() in _AUTH_METHODS or _VERSION.fullmatch(text)):
        return
    if (tree := _as_json(text)) is not None:
        yield from _in_tree(key, tree, depth)
        return
    yield from (("password", password) for password in _passwords_in(text))
    if "\n" in text:
        for line in text.splitlines():
            if not line.startswith("-----"):  # The frame of a PEM key is the same for all.
                yield from _in_line(line.strip(), depth)
    elif _URL.fullmatch(text):
        pieces = re.split(r"[/?&=#]", text.rpartition("@")[2])[1:]
        yield from ((key, piece) for piece in pieces if not _is_ordinary("name", piece))
    elif names_a_secret(key) or not _is_ordinary(key, text):
        yield key, text
        if plain := _decoded(text):
            yield from _in_text(key, plain, depth)
        elif re.match(r"(?i)(bearer|basic|token) ", text):
            yield from _in_text(key, text.partition(" ")[2], depth)
        elif _holds_a_login(text) or (not key and re.search(r"[\s=]", text)):
            yield from _in_line(text, depth)
    elif _holds_a_login(text):
        yield from _in_line(text, depth)


def _holds_a_login(line: str) -> bool:
    """Tell whether a text is one line of a file of settings that gives a password, or one of .pgpass."""
    setting = re.match(r"""(?:export\s+|-\s+)?["']?([\w.-]+)["']?\s*(=|: )""", line)
    return bool(setting and names_a_secret(setting[1])) or bool(re.fullmatch(r"[^:]+:(\d+|\*)(:[^:]+){3}", line))


def _in_bytes(key: str, data: bytes, depth: int) -> Iterator[Part]:
    """Yield the secrets in an encoded text. Other data is one secret if it is small enough for a key."""
    text = data.decode("utf-8", "surrogateescape")
    if len(data) <= _LONGEST_KEY and _BINARY.search(text):
        yield key, text
    if b"\0" not in data:
        yield from _in_text(key, text, depth)


def _in_mapping(key: str, pairs: list[tuple[str, Tree]], depth: int) -> Iterator[Part]:
    # As in {"name": "DB_PASSWORD", "value": ...}.
    label = next((item for name, item in pairs if name.lower() in ("name", "key") and isinstance(item, str)), "")
    holds_many = _last_word(key) in _MANY_SECRETS and names_a_secret(key)
    for name, item in pairs:
        if name.lower() == "value":
            yield from _in_tree(label or key, item, depth)
        elif holds_many and _last_word(name) not in _DESCRIBING:
            yield from _in_tree(key, item, depth)
        else:
            yield from _in_tree(name, item, depth)


def _in_tree(key: str, tree: Tree, depth: int) -> Iterator[Part]:
    if isinstance(tree, str):
        yield from _in_text(key, tree, depth)
    elif type(tree) is int:
        if names_a_secret(key) or (len(str(abs(tree))) > _LONGEST_NUMBER and _last_word(key) not in _DESCRIBING):
            yield key, str(tree)
    elif isinstance(tree, list):
        is_pair = len(tree) == 2 and isinstance(tree[0], str) and tree[0].isidentifier() and names_a_secret(tree[0])
        for item in tree[1:] if is_pair else tree:
            yield from _in_tree(tree[0] if is_pair else key, item, depth)
    elif isinstance(tree, dict):
        yield from _in_container(key, tree, depth)


def _in_container(key: str, tree: Tree, depth: int) -> Iterator[Part]:
    match trees.tag_of(tree):
        case None:
            yield from _in_mapping(key, list(tree.items()), depth)
        case "map":
            yield from _in_mapping(key, [(trees.key_name(name), item) for name, item in tree["value"]], depth)
        case "tuple" | "set" | "frozenset" | "uuid":
            yield from _in_tree(key, tree["value"], depth)
        case "bytes":
            yield from _in_bytes(key, trees.decode(tree), depth)
        case "texts":
            separator, joined = tree["value"]
            yield from _in_tree(key, list(dict.fromkeys(joined.split(separator))), depth)
        case "series":
            name, frame = tree["value"]
            yield from _in_tree(name if isinstance(name, str) else key, frame, depth)
        case "frame":
            columns = [*tree["value"]["index"], *tree["value"]["columns"]]
            yield from _in_mapping(key, [(trees.key_name(one["name"] or ""), one["values"]) for one in columns], depth)


def secrets_in(name: str, tree: Tree) -> Iterator[Part]:
    """Yield the secrets inside a value that is secret as a whole, each with a name such as `account.password`."""
    key = name if names_a_secret(name) else ""
    for inner, secret in _in_tree(key, tree, 0):
        if len(secret) >= SHORTEST:
            # A key is shown in the marker only if it cannot be a secret itself.
            shown = inner not in ("", name) and inner.isidentifier() and _is_ordinary("name", inner)
            yield f"{name}.{inner}" if shown else name, secret


def passwords_in(tree: Tree) -> set[str]:
    """Return the values that stand in the place of a password: under a name that says so, or in a URL."""
    return {secret for key, secret in _in_tree("", tree, 0) if names_a_secret(key)}


def secrets_of_environment(variables: Mapping[str, str]) -> Iterator[Part]:
    """Yield the secrets in environment variables: those that their names announce, and passwords in URLs."""
    for name, value in variables.items():
        if (names_a_secret(name) and not _is_a_path(value)) or "PRIVATE KEY-----" in value:
            yield from secrets_in(name, value)
        elif "@" in value or "=" in value:
            yield from ((name, password) for password in _passwords_in(value) if len(password) >= SHORTEST)


def _is_a_path(value: str) -> bool:
    """Tell whether it names a file, as GOOGLE_APPLICATION_CREDENTIALS does. A key in base64 may start with / too."""
    last = value.rpartition("/")[2]
    return bool(re.match(r"[~.]{0,2}/", value)) and ("." in value or bool(_FILE_NAME.fullmatch(last)))
