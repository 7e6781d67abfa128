"""The part of a secret that says where it leads. A grant binds a secret by name, and must still bind that.

What is shown and what is bound err in opposite ways. Only what has the shape of a host or of a name is shown. All of a
connection string but its login is bound, so one that is not understood drifts, and does not slip through.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import unquote

from nbgate.core.values.secret_parts import is_common, looks_like_a_password, names_a_secret, secrets_of_environment

Field = tuple[str, str]

_PLACE = re.compile(
    r"(?i)(pg|db_?|mysql_|redis_)?((host|server)(s|name|addr)?|endpoint|port|dbname|database(name)?|db|(current)?schema)"
    r"|search_path|data source|(initial )?catalog|region|bucket|namespace|warehouse"
    r"|(db_?)?(account|project|subscription|tenant|cluster|instance)(_?(name|id|identifier))?"
)
_USER = re.compile(r"(?i)(pg|db_?)?(user(_?name| id)?|uid|login)|\w*key_id|sig")
_MANY_SECRETS = re.compile(r"(?i)(passwords?|secrets|tokens?|keys)$")  # In such a table, `database` names a password.
_NAME = re.compile(r"[\w.:,\[\]-]{1,253}")
_URL = re.compile(r"([A-Za-z][\w+:.-]{0,30})://(\S+)")
_WEB = ("http", "https", "ws", "wss")
_DATABASE = re.compile(
    r"postgres|mysql|maria|redis|valkey|mongo|amqp|sqlserver|mssql|oracle|db2|clickhouse|cockroach|snowflake|redshift"
)
_HOST = r"(?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d+)?"
_AFTER_THE_LOGIN = re.compile(rf"({_HOST}(?:,{_HOST}(?=[,/?]|$))*)?(?:/([\w.%-]*))?(?=[/?;,#]|:\w+=|$)")
_PAIR = re.compile(r"""(?:^|[\s;?&,:]|-c)([A-Za-z_]+(?: Source| Catalog)?) *= *["']?(?!-c)([^\s;&"']+)""")
_ANY_PAIR = re.compile(r"""(?i)(?<!\w)(user id|\w+) *= *('(?:\\.|[^'\\])*'|"[^"]*"|\{[^}]*\}|(?:[^\s;&]|&(?!\w+=))*)""")


def address_in(secret: str) -> str:
    """Return what may be shown of the server and the database that a URL, a connection string or JSON names, or ""."""
    passwords = [word for _, word in secrets_of_environment({"": secret}) if not is_common(word)]
    fields = (one for one in _fields(secret.strip()) if not any(word in one[1] for word in passwords))
    return ", ".join(dict.fromkeys(f"{key} {value}" for key, value in fields))


def beyond_the_address(secret: str) -> str:
    """Return all of a secret that may say where it leads, if `address_in` shows less. Never show it."""
    text = " ".join(_places(secret.strip()))
    unseen = set(re.findall(r"\w+", text)).difference(re.findall(r"\w+", address_in(secret)))
    return text if unseen else ""


def names_an_address(key: str) -> bool:
    """Tell whether a field of this name holds a part of an address."""
    return bool(_PLACE.fullmatch(key))


def _places(text: str) -> Iterator[str]:
    """Yield a connection string without its login, or the like of each field of JSON that names a place."""
    if url := _URL.fullmatch(text):
        rest = _without_login(unquote(_after_the_user(url[1], url[2])))
        yield re.split(r"[/?#]", rest)[0] if url[1] in _WEB else rest
    elif text.startswith("{"):
        for key, value in _json_fields(text, _MANY_SECRETS.search):
            if _URL.fullmatch(value):
                yield from _places(value)
            elif names_an_address(key):
                yield value
    elif any(names_an_address(key) for key, _ in _PAIR.findall(text)):
        yield _without_login(re.sub(r"://\S*@", "://", text))


def _fields(text: str) -> Iterator[Field]:
    if url := _URL.fullmatch(text):
        yield from _of_url(url[1], url[2])
    elif text.startswith("{"):
        for key, value in _json_fields(text, lambda key: names_a_secret(key) or _MANY_SECRETS.search(key)):
            yield from _fields(value) if _URL.fullmatch(value) else _named([(key, value)])
    else:
        yield from _named(_PAIR.findall(_without_login(text)))


def _named(fields: Iterable[Field]) -> Iterator[Field]:
    return ((key, value) for key, value in fields if names_an_address(key) and _NAME.fullmatch(value))


def _without_login(text: str) -> str:
    """Return a text of `name=value` settings without the user and the secrets."""
    return _ANY_PAIR.sub(lambda pair: "" if _is_of_the_login(pair[1]) else pair[0], text)


def _is_of_the_login(key: str) -> bool:
    return names_a_secret(key) or names_a_secret(key.lower()) or bool(_USER.fullmatch(key))


def _json_fields(text: str, is_left_out: Callable[[str], object]) -> Iterator[Field]:
    """Yield the fields that name a place or a URL, less the tables that are left out by their names."""

    def below(key: str, value: object) -> Iterator[Field]:
        if isinstance(value, dict) and not is_left_out(key):
            yield from (field for name, inner in value.items() for field in below(name, inner))
        elif isinstance(value, list):
            yield from (field for inner in value for field in below(key, inner))
        elif isinstance(value, str | int) and (names_an_address(key) or key.lower() in ("url", "uri", "dsn")):
            yield key, str(value)

    with contextlib.suppress(ValueError, RecursionError):
        yield from below("", json.loads(text))


def _after_the_user(scheme: str, rest: str) -> str:
    """Return what follows `user:password@`. A password may hold any character, and an option's value an `@`."""
    options = re.search(r"[?;,:]\w+=[^@]*@", rest)
    pattern = r"[^/:]*:(?!\d+/).*@|[^/]*@" if scheme in _WEB else ".*@"  # A web address's path may have an `@`.
    login = re.match(r"[^/?;]*@", rest[: options.start()]) if options else re.match(pattern, rest)
    return rest[login.end() :] if login else rest


def _of_url(scheme: str, rest: str) -> Iterator[Field]:
    """Yield a URL's host and database. Of a web address only the host is taken, since its path may be the secret."""
    is_database, after = bool(_DATABASE.search(scheme)), _after_the_user(scheme, rest)
    login = rest.removesuffix(after)
    place = _AFTER_THE_LOGIN.match(after)
    if place is None:
        return
    if not (is_database or scheme in _WEB or (":" in login and not looks_like_a_password(place[1] or ""))):
        return  # Some services have a token in the place of a host.
    if "@" in after and place[2] is None and (login or ":" in (place[1] or "")):  # This may be a piece of the password.
        return
    if place[1]:
        yield "host", place[1]
    if is_database:
        if place[2] and (place[1] or not after.startswith("/", place.end())):  # Not the path of a socket.
            yield "database", unquote(place[2])
        yield from _named(_PAIR.findall(unquote(_without_login(after[place.end() :]))))
