"""Where a connection or a client points.

Each is known by its class's name, so nothing is imported. Who logs in is left out, and nothing is sent to a server.
"""

import contextlib
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from nbgate.core.values.secret_parts import names_a_secret

Entry = TypeVar("Entry")
_CHOOSES = re.compile(
    r"(?i)(^|[-_])(tenant|org(ani[sz]ation)?|namespace|project|account|env(ironment)?|stage|region|zone|cluster|dc"
    r"|bucket|database|db|schema|index|shard|workspace|host)([-_]?(id|name))?$"
)
_last_seen: dict[int, str] = {}  # By id, since keeping a connection would keep it open.


def class_names(value: object) -> list[str]:
    """Return the names of a value's class and its bases, each after its top-level package, as in `sqlite3.Row`."""
    return [f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}" for kind in type(value).__mro__]


def by_class(table: Mapping[str, Entry], value: object) -> Entry | None:
    """Return the table's entry for a value's class or its nearest base."""
    return next((table[name] for name in class_names(value) if name in table), None)


def file_name(path: str) -> str:
    """Return a path from the working folder if it lies there, since each job may have a checkout of its own."""
    full, here = Path(os.path.realpath(path)), Path.cwd()
    return str(full.relative_to(here) if full.is_relative_to(here) else full)


def _sqlite(connection: Any) -> str:
    import sqlite3

    attached = sqlite3.Connection.execute(connection, "PRAGMA database_list").fetchall()
    main = attached[0]
    path = main["file"] if isinstance(main, dict) else tuple(main)[2]
    return f"SQLite {file_name(path) if path else 'in memory'}"


def _postgres(connection: Any) -> str:
    info = connection.info
    options = f", with {info.options}" if info.options else ""  # They may choose the schema.
    return f"PostgreSQL {info.dbname} on {info.host}:{info.port}{options}"


def _mysql(connection: Any) -> str:
    database = connection.db.decode() if isinstance(connection.db, bytes) else connection.db
    return f"MySQL {database or '(no database)'} on {connection.unix_socket or f'{connection.host}:{connection.port}'}"


def _engine(engine: Any) -> str:
    url = engine.url
    if url.get_backend_name() == "sqlite":
        return f"SQLite {'in memory' if url.database in (None, '', ':memory:') else file_name(url.database)}"
    where = {key: value for key, value in url.query.items() if key in ("host", "port", "dbname", "service", "options")}
    return str(type(url).create(url.drivername, host=url.host, port=url.port, database=url.database, query=where))


def _redis_pool(pool: Any) -> str:
    given = pool.connection_kwargs
    where = given.get("path") or f"{given.get('host', 'localhost')}:{given.get('port', 6379)}"
    return f"Redis database {given.get('db', 0)} on {getattr(pool, 'service_name', where)}"


def _aws(client: Any) -> str:
    return f"AWS {client.meta.service_model.service_name} in {client.meta.region_name}, at {client.meta.endpoint_url}"


def _aws_resource(resource: Any) -> str:
    names = [f"{name} {getattr(resource, name)}" for name in resource.meta.identifiers]
    return ", ".join([_aws(resource.meta.client), *names])


def _httpx(client: Any) -> str:
    base = f"HTTP {client.base_url.copy_with(userinfo=b'')}" if str(client.base_url) else "HTTP, to any address"
    return base + _defaults(client)


def _requests(session: Any) -> str:
    return f"HTTP {getattr(session, 'base_url', '') or 'to any address'}{_defaults(session)}"


def _defaults(client: Any) -> str:
    """Return those of an HTTP client's own parameters and headers that choose a tenant or the like."""
    given = (pair for table in (client.params, client.headers) if isinstance(table, Mapping) for pair in table.items())
    chosen = sorted(f"{name}={value}" for name, value in given if _CHOOSES.search(name) and not names_a_secret(name))
    return f", with {', '.join(chosen)}" if chosen else ""


def _host_and_port(connection: Any) -> str:
    return f"{connection.host}:{connection.port}"


def _of_cursor(cursor: Any) -> str:
    return address_of(cursor.connection)


_CURSORS = dict.fromkeys(("sqlite3.Cursor", "psycopg.BaseCursor", "psycopg2.cursor", "pymysql.Cursor"), _of_cursor)
_ADDRESSES: dict[str, Callable[[Any], str]] = {
    **_CURSORS,
    "sqlite3.Connection": _sqlite,
    "psycopg.BaseConnection": _postgres,
    "psycopg2.connection": _postgres,
    "pymysql.Connection": _mysql,
    "sqlalchemy.Engine": _engine,
    "sqlalchemy.AsyncEngine": _engine,
    "sqlalchemy.Connection": lambda connection: _engine(connection.engine),
    "sqlalchemy.Session": lambda session: address_of(session.bind),
    "sqlalchemy.sessionmaker": lambda maker: address_of(maker.kw["bind"]),
    "redis.Redis": lambda client: _redis_pool(client.connection_pool),
    "redis.ConnectionPool": _redis_pool,
    "botocore.BaseClient": _aws,
    "boto3.ServiceResource": _aws_resource,
    "boto3.Session": lambda session: f"AWS profile {session.profile_name}, in {session.region_name}",
    "httpx.BaseClient": _httpx,
    "requests.Session": _requests,
    "http.HTTPConnection": lambda connection: f"HTTP {_host_and_port(connection)}",
    "urllib3.ConnectionPool": lambda pool: f"HTTP {_host_and_port(pool)}",
    "kubernetes.ApiClient": lambda client: f"Kubernetes {client.configuration.host}",
    "docker.DockerClient": lambda client: f"Docker {client.api.base_url}",
    "hvac.Client": lambda client: f"Vault {client.url}",
}


def has_changes_waiting(value: Any) -> bool:
    """Tell whether a client holds changes that it has not sent yet, as an ORM's session or a Redis pipeline can."""
    names = class_names(value)
    if "sqlalchemy.Session" in names:
        return bool(value.new or value.deleted or value.dirty)
    return "redis.Pipeline" in names and bool(value.command_stack)


def is_cursor(value: object) -> bool:
    """Tell whether the value is a database cursor."""
    return by_class(_CURSORS, value) is not None


def address_of(value: Any) -> str:
    """Return where a connection or a client points, or "" if it is none. A closed one points where it last did."""
    if type(value).__module__.startswith("kubernetes.") and "api_client" in getattr(value, "__dict__", ()):
        value = value.api_client
    if not (find := by_class(_ADDRESSES, value)):
        return ""
    with contextlib.suppress(Exception):  # Each library has errors of its own.
        _last_seen[id(value)] = find(value)
    return _last_seen.get(id(value), "")
