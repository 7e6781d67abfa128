"""The hint to what kind of failure it was. The texts follow the programs' own messages, and are model-labelled."""

import pytest

from nbgate.core.model.events import Cause
from nbgate.core.run.failures import error_type


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("OperationalError: server closed the connection unexpectedly", "Transient"),
        ("AdminShutdown: terminating connection due to administrator command", "Transient"),
        ("OperationalError: (2013, 'Lost connection to MySQL server during query')", "Transient"),
        ("curl: (7) Failed to connect to 127.0.0.1 port 81", "Transient"),
        ("NOREPLICAS Not enough good replicas to write.", "Transient"),
        ("assert reply.status_code == 200\n  where 503 = reply.status_code", "Transient"),
        ("TimeoutError: timed out", "Transient"),
        ("OutOfMemoryError: command not allowed when used memory > 'maxmemory'.", "State conflict"),
        ("OSError: [Errno 28] No space left on device", "State conflict"),
        ("a write was never committed: its connection was closed", "Validation"),
        ("exit status 1: kubectl wait --timeout=60s pod/web", "Validation"),
        ("exit status 2: timeout 5 ./migrate\nloading the schema: syntax error", "Validation"),
    ],
)
def test_the_type_follows_the_words(text, kind):
    assert error_type(Cause.STEP, text) == kind
