"""Ready-made readings for snapshots and checks.

Each probe only reads, and returns plain data that stays the same while the system does. One that cannot
read raises ProbeError: it never returns an empty state, which would compare equal to another failure.
"""

from nbgate.probes._commands import command, command_json
from nbgate.probes._errors import ProbeError
from nbgate.probes._files import file, tree
from nbgate.probes._git import git, git_remote
from nbgate.probes._http import http, http_json
from nbgate.probes._kubernetes import kubernetes
from nbgate.probes._prometheus import prometheus
from nbgate.probes._sql import sql
from nbgate.probes._tls import certificate, certificate_file

__all__ = [
    "ProbeError",
    "certificate",
    "certificate_file",
    "command",
    "command_json",
    "file",
    "git",
    "git_remote",
    "http",
    "http_json",
    "kubernetes",
    "prometheus",
    "sql",
    "tree",
]
