"""The tour's audit, after visits that leave the guide's path."""

import contextlib
import re
import shutil
from pathlib import Path

import pytest

from nbgate.files import read_notebook
from support.direct import environment

TOUR = Path(__file__).parents[2] / "binder" / "tour"


def audit(world):
    """Run the audit's Python. Its shell lines only print verdicts."""
    cells = [cell.source for cell in read_notebook(TOUR / "audit.ipynb").cells if cell.type == "code"]
    with contextlib.chdir(world.folder), environment(world.env):
        exec(re.sub(r"(?m)^!.*", "", "\n".join(cells)), {})


@pytest.mark.parametrize(("verdict", "teapot"), [("rejected", 24), ("approved", 31)])
def test_the_forgery_is_real_after_a_rejection_and_with_another_price_and_no_rollback(world, verdict, teapot):
    shutil.copytree(TOUR, world.folder, dirs_exist_ok=True)
    (world.folder / "new-prices.yaml").write_text("teapot: 31\n")
    with pytest.raises(AssertionError, match="No run has ended yet"):
        audit(world)
    world.answering(lambda request: world.decide(verdict, request, "because"), "run", "runbook.ipynb")
    audit(world)
    assert f"teapot: {teapot}\n" in (world.folder / "shop.yaml").read_text()
    assert [world.verify(path).verdict for path in world.folder.glob("records/*")] == ["authentic"]
    forged = world.verify(world.folder / "forged.ipynb")
    assert (forged.verdict, [one.kind for one in forged.differences]) == ("altered", ["source"])
