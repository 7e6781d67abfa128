"""The part of a secret that says where it leads. A grant binds a secret by name, and must still bind that.

What is found here is shown, so only what has the shape of a host or of a name is taken.
"""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from nbgate.core.values.secret_parts import names_a_secret, secrets_of_environment

Field = tuple[str, str]

_PLACE = re.compile(
    r"(?i)(pg|db_?|mysql_|redis_)?(host(name|addr)?|server|endpoint|port|dbname|database(name)?|db|(current)?schema)"
    r"|search_path|data source|initial catalog|project_id|region|bucket|account_?(name|id)"
)
_NAME = re.compile(r"[\w.:,\[\]-]{1,253}")
_URL = re.compile(r"([A-Za-z][\w+:.-]{0,30})://(\S+)")
_DATABASE = re.compile(r"postgres|mysql|maria|redis|valkey|mongo|amqp|sqlserver|mssql|oracle|db2|clickhouse|cockroach")
_HOST = r"(?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d+)?"
_AFTER_THE_LOGIN = re.compile(rf"({_HOST}(?:,{_HOST}(?=[,/?]|$))*)(?:/([\w.%-]*))?(?=[/?;,#]|:\w+=|$)")
_PAIR = re.compile(r"""(?:^|[\s;?&,:]|-c)([A-Za-z_]+(?: Source| Catalog)?) *= *["']?(?!-c)([^\s;&"']+)""")


def address_in(secret: str) -> str:
    """Return the server and the database that a URL, a connection string or some JSON names, or ""."""
    passwords = [password for _, password in secrets_of_environment({"": secret})]
    fields = (one for one in _fields(secret.strip()) if not any(word in one[1] != word for word in passwords))
    return ", ".join(dict.fromkeys(f"{key} {value}" for key, value in fields))


def names_an_address(key: str) -> bool:
    """Tell whether a field of this name holds a part of an address."""
    return bool(_PLACE.fullmatch(key))


def _fields(text: str) -> Iterator[Field]:
    if url := _URL.fullmatch(text):
        yield from _of_url(url[1], url[2])
    elif text.startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            yield from _of_json(json.loads(text))
    else:
        yield from _named(_PAIR.findall(text))


def _named(fields: Iterable[Field]) -> Iterator[Field]:
    return ((key, value) for key, value in fields if names_an_address(key) and _NAME.fullmatch(value))


def _of_json(table: dict[str, object]) -> Iterator[Field]:
    for key, value in table.items():
        if isinstance(value, dict) and not (names_a_secret(key) or key.endswith("keys")):
            yield from _of_json(value)
        elif isinstance(value, str) and (url := _URL.fullmatch(value)):
            if names_an_address(key) or key.lower() in ("url", "uri", "dsn"):
                yield from _of_url(url[1], url[2])
        elif isinstance(value, str | int):
            yield from _named([(key, str(value))])


def _of_url(scheme: str, rest: str) -> Iterator[Field]:
    """Yield a URL's host and database. Of a web address only the host is taken, since its path may be the secret."""
    is_database = bool(_DATABASE.search(scheme))
    if not (is_database or scheme in ("http", "https")):
        return
    # A password may hold any character that nobody has escaped, and an option's value an `@`.
    options = re.search(r"[?;,:]\w+=[^@]*@", rest)
    login = re.match(r"[^/?;]*@" if options else ".*@", rest[: options.start()] if options else rest)
    rest = rest[login.end() :] if login else rest
    if not (place := _AFTER_THE_LOGIN.match(rest)) or (options and not login and ":" in place[1] and not place[2]):
        return
    yield "host", place[1]
    if is_database:
        if place[2]:
            yield "database", unquote(place[2])
        yield from _named(_PAIR.findall(unquote(rest[place.end() :])))
