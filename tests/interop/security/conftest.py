import itertools

import pytest

from clients.conftest import client_named  # noqa: F401
from security.certificates import Identity
from security.combined import CombinedCluster
from security.provider import Provider
from security.separated import SeparatedCluster

NAME_NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    return Identity.root(tmp_path_factory.mktemp("stores"))


@pytest.fixture(scope="session")
def false_root(tmp_path_factory):
    """It has the name of the true one, so only its key tells them apart."""
    return Identity.root(tmp_path_factory.mktemp("false-stores"))


@pytest.fixture(scope="session")
def provider(tmp_path_factory):
    with Provider(tmp_path_factory.mktemp("provider")) as running:
        yield running


@pytest.fixture(scope="package")
def cluster(request, tmp_path_factory, root, provider):
    kind, folder = request.config.getoption("broker"), tmp_path_factory.mktemp("combined")
    with CombinedCluster(kind, folder, root, provider) as running:
        yield running


@pytest.fixture(scope="module")
def separated(tmp_path_factory, root, provider):
    with SeparatedCluster(tmp_path_factory.mktemp("separated"), root, provider) as running:
        yield running


@pytest.fixture
def name():
    """A name that is not in use."""
    return f"secured-{next(NAME_NUMBERS):03}"
