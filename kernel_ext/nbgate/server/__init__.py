"""The server side of the JupyterLab extension. It reads and acts through the ledger, so it needs no idle kernel."""

from importlib import import_module


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: object) -> None:
    import_module("nbgate.server.routes").install(server)
