"""`papermill --engine nbgate IN OUT`, which is `nbgate run`."""

import contextlib
import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import nbformat
from papermill.engines import Engine
from papermill.iorw import write_ipynb

from nbgate import logs
from nbgate.answer import Answer
from nbgate.client import Client
from nbgate.compat import papermill as papermill_compat
from nbgate.core.errors import BadInput, Exit, NbgateError
from nbgate.core.runbook.notebook import parse_notebook, to_bytes
from nbgate.core.times import parse_duration
from nbgate.core.wording import PLAIN, NextCommand
from nbgate.headless import delivery
from nbgate.headless.options import RunOptions
from nbgate.headless.outlet import Outlet, takes_colour, width
from nbgate.headless.progress import ProgressPrinter
from nbgate.headless.terminal import Terminal
from nbgate.preflight import policy_path, wording_for
from nbgate.runs import openings
from nbgate.runs.home import Home
from nbgate_widgets.card import visible
from nbgate_widgets.text import to_text


class NbgateEngine(Engine):  # type: ignore[misc]
    """The papermill engine, which hands the notebook to `Client.run`."""

    @classmethod
    def nb_kernel_name(cls, nb: Any, name: str | None = None) -> str:
        return str(name or nb.metadata.get("kernelspec", {}).get("name") or "python3")

    @classmethod
    def nb_language(cls, nb: Any, language: str | None = None) -> str:
        return "python"

    @classmethod
    def execute_notebook(cls, nb: Any, kernel_name: str, **options: Any) -> Any:
        """Return the record when the run is DONE, for papermill to write.

        Otherwise raise SystemExit with nbgate's exit code: papermill would add cells of its own to a
        notebook that holds an error, and would overwrite the output after an attempt that ran nothing.
        """
        wording = PLAIN
        try:
            with logs.start(logs.from_environment()):
                started_in = papermill_compat.starting_folder()
                home = _home(_local(started_in, _paths(nb)[0]), started_in)
                wording = home.wording
                with contextlib.closing(home):
                    answer = _run(Client(home), nb, started_in, kernel_name, options)
        except NbgateError as error:
            _say(f"nbgate: {error.text(wording)}")
            raise SystemExit(int(error.exit)) from None
        if answer.exit != Exit.OK:
            raise SystemExit(int(answer.exit))
        return _node(answer, nb)


def _home(runbook: Path | None, started_in: Path) -> Home:
    """Find the policy and the ledger from the current folder, which papermill has made its `--cwd`.

    If that leads to no policy, moving there must not escape the one where papermill was started.
    """
    home = Home(near=runbook)
    if home.policy_file is None and policy_path(folder=started_in):
        home = Home(folder=started_in)
    home.wording = wording_for(home.policy_file, started_in)
    return home


def _say(line: str) -> None:
    outlet = Outlet()
    outlet.write(sys.stderr, f"{line}\n")
    outlet.drain()


def _node(answer: Answer, original: Any) -> Any:
    """Return the sealed notebook in papermill's form."""
    assert answer.record is not None
    node = nbformat.reads(to_bytes(answer.record).decode(), 4)
    node.metadata["papermill"] = original.metadata.get("papermill", {})
    return node


def _paths(nb: Any) -> tuple[Any, Any]:
    """Return the input and the output, as papermill was given them."""
    settings = nb.metadata.get("papermill", {})
    return settings.get("input_path"), settings.get("output_path")


def _local(started_in: Path, path: object) -> Path | None:
    """Return one of papermill's paths as a file, or None if it is a URL, a stream or a notebook in memory."""
    if not isinstance(path, str) or "://" in path or path == "-":
        return None
    return started_in / path


def _run(client: Client, nb: Any, started_in: Path, kernel_name: str, given: dict[str, Any]) -> Answer:
    source, target = _paths(nb)
    name = source if isinstance(source, str) else "notebook"
    runbook, output = _local(started_in, source) or Path(name), _local(started_in, target)
    if output is None and target and target == source and target != "-":
        raise BadInput(f"The output {target} is the runbook itself, which would be overwritten. Name another file.")
    metadata = {key: value for key, value in nb.metadata.items() if key != "papermill"}
    try:
        notebook = parse_notebook(json.loads(json.dumps({**nb, "metadata": metadata})))
    except BadInput as error:
        raise BadInput(f"{name} is not a usable notebook: {error}.") from None
    said = {key: given[key] for key in ("ticket", "on_behalf_of", "emergency", "key") if given.get(key)}
    wait = given.get("wait") or os.environ.get("NBGATE_WAIT")
    terminal = Terminal(sys.stderr, sys.stderr if given.get("log_output") else None)
    progress = ProgressPrinter(terminal, client.word, waits=bool(wait))
    options = RunOptions(
        context=replace(openings.Context.from_environment(), **said),
        kernel="" if kernel_name == NbgateEngine.nb_kernel_name(nb) else kernel_name,
        wait=parse_duration(wait) if wait else 0,
        ask_again=bool(given.get("ask_again")),
        output=output,
        with_record=True,
        on_progress=progress,
        progress=progress,
    )
    with contextlib.closing(progress):
        answer = client.run(runbook, lambda plan: plan.injected, options, notebook=notebook)
    assert answer.state is not None
    if target and output is None and answer.exit != Exit.OK and delivery.is_record(answer.state):
        write_ipynb(_node(answer, nb), target)
    _say(to_text(progress.summary(answer.state), colour=takes_colour(sys.stderr), width=width(sys.stderr)))
    report = client.word(NextCommand("status", (answer.state.id,)))
    _say(visible(client.home.wording.with_next(f"Notebook: {answer.notebook}\nFull report: {report}", answer.next)))
    return answer
