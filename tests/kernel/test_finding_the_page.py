"""What only a real kernel shows of a resume that a button gives, and of how the notebook is found."""

from pathlib import Path

import pytest

from nbgate.runs.kernel_link import FromServer, KernelLink
from support import books
from support.books import ONE_STEP, SECOND
from support.frontend import Frontend

pytestmark = pytest.mark.kernel


def run_all(world, kernel):
    code = ((number, source) for number, source in enumerate(world.cells, 1) if not isinstance(source, books.Prose))
    return [kernel.send(source, cell_id=f"c{number}") for number, source in code]


def approving(world, kernel, queue):
    kernel.until(lambda: queue[-1].reply or world.approve_all())
    return kernel.wait(queue[-1])


def unseen(kernel, command):
    for source in ("%load_ext nbgate", command):
        assert (sent := kernel.run(source, silent=True, allow_stdin=False)).status == "ok", sent.text


def test_a_form_s_values_last_through_unseen_resumes_and_a_restart(world):
    cells = [*ONE_STEP, SECOND[0].replace("\n", "\nopen('fixed').close()\n", 1), *SECOND[1:]]
    cells[3] = cells[3].replace("%%runbook", "%%runbook --form")
    world.save(cells)
    kernel = Frontend(world)
    queue = run_all(world, kernel)
    kernel.button("Start")
    field = next(key for key, state in kernel.widgets.items() if state.get("value") == "blue")
    kernel.comm(field, {"method": "update", "state": {"value": "gold"}, "buffer_paths": []})
    kernel.click("Start")
    approving(world, kernel, queue)
    run = world.state().id
    unseen(kernel, f"%nbgate resume {run}")
    approving(world, kernel, run_all(world, kernel))
    assert (world.state().brief.parent, world.state().route) == (run, "BLOCKED")
    assert world.verify(kernel.save_as(world.runbook)).verdict == "authentic"
    (world.folder / "fixed").touch()
    kernel = Frontend(world)
    unseen(kernel, f"%nbgate resume {run}")
    assert approving(world, kernel, run_all(world, kernel)).status == "ok"
    assert (world.app["label"], world.effects) == ("gold", ["first", "second"])
    assert world.verify(kernel.save_as(world.runbook)).verdict == "authentic"


def test_the_extension_s_path_counts_first_and_then_that_of_vs_code(world):
    world.save([*books.head(), "%%health up\nassert read()"])
    (elsewhere := world.root / "elsewhere").mkdir()
    in_vs_code, in_the_panel = (books.save(elsewhere / name, world.cells) for name in ("a.ipynb", "b.ipynb"))
    kernel = Frontend(world)

    def path_of_a_run():
        kernel.wait(run_all(world, kernel)[-1])
        assert world.state().route == "DONE"
        return Path(world.state().opened.path)

    kernel.run(f"__vsc_ipynb_file__ = {str(in_vs_code)!r}", silent=True)
    assert path_of_a_run() == in_vs_code
    KernelLink(Path(kernel.manager.connection_file)).write(FromServer(path=str(in_the_panel)))
    assert path_of_a_run() == in_the_panel
