"""Two short sequences in JupyterLab with the extension: one that uses each key and control, and one from a seed."""

import pytest

from wander import browser, panel, sequence

pytestmark = pytest.mark.browser
EACH_CONTROL = [
    ["run_all"],
    ["click", "Approve", 2],
    ["reload"],
    ["interrupt"],
    ["type", 16, "!cat app.json"],
    ["press", "Pause"],
    ["restart"],
    ["press", "Resume"],
    ["press", "Reject"],
]


@pytest.fixture(scope="module")
def open_page(tmp_path_factory):
    with browser.one_server(tmp_path_factory.getbasetemp()) as opener:
        yield opener


@pytest.mark.parametrize(("seed", "script"), [(1, EACH_CONTROL), (11, None)], ids=["each control", "seeded"])
def test_the_panel_leads_an_operator_who_has_wandered_to_an_authentic_record(tmp_path, open_page, seed, script):
    outcome = sequence.play(seed, tmp_path, script=script, length=4, open_page=open_page, operator=panel.WITH_THE_PANEL)
    assert not outcome.failure, f"{outcome}\n{outcome.page}"
