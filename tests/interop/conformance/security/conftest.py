"""Gives these cases secured brokers, and a super user as their `peer`."""

import pytest

from conformance.security.admin import Admin
from conformance.security.secured_broker import SecuredBroker


def pytest_itemcollected(item):
    """One worker runs all of these files, so that the brokers start once."""
    item.add_marker(pytest.mark.spread)
    item.add_marker(pytest.mark.xdist_group(__package__))


@pytest.fixture(autouse=True)
def peer_type():
    return Admin


@pytest.fixture(scope="package")
def kafka(tmp_path_factory):
    with SecuredBroker("kafka", tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture(scope="package")
def broker(request, kafka, tmp_path_factory):
    if request.config.getoption("broker") == "kafka":
        yield kafka
        return
    with SecuredBroker("quoll", tmp_path_factory.mktemp("quoll")) as running:
        yield running
