"""HTTP: `http.client`, on which urllib, urllib3 and requests are built, and httpx."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from nbgate.core.tiers import UNKNOWN_WORD
from nbgate.execution.drivers.hooks import wrap
from nbgate.execution.drivers.judging import Judge, called_from, read_only_guard

# These send operations that have been judged, or fetch credentials.
_BOTOCORE = ("botocore.endpoint", "botocore.credentials", "botocore.tokens", "botocore.utils")
_body: ContextVar[object] = ContextVar("body", default=UNKNOWN_WORD)  # That of the request that is being put together.


def hook_http_client(module: Any, judge: Judge) -> None:
    """Judge each request as its first line is put together, when nothing has been sent."""
    wrap(module.HTTPConnection, "request", _request)
    wrap(module.HTTPConnection, "putrequest", partial(_first_line, judge))


def hook_urllib3(module: Any, judge: Judge) -> None:
    """Note the body, since urllib3 has a `request` of its own."""
    wrap(module.HTTPConnection, "request", _request)


def _request(
    send: Callable[..., Any], connection: Any, method: str, url: str, body: object = None, *more: Any, **options: Any
) -> Any:
    noted = _body.set(body)
    try:
        return send(connection, method, url, body, *more, **options)
    finally:
        _body.reset(noted)


def _first_line(
    judge: Judge, put: Callable[..., Any], connection: Any, method: str, url: str, *more: Any, **options: Any
) -> Any:
    if read_only_guard() and not called_from(*_BOTOCORE):
        host = getattr(connection, "_tunnel_host", None) or f"{connection.host}:{connection.port}"
        judge.http(method, host + url if url.startswith("/") else url, _body.get())  # A proxy gets the whole URL.
    return put(connection, method, url, *more, **options)


def hook_httpx(module: Any, judge: Judge) -> None:
    """Judge each request as it reaches a transport that uses the network. A mock or an app in the process does not."""

    def handle(send: Callable[..., Any], transport: Any, request: Any) -> Any:
        whole = isinstance(request.stream, module.ByteStream)
        judge.http(request.method, str(request.url), request.read() if whole else UNKNOWN_WORD)
        return send(transport, request)

    wrap(module.HTTPTransport, "handle_request", handle)
    wrap(module.AsyncHTTPTransport, "handle_async_request", handle)
