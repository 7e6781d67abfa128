"""Runbooks for tests. Each step appends its name to effects.txt, so that a repeat or a leak shows."""

import json

CONTRACT = "%%runbook\nversion: 1\nid: tune\ntitle: Tune the app\noutcome: The app is tuned.\nrisk: low\n"
PARAMETERS = 'workers: int = 8  # how many\nlabel: str = "blue"'
SETUP = """import json
from pathlib import Path

def read():
    return json.loads(Path("app.json").read_text())

def write(mark, settings):
    with open("effects.txt", "a") as effects:
        effects.write(mark + "\\n")
    Path("app.json").write_text(json.dumps(settings))"""
SNAPSHOT = "%%snapshot conf\nread()"
APP = {"workers": 2, "label": "red", "port": 80}


class Prose(str):
    pass


class Parameters(str):
    pass


def head(contract="", version=1):
    contract = CONTRACT.replace("version: 1", f"version: {version}") + contract
    return [Prose("# Tune"), "%load_ext nbgate", Parameters(PARAMETERS), contract, SETUP, SNAPSHOT]


def setting(name, key, value, options=""):
    """A step that sets one key, its verification and its rollback."""
    return [
        f'%%step {name} --changes conf.{key} {options}\nwrite("{name}", {{**read(), "{key}": {value}}})',
        f'%%verify {name} --before fails\nassert read()["{key}"] == {value}',
        f'%%rollback {name}\nwrite("undo {name}", {{**read(), "{key}": baseline["conf"]["{key}"]}})',
    ]


def step(body, options="", verify="assert read()", rollback='write("undo only", baseline["conf"])'):
    """A step named `only`, around any body."""
    return [f"%%step only {options}\n{body}", f"%%verify only\n{verify}", f"%%rollback only\n{rollback}"]


FIRST = setting("first", "workers", "workers")
SECOND = setting("second", "label", "label")
THIRD = setting("third", "port", "81")
ONE_STEP = [*head(), *FIRST]
TWO_STEPS = [*head(), *FIRST, *SECOND]
CANARY = [
    *head(),
    "names = ['a', 'b']",
    *step("write(name, read())", "--each name in names --canary 1 --changes conf.port"),
]


def document(cells, **metadata):
    entries = []
    for number, source in enumerate(cells, 1):
        tags = {"tags": ["parameters"]} if isinstance(source, Parameters) else {}
        entry = {"cell_type": "markdown", "id": f"c{number}", "metadata": tags, "source": str(source)}
        if not isinstance(source, Prose):
            entry |= {"cell_type": "code", "outputs": [], "execution_count": None}
        entries.append(entry)
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return {"cells": entries, "metadata": {"kernelspec": kernel} | metadata, "nbformat": 4, "nbformat_minor": 5}


def save(path, cells, **metadata):
    path.write_text(json.dumps(document(cells, **metadata), indent=1))
    return path
