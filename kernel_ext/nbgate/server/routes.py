"""The routes, each `POST /nbgate/NAME`. They are internal: only the extension of the same release calls them."""

from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join

from nbgate.runs import identity
from nbgate.server import documents
from nbgate.server.handler import Route, RouteHandler
from nbgate.server.page import routes as page
from nbgate.server.panel import routes as panel

ROUTES: dict[str, Route] = {**documents.ROUTES, **panel.ROUTES, **page.ROUTES}


def install(server: ServerApp) -> None:
    """Add the routes to a Jupyter server."""
    identity.never_prompt()
    base = url_path_join(server.base_url, "nbgate")
    handlers = [(url_path_join(base, name), RouteHandler, {"route": route}) for name, route in ROUTES.items()]
    server.web_app.add_handlers(".*$", handlers)
