import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from support import books
from support.books import FIRST, ONE_STEP, SECOND
from support.team import TWO_OTHERS, Postgres, Team, make_key, shorten_leases, use_ledger
from support.world import program, until

pytestmark = pytest.mark.own_process

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_pipeline_whose_jobs_share_only_postgresql(world, postgres):
    team = Team(world, f'ledger = "{postgres.database()}"\n{TWO_OTHERS}')
    here = f'Path("{world.folder}", "app.json")'  # The system that is changed, which every job can reach.
    setup = books.SETUP.replace('Path("app.json")', here).replace('"effects.txt"', f'"{world.folder}/effects.txt"')
    world.save([setup if cell == books.SETUP else cell for cell in ONE_STEP])
    runner = make_key(world.root / "runner")
    jobs = iter(range(99))

    def job(*arguments, is_runner=True):
        folder = world.root / f"job-{next(jobs)}"
        shutil.copytree(world.folder, folder, ignore=shutil.ignore_patterns("app.json", "effects.txt"))
        env = world.env | {"NBGATE_HOME": str(folder / "home")}
        env |= {"NBGATE_RUNNER_KEY": (world.root / "runner").read_text()} if is_runner else {}
        done = world.cli(*arguments, "--json", cwd=folder, env=env)
        shutil.rmtree(folder)
        return done

    def approve(request):
        for name in ("first", "second"):
            assert job("approve", request, "--yes", *team.key(name), is_runner=False).code == 0

    approve(job("plan", "tune.ipynb", *team.key("asker")).json["request"])
    record = world.root / "record.ipynb"
    done = job("run", "tune.ipynb", "-o", record)
    assert (done.code, world.effects) == (0, ["first"])
    assert "hush-hush" not in record.read_text()
    (world.root / "trusted").write_text(f"runner {runner}\n{team.signers.read_text()}")
    assert job("verify", record, "--trust", world.root / "trusted", "--require-done", is_runner=False).code == 0
    approve(job("rollback", done.json["run"], *team.key("asker")).json["request"])
    assert (job("rollback", done.json["run"]).code, world.app) == (0, books.APP)

    head, kept = world.root / "head.json", world.root / "kept"
    env = world.env | {"NBGATE_HOME": str(kept), "NBGATE_RUNNER_KEY": str(world.root / "runner")}
    listed = world.cli("register", "--json", "--head-out", head, env=env).json["runs"]
    assert [(row["kind"], row["disposition"], row["approvers"]) for row in listed if row["started"]] == [
        ("run", "rolled back", ["first", "second"]),
        ("rollback", "rolled back", ["first", "second"]),
    ]
    audit = ("register", kept / "runs", "--head", head, "--trust", world.root / "trusted")
    assert (len(listed), job(*audit, is_runner=False).code) == (4, 0)
    (world.root / "trusted").write_text(f"runner {runner}\n")
    without_the_approvers = job(*audit, is_runner=False).json
    assert (without_the_approvers["exit"], without_the_approvers["completeness"]["gaps"]) == (21, [])


def test_with_postgresql_down_nothing_starts_and_nothing_is_lost(world, opened):
    server = Postgres()
    world.cleanups.append(server.close)
    use_ledger(world, server.database())
    shorten_leases(world, 2)
    cells = [*books.head(), FIRST[0] + "\n!until test -e go; do sleep 0.05; done", *FIRST[1:], *SECOND]
    world.save(cells)
    world.approve(world.run().json["request"])
    kernel = opened(cells)
    server.stop()
    refused = kernel.run(cells[6]).error
    assert ("cannot be used" in refused, "hush-hush" in refused, world.effects) == (True, False, [])
    server.start()

    process = world.start("nbgate", "run", "tune.ipynb", "--json")
    until(lambda: world.effects)
    run = world.state().id
    server.stop()
    (world.folder / "go").touch()
    lost = world.finish(process)
    server.start()
    assert (lost.code, "The result is kept" in lost.json["reason"], world.effects) == (13, True, ["first"])
    assert world.events("settled", run) == []
    status = world.cli("status", run, "--json").json
    assert [event["status"] for event in world.events("settled", run)] == ["ran, not verified"]
    assert world.verify(status["notebook"]).verdict == "authentic"
    assert (world.approved("resume", run).code, world.effects) == (0, ["first", "second"])


def test_a_ledger_moves_whole_and_the_source_is_retired(world, postgres):
    world.save(ONE_STEP)
    run, address = world.apply().json["run"], postgres.database()
    world.approve(world.run("-p", "workers", "3").json["request"])
    assert world.cli("ledger", "copy", address).code == 0
    retired = world.run("-p", "workers", "3")
    assert (retired.code, "was moved" in retired.json["reason"], world.effects) == (11, True, ["first"])
    assert world.cli("ledger", "copy", postgres.database()).code == 11
    assert world.cli("ledger", "copy", address).code == 0
    world.env["NBGATE_LEDGER"] = address
    assert (world.run("-p", "workers", "3").code, world.effects) == (0, ["first", "first"])
    assert world.cli("status", run, "--json").json["status"] == "DONE"
    assert run in world.cli("register", "--json").out


def test_the_example_pipelines_parse():
    subprocess.run([program("actionlint"), EXAMPLES / "github-actions.yml"], check=True)
    assert {"plan", "run"} <= yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text()).keys()
