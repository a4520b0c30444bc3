"""Adding, describing and measuring partitions, and their leaders. `test_cluster.py` has more of these."""

import pytest

from conformance.served import table, versions
from harness import errors
from harness.batches import batch
from harness.connection import eventually
from harness.raw import PREFERRED, QUORUM, UNCLEAN


def await_count(peer, topic, count):
    with peer.unrecorded():
        eventually(lambda: len(peer.describe(topic.name).partitions) == count, f"{count} partitions")
    peer.await_topic(topic.name)


@versions("CreatePartitions")
@pytest.mark.parametrize("layout", [None, [(1,), (1,)]], ids=["placed", "assigned"])
def test_growing_keeps_the_records(peer, version, layout):
    topic = peer.topic()
    peer.produce(topic, batch(b"v"))
    assert peer.grow(topic.name, 3, layout, version).error_code == errors.NONE
    await_count(peer, topic, 3)
    assert [peer.produce(topic, batch(b"v"), index=index).base_offset for index in range(3)] == [1, 0, 0]


@pytest.mark.parametrize("validate_only", [False, True])
@table(
    "count, layout, error",
    {
        "equal": (2, None, errors.INVALID_PARTITIONS),
        "lower": (1, None, errors.INVALID_PARTITIONS),
        "negative": (-1, None, errors.INVALID_PARTITIONS),
        "empty assignment": (3, [], errors.INVALID_REPLICA_ASSIGNMENT),
        "short assignment": (4, [(1,)], errors.INVALID_REPLICA_ASSIGNMENT),
        "no replica": (3, [()], errors.INVALID_REPLICA_ASSIGNMENT),
        "unknown broker": (3, [(2,)], errors.INVALID_REPLICA_ASSIGNMENT),
        "broker twice": (3, [(1, 1)], errors.INVALID_REPLICA_ASSIGNMENT),
    },
)
def test_bad_growth(peer, count, layout, error, validate_only):
    topic = peer.topic(2)
    assert peer.grow(topic.name, count, layout, validate_only=validate_only).error_code == error
    assert len(peer.describe(topic.name).partitions) == 2


def test_each_topic_grows_or_not_by_itself(peer):
    good, twice, missing = peer.topic(), peer.topic(), peer.missing_topic()
    assert peer.grow(good.name, 9, validate_only=True).error_code == errors.NONE
    topics = [{"name": each.name, "count": 2, "assignments": None} for each in (twice, good, missing, twice)]
    found = peer.call("CreatePartitions", 3, topics=topics, timeout_ms=10_000).results
    assert {each.name: each.error_code for each in found} == {
        good.name: errors.NONE,
        twice.name: errors.INVALID_REQUEST,
        missing.name: errors.UNKNOWN_TOPIC_OR_PARTITION,
    }
    await_count(peer, good, 2)


def page(peer, names, cursor=None, **fields):
    cursor = cursor and {"topic_name": cursor[0], "partition_index": cursor[1]}
    return peer.call("DescribeTopicPartitions", 0, topics=[{"name": each} for each in names], cursor=cursor, **fields)


def places(answer):
    return [(topic.name, each.partition_index) for topic in answer.topics for each in topic.partitions]


@pytest.mark.parametrize("limit", [-1, 1, 2, 3, 5, 2000])
def test_pages_cover_each_partition_once(peer, limit):
    first, missing, second = peer.topic(3).name, peer.name(), peer.topic(2).name
    found, cursor = [], None
    while not found or cursor:
        answer = page(peer, [second, "a/b", first, missing, second], cursor, response_partition_limit=limit)
        assert len(places(answer)) <= max(limit, 1)
        found += places(answer)
        cursor = answer.next_cursor and (answer.next_cursor.topic_name, answer.next_cursor.partition_index)
    assert found == [(first, 0), (first, 1), (first, 2), (second, 0), (second, 1)]


def test_no_names_means_all_topics(peer):
    first, second = peer.topic(3).name, peer.topic(2).name
    answer = page(peer, [], (first, 2), response_partition_limit=2)
    assert places(answer) == [(first, 2), (second, 0)]


def test_odd_cursors(peer):
    name = peer.topic().name
    assert places(page(peer, [name], (name, 5))) == []
    for cursor in [(name, -1), (peer.name(), 0)]:
        assert [each.error_code for each in page(peer, [name], cursor).topics] == [errors.INVALID_REQUEST]


@versions("DescribeLogDirs")
def test_log_dirs(peer, version):
    topic = peer.topic(3)
    peer.produce(topic, batch(bytes(50_000)))
    peer.produce(topic, batch(b"v"), index=1)
    wanted = [{"topic": topic.name, "partitions": [0, 1, 7]}, {"topic": peer.name(), "partitions": [0]}]
    (folder,) = peer.call("DescribeLogDirs", version, topics=wanted).results
    assert folder.log_dir == str(peer.broker.log.parent / "data")
    assert version < 4 or 0 < folder.usable_bytes <= folder.total_bytes
    ((large, small),) = (sorted(each.partitions, key=lambda each: each.partition_index) for each in folder.topics)
    assert 0 < small.partition_size < 50_000 < large.partition_size < 60_000
    with peer.unrecorded():
        (folder,) = peer.call("DescribeLogDirs", version, topics=None).results
    assert [len(each.partitions) for each in folder.topics if each.name == topic.name] == [3]
    assert peer.call("DescribeLogDirs", version, topics=[]).results[0].topics == []


@versions("ElectLeaders")
@pytest.mark.parametrize("kind", [PREFERRED, UNCLEAN])
def test_elections_with_nothing_to_do(peer, version, kind):
    topic = peer.topic()
    assert peer.elect(topic.name, 0, kind, version).error_code == errors.ELECTION_NOT_NEEDED
    assert peer.elect(topic.name, 1, kind, version).error_code == errors.UNKNOWN_TOPIC_OR_PARTITION
    assert peer.elect(peer.name(), 0, kind, version).error_code == errors.UNKNOWN_TOPIC_OR_PARTITION
    with peer.unrecorded():
        results = peer.call("ElectLeaders", version, election_type=kind, topic_partitions=None).replica_election_results
    assert [each.partition_result for each in results if each.topic == topic.name] == [[]]


def test_an_unknown_kind_of_election(peer):
    assert peer.elect(peer.topic().name, 0, 9).error_code == errors.INVALID_REQUEST


@versions("DescribeQuorum")
def test_the_quorum_of_one(peer, version):
    with peer.unrecorded():
        answer = peer.call("DescribeQuorum", version, topics=QUORUM)
    (quorum,) = answer.topics[0].partitions
    (voter,) = quorum.current_voters
    assert (quorum.leader_id, voter.replica_id) == (1, 1)
    # The rest is comparable.
    assert 0 < quorum.pop("high_watermark") <= voter.pop("log_end_offset")
    assert quorum.pop("leader_epoch") >= 0
    if version >= 2:
        del voter["replica_directory_id"]
        assert f":{answer.nodes[0].listeners[0].pop('port')}\n" in peer.broker.properties.read_text()
    peer.record("DescribeQuorum", answer)


@versions("DescribeQuorum")
@table("name, index", {"topic": ("other", 0), "partition": ("__cluster_metadata", 1)})
def test_the_quorum_of_something_else(peer, version, name, index):
    topics = [{"topic_name": name, "partitions": [{"partition_index": index}]}]
    (found,) = peer.call("DescribeQuorum", version, topics=topics).topics[0].partitions
    assert found.error_code == errors.UNKNOWN_TOPIC_OR_PARTITION
