"""The one handler: it checks who is asking, and calls a route's function off the server's event loop."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from tornado import web

from nbgate.core.errors import BadInput, NbgateError
from nbgate.core.wording import PLAIN, Wording
from nbgate.runs.kernel_link import KernelLink
from nbgate.server import kernelspecs
from nbgate.server.place import Place

_REFUSED = 409


@dataclass(frozen=True)
class Route:
    """A function of a `Place` and of the request's `arguments`, which are checked against their type first."""

    function: Callable[[Place, Any], object]
    arguments: type[msgspec.Struct]


class _Request(msgspec.Struct):
    path: str  # As Jupyter names a notebook or a folder.
    kernel: str = ""
    arguments: dict[str, Any] = {}


class RouteHandler(APIHandler):
    """Answers with the route's result as JSON. A refusal is status 409, with its reason and its ways on."""

    # Whoever may use these routes can start a rollback, so they need the right to run code.
    auth_resource = "kernels"

    def initialize(self, route: Route) -> None:
        self._route = route

    @web.authenticated
    @authorized(action="execute")  # type: ignore[untyped-decorator]
    async def post(self) -> None:
        try:
            try:
                request = msgspec.json.decode(self.request.body, type=_Request)
                arguments = msgspec.convert(request.arguments, self._route.arguments)
            except msgspec.DecodeError as error:
                raise BadInput(f"The page's request is malformed: {error}.", "reload the page") from None
            status, answer = await asyncio.to_thread(self._call, await self._place(request), arguments)
        except NbgateError as error:
            status, answer = _REFUSED, _refusal(error.reason, error, PLAIN)
        self.set_status(status)
        await self.finish(msgspec.json.encode(answer))

    def _call(self, place: Place, arguments: msgspec.Struct) -> tuple[int, object]:
        with contextlib.closing(place):
            try:
                return 200, self._route.function(place, arguments)
            except NbgateError as error:
                return _REFUSED, _refusal(place.home.masker.mask(error.reason), error, place.wording)

    async def _place(self, request: _Request) -> Place:
        root = Path(self.settings["serverapp"].root_dir)
        path = Path(os.path.normpath(root / request.path))
        if not path.is_relative_to(root):
            raise BadInput(f"{request.path} is outside the folder that Jupyter serves.")
        if request.kernel in self.kernel_manager:
            kernel = self.kernel_manager.get_kernel(request.kernel)
            spec, link = kernel.kernel_spec, KernelLink(Path(kernel.connection_file))
        else:
            spec, link = await asyncio.to_thread(kernelspecs.of_notebook, path, self.kernel_spec_manager), None
        return Place(root, path, kernelspecs.variables(spec), link, kernelspecs.python(spec))


def _refusal(reason: str, error: NbgateError, wording: Wording) -> dict[str, object]:
    return {"reason": reason, "code": error.code, "next": wording.texts(error.ways_on)}
