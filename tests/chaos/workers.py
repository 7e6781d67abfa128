"""Cases in worker processes. Each worker plays one at a time, so every process below it is that case's."""

import dataclasses
import functools
import json
import multiprocessing
import os
import shutil
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psycopg

from chaos import checks, family, trial
from chaos.cases import Case
from chaos.facts import Facts


@dataclasses.dataclass
class Result:
    case: Case
    facts: Facts | None
    violations: list[tuple[str, str]]
    cpu: float  # Seconds, without the database server's.
    folder: Path  # Kept only after a violation.


def pool(jobs):
    return ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), family.adopt_orphans)


def results(cases, jobs, postgres):
    workers = pool(jobs)
    try:
        yield from workers.map(functools.partial(_result, postgres), cases)
    finally:
        workers.shutdown(cancel_futures=True)


def _result(postgres, case):
    start, root = sum(os.times()[:4]), Path(tempfile.mkdtemp(prefix="chaos-"))
    try:
        facts = trial.play(case, root, _emptied(postgres) if case.ledger == "postgresql" else None)
        violations = checks.violations(facts)
    except Exception:
        facts, violations = None, [("the case can be played", traceback.format_exc())]
        family.survivors(0)
    if not violations:
        shutil.rmtree(root)
    elif facts:
        (root / "facts.json").write_text(json.dumps(dataclasses.asdict(facts), indent=1))
    return Result(case, facts, violations, sum(os.times()[:4]) - start, root)


_DATABASES = {}  # This worker's. Emptying one is much cheaper than making one.


def _emptied(postgres):
    if postgres.port not in _DATABASES:
        _DATABASES[postgres.port] = postgres.database()
    with psycopg.connect(_DATABASES[postgres.port], autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return _DATABASES[postgres.port]
