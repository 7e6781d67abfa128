import pytest

from support.direct import DirectWorld


@pytest.fixture
def world(tmp_path):
    made = DirectWorld(tmp_path)
    yield made
    made.close()
