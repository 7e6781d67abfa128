"""Runs as the kernel's own Python starts anew under a read-only cell, as for `python x.py` or a spawned worker.

Landlock does not see what that process sends to a server. The drivers' hooks do, but are slow to load, so they load
only once it imports a client library.
"""

import os
import sys
from functools import cache
from typing import Any

from nbgate.execution.confinement import script_reads

_LIBPQ = ("psycopg", "psycopg2")
_CLIENTS = frozenset({*_LIBPQ, "http.client", "httpx", "botocore", "pymysql", "redis"})


def watch(*of_plug_ins: str) -> None:
    """Wait for the first import of a client library. The kernel names those of plug-ins, which are slow to look up."""
    clients = _CLIENTS.union(of_plug_ins)
    busy: list[bool] = []
    path = sys.path[:]  # The script's folder is not on it yet, and must not hide a module from nbgate.

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "import" and arguments[0] in clients and not busy:
            busy.append(True)
            own, sys.path = sys.path, path
            try:
                _judge_traffic(arguments[0])
            finally:
                sys.path = own
                busy.clear()

    sys.addaudithook(hook)
    script_reads.watch()


def _judge_traffic(library: str) -> None:
    if _load() and library in _LIBPQ:
        from nbgate.execution.confinement import databases

        # The hooks take over from the start-up option, which a temporary table and a pooler cannot stand.
        if (plain := databases.plain_libpq(os.environ).get("PGOPTIONS")) is not None:
            os.environ["PGOPTIONS"] = plain
        else:
            os.environ.pop("PGOPTIONS", None)


@cache
def _load() -> bool:
    try:
        from nbgate.execution import script_guard

        script_guard.put_up()
    except Exception as error:
        print(f"nbgate: what this program sends is not judged, since the guard failed: {error}", file=sys.stderr)
        return False
    return True
