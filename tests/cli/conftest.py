import pytest
from fake_guests import Guests


@pytest.fixture(autouse=True)
def index_folder(tmp_path_factory, monkeypatch):
    """No test leaves an index in the user's cache, or finds one there."""
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    return cache / "xentrail" / "index"


@pytest.fixture
def guests():
    guests = Guests()
    yield guests
    guests.close()
