"""`papermill --engine nbgate IN OUT`, which is `nbgate run`."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import nbformat
from papermill.engines import Engine
from papermill.iorw import papermill_io, write_ipynb

from nbgate.core.errors import BadInput, Exit, NbgateError
from nbgate.core.run.outcome import exit_code
from nbgate.core.runbook.notebook import parse_notebook, to_bytes
from nbgate.core.times import parse_duration
from nbgate.headless import delivery, runner
from nbgate.headless.progress import ProgressPrinter
from nbgate.preflight import checked_plan
from nbgate.runs import openings
from nbgate.runs.home import Home
from nbgate.views.report import closing_card
from nbgate_widgets.text import to_text


class NbgateEngine(Engine):  # type: ignore[misc]
    @classmethod
    def nb_kernel_name(cls, nb: Any, name: str | None = None) -> str:
        return str(name or nb.metadata.get("kernelspec", {}).get("name") or "python3")

    @classmethod
    def nb_language(cls, nb: Any, language: str | None = None) -> str:
        return "python"

    @classmethod
    def execute_notebook(cls, nb: Any, kernel_name: str, **options: Any) -> Any:
        """Returns the record when the run is DONE, for papermill to write.

        Otherwise it raises SystemExit with nbgate's exit code: papermill would add cells of its own to a
        notebook that holds an error, and would overwrite the output after an attempt that ran nothing.
        """
        try:
            finished = _run(nb, kernel_name, options)
        except NbgateError as error:
            _say(f"nbgate: {error}")
            raise SystemExit(int(error.exit)) from None
        _say(to_text(closing_card(finished.run)))
        if (code := exit_code(finished.run)) is not Exit.OK:
            raise SystemExit(int(code))
        return _node(finished, nb)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _node(finished: runner.Finished, original: Any) -> Any:
    node = nbformat.reads(to_bytes(finished.sealed.notebook).decode(), 4)
    node.metadata["papermill"] = original.metadata.get("papermill", {})
    return node


def _local(path: object) -> Path | None:
    """papermill has changed to `--cwd` by now, and reads its own paths against the folder before that."""
    if not isinstance(path, str) or "://" in path or path == "-":
        return None
    return Path(getattr(papermill_io.get_handler("local"), "_cwd", None) or Path.cwd(), path)


def _run(nb: Any, kernel_name: str, options: dict[str, Any]) -> runner.Finished:
    settings = nb.metadata.get("papermill", {})
    given, target = settings.get("input_path"), settings.get("output_path")
    source, output = _local(given), _local(target)
    name = given if isinstance(given, str) else "notebook"
    if output and source:
        delivery.check_output(output, source)
    elif target and target == given and target != "-":
        raise BadInput(f"The output {target} is the runbook itself, which would be overwritten. Name another file.")
    metadata = {key: value for key, value in nb.metadata.items() if key != "papermill"}
    try:
        notebook = parse_notebook(json.loads(json.dumps({**nb, "metadata": metadata})))
    except BadInput as error:
        raise BadInput(f"{name} is not a usable notebook: {error}.") from None
    plan, home = checked_plan(notebook, source or Path(name)), Home(near=source)
    said = {key: options[key] for key in ("ticket", "on_behalf_of", "emergency", "key") if options.get(key)}
    opened = openings.with_values(
        home,
        replace(plan, injected={}),
        source or Path(name),
        plan.injected,
        folder=Path.cwd(),
        context=replace(openings.Context.from_environment(), **said),
    )
    wait = options.get("wait") or os.environ.get("NBGATE_WAIT")
    finished = runner.execute(
        home,
        opened,
        runner.Options(
            wait=parse_duration(wait) if wait else 0,
            ask_again=bool(options.get("ask_again")),
            kernel=kernel_name,
            on_progress=ProgressPrinter(_say, waits=bool(wait)),
        ),
    )
    if target and output is None and delivery.is_record(finished.run) and exit_code(finished.run) is not Exit.OK:
        write_ipynb(_node(finished, nb), target)
    _say(f"Notebook: {delivery.deliver(home, finished, output)}")
    return finished
