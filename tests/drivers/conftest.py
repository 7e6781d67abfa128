import contextlib

import pytest

from support.cells import Cells


@pytest.fixture
def cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with contextlib.closing(Cells(tmp_path / "scratch")) as made:
        yield made
