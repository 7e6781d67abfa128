import pytest

from support.servers import listening


@pytest.fixture
def restartable(postgres):
    """The session's PostgreSQL, for a test that stops it. It is up again afterwards, even if the test fails."""
    yield postgres
    if not listening(postgres.port):
        postgres.start()
