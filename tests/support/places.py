"""The extension's routes, called in this process as the handler calls them."""

import contextlib

import msgspec

from nbgate.runs.kernel_link import KernelLink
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


def ask(world, route, path=None, *, kernel=True, person="", **arguments):
    """Return a route's answer as the page gets it. A refusal is raised."""
    with place_of(world, path, kernel=kernel, person=person) as place:
        answer = ROUTES[route].function(place, msgspec.convert(arguments, ROUTES[route].arguments))
    return msgspec.json.decode(msgspec.json.encode(answer))
