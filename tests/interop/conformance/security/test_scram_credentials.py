"""Storing and describing SCRAM credentials."""

import pytest

from conformance.security.scram import (
    SHA_256,
    SHA_512,
    Scram,
    alter_credentials,
    deletion,
    describe_credentials,
    upsertion,
)
from conformance.served import table
from harness import errors
from harness.connection import Connection

UNACCEPTABLE = errors.UNACCEPTABLE_CREDENTIAL
CAROL = upsertion("carol")


def logs_in(peer, login):
    client = peer.connect()
    with client.unrecorded():
        return client.handshake(login.mechanism) == client.scram(login).error_code == errors.NONE


def test_credentials_come_change_and_go(peer):
    def change(**changes):
        assert set(alter_credentials(peer, **changes).values()) == {errors.NONE}
        peer.await_changes()
        return describe_credentials(peer, None)

    assert change(upsertions=[CAROL, upsertion("dave")]) == {"carol": {1: 4096}, "dave": {1: 4096}}
    assert change(upsertions=[upsertion("carol", SHA_512, iterations=16_384)])["carol"] == {1: 4096, 2: 16_384}
    assert change(upsertions=[upsertion("carol", password="new", iterations=5000)])["carol"] == {1: 5000, 2: 16_384}
    assert [logs_in(peer, Scram("carol", password=each)) for each in ("new", None)] == [True, False]
    assert change(deletions=[deletion("carol"), deletion("dave")]) == {"carol": {2: 16_384}}
    assert [logs_in(peer, Scram("carol", *each)) for each in ([SHA_256, "new"], [SHA_512])] == [False, True]


def test_describing_chosen_users(peer):
    peer.enrol(CAROL, upsertion("dave"))
    assert describe_credentials(peer, []).keys() == {"carol", "dave"}
    assert describe_credentials(peer, ["carol", "bob", ""]) == {"carol": {1: 4096}, "bob": 91, "": 91}
    twice = describe_credentials(peer, ["carol", "dave", "carol", "bob", "bob"])
    assert twice == {"carol": errors.DUPLICATE_RESOURCE, "dave": {1: 4096}, "bob": errors.DUPLICATE_RESOURCE}


@table(
    "upsertions, deletions, error",
    {
        "no name": ([CAROL | {"name": ""}], [], UNACCEPTABLE),
        "too few iterations": ([CAROL | {"iterations": 4095}], [], UNACCEPTABLE),
        "too many iterations": ([CAROL | {"iterations": 16_385}], [], UNACCEPTABLE),
        "negative iterations": ([CAROL | {"iterations": -1}], [], UNACCEPTABLE),
        "mechanism 0": ([CAROL | {"mechanism": 0}], [], errors.UNSUPPORTED_SASL_MECHANISM),
        "mechanism 3": ([CAROL | {"mechanism": 3, "iterations": 1}], [], errors.UNSUPPORTED_SASL_MECHANISM),
        "twice": ([CAROL, CAROL], [], errors.DUPLICATE_RESOURCE),
        "both hashes at once": ([CAROL, upsertion("carol", SHA_512)], [], errors.DUPLICATE_RESOURCE),
        "stored and deleted": ([CAROL], [deletion("carol", SHA_512)], errors.DUPLICATE_RESOURCE),
        "deleted twice": ([], [deletion("carol", SHA_512)] * 2, errors.DUPLICATE_RESOURCE),
        "deleting what is not there": ([], [deletion("carol")], errors.RESOURCE_NOT_FOUND),
        "deleting no name": ([], [deletion("")], UNACCEPTABLE),
        "deleting mechanism 3": ([], [deletion("carol") | {"mechanism": 3}], errors.UNSUPPORTED_SASL_MECHANISM),
    },
)
def test_a_refused_change_spares_other_users(peer, upsertions, deletions, error):
    peer.enrol(upsertion("carol", SHA_512))
    results = alter_credentials(peer, [*upsertions, upsertion("dave")], deletions)
    assert (results.pop("dave"), *results.values()) == (errors.NONE, error)
    peer.await_changes()
    assert describe_credentials(peer, None) == {"carol": {2: 4096}, "dave": {1: 4096}}


def test_an_empty_salted_password(peer):
    results = alter_credentials(peer, [CAROL | {"salted_password": b""}])
    assert results == {"carol": peer.either(kafka=errors.UNKNOWN_SERVER_ERROR, quoll=UNACCEPTABLE)}


def test_a_request_without_changes(peer):
    assert alter_credentials(peer) == {}


def test_a_refusal_of_null_for_all_users(broker):
    if broker.kind == "kafka":
        pytest.skip("Kafka never answers")
    with Connection(broker.port) as anonymous:
        answer = anonymous.call("DescribeUserScramCredentials", 0, users=None)
    assert (answer.error_code, answer.results) == (errors.CLUSTER_AUTHORIZATION_FAILED, [])
