"""Metadata and DescribeCluster."""

from conformance.peer import UNKNOWN_ID
from conformance.served import table, versions
from harness import errors
from harness.codec import NO_ID

NOT_ASKED = -(2**31)


@versions("Metadata")
def test_a_topic_and_its_broker(peer, version):
    topic = peer.topic(partitions=3)
    answer = peer.call("Metadata", version, topics=[{"name": topic.name}])
    assert [(each.node_id, each.port) for each in answer.brokers] == [(1, peer.broker.port)]
    (found,) = answer.topics
    assert found.get("topic_id", topic.id) == topic.id != NO_ID
    assert sorted(each.partition_index for each in found.partitions) == [0, 1, 2]
    for each in found.partitions:
        assert (each.leader_id, each.isr_nodes, each.get("leader_epoch", 0)) == (1, [1], 0)


@versions("Metadata")
def test_all_topics(peer, version):
    topic = peer.topic()
    with peer.unrecorded():
        answer = peer.call("Metadata", version, topics=None if version else [])
    answer["topics"] = [each for each in answer.topics if each.name.startswith(peer.prefix)]
    peer.record("Metadata", answer)
    assert [each.name for each in answer.topics] == [topic.name]


@versions("Metadata", 1)
def test_no_topics(peer, version):
    peer.topic()
    answer = peer.call("Metadata", version, topics=[])
    assert (answer.topics, answer.controller_id) == ([], 1)


@versions("Metadata", 4)
def test_a_missing_topic_is_not_created_unasked(peer, version):
    name = peer.name()
    found = peer.describe(name, version)
    assert (found.error_code, found.partitions) == (errors.UNKNOWN_TOPIC_OR_PARTITION, [])
    # Creations are ordered: had the first request made one, it would show after this.
    peer.topic()
    assert peer.describe(name, version).error_code == errors.UNKNOWN_TOPIC_OR_PARTITION


@versions("Metadata")
def test_auto_creation(peer, version):
    name = peer.name()
    with peer.unrecorded():
        peer.describe(name, version, create=True)
    peer.await_topic(name)
    assert [each.replica_nodes for each in peer.describe(name, version).partitions] == [[1]]


@versions("Metadata")
def test_the_answer_that_creates_a_topic(peer, version):
    name = peer.name()
    found = peer.describe(name, version, create=True)
    expected = peer.either(kafka=(errors.UNKNOWN_TOPIC_OR_PARTITION, []), quoll=(errors.NONE, [1]))
    assert (found.name, found.error_code, [each.leader_id for each in found.partitions]) == (name, *expected)


@versions("Metadata")
def test_illegal_names(peer, version):
    for name in "", ".", "..", "a b", "a/b", "é", "x" * 250:
        for create in True, False:
            assert peer.describe(name, version, create).error_code == errors.INVALID_TOPIC_EXCEPTION


@versions("Metadata", 4)
def test_each_topic_gets_one_entry(peer, version):
    there, missing = peer.topic().name, peer.name()
    topics = [{"name": name} for name in (there, missing, there, "a b", missing)]
    answer = peer.call("Metadata", version, topics=topics, allow_auto_topic_creation=False)
    assert sorted(each.error_code for each in answer.topics) == [0, 3, 17]


@versions("Metadata", 12)
def test_by_id(peer, version):
    topic = peer.topic()
    topics = [{"name": None, "topic_id": each} for each in (topic.id, UNKNOWN_ID)]
    answer = peer.call("Metadata", version, topics=topics)
    assert {each.topic_id: (each.error_code, each.name) for each in answer.topics} == {
        topic.id: (errors.NONE, topic.name),
        UNKNOWN_ID: (errors.UNKNOWN_TOPIC_ID, None),
    }


@versions("Metadata", 12)
def test_an_id_beats_the_name_beside_it(peer, version):
    named, identified = peer.topic(), peer.topic()
    answer = peer.call("Metadata", version, topics=[{"name": named.name, "topic_id": identified.id}])
    assert [each.name for each in answer.topics] == [identified.name]


@versions("Metadata", 10, 11)
def test_ids_are_refused_before_version_12(peer, version):
    topic = peer.topic()
    answer = peer.call("Metadata", version, topics=[{"name": None, "topic_id": topic.id}])
    assert [each.error_code for each in answer.topics] == [errors.INVALID_REQUEST]


@versions("Metadata", 8)
def test_authorized_operations(peer, version):
    answer = peer.call(
        "Metadata",
        version,
        topics=[{"name": peer.topic().name}, {"name": peer.name()}],
        allow_auto_topic_creation=False,
        include_cluster_authorized_operations=True,
        include_topic_authorized_operations=True,
    )
    assert {each.topic_authorized_operations for each in answer.topics} == {0b1101_1111_1000}


def test_a_leading_underscore_is_not_internal(peer):
    with peer.unrecorded():
        topic = peer.create(f"__{peer.name()}")
    assert not peer.describe(topic.name).is_internal


@versions("DescribeCluster")
@table("operations", {"plain": False, "with operations": True})
def test_describe_cluster(peer, version, operations):
    answer = peer.call("DescribeCluster", version, include_cluster_authorized_operations=operations)
    assert [(each.broker_id, each.port) for each in answer.brokers] == [(1, peer.broker.port)]
    assert answer.cluster_id == peer.call("Metadata", 12, topics=[]).cluster_id
    assert (answer.cluster_authorized_operations != NOT_ASKED) == operations


@versions("DescribeCluster", 1)
def test_describe_cluster_for_other_endpoints(peer, version):
    codes = [peer.call("DescribeCluster", version, endpoint_type=kind).error_code for kind in (2, 9)]
    assert codes == [errors.MISMATCHED_ENDPOINT_TYPE, errors.UNSUPPORTED_ENDPOINT_TYPE]
