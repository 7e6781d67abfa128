"""What a kernel tells the extension in its file."""

from pathlib import Path

import pytest

from nbgate.kernel.link import Notes, environment_to_tell
from nbgate.runs.home import Home
from nbgate.runs.kernel_link import FromKernel, FromServer, KernelLink, ledger_name
from support import books
from support.frontend import Frontend
from support.notebook_page import NotebookPage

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


def test_a_running_cells_source_is_masked_as_the_journal_masks_it(world):
    world.env["PGPASSWORD"] = "postgres"
    page = NotebookPage(world, [*books.head("secrets: {pw: {env: PGPASSWORD}}"), *books.FIRST])
    page.run_all()
    source, link = "user = 'postgres'", KernelLink(world.root / "kernel-1.json")
    page.type(source)
    request = {"metadata": {"cellId": "a"}, "content": {"code": source}, "header": {"session": "s", "msg_id": "m"}}
    Notes(page.host.conductor, link).begin(request, attended=True)
    assert [link.read(FromKernel).cell.source] == [one.source for one in world.state().shown.values() if one.key]


@pytest.mark.parametrize("url", ["postgresql://ops:hunter2@db/gate", "postgresql://db/gate?password=hunter2"])
def test_a_ledgers_password_is_told_only_to_a_server_that_has_no_other_way_to_it(world, url):
    link = KernelLink(world.root / "kernel-1.json")

    def told(variables, on_the_server):
        link.write(FromServer(ledger=ledger_name(on_the_server)))
        environment = environment_to_tell(Home(folder=world.folder, variables=world.env | variables), link)
        server = Home(folder=world.folder, variables=world.env | {"NBGATE_LEDGER": on_the_server} | environment)
        assert server.address == url
        return "hunter2" in str(environment)

    assert not told({"NBGATE_LEDGER": url}, url)
    assert told({"NBGATE_LEDGER": url}, url.replace("gate", "other"))
    assert told({"NBGATE_LEDGER": url}, "")
    (world.folder / "nbgate.toml").write_text(f'ledger = "{url}"\n')
    assert not told({}, "other.sqlite")
