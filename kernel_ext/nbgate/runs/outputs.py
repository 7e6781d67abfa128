"""The files that show a sealed run: the notebook, and exactly one status file beside it."""

import contextlib
from pathlib import Path

from nbgate.core.model.records import Route
from nbgate.core.run.machine import Run
from nbgate.core.run.status import WITH_STATUS_FILE
from nbgate.core.runbook.notebook import Notebook, to_bytes
from nbgate.core.wording import Wording
from nbgate.files import write_atomically
from nbgate.runs.home import Home
from nbgate.views.status_file import status_file


def status_path(notebook: Path, route: Route) -> Path:
    """Return the path of the status file that goes beside a notebook."""
    return notebook.with_name(f"{notebook.stem}.{route}.md")


def status_files(notebook: Path) -> list[Path]:
    """Return the status files that lie beside a notebook."""
    return [path for route in WITH_STATUS_FILE if (path := status_path(notebook, route)).exists()]


def due_status_files(notebook: Path, route: Route) -> list[Path]:
    """Return the status files that should lie beside a notebook with this status: one, or none."""
    return [status_path(notebook, route)] if route in WITH_STATUS_FILE else []


def write(path: Path, run: Run, notebook: Notebook | None, wording: Wording) -> None:
    """Write the notebook and its status file. Raises OSError.

    With no `notebook`, the browser saves it, and only the status file is written.
    """
    route = run.route
    if notebook:
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, to_bytes(notebook))
    # Stale ones go first: for a moment there is none, and there are never two.
    for stale in set(status_files(path)) - {status_path(path, route)}:
        stale.unlink(missing_ok=True)
    if route in WITH_STATUS_FILE:
        write_atomically(status_path(path, route), status_file(run, wording).encode("utf-8", "backslashreplace"))


def adopt(home: Home, run: Run, path: Path, *, whole: bool) -> None:
    """Keep this path current whenever the run is sealed again, until another run takes it."""
    with home.ledger.transaction():
        home.ledger.set_mark(f"{'output' if whole else 'beside'}:{run.id}", str(path.absolute()))
        home.ledger.set_mark(f"owner:{path.absolute()}", run.id)


def owner(home: Home, path: Path) -> str:
    """Return the run that adopted this path last, or ""."""
    return home.ledger.mark(f"owner:{path.absolute()}")


def note_asker(home: Home, request: str, page: Path | None) -> None:
    """Note the notebook that alone counts on a request, or with None that someone else may."""
    with home.ledger.transaction():
        home.ledger.set_mark(f"asker:{request}", str(page.absolute()) if page else "")


def own_requests(home: Home, page: Path) -> list[str]:
    """Return the open requests on which only this notebook counts."""
    return [one for one in home.ledger.open_requests() if home.ledger.mark(f"asker:{one}") == str(page.absolute())]


def follow_rename(home: Home, old: Path, new: Path) -> None:
    """Let the run that has adopted a file keep it under its new name. Its status file and its requests follow."""
    with home.ledger.transaction():
        for request in own_requests(home, old):
            note_asker(home, request, new)
        if run := owner(home, old):
            home.ledger.set_mark(f"owner:{old.absolute()}", "")
            home.ledger.set_mark(f"owner:{new.absolute()}", run)
            for name in (f"output:{run}", f"beside:{run}"):
                if home.ledger.mark(name) == str(old.absolute()):
                    home.ledger.set_mark(name, str(new.absolute()))
            for route in WITH_STATUS_FILE:
                with contextlib.suppress(OSError):
                    status_path(old, route).rename(status_path(new, route))


def refresh(home: Home, run: Run, notebook: Notebook) -> None:
    """Bring the files that the run has adopted up to date, as far as it can.

    They may be on another machine by now, and nbgate's own copy is the record.
    """
    for kind in ("output", "beside"):
        named = home.ledger.mark(f"{kind}:{run.id}")
        if named and owner(home, Path(named)) == run.id:
            with contextlib.suppress(OSError):
                if Path(named).is_file() and (kind == "beside" or run.id.encode() in Path(named).read_bytes()):
                    write(Path(named), run, notebook if kind == "output" else None, home.wording)
