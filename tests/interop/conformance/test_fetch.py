"""Fetch without sessions."""

import time

from conformance.served import table, versions
from harness import errors
from harness.batches import batch
from harness.raw import offsets_of

WAIT = {"max_wait_ms": 60_000, "min_bytes": 1}
PAIR = batch(b"a" * 100, b"b" * 100)


def filled(peer, partitions=1):
    """A topic with offsets 0 to 5 in three batches on each partition."""
    topic = peer.topic(partitions)
    with peer.unrecorded():
        for index in list(range(partitions)) * 3:
            assert peer.produce(topic, PAIR, index=index).error_code == errors.NONE
    return topic


def only_partition(answer):
    ((partition,),) = (each.partitions for each in answer.responses)
    return partition


@versions("Fetch")
def test_whole_batches_from_the_one_that_holds_the_offset(peer, version):
    topic = filled(peer)
    for isolation_level in 0, 1:
        found = peer.fetch(topic, 3, version, request={"isolation_level": isolation_level})
        assert offsets_of(found) == [2, 3, 4, 5]
        assert (found.high_watermark, found.last_stable_offset) == (6, 6)


@versions("Fetch")
def test_nothing_to_read(peer, version):
    for topic, end in (peer.topic(), 0), (filled(peer), 6):
        for isolation_level in 0, 1:
            found = peer.fetch(topic, end, version, request={"isolation_level": isolation_level})
            assert (found.error_code, found.high_watermark, found.records) == (0, end, b"")


@versions("Fetch")
def test_errors_are_answered_at_once(peer, version):
    topic = filled(peer)
    unknown = errors.UNKNOWN_TOPIC_ID if version >= 13 else errors.UNKNOWN_TOPIC_OR_PARTITION
    for wanted, offset, index, expected in [
        (topic, 7, 0, errors.OFFSET_OUT_OF_RANGE),
        (topic, -1, 0, errors.OFFSET_OUT_OF_RANGE),
        (topic, 0, 1, errors.UNKNOWN_TOPIC_OR_PARTITION),
        (topic, 0, -1, errors.UNKNOWN_TOPIC_OR_PARTITION),
        (peer.missing_topic(), 0, 0, unknown),
    ]:
        found = peer.fetch(wanted, offset, version, index, request=WAIT)
        assert (found.error_code, found.records) == (expected, b"")


def test_one_error_ends_the_wait_for_all(peer):
    answer = peer.call("Fetch", 12, topics=[peer.topic(2).reads({0: 0, 1: 5})], **WAIT)
    assert [each.error_code for each in answer.responses[0].partitions] == [0, 1]


@versions("Fetch")
def test_no_partitions(peer, version):
    assert peer.call("Fetch", version, topics=[], **WAIT).responses == []


@versions("Fetch", 9)
def test_current_leader_epoch(peer, version):
    topic = filled(peer)
    assert offsets_of(peer.fetch(topic, 4, version, current_leader_epoch=0)) == [4, 5]
    for offset in 0, 99:
        found = peer.fetch(topic, offset, version, current_leader_epoch=1)
        assert found.error_code == errors.UNKNOWN_LEADER_EPOCH
    assert offsets_of(peer.fetch(topic, 4, version, current_leader_epoch=-2)) == [4, 5]


@versions("Fetch", 12)
def test_last_fetched_epoch(peer, version):
    topic = filled(peer)
    assert offsets_of(peer.fetch(topic, 4, version, last_fetched_epoch=0)) == [4, 5]
    found = peer.fetch(topic, 9, version, last_fetched_epoch=0, request=WAIT)
    assert (found.error_code, found.diverging_epoch) == (0, {"epoch": 0, "end_offset": 6})
    assert peer.fetch(topic, 4, version, last_fetched_epoch=3).error_code == 1


@table(
    "max_bytes, partition_max_bytes, expected",
    {
        "tiny partition limit": (1 << 20, 1, [2, 0]),
        "zero partition limit": (1 << 20, 0, [2, 0]),
        "exact partition limit": (1 << 20, 2 * len(PAIR), [4, 4]),
        "a byte short": (1 << 20, 2 * len(PAIR) - 1, [2, 2]),
        "tiny total": (1, 1 << 20, [2, 0]),
        "zero total": (0, 1 << 20, [2, 0]),
        "total ends in the second": (4 * len(PAIR), 1 << 20, [6, 2]),
    },
)
def test_limits_apply_in_request_order(peer, max_bytes, partition_max_bytes, expected):
    # Partition 2 is read from its end, so partition 1 is the first with data.
    reads = filled(peer, 3).reads({2: 6, 1: 0, 0: 0}, partition_max_bytes)
    (topic,) = peer.call("Fetch", 12, max_bytes=max_bytes, topics=[reads]).responses
    counts = [(each.partition_index, len(offsets_of(each))) for each in topic.partitions]
    assert counts == [(2, 0), (1, expected[0]), (0, expected[1])]


def test_the_wait_runs_out(peer):
    topic, start = filled(peer), time.monotonic()
    found = peer.fetch(topic, 4, request={"max_wait_ms": 200, "min_bytes": 1 << 20})
    assert time.monotonic() - start > 0.19
    assert offsets_of(found) == [4, 5]


def test_no_wait_without_a_minimum(peer):
    assert peer.fetch(peer.topic(), request={**WAIT, "min_bytes": 0}).records == b""


def test_the_wait_ends_when_the_minimum_has_gathered(peer):
    topic = peer.topic(2)
    reads = [topic.reads({0: 0, 1: 0})]
    peer.send("Fetch", 12, topics=reads, max_wait_ms=60_000, min_bytes=2 * len(PAIR))
    with peer.another() as other:
        for index in 0, 1:
            assert peer.is_silent()
            other.produce(topic, PAIR, index=index)
    assert [offsets_of(each) for each in peer.receive().responses[0].partitions] == [[0, 1]] * 2


@versions("Fetch", 12, 13)
def test_the_wait_ends_when_the_topic_is_deleted(peer, version):
    topic = peer.topic()
    peer.send("Fetch", version, topics=[topic.reads({0: 0})], **WAIT)
    assert peer.is_silent()
    with peer.another() as other:
        other.call("DeleteTopics", 5, topic_names=[topic.name], timeout_ms=10_000)
    # Kafka's code depends on how far the deletion has got; clients retry on each of these.
    with peer.unrecorded():
        assert only_partition(peer.receive()).error_code in (3, 6, 100)


@versions("Fetch", 9, 10)
def test_zstd_is_served_at_any_version(peer, version):
    by_producer, by_topic = peer.topic(), peer.topic(configs={"compression.type": "zstd"})
    peer.produce(by_producer, batch(b"v", codec="zstd"))
    assert offsets_of(peer.fetch(by_producer, 0, version)) == [0]
    assert peer.fetch(by_topic, 0, version).error_code == errors.NONE
