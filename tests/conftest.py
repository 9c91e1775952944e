from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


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
