"""A resume that loses a race says what has become of the change, whichever of the two runs stops first."""

import contextlib

import pytest

from nbgate.engine.approval import planned
from support import books
from support.engine import EngineWorld

pytestmark = pytest.mark.kernel  # The rival is a process of its own.


@pytest.fixture
def world(tmp_path):
    with contextlib.closing(EngineWorld(tmp_path)) as made:
        yield made


@pytest.fixture
def run(world):
    world.save(books.CANARY)
    world.approve(world.run().json["request"])
    return world.run().json["run"]


def told_by(world, resume):
    """Return the disposition in a run's record, and whether its report says that the change is unresolved."""
    assert world.verify(world.record(resume)).verdict == "authentic"
    world.cli("report", world.record(resume), "-o", "report.md")
    report = (world.folder / "report.md").read_text()
    return world.cli("status", resume, "--json").json["disposition"], "is unresolved" in report


@pytest.mark.parametrize(("rival", "disposition"), [("rollback", "rolled back"), ("close", "abandoned")])
def test_if_the_change_ends_while_it_looks(world, run, monkeypatch, rival, disposition):
    world.approve()
    world.approve(world.call("nbgate", "rollback", run, "--json").json["request"])
    survey = planned.survey

    async def overtaken(*arguments, **options):
        monkeypatch.setattr(planned, "survey", survey)
        assert world.call("nbgate", rival, run, *(["--reason", "enough"] if rival == "close" else [])).code == 0
        return await survey(*arguments, **options)

    monkeypatch.setattr(planned, "survey", overtaken)
    lost = world.cli("resume", run, "--json")
    assert (lost.code, "b" in world.effects) == (11, False)
    assert lost.json["next"] == [f"nbgate status {world.home.ledger.head(run)}"]
    assert told_by(world, lost.json["run"]) == (disposition, False)


def test_if_it_opens_and_stops_while_a_rollback_waits(world, run):
    world.decide("rejected")
    resumes = []

    def resume_and_approve(request):
        if not resumes:
            resumes.append(world.call("nbgate", "resume", run, "--json").json["run"])
        world.approve(request)

    assert world.answering(resume_and_approve, "rollback", run).code == 0
    assert told_by(world, resumes[0]) == ("rolled back", False)
