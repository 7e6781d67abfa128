"""A click goes to the run that was shown, its text is masked, and a rollback runs where the kernel did."""

import json
import os
import sys
from unittest import mock

import pytest
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager

from nbgate.core.errors import Refused
from nbgate.runs.kernel_link import FromKernel
from nbgate.server import kernelspecs
from support import books
from support.notebook_page import NotebookPage
from support.places import ask, call, click, link_of, offers_in, panel, place_of, press
from support.world import until

IN_A_FILE, IN_A_VARIABLE = "Zq8-k2Lw-99xT", "Vb7-m3Nc-41yR"
TYPED = f"used {IN_A_FILE} and {IN_A_VARIABLE}"


def offer_of(view, action):
    [offer] = [one for one in offers_in(view) if one["action"] == action]
    return offer


@pytest.mark.parametrize("action", ["attest", "close", "sign-off", "note"])
def test_a_secret_that_the_server_can_read_is_masked_and_the_dialog_warns_of_others(world, action):
    (world.folder / "pw").write_text(f"{IN_A_FILE}\n")
    (world.folder / "nbgate.toml").write_text("[emergency]\napprovals = 1\nself_approval = true\n")
    world.env |= {"SITE_WORD": IN_A_VARIABLE, "NBGATE_EMERGENCY": "down"}
    body = "write('only', read())" + ("\n1 / 0" if action == "close" else "")
    manual = ["%%manual looked\nLog in."] if action == "attest" else []
    page = NotebookPage(
        world, [*books.head("secrets: {a: {file: pw}, b: {env: SITE_WORD}}"), *books.step(body), *manual]
    )

    def wait(_request):
        assert "recorded as typed" in ask(world, "panel/review", request=world.request().id)["caution"]
        press(world, panel(world, busy=True), "Approve", TYPED)

    page.on_request = wait
    page.run_all()
    offer = offer_of(panel(world, person="colleague"), action)
    assert "recorded as typed" in offer["question"]["caution"]
    with place_of(world, person="colleague") as place:
        click(place, offer | {"question": {"required": True}}, TYPED)
    journal = b"".join(world.home.ledger.lines(world.state().id)).decode()
    assert journal.count("used <secret a> and <secret b>") == 2
    assert not [one for one in (IN_A_FILE, IN_A_VARIABLE) if one in journal + world.record().read_text()]


@pytest.mark.parametrize("action", ["sign-off", "attest", "close"])
def test_a_word_does_not_go_to_a_run_that_came_after_the_one_shown(world, action):
    (world.folder / "nbgate.toml").write_text("[emergency]\napprovals = 1\nself_approval = true\n")
    failing = [*books.head(), *books.step("write('only', read())\n1 / 0")]
    to_attest = [*books.ONE_STEP, "%%manual looked\nLog in."]
    world.save({"sign-off": books.ONE_STEP, "attest": to_attest, "close": failing}[action])
    first = world.apply("--emergency", "down").json["run"]
    offer = offer_of(panel(world, person="colleague"), action)
    world.approved("resume" if action == "close" else "rollback", first)
    before = world.home.ledger.count("events")
    with place_of(world, person="colleague") as place, pytest.raises(Refused, match="which you were not shown"):
        click(place, offer)
    assert world.home.ledger.count("events") == before


def test_a_kernelspec_is_found_from_the_file_and_is_filled_in_as_jupyter_does(world, monkeypatch):
    folder = world.root / "kernels" / "staging"
    folder.mkdir(parents=True)
    env = {"SITE": "${REGION}-staging", "LEFT": "${NOT_SET} $$5"}
    argv = ["/opt/ops/bin/python3", "-m", "ipykernel_launcher"]
    (folder / "kernel.json").write_text(json.dumps({"argv": argv, "env": env}))
    monkeypatch.setenv("REGION", "eu")
    manager = KernelSpecManager(kernel_dirs=[str(folder.parent)])

    def spec_of(name):
        path = world.folder / f"{name}.ipynb"
        path.write_text(json.dumps(books.document(books.ONE_STEP) | {"metadata": {"kernelspec": {"name": name}}}))
        return kernelspecs.of_notebook(path, manager)

    spec = spec_of("staging")
    assert kernelspecs.variables(spec) == {**os.environ, "SITE": "eu-staging", "LEFT": "${NOT_SET} $5"}
    assert (kernelspecs.python(spec), kernelspecs.python(KernelSpec(argv=["python"]))) == (argv[0], "")
    assert spec_of("gone") is kernelspecs.of_notebook(world.folder, manager) is None


@pytest.mark.parametrize("has_a_kernel", [True, False])
def test_a_rollback_gets_the_kernels_python_and_environment(world, has_a_kernel):
    world.save(books.ONE_STEP)
    run = world.apply().json["run"]
    python, seen = world.root / "python", world.root / "seen"
    python.write_text(f'#!/bin/sh\necho "$APP_SITE $4 $5" > {seen}\n')
    python.chmod(0o755)
    link_of(world).write(FromKernel(run=run, python=str(python)))
    with place_of(world, kernel=has_a_kernel) as place, mock.patch.dict(os.environ, APP_SITE="prod"):
        place.variables = {**place.variables, "APP_SITE": "staging"}
        place.python = sys.executable if has_a_kernel else str(python)
        call(place, "panel/act", action="roll-back", target=run)
    assert until(lambda: seen.exists() and seen.read_text()) == f"staging rollback {run}\n"
