"""Requests to move replicas that a single node can answer. `test_cluster.py` moves them."""

from conformance.served import table, versions
from harness import errors

PATIENT = {"timeout_ms": 10_000}


@versions("AlterPartitionReassignments")
@table(
    "replicas, error",
    {
        "where it is": ([1], errors.NONE),
        "none": ([], errors.INVALID_REPLICA_ASSIGNMENT),
        "twice": ([1, 1], errors.INVALID_REPLICA_ASSIGNMENT),
        "unknown": ([7], errors.INVALID_REPLICA_ASSIGNMENT),
        "negative": ([-1], errors.INVALID_REPLICA_ASSIGNMENT),
        "cancelled": (None, errors.NO_REASSIGNMENT_IN_PROGRESS),
    },
)
def test_an_assignment(peer, version, replicas, error):
    assert peer.reassign(peer.topic().name, replicas, version=version) == error


def test_what_does_not_exist(peer):
    name = peer.topic().name
    codes = [peer.reassign(peer.name(), [1]), peer.reassign(name, [1], index=1), peer.reassign(name, None, index=-1)]
    assert codes == [errors.UNKNOWN_TOPIC_OR_PARTITION] * 3


def test_nothing_is_moving(peer):
    wanted = [{"name": each, "partition_indexes": [0, 5]} for each in (peer.topic().name, peer.name())]
    for topics in wanted, [], None:
        assert peer.call("ListPartitionReassignments", 0, topics=topics, **PATIENT).topics == []


def test_a_broker_that_was_never_there_cannot_be_removed(peer):
    assert peer.call("UnregisterBroker", 0, broker_id=77).error_code == errors.BROKER_ID_NOT_REGISTERED
