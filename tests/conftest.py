import os
import secrets
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url

from nearcase.training.demo import demo_bundle
from tests.support.bundles import train_demo
from tests.support.service import Service

SHARED = Path(__file__).parents[2] / "shared"
# The URL of a PostgreSQL server on which the tests may create and drop databases.
POSTGRESQL = os.environ.get("TEST_POSTGRESQL")


def pytest_configure():
    """Servers, commands and the processes that fit folds fail on a deprecation, as the tests do."""
    kinds = ("DeprecationWarning", "PendingDeprecationWarning", "FutureWarning")
    os.environ["PYTHONWARNINGS"] = ",".join(f"error::{kind}" for kind in kinds)


def pytest_terminal_summary(terminalreporter):
    if not POSTGRESQL:
        terminalreporter.write_line("TEST_POSTGRESQL is not set, so only the SQLite half of the tests ran.")


@pytest.fixture(scope="session", autouse=True)
def _no_settings_from_outside(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("NEARCASE_")]:
            patch.delenv(name)
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def shared_file():
    """Finds a public example file, kept beside the checkout because we may not pass it on."""

    def find(relative):
        if not (SHARED / relative).exists():
            pytest.skip(f"needs ../shared/{relative}, which is not part of the repository")
        return SHARED / relative

    return find


@pytest.fixture(scope="session")
def shared_table(shared_file):
    return lambda name: shared_file(f"data/{name}.csv")


@pytest.fixture(scope="session")
def heart_bundle(tmp_path_factory):
    return train_demo("heart", tmp_path_factory.mktemp("bundles"))


@pytest.fixture(scope="session")
def checkup_bundle(tmp_path_factory):
    return train_demo("checkup", tmp_path_factory.mktemp("bundles"), rows=1200)


@pytest.fixture(scope="session")
def liver_bundle(tmp_path_factory):
    return train_demo("liver", tmp_path_factory.mktemp("bundles"))


@pytest.fixture(scope="session")
def framingham_bundle(tmp_path_factory):
    return demo_bundle("framingham", tmp_path_factory.mktemp("bundles"))


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/nearcase.db"


@pytest.fixture
def new_postgresql_url():
    """Makes empty databases, and drops them after the test."""
    if not POSTGRESQL:
        pytest.skip("needs TEST_POSTGRESQL")
    with psycopg.connect(POSTGRESQL, autocommit=True) as server, ExitStack() as drops:

        def create():
            name = f"test_{secrets.token_hex(6)}"
            server.execute(f"CREATE DATABASE {name}")
            drops.callback(server.execute, f"DROP DATABASE {name} WITH (FORCE)")
            return make_url(POSTGRESQL).set(database=name).render_as_string(hide_password=False)

        yield create


@pytest.fixture(params=["sqlite", "postgresql"] if POSTGRESQL else ["sqlite"])
def database_url(request, sqlite_url):
    return sqlite_url if request.param == "sqlite" else request.getfixturevalue("new_postgresql_url")()


@pytest.fixture
def service(database_url, heart_bundle):
    """The heart model, served in this process from each kind of database."""
    with Service(database_url, heart_bundle) as running:
        yield running


@pytest.fixture
def steward(service):
    return service.client("steward")
