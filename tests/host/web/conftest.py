import uuid

import pytest

from tests.support.web import Site
from turnkeeper import AsyncClient


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(str(tmp_path_factory.mktemp("web") / "web.db")) as site:
        yield site


@pytest.fixture(params=["host", "client"])
def any_site(request, store):
    with Site(store, front=AsyncClient(store) if request.param == "client" else None) as site:
        yield site


@pytest.fixture
def id():
    return str(uuid.uuid4())


@pytest.fixture
def api(site, id):
    """Ann's client, at a new session."""
    return site.client("ann", f"/sessions/{id}")
