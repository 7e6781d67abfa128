"""What is set in the panel reaches the kernel, and lasts as long as it should."""

from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from nbgate.runs import outputs
from nbgate.runs.kernel_link import FromServer
from nbgate.server import settings
from support import books
from support.places import link_of, place_of


def told(world, path=None, page="", **who):
    with place_of(world, path, **who) as place:
        settings.tell_kernel(place, page)
    return replace(link_of(world).read(FromServer), ticket_set=0)


def test_a_ticket_is_a_notebooks_and_a_key_is_a_persons(world):
    world.save(books.ONE_STEP)
    with place_of(world, kernel=False) as place:
        settings.set_ticket(place, "CHG-1")
        settings.set_key(place, "/keys/mine")
    assert told(world) == FromServer(path=str(world.runbook), ticket="CHG-1", key="/keys/mine")
    other = books.save(world.folder / "other.ipynb", books.ONE_STEP)
    assert told(world, other) == FromServer(path=str(other), key="/keys/mine")
    assert told(world, person="../colleague") == FromServer(path=str(world.runbook))
    assert not world.home.path.exists()


def test_a_ticket_follows_a_rename(world):
    world.save(books.ONE_STEP)
    with place_of(world) as place:
        settings.set_ticket(place, "CHG-1")
    told(world)
    renamed = world.runbook.rename(world.folder / "renamed.ipynb")
    assert told(world, renamed) == FromServer(path=str(renamed), ticket="CHG-1")
    assert told(world) == FromServer(path=str(renamed), ticket="CHG-1")  # A request from before the rename.


def test_no_page_is_lost_and_nothing_is_written_twice(world):
    world.save(books.ONE_STEP)
    with place_of(world) as place, ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda page: settings.tell_kernel(place, page), "abcdefgh"))
    [file] = world.root.glob("kernel-1.*")
    before = file.stat().st_ino
    assert sorted(told(world, page="a").pages) == list("abcdefgh")
    assert file.stat().st_ino == before


def test_an_emergency_holds_until_a_step_has_started_under_it(world):
    world.save(books.ONE_STEP)
    (world.folder / "nbgate.toml").write_text("[emergency]\napprovals = 1\nself_approval = true\n")

    def declare():
        with place_of(world) as place:
            settings.set_emergency(place, "the site is down")

    def run(command):
        command("--emergency", "the site is down")
        outputs.adopt(world.home, world.state(), world.runbook, whole=False)

    declare()
    run(world.run)
    assert told(world).emergency == "the site is down"
    run(world.apply)
    assert (world.effects, told(world).emergency) == (["first"], "")
    declare()
    assert told(world).emergency == "the site is down"
