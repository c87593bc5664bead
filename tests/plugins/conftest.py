import pytest

from tests.plugins.homes import home_in


@pytest.fixture(scope="session")
def published_sites(tmp_path_factory, empty_registry):
    """Each is made once, in one store. A test that changes the store puts it back."""
    from tests.plugins.sites import barometers, planned_shop

    folder = tmp_path_factory.mktemp("sites")
    with home_in(folder, empty_registry):
        return {"planned": planned_shop(folder), "hourly": barometers(folder)}


@pytest.fixture
def sites(published_sites, monkeypatch):
    """The pages show their store, and ask for no login."""
    from forecasting.web import access, app
    from tests.plugins.sites import Anyone

    monkeypatch.setenv("FORECASTING_STORE", published_sites["planned"].store.address(""))
    monkeypatch.setitem(app.app.dependency_overrides, access.Reader, Anyone)
    app._store.cache_clear()
    yield published_sites
    app._store.cache_clear()


@pytest.fixture
def planned(sites):
    return sites["planned"]


@pytest.fixture
def hourly(sites):
    return sites["hourly"]
