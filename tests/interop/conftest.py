"""Chooses the broker under test and starts it once for all suites."""

import pytest

from harness.broker import Broker

# Their files all share one cluster.
UNDIVIDED_PACKAGES = {"security"}


def pytest_addoption(parser):
    parser.addoption(
        "--broker",
        choices=["quoll", "kafka"],
        default="quoll",
        help="the broker under test; kafka checks the tests themselves",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A file's tests share brokers that take long to start, so one worker runs them all."""
    for item in items:
        if not item.get_closest_marker("spread"):
            package = item.module.__package__
            item.add_marker(pytest.mark.xdist_group(package if package in UNDIVIDED_PACKAGES else item.module.__name__))
        if item.get_closest_marker("quoll_only") and config.getoption("broker") == "kafka":
            item.add_marker(pytest.mark.skip("only for Quoll"))


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with Broker("kafka", tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture(scope="session")
def quoll(tmp_path_factory):
    with Broker("quoll", tmp_path_factory.mktemp("quoll")) as running:
        yield running


@pytest.fixture(scope="session")
def broker(request):
    return request.getfixturevalue(request.config.getoption("broker"))
