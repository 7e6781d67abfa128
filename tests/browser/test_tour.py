"""binder/, set up as repo2docker does it, but in a virtual environment, and followed as its guide says."""

import os
from pathlib import Path

import yaml
from playwright.sync_api import expect

from support.lab import Lab
from support.sidebar import Sidebar
from support.world import BIN, until

ROOT = Path(__file__).parents[2]


def set_up(world):
    """Returns the new environment's bin folder. Nothing of the tests' own environment stays on a search path."""
    venv = world.root / "venv"
    outside = [folder for folder in world.env["PATH"].split(os.pathsep) if not Path(folder, "nbgate").exists()]
    world.env.pop("PYTHONPATH", None)
    world.env.pop("PYTHONDONTWRITEBYTECODE", None)  # uv compiles nothing, so every process would.
    world.env |= {
        "PATH": os.pathsep.join([str(venv / "bin"), *outside]),
        "VIRTUAL_ENV": str(venv),
        "TMPDIR": str(world.root),
    }
    # Without --refresh-package, uv would reuse a build of older sources.
    install = ("pip", "install", "--refresh-package", "nbgate", "-r", "binder/requirements.txt")
    for command in (("venv", "--python", BIN / "python", venv), install):
        done = world.call(BIN / "uv", *command, cwd=ROOT)
        assert done.code == 0, done.text
    return venv / "bin"


def test_a_visitor_approves_meets_drift_rolls_back_and_audits(world, browser):
    installed = set_up(world)
    world.env["NBGATE_LEDGER"] = str(world.root / "real.db")
    origin = world.call("python", "-c", "import nbgate; print(nbgate.__file__)")
    assert Path(origin.out).is_relative_to(installed.parent), origin.text
    lab = Lab(world, browser, (ROOT / "binder" / "start", "jupyter-lab"), extension=None)
    page, folder, panel = lab.page, Path(lab.root), Sidebar(lab)
    guide = page.get_by_role("heading", name="A five-minute tour")

    def teapot():
        return yaml.safe_load((folder / "shop.yaml").read_text())["teapot"]

    # Any dialog, such as "File Changed", would be in the way of the next click.
    page.goto(f"{lab.url}/lab?token={lab.token}")
    guide.click()
    expect(page.get_by_text("Who let that happen?")).to_be_in_viewport()
    panel.click("Run All")
    panel.says("Waiting for approval")
    expect(lab.button("Approve")).to_be_in_viewport()

    page.locator(".jp-FileEditor .cm-line", has_text="teapot").click()
    for key in ("End", "Backspace", "Control+s"):
        page.keyboard.press(key)
    until(lambda: "teapot: 2\n" in (folder / "new-prices.yaml").read_text())
    panel.approve()
    lab.sees("new_prices.teapot: 25 → 2")
    assert teapot() == 24

    panel.click("Approve…")
    expect(panel.dialog).to_contain_text("new_prices.teapot: 25 → 2")
    panel.answer("Approve", "teapot sale")
    panel.says("Done")
    assert teapot() == 2

    panel.click("Roll back")
    panel.approve(showing="shop.teapot: 2 → 24")
    panel.says("Rolled back")
    assert teapot() == 24

    page.get_by_role("tab", name="audit.ipynb").click()
    guide.click()
    page.locator(".jp-NotebookPanel-toolbar:visible").get_by_text("Run all").click()
    lab.sees("Wrote report.html")
    for text in ("2 checked: 2 authentic", "accepted drift", "forged.ipynb: ALTERED"):
        expect(page.locator(".jp-Notebook:visible")).to_contain_text(text)
    expect(page.locator(".dataframe", has_text="verdict")).to_contain_text("teapot sale")
    page.get_by_role("link", name="report.html").click()
    report = page.frame_locator(".jp-HTMLViewer iframe").locator("body")
    for text in ("AUTHENTIC", "teapot sale", "shop.teapot: 24 → 2"):
        expect(report).to_contain_text(text)
    assert not (world.root / "real.db").exists()
    assert not world.home.path.exists()
