"""A hook for another library comes through an entry point, and is applied when the runbook imports that library."""

import os
import sys

import pytest

from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import Header
from nbgate.execution import plug_ins
from nbgate.execution.drivers import registry

LIBRARY = """sent = []
class Client:
    def send(self, text):
        sent.append(text)
"""
PLUG_IN = """def hook(module, judge):
    send = module.Client.send

    def judged(self, text):
        judge.sql(text)
        return send(self, text)

    module.Client.send = judged
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    (info := tmp_path / "acme_hooks-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme-hooks\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[nbgate.drivers]\nacme = acme_hooks:hook\n")
    (tmp_path / "acme.py").write_text(LIBRARY)
    (tmp_path / "acme_hooks.py").write_text(PLUG_IN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plug_ins, "hooks", plug_ins.hooks.__wrapped__)
    waiting = {"acme": registry._waiting.__wrapped__()["acme"]}
    monkeypatch.setattr(registry, "_waiting", lambda: waiting)
    monkeypatch.setattr(registry, "_failures", {})
    yield tmp_path
    for name in ("acme", "acme_hooks"):
        sys.modules.pop(name, None)


def test_a_plug_in_judges_its_library_from_the_import_on(cells, installed):
    assert cells.read("import sys; {'acme', 'acme_hooks'} & set(sys.modules)") == set()
    cells.refused("import acme; client = acme.Client(); client.send('DELETE FROM orders')")
    assert "cannot be told to refuse writes" in cells.refused("client.send('FROBNICATE orders')")
    cells.refused("client.send('DROP DATABASE shop')", Role.STEP)
    cells.read("client.send('SELECT 1')")
    cells.step("client.send('DELETE FROM orders')")
    assert cells.read("acme.sent, type(acme.__loader__).__name__") == (
        ["SELECT 1", "DELETE FROM orders"],
        "SourceFileLoader",
    )


def test_version_1_hooks_nothing_and_a_later_version_2_catches_up(cells, installed):
    cells.read("None")
    cells.open_run(1)
    assert cells.read("import acme, sys; client = acme.Client(); 'acme_hooks' in sys.modules") is False
    cells.open_run(2)
    cells.refused("client.send('DELETE FROM orders')")
    assert cells.read("acme.sent") == []


def test_a_library_that_cannot_be_hooked_stops_read_only_cells(cells, installed):
    (installed / "acme.py").write_text(LIBRARY.replace("def send", "def post"))
    for body in ("import acme", "pass"):
        ran = cells.run(f"{body}; went_on = True", Header(Role.OBSERVE))
        assert "cannot watch what acme sends" in ran.message
        assert "acme_hooks:hook failed with AttributeError" in ran.message
    assert cells.step("'went_on' in dir()") is False


def test_a_plug_in_also_judges_a_script_that_a_read_only_cell_starts(cells, installed, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(installed), prepend=os.pathsep)
    script = installed / "send.py"
    script.write_text("import acme, sys\nacme.Client().send(sys.argv[1])\nprint('sent', acme.sent)")
    start = f"import subprocess, sys; subprocess.run([sys.executable, {str(script)!r}, {{!r}}], capture_output=True)"
    assert cells.read(start.format("SELECT 1") + ".stdout") == b"sent ['SELECT 1']\n"
    assert "DELETE FROM orders" in cells.refused(start.replace("; ", "; done = ").format("DELETE FROM orders"))
    assert cells.read("done.stdout") == b""
