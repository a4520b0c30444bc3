import pytest

from machines import Site, make_hub


@pytest.fixture(scope="session", autouse=True)
def hub():
    make_hub()


@pytest.fixture
def site():
    with Site() as site:
        yield site
