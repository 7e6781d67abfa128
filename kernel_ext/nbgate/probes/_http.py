"""Probes that send one GET request, on a connection of its own."""

import contextlib
import json
import socket
from collections.abc import Collection, Mapping
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead
from typing import Any
from urllib.parse import urlsplit

from nbgate.core.limits import LIMITS, MB
from nbgate.core.values.text import clip
from nbgate.probes._errors import ProbeError, reading
from nbgate.probes._tls import Verify, handshake

# These differ from one answer to the next, or are credentials.
_NOISY_HEADERS = {"date", "age", "expires", "set-cookie", "connection", "keep-alive", "x-request-id", "server-timing"}


def http(
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    ok_status: Collection[int] = range(200, 300),
    address: str | None = None,
    verify: Verify = True,
    timeout: float = 10,
) -> dict[str, Any]:
    """GET a URL and return its `status`, `headers` (by lower-case name) and `body` (text if it decodes, else bytes).

    It follows no redirect and uses no proxy, so the answer is this server's, and `headers` reach no other. `address`
    and `verify` are as for `certificate`.
    """
    with reading("the address", ValueError):
        parts = urlsplit(url)
    if parts.username is not None:
        raise ProbeError("The address holds credentials. Put them in `headers`, from a secret.")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ProbeError(f"{url!r} is not an http:// or https:// address.")
    with reading(url, OSError, HTTPException, ValueError):
        host, secure = parts.hostname, parts.scheme == "https"
        kind = HTTPSConnection if secure else HTTPConnection
        port = parts.port or kind.default_port
        with contextlib.closing(kind(host, port)) as connection:
            if secure:
                connection.sock = handshake(host, port, address, verify, timeout)
            else:
                connection.sock = socket.create_connection((address or host, port), timeout)
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            connection.request("GET", target, headers={"User-Agent": "nbgate", **(headers or {})})
            with connection.getresponse() as response:
                body = _read_body(response)
    if response.status not in ok_status:
        detail = response.getheader("location") or clip(str(body).strip(), 400)
        raise ProbeError(f"{url} answered {response.status} {response.reason}: {detail}")
    names = sorted({name.lower() for name in response.headers} - _NOISY_HEADERS)
    return {"status": response.status, "headers": {name: response.getheader(name) for name in names}, "body": body}


def http_json(
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    ok_status: Collection[int] = range(200, 300),
    address: str | None = None,
    verify: Verify = True,
    timeout: float = 10,
) -> Any:
    """GET a URL and parse the body as JSON. The options are those of `http`."""
    asking = {"Accept": "application/json", **(headers or {})}
    answer = http(url, headers=asking, ok_status=ok_status, address=address, verify=verify, timeout=timeout)
    with reading(f"{url} as JSON", ValueError):
        return json.loads(answer["body"])


def _read_body(response: HTTPResponse) -> str | bytes:
    data = response.read(LIMITS.value_bytes + 1)
    if len(data) > LIMITS.value_bytes:
        raise ValueError(f"the answer is over {LIMITS.value_bytes // MB} MB")
    if response.length:  # A read with a size does not notice a body that was cut short.
        raise IncompleteRead(data, response.length)
    try:
        return data.decode(response.headers.get_content_charset("utf-8"))
    except (UnicodeDecodeError, LookupError):
        return data
