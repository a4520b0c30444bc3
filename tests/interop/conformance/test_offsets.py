"""ListOffsets and OffsetForLeaderEpoch."""

import struct

import pytest

from conformance.served import versions
from harness import errors
from harness.batches import CODECS, T0, batch, record
from harness.connection import framed, request_header
from harness.raw import EARLIEST, EARLIEST_LOCAL, LATEST, LATEST_TIERED, MAX_TIMESTAMP, RawClient

NO_MATCH = (errors.NONE, -1, -1)


def filled(peer, codec="none"):
    """Seven records whose timestamps are out of order within and between batches."""
    topic = peer.topic()
    with peer.unrecorded():
        for deltas in (10, 30, 20), (5, 50, 50), (40,):
            records = [record(timestamp=T0 + delta) for delta in deltas]
            assert peer.produce(topic, batch(*records, codec=codec)).error_code == errors.NONE
    return topic


def look_up(peer, *arguments, **fields):
    found = peer.list_offset(*arguments, **fields)
    return found.error_code, found.offset, found.timestamp


@versions("ListOffsets")
def test_both_ends(peer, version):
    for topic, end in (peer.topic(), 0), (filled(peer), 7):
        for level in 0, 1:
            assert look_up(peer, topic, EARLIEST, version, isolation_level=level) == (0, 0, -1)
            assert look_up(peer, topic, LATEST, version, isolation_level=level) == (0, end, -1)


@versions("ListOffsets")
def test_by_time(peer, version):
    topic = filled(peer)
    assert look_up(peer, topic, 0, version) == (0, 0, T0 + 10)
    assert look_up(peer, topic, T0 + 20, version) == (0, 1, T0 + 30)
    assert look_up(peer, topic, T0 + 51, version) == NO_MATCH
    assert look_up(peer, peer.topic(), 0, version) == NO_MATCH


@pytest.mark.parametrize("codec", CODECS)
def test_look_ups_see_inside_batches(peer, codec):
    topic = filled(peer, codec)
    found = [peer.list_offset(topic, T0 + delta).offset for delta in (5, 10, 11, 30, 31, 40, 50)]
    assert found == [0, 0, 1, 1, 4, 4, 4]
    assert look_up(peer, topic, MAX_TIMESTAMP) == (0, 4, T0 + 50)


@versions("ListOffsets")
def test_special_timestamps(peer, version):
    topic, unsupported = filled(peer), (errors.UNSUPPORTED_VERSION, -1, -1)
    for timestamp, since, expected in [
        (MAX_TIMESTAMP, 7, (0, 4, T0 + 50)),
        (EARLIEST_LOCAL, 8, (0, 0, -1)),
        (LATEST_TIERED, 9, NO_MATCH),
    ]:
        found = look_up(peer, topic, timestamp, version)
        assert found == (expected if version >= since else unsupported)
    assert look_up(peer, topic, -99, version) == unsupported


def test_the_max_timestamp_of_nothing(peer):
    assert look_up(peer, peer.topic(), MAX_TIMESTAMP) == NO_MATCH


@versions("ListOffsets")
def test_unknown_or_repeated_partitions(peer, version):
    topic, unknown = peer.topic(2), (errors.UNKNOWN_TOPIC_OR_PARTITION, -1, -1)
    assert look_up(peer, peer.missing_topic(), LATEST, version) == unknown
    assert look_up(peer, topic, LATEST, version, index=2) == unknown
    partitions = [{"partition_index": index, "timestamp": LATEST} for index in (0, 1, 0)]
    topics = [{"name": topic.name, "partitions": partitions}]
    (found,) = peer.call("ListOffsets", version, replica_id=-1, topics=topics).topics
    codes = sorted((each.partition_index, each.error_code) for each in found.partitions)
    assert codes == [(0, errors.INVALID_REQUEST), (1, errors.NONE)]


@versions("ListOffsets", 4)
def test_current_leader_epoch(peer, version):
    topic = filled(peer)
    found = [look_up(peer, topic, LATEST, version, current_leader_epoch=at) for at in (0, 1, -2)]
    assert [each[0] for each in found] == [0, errors.UNKNOWN_LEADER_EPOCH, errors.FENCED_LEADER_EPOCH]


def epoch_end(peer, version, topic, epoch, index=0, **fields):
    partitions = [{"partition": index, "leader_epoch": epoch, **fields}]
    topics = [{"topic": topic.name, "partitions": partitions}]
    answer = peer.call("OffsetForLeaderEpoch", version, replica_id=-1, topics=topics)
    ((found,),) = (each.partitions for each in answer.topics)
    return found.error_code, found.leader_epoch, found.end_offset


@versions("OffsetForLeaderEpoch")
def test_the_end_of_an_epoch(peer, version):
    assert epoch_end(peer, version, peer.topic(), 0) == (0, 0, 0)
    topic = filled(peer)
    assert epoch_end(peer, version, topic, 0, current_leader_epoch=0) == (0, 0, 7)
    assert epoch_end(peer, version, topic, 1) == epoch_end(peer, version, topic, -1) == NO_MATCH


@versions("OffsetForLeaderEpoch")
def test_epoch_errors(peer, version):
    topic, unknown = peer.topic(), (errors.UNKNOWN_TOPIC_OR_PARTITION, -1, -1)
    assert epoch_end(peer, version, peer.missing_topic(), 0) == unknown
    assert epoch_end(peer, version, topic, 0, index=1) == unknown
    found = epoch_end(peer, version, topic, 0, current_leader_epoch=1)
    assert found == (errors.UNKNOWN_LEADER_EPOCH, -1, -1)


def test_version_0_gives_lists(quoll):
    """Kafka 4 has dropped it. Its schema is gone too, so the bytes are spelled out."""
    with RawClient(quoll.port) as raw:
        topic = raw.create("listed-in-version-0")
        raw.produce(topic, batch(b"a", b"b"))
        name = struct.pack(">ih", 1, len(topic.name)) + topic.name.encode()
        body = struct.pack(">i", -1) + name + struct.pack(">iiqiiqi", 2, 0, LATEST, 5, 9, LATEST, 1)
        raw.socket.sendall(framed(request_header("ListOffsets", 0) + body))
        assert raw.receive_frame()[4:] == name + struct.pack(">iihiqihi", 2, 0, errors.NONE, 1, 2, 9, 3, 0)
        raw.socket.sendall(framed(request_header("ListOffsets", 0) + body[:-1]))
        assert raw.is_closed()
