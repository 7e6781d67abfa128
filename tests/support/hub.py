"""A real JupyterHub on loopback, where every person is the same system user."""

import contextlib
import json
import secrets

import requests

from support.lab import set_up_jupyter
from support.servers import free_ports, listening, serving
from support.world import BIN, program, until

PASSWORD = secrets.token_hex(16)


class Hub:
    def __init__(self, url, token):
        self.url, self._headers = url, {"Authorization": f"token {token}"}

    def _api(self, method, path):
        answer = requests.request(method, f"{self.url}/hub/api/{path}", headers=self._headers, timeout=120)
        answer.raise_for_status()
        return answer.json() if answer.content else None

    def start_server(self, name):
        """Start a person's server. Returns its URL, and a token that is theirs."""
        self._api("POST", f"users/{name}/server")
        until(lambda: self._api("GET", f"users/{name}")["server"])
        return f"{self.url}/user/{name}", self._api("POST", f"users/{name}/tokens")["token"]


@contextlib.contextmanager
def jupyterhub(world, *people):
    program("configurable-http-proxy")
    set_up_jupyter(world, extension=True)
    public, hub, proxy = free_ports(3)
    token = secrets.token_hex(16)
    kept = [name for name in world.env if name.startswith(("NBGATE_", "JUPYTER_", "IPYTHON", "PYTHON", "COVERAGE"))]
    config = {
        "JupyterHub": {
            "bind_url": f"http://127.0.0.1:{public}",
            "hub_bind_url": f"http://127.0.0.1:{hub}",
            "authenticator_class": "dummy",
            "spawner_class": "simple",
            "services": [{"name": "test", "api_token": token}],
            "load_roles": [{"name": "test", "scopes": ["admin:users", "servers", "tokens"], "services": ["test"]}],
        },
        "Authenticator": {"allowed_users": people},
        "DummyAuthenticator": {"password": PASSWORD},
        "ConfigurableHTTPProxy": {"api_url": f"http://127.0.0.1:{proxy}"},
        "SimpleLocalProcessSpawner": {"home_dir_template": str(world.root / "{username}")},
        "Spawner": {"notebook_dir": str(world.folder), "env_keep": ["PATH", *kept], "ip": "127.0.0.1"},
    }
    (world.root / "hub.json").write_text(json.dumps(config))
    options = ("--config", world.root / "hub.json")

    def is_up():
        """The proxy listens before it has the hub's route."""
        return listening(public) and requests.get(f"http://127.0.0.1:{public}/hub/api", timeout=120).ok

    with serving(world.root, "env", BIN / "jupyterhub", *options, env=world.env, ready=is_up):
        yield Hub(f"http://127.0.0.1:{public}", token)
