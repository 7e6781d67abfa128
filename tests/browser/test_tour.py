"""binder/, set up as repo2docker does it, but in a virtual environment, and followed as its guide says."""

import os
from pathlib import Path

import yaml
from playwright.sync_api import expect

from support.lab import Lab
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
    lab = Lab(world, browser, (ROOT / "binder" / "start", "jupyter-lab"))
    page, folder = lab.page, Path(lab.root)
    page.set_viewport_size({"width": 1366, "height": 768})

    def teapot():
        return yaml.safe_load((folder / "shop.yaml").read_text())["teapot"]

    def run_all():
        lab.ready()
        page.locator(".jp-NotebookPanel-toolbar:visible").get_by_text("Run all").click()

    page.goto(f"{lab.url}/lab?token={lab.token}")
    expect(page.get_by_role("heading", name="A five-minute tour")).to_be_in_viewport()
    run_all()
    expect(lab.card("APPROVAL NEEDED")).to_contain_text("'teapot': 25")
    expect(lab.button("Approve")).to_be_in_viewport()

    page.locator(".jp-FileEditor .cm-line", has_text="teapot").click()
    for key in ("End", "Backspace"):  # Ctrl+S could collide with the autosave, and open a "File Changed" dialog.
        page.keyboard.press(key)
    until(lambda: "teapot: 2\n" in (folder / "new-prices.yaml").read_text())
    expect(page.locator(".lm-TabBar-tab.jp-mod-dirty", has_text="new-prices.yaml")).to_have_count(0)
    lab.button("Approve").click()
    lab.sees("new_prices.teapot: 25 → 2")
    assert teapot() == 24

    page.get_by_placeholder("Reason (optional)").press_sequentially("teapot sale")
    lab.button("Approve").click()
    lab.sees("PASSED OVER")
    expect(lab.card("DONE")).to_contain_text("shop.teapot: 24 → 2")
    assert teapot() == 2

    page.locator(".jp-CodeCell .cm-line", has_text="%nbgate rollback").click()
    page.keyboard.press("Shift+Enter")
    expect(lab.card("APPROVAL NEEDED")).to_contain_text("shop.teapot: 2 → 24")
    lab.button("Approve").click()
    lab.sees("Since then")
    assert teapot() == 24

    page.get_by_role("tab", name="audit.ipynb").click()
    run_all()
    lab.sees("Wrote report.html")
    for text in ("2 checked: 2 authentic", "accepted drift", "forged.ipynb: ALTERED"):
        lab.sees(text)
    expect(page.locator(".dataframe", has_text="verdict")).to_contain_text("teapot sale")
    page.get_by_role("link", name="report.html").click()
    report = page.frame_locator(".jp-HTMLViewer iframe").locator("body")
    for text in ("AUTHENTIC", "teapot sale", "shop.teapot: 24 → 2"):
        expect(report).to_contain_text(text)
    assert not (world.root / "real.db").exists()
    assert not world.home.path.exists()
