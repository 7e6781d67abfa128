"""The part of a secret that says where it leads. A grant binds a secret by name, and must still bind that."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

from nbgate.core.values.withholding import leaves

_PLACE = re.compile(
    r"(?i)(pg|db_?|mysql_|redis_)?(host(name|addr)?|server|endpoint|port|dbname|database|data source|initial catalog)"
    r"|project_id|region|bucket|account_?name"
)
_URL = re.compile(r"[A-Za-z][\w+:.-]{0,30}://\S+")
_PAIR = re.compile(r"""(?:^|[\s;])([A-Za-z_]+(?: Source| Catalog)?) *= *["']?([^\s;"']+)""")


def address_in(secret: str) -> str:
    """Return the server and the database that a URL, a connection string or some JSON names, or ""."""
    return ", ".join(dict.fromkeys(f"{key} {value}" for key, value in _places(secret.strip())))


def names_an_address(key: str) -> bool:
    """Tell whether a field of this name holds a part of an address."""
    return bool(_PLACE.fullmatch(key))


def _places(text: str) -> Iterator[tuple[str, str]]:
    if _URL.fullmatch(text):
        yield from _of_url(text)
    elif text.startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            for key, value in leaves(json.loads(text)):
                yield from _of_url(value) if key.lower() in ("url", "uri", "dsn") else _named({key: value})
    else:
        yield from _named(dict(_PAIR.findall(text)))


def _named(fields: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(key, value) for key, value in fields.items() if names_an_address(key) and "@" not in value]


def _of_url(url: str) -> Iterator[tuple[str, str]]:
    """Yield a URL's host and database. A web address's path is left out, since that may be the secret itself."""
    scheme, _, rest = url.partition("://")
    is_web = scheme.startswith(("http", "ws"))
    with contextlib.suppress(ValueError):
        # A password may hold a `/` or a `?` that nobody has escaped.
        parts = urlsplit(f"//{rest if is_web else rest.rpartition('@')[2]}")
        if host := parts.netloc.rpartition("@")[2]:
            yield "host", host
        if not is_web and parts.path.strip("/"):
            yield "database", unquote(parts.path.removeprefix("/"))
        yield from _named(dict(parse_qsl(parts.query)))
