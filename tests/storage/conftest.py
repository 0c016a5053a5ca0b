from contextlib import closing

import pytest

from harness.postgres import running_postgres
from storage.store import Store


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """None: the data folder's own SQLite."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").emptied()
    return None


@pytest.fixture
def store(tmp_path, database_url):
    with closing(Store(tmp_path / "data", database_url)) as opened:
        yield opened
