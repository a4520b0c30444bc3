"""Fixtures for a module that wants brokers of its own, started with its `SETTINGS`."""

import pytest

from harness.broker import Broker


@pytest.fixture(scope="module")
def kafka(request, tmp_path_factory):
    with Broker("kafka", tmp_path_factory.mktemp("kafka"), request.module.SETTINGS) as running:
        yield running


@pytest.fixture(scope="module")
def broker(request, kafka, tmp_path_factory):
    if request.config.getoption("broker") == "kafka":
        yield kafka
        return
    with Broker("quoll", tmp_path_factory.mktemp("quoll"), request.module.SETTINGS) as running:
        yield running
