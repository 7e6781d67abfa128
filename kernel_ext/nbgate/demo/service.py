"""A small order service on loopback, with a SQLite database and a configuration file.

Like most services, it reads its configuration when it starts and when it is told to reload.
"""

import contextlib
import json
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from typing import Any

_ORDERS = [("kettle", 3900), ("teapot", 2450), ("mug", 900), ("strainer", 650)]


class _Service(ThreadingHTTPServer):
    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.instance = folder, secrets.token_hex(4)
        self.reload()

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer would look up this host's name, which can take seconds.

    def reload(self) -> Any:
        """Read the configuration file, and return the configuration that is now in force."""
        self.config: dict[str, Any] = json.loads((self.folder / "config.json").read_text())
        return self.config

    def query(self, statement: str, *values: object) -> list[dict[str, Any]]:
        with contextlib.closing(sqlite3.connect(self.folder / "orders.db")) as database:
            database.row_factory = sqlite3.Row
            return [dict(row) for row in database.execute(statement, values)]

    def health(self) -> dict[str, Any]:
        version = self.query("PRAGMA user_version")[0]["user_version"]
        return {"service": "orders", "instance": self.instance, "schema": version, "config": self.config}

    def orders(self) -> list[dict[str, Any]]:
        columns = "id, item, cents, currency" if self.config["show_currency"] else "id, item, cents"
        return self.query(f"SELECT {columns} FROM orders ORDER BY id LIMIT ?", self.config["page_size"])


class _Handler(BaseHTTPRequestHandler):
    server: _Service

    def _answer(self) -> None:
        service = self.server
        routes = {"GET /health": service.health, "GET /orders": service.orders, "POST /reload": service.reload}
        route = routes.get(f"{self.command} {self.path}")
        try:
            status, body = (200, route()) if route else (404, {"error": "no such route"})
        except (sqlite3.Error, OSError, ValueError, KeyError) as error:
            status, body = 500, {"error": str(error)}
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = _answer

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextlib.contextmanager
def running(folder: Path) -> Iterator[str]:
    """Set the service up in an empty folder, yield its URL, and serve until the block ends."""
    config = {"page_size": 20, "show_currency": False, "log_level": "info"}
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    with contextlib.closing(sqlite3.connect(folder / "orders.db")) as database, database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT NOT NULL, cents INTEGER NOT NULL)")
        database.executemany("INSERT INTO orders (item, cents) VALUES (?, ?)", _ORDERS)
        database.execute("PRAGMA user_version = 1")
    with _Service(folder) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{service.server_address[1]}"
        finally:
            service.shutdown()
