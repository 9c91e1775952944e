import pytest

from tests.support.console import Visitor
from tests.support.service import Client, Service


@pytest.fixture(scope="module")
def server(tmp_path_factory, heart_bundle):
    """Shared by a module's tests, each of which has a site of its own."""
    with Service(f"sqlite:///{tmp_path_factory.mktemp('console')}/nearcase.db", heart_bundle) as running:
        yield running


@pytest.fixture
def site(request):
    return f"site-{abs(hash(request.node.nodeid))}"


@pytest.fixture
def api(server, site):
    return Client(server.http, server.key("steward", site))


@pytest.fixture
def user(server, api):
    """The same steward, signed in to the console."""
    return Visitor(server, api.key)
