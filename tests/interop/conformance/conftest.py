"""Runs each case that takes a `peer` twice, on Kafka and then on the broker under test.

The case's own assertions hold for both runs, and the two transcripts must agree.
"""

import pytest

from conformance.compare import disagreements
from conformance.peer import Peer


@pytest.fixture
def peer(kafka, broker):
    return kafka, broker


@pytest.fixture(autouse=True)
def peer_type():
    return Peer


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    if "peer" not in pyfuncitem.funcargs:
        return (yield)
    case = pyfuncitem.obj

    def run_on_both(peer, **arguments):
        transcripts = []
        for broker in peer:
            print(f"--- {broker.kind}")
            with pyfuncitem.funcargs["peer_type"](broker) as each:
                case(peer=each, **arguments)
            transcripts.append(each.transcript)
        assert transcripts[0], "the case compared nothing"
        if found := list(disagreements(pyfuncitem.name, *transcripts)):
            pytest.fail("\n".join(["the answers differ from Kafka's", *found]), pytrace=False)

    pyfuncitem.obj = run_on_both
    try:
        return (yield)
    finally:
        pyfuncitem.obj = case
