"""What a kernel tells the extension in its file."""

from pathlib import Path

import pytest

from nbgate.runs.kernel_link import FromKernel, FromServer, KernelLink
from support import books
from support.frontend import Frontend

SECRET = "hunter2-hunter2"


@pytest.mark.own_process
def test_a_kernel_tells_its_run_and_its_running_cell_once_a_person_is_there(world):
    world.env["APP_PASSWORD"] = SECRET
    slow = "import os, time\nprint('key', os.environ['APP_PASSWORD'], '\\ud83d')\n"
    slow += "while not Path('go').exists(): time.sleep(0.02)"
    step = books.step(f"{slow}\nwrite('only', read())")
    world.save([*books.head(), *step])
    page = Frontend(world)
    connection = Path(page.manager.connection_file)
    link = KernelLink(connection)

    def told(condition):
        return page.until(lambda: condition(note := link.read(FromKernel)) and note)

    page.run("%load_ext nbgate")
    page.run("1", cell_id="unattended", allow_stdin=False)
    assert not link.has(FromKernel)

    blocked = connection.with_suffix(".nbgate-kernel")
    blocked.mkdir()
    page.run_each(books.head()[2:4])
    blocked.rmdir()
    page.run_each(books.head()[4:])
    sent = page.send(step[0], cell_id="c7")
    note = told(lambda note: note.cell and "APPROVAL NEEDED" in str(note.cell.outputs))
    assert (note.run, note.folder, note.is_open, note.is_alive()) == (world.state().id, str(world.folder), True, True)
    assert note.environment["NBGATE_LEDGER"] == world.home.address
    assert (note.cell.id, note.cell.ended) == ("c7", 0)
    assert note.cards[-1] in str(note.cell.outputs)

    world.approve()
    note = told(lambda note: any(one.get("text", "").startswith("key") for one in note.cell.outputs))
    assert SECRET not in blocked.read_text()
    assert blocked.stat().st_mode & 0o777 == 0o600
    (world.folder / "go").touch()
    assert page.wait(sent).status == "ok"
    assert list(link.read(FromKernel).cell.outputs) == world.home.outputs(world.state().shown[7].outputs)


def test_the_files_of_a_kernel_that_has_ended_are_removed(tmp_path):
    live, ended = (KernelLink(tmp_path / f"kernel-{name}.json") for name in ("live", "ended"))
    (tmp_path / "kernel-live.json").touch()
    for link in (live, ended):
        link.write(FromKernel())
        link.write(FromServer())
    live.remove_those_of_ended_kernels()
    assert {path.stem for path in tmp_path.iterdir()} == {"kernel-live"}
    assert live.has(FromKernel)
    assert live.has(FromServer)
