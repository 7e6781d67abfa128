"""The files that the page can ask for: a new runbook, a run copy, and a kept record. None replaces another."""

import contextlib
from pathlib import Path

import msgspec

from nbgate.authoring import library, run_copies, scaffold
from nbgate.core.errors import BadInput, NbgateError
from nbgate.core.run import outcome
from nbgate.preflight import read_plan
from nbgate.runs import kept_records
from nbgate.server import chains
from nbgate.server.documents.arguments import Nothing
from nbgate.server.place import Place


class NewRunbook(msgspec.Struct):
    """The arguments of `nbgate new`."""

    name: str
    shipped: str = ""


class Whereabouts(msgspec.Struct):
    """Where a record is kept. The text is empty for a file that has none."""

    text: str = ""
    is_own: bool = False


def choices(_place: Place, _: Nothing) -> dict[str, str]:
    """Return the title of each runbook in the library, by its name."""
    return library.titles()


def new_runbook(place: Place, wanted: NewRunbook) -> str:
    """Write a runbook in the place's folder, and return its path as Jupyter names it."""
    name = wanted.name.strip() or wanted.shipped
    if not name:
        raise BadInput("Give the runbook a name, such as restart-api.")
    if "/" in name or name.startswith(".") or not name.isprintable():  # Jupyter would not open a hidden file.
        raise BadInput(f"{name!r} is not a plain file name, and nothing was written. Try one such as restart-api.")
    source = library.find(wanted.shipped) if wanted.shipped else None
    return _for_jupyter(place, scaffold.new(name, source, place.path))


def fresh_copy(place: Place, _: Nothing) -> str:
    """Write a run copy of the saved file beside it, with the same values, and return its path as Jupyter names it."""
    plan = read_plan(place.path, place.home.policy)
    return _for_jupyter(place, run_copies.run_copy(place.path, plan, plan.injected, place.folder))


def keep(place: Place, _: Nothing) -> Whereabouts:
    """Keep the saved file's record, and say where. That of a change which is still going on needs no word."""
    kept = kept_records.keep(place.home, place.path)
    if kept is None or (kept.is_own and _goes_on(place)):
        return Whereabouts()
    return Whereabouts(str(kept), kept.is_own)


def _goes_on(place: Place) -> bool:
    with contextlib.suppress(NbgateError), chains.reading(place.home) as reader:
        chain = chains.of_notebook(place, reader)
        return chain is not None and outcome.unresolved(chain.head)
    return False


def _for_jupyter(place: Place, path: Path) -> str:
    return path.relative_to(place.root).as_posix()
