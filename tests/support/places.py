"""The extension's routes, called in this process as the handler calls them."""

import contextlib

import msgspec

from nbgate.runs.kernel_link import FromKernel, KernelLink
from nbgate.server.place import Place
from nbgate.server.routes import ROUTES
from support.direct import environment


def link_of(world):
    return KernelLink(world.root / "kernel-1.json")


@contextlib.contextmanager
def place_of(world, path=None, *, kernel=True, person=""):
    """The place of one request, by default from the world's runbook. `person` is whose server it is."""
    variables = world.env | ({"JUPYTERHUB_USER": person} if person else {})
    place = Place(world.folder, path or world.runbook, variables, link_of(world) if kernel else None)
    with environment(variables), contextlib.closing(place):
        yield place


def call(place, route, **arguments):
    """Return a route's answer as the page gets it. A refusal is raised."""
    answer = ROUTES[route].function(place, msgspec.convert(arguments, ROUTES[route].arguments))
    return msgspec.json.decode(msgspec.json.encode(answer))


def ask(world, route, path=None, *, kernel=True, person="", **arguments):
    with place_of(world, path, kernel=kernel, person=person) as place:
        return call(place, route, **arguments)


def panel(world, run=None, *, awaited="", **arguments):
    """The run panel, for a notebook whose kernel has opened this run. By default that is the ledger's last."""
    if run or world.home.has_ledger:
        link_of(world).write(FromKernel(run=run or "".join(world.home.ledger.recent_runs(1)), awaited=awaited))
    return ask(world, "panel", **arguments)["content"]


def offers_in(view):
    return [offer for offer in (view.get("first"), *view.get("others", ()), *view.get("offers", ())) if offer]


def labels(view):
    return [offer["label"] for offer in offers_in(view)]


def click(place, offer, text="because"):
    """Do what the page does for a button that the server carries out."""
    if offer["action"] in ("approve", "reject", "revoke"):
        shown = call(place, "panel/review", request=offer["target"])["shown"]
        return call(place, "panel/decide", request=offer["target"], action=offer["action"], shown=shown, reason=text)
    given = {name: offer[name] for name in ("action", "target", "name", "amend")}
    return call(place, "panel/act", **given, text=text if (offer["question"] or {}).get("required") else "")


def press(world, view, label, text="because", **who):
    [offer] = [offer for offer in offers_in(view) if offer["label"] == label]
    with place_of(world, **who) as place:
        return click(place, offer, text)
