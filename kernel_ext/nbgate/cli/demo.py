"""`demo` and `open`."""

import importlib.util
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

import click

from nbgate.authoring.run_copies import run_copy
from nbgate.cli import console
from nbgate.cli.parameters import Given, parameter_options
from nbgate.core.errors import BadInput
from nbgate.files import library
from nbgate.preflight import read_plan

_PASS_ON = {"ignore_unknown_options": True}


def _require_lab() -> None:
    if importlib.util.find_spec("jupyterlab") is None:
        raise BadInput("JupyterLab is not installed here.", "pip install '.[lab]', in nbgate's source folder")


def _copy(runbook: Path, given: Given, folder: Path) -> Path:
    plan = read_plan(runbook)
    return run_copy(runbook, plan, given.values(plan), folder)


def _lab(notebook: Path, arguments: tuple[str, ...]) -> int:
    console.say(f"Opening {notebook}. Choose Run > Run All Cells; it waits at each step for your approval.")
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={notebook.parent}", str(notebook)]
    # The file's name tells only the browser that JupyterLab starts. This is for the address that it prints.
    if not any("default_url" in argument for argument in arguments):
        command.append(f"--LabApp.default_url=/lab/tree/{quote(notebook.name)}")
    with subprocess.Popen([*command, *arguments]) as lab:
        # Ctrl-C reaches JupyterLab by itself, and it asks before it stops.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: lab.terminate())
    return lab.returncode


@click.command("open", context_settings=_PASS_ON)
@click.argument("runbook", type=Path)
@click.argument("lab_arguments", nargs=-1, type=click.UNPROCESSED, metavar="[-- LAB OPTIONS]")
@parameter_options
def open_(runbook: Path, lab_arguments: tuple[str, ...], given: Given) -> int:
    """Make a run copy in this folder, and open it in JupyterLab."""
    _require_lab()
    return _lab(_copy(runbook, given, Path.cwd()), lab_arguments)


@click.command(context_settings=_PASS_ON)
@click.option("--lab", is_flag=True, help="Open the demo's runbook in JupyterLab.")
@click.argument("lab_arguments", nargs=-1, type=click.UNPROCESSED, metavar="[-- LAB OPTIONS]")
def demo(lab: bool, lab_arguments: tuple[str, ...]) -> int:
    """Change a small real service: approve, drift, run, verify, roll back."""
    from nbgate.demo import service, tour

    if lab:
        _require_lab()
    elif lab_arguments:
        raise click.UsageError(f"{lab_arguments[0]} is not an option of demo.")
    folder = Path(tempfile.mkdtemp(prefix="nbgate-demo-")).resolve()
    runbook = library() / "orders-add-currency.ipynb"
    with service.running(folder) as url:
        if lab:
            console.say(f"The order service is running at {url}, from {folder}.")
            return _lab(_copy(runbook, Given((("url", url),)), folder), lab_arguments)
        try:
            tour.Tour(folder, Path(shutil.copy(runbook, folder)), url, asks=console.on_terminal()).go()
        except tour.Declined:
            console.say("\nWithout an approval nothing more runs, so the demo ends here.")
    return 0
