"""Every route demands Jupyter's authentication, on a real server."""

import json
import sys
import urllib.error
import urllib.request

import pytest

from nbgate.server.routes import ROUTES
from support import books
from support.engine import in_process
from support.lab import serve
from support.places import ask

pytestmark = pytest.mark.service
_ONLY_READS = """from jupyter_server.auth import Authorizer

class OnlyReads(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return action == "read" or "X-Test-Reader" not in handler.request.headers

c.ServerApp.authorizer_class = OnlyReads
"""


def post(url, body, headers, method="POST"):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(url, data, headers, method=method)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def test_a_call_without_the_right_to_run_code_is_refused_and_changes_nothing(world):
    world.save(books.ONE_STEP)
    with in_process():
        asked = world.run().json
    shown = ask(world, "panel/review", request=asked["request"])["shown"]
    # With the token, each of these changes something.
    changing = {
        "panel/decide": {"request": asked["request"], "action": "approve", "shown": shown},
        "panel/act": {"action": "note", "target": asked["run"], "text": "hello"},
        "panel/set": {"name": "ticket", "value": "CHG-1"},
    }
    (world.root / "jupyter").mkdir()
    (world.root / "jupyter" / "jupyter_server_config.py").write_text(_ONLY_READS)
    _, url, token = serve(world, (sys.executable, "-m", "jupyterlab"), extension=True)

    def call(route, headers, method="POST"):
        body = {"path": "tune.ipynb", "arguments": changing.get(route, {})}
        return post(f"{url}/nbgate/{route}", body, headers, method)

    def everything():
        files = [*world.folder.rglob("*"), *(world.root / "jupyter").glob("nbgate/*")]
        return world.home.ledger.count("events"), {path: path.read_bytes() for path in files if path.is_file()}

    before, allowed = everything(), {"Authorization": f"token {token}"}
    past_xsrf = {"Cookie": "_xsrf=ab", "X-XSRFToken": "ab"}  # Else that check would refuse first, and prove nothing.
    strangers = [{}, past_xsrf, past_xsrf | {"Authorization": "token wrong"}, allowed | {"X-Test-Reader": "yes"}]
    for route in ROUTES:
        for headers in strangers:
            status, text = call(route, headers)
            assert (status, asked["run"] in text) == (403, False), (route, headers)
        assert call(route, allowed, "GET")[0] == 405, route
    assert everything() == before

    for route in changing:
        assert call(route, allowed)[0] == 200
        assert everything() != before, route
        before = everything()
    for body, why in [(b"{", "malformed"), ({"path": "../home"}, "outside the folder")]:
        status, text = post(f"{url}/nbgate/inbox", body, allowed)
        assert (status, why in text) == (409, True), text
