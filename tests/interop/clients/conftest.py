import functools
import itertools

import pytest

from harness.clients import Client
from harness.raw import RawClient

TOPIC_NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def client_named(tmp_path_factory):
    """Builds each client when a test first needs it."""
    return functools.cache(lambda name: Client(name, tmp_path_factory.mktemp(name)))


@pytest.fixture
def client(client_name, client_named):
    return client_named(client_name)


@pytest.fixture
def raw(broker):
    with RawClient(broker.port) as connection:
        yield connection


@pytest.fixture
def name():
    """A topic name that is not in use."""
    return f"client-test-{next(TOPIC_NUMBERS)}"
