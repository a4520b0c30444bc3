"""Produce with well-formed batches."""

import time

import pytest

from conformance.peer import is_now
from conformance.served import table, versions
from harness import errors
from harness.batches import CODECS, LOG_APPEND_TIME, T0, batch, record, snappy_blocks
from harness.connection import eventually
from harness.raw import LATEST, records_of

each_codec = pytest.mark.parametrize("codec", CODECS)
plain_and_compressed = pytest.mark.parametrize("codec", ["none", "gzip"])


@versions("Produce")
def test_offsets_are_dense(peer, version):
    topic = peer.topic()
    assert peer.produce(topic, batch(b"a", b"b"), version, acks=1).base_offset == 0
    assert peer.produce(topic, batch(b"c"), version, acks=-1).base_offset == 2
    assert [each.value for each in records_of(peer.fetch(topic))] == [b"a", b"b", b"c"]


@versions("Produce")
def test_acks_0_is_not_answered(peer, version):
    topic = peer.topic()
    peer.send("Produce", version, acks=0, topic_data=[topic.writes({0: batch(b"a")})])
    assert peer.produce(topic, batch(b"b"), version).base_offset == 1


@versions("Produce")
def test_a_failure_with_acks_0_closes_the_connection(peer, version):
    topic = peer.topic()
    with peer.another() as other:
        writes = topic.writes({0: batch(b"kept"), 9: batch(b"lost")})
        other.send("Produce", version, acks=0, topic_data=[writes])
        assert other.is_closed()
    with peer.unrecorded():
        eventually(lambda: peer.list_offset(topic, LATEST).offset == 1, "the good write")


@versions("Produce")
def test_invalid_acks(peer, version):
    topic = peer.topic()
    for acks in 2, -2:
        answer = peer.produce(topic, batch(b"v"), version, acks=acks)
        assert answer.error_code == errors.INVALID_REQUIRED_ACKS
    assert peer.produce(topic, batch(b"v"), version, index=9, acks=2).error_code == 3
    assert peer.list_offset(topic, LATEST).offset == 0


@versions("Produce")
def test_unknown_topic_or_partition(peer, version):
    missing = peer.missing_topic()
    expected = errors.UNKNOWN_TOPIC_ID if version >= 13 else errors.UNKNOWN_TOPIC_OR_PARTITION
    assert peer.produce(missing, batch(b"v"), version).error_code == expected
    topic = peer.topic()
    for index in 1, -1:
        answer = peer.produce(topic, batch(b"v"), version, index)
        assert answer.error_code == errors.UNKNOWN_TOPIC_OR_PARTITION
    assert peer.describe(missing.name).error_code == errors.UNKNOWN_TOPIC_OR_PARTITION


@versions("Produce")
def test_partitions_succeed_and_fail_independently(peer, version):
    first, second, good = peer.topic(partitions=2), peer.topic(), batch(b"v")
    data = [first.writes({0: batch(b"v", crc=1), 1: good, 2: good}), second.writes({0: good})]
    answer = peer.call("Produce", version, acks=-1, timeout_ms=10_000, topic_data=data)
    codes = [each.error_code for topic in answer.responses for each in topic.partition_responses]
    assert sorted(codes) == [0, 0, errors.CORRUPT_MESSAGE, errors.UNKNOWN_TOPIC_OR_PARTITION]


def test_no_topics(peer):
    assert peer.call("Produce", 9, acks=1, topic_data=[]).responses == []


@versions("Produce")
def test_zstd_needs_version_7(peer, version):
    answer = peer.produce(peer.topic(), batch(b"v", codec="zstd"), version)
    assert answer.error_code == (0 if version >= 7 else errors.UNSUPPORTED_COMPRESSION_TYPE)


@each_codec
def test_the_clients_bytes_are_kept(peer, codec):
    topic = peer.topic()
    headers = [(b"h", b"1"), (b"h", None), (b"", b""), (b"a", b"2")]
    sent = batch(record(None, b""), record(b"", None), record(b"v" * 999, b"k", headers), codec=codec)
    assert peer.produce(topic, sent).error_code == errors.NONE
    # Everything but the base offset, the length and the leader epoch.
    assert peer.fetch(topic).records[16:] == sent[16:]


def test_snappy_in_javas_framing(peer):
    topic, values = peer.topic(), [b"a" * 40_000, b"b" * 40_000]
    assert peer.produce(topic, batch(*values, codec="snappy", body=snappy_blocks)).error_code == 0
    assert [each.value for each in records_of(peer.fetch(topic))] == values


def test_the_leader_epoch_is_stamped(peer):
    topic = peer.topic()
    peer.produce(topic, batch(b"v", leader_epoch=42))
    assert peer.stored_batches(topic)[0].leader_epoch == 0


@each_codec
@table("claimed", {"unset": -1, "too low": T0, "too high": T0 + 99})
def test_the_max_timestamp_is_recomputed(peer, codec, claimed):
    topic, records = peer.topic(), [record(timestamp=T0 + delta) for delta in (3, 9, -5)]
    peer.produce(topic, batch(*records, codec=codec, max_timestamp=claimed))
    assert peer.stored_batches(topic)[0].max_timestamp == T0 + 9
    assert peer.list_offset(topic, T0 + 4).offset == 1


@plain_and_compressed
def test_records_may_have_no_timestamp(peer, codec):
    topic = peer.topic(configs={"message.timestamp.before.max.ms": "1000"})
    assert peer.produce(topic, batch(record(timestamp=-1), codec=codec)).error_code == errors.NONE
    assert records_of(peer.fetch(topic))[0].timestamp == -1


FUTURE = T0 + 3 * 3_600_000


@plain_and_compressed
@table(
    "configs, timestamp, expected",
    {
        "future": ({}, FUTURE, errors.INVALID_TIMESTAMP),
        "future allowed": ({"message.timestamp.after.max.ms": "86400000"}, FUTURE, errors.NONE),
        "past": ({"message.timestamp.before.max.ms": "7200000"}, 1, errors.INVALID_TIMESTAMP),
        "past allowed": ({}, 1, errors.NONE),
        "negative": ({}, -5, errors.NONE),
        "overwritten": ({"message.timestamp.type": "LogAppendTime"}, FUTURE, errors.NONE),
    },
)
def test_timestamp_limits(peer, codec, configs, timestamp, expected):
    sent = batch(record(), record(timestamp=timestamp), codec=codec)
    assert peer.produce(peer.topic(configs=configs), sent).error_code == expected


@each_codec
def test_log_append_time(peer, codec):
    topic = peer.topic(configs={"message.timestamp.type": "LogAppendTime"})
    now = peer.produce(topic, batch(b"a", b"b", codec=codec)).log_append_time_ms
    assert is_now(now)
    assert now <= time.time() * 1000
    (stored,) = peer.stored_batches(topic)
    assert (stored.attributes & LOG_APPEND_TIME, stored.max_timestamp) == (LOG_APPEND_TIME, now)
    found = peer.list_offset(topic, T0 + 1)
    assert (found.offset, found.timestamp) == (0, now)


@plain_and_compressed
def test_a_client_may_set_the_log_append_time_flag(peer, codec):
    topic = peer.topic()
    assert peer.produce(topic, batch(b"v", codec=codec, flags=LOG_APPEND_TIME)).error_code == errors.NONE
    assert records_of(peer.fetch(topic))[0].timestamp == T0


def batch_of_size(size):
    overhead = len(batch(bytes(size - 100))) - (size - 100)
    return batch(bytes(size - overhead))


@table("configs, limit", {"default": ({}, 1_048_588), "set": ({"max.message.bytes": "500"}, 500)})
def test_the_size_limit_is_exact(peer, configs, limit):
    topic = peer.topic(configs=configs)
    assert peer.produce(topic, batch_of_size(limit + 1)).error_code == errors.MESSAGE_TOO_LARGE
    assert peer.produce(topic, batch_of_size(limit)).base_offset == 0


def test_the_size_limit_applies_to_compressed_bytes(peer):
    assert peer.produce(peer.topic(), batch(bytes(3 << 20), codec="zstd")).error_code == errors.NONE


def test_a_batch_larger_than_a_segment(peer):
    topic = peer.topic(configs={"segment.bytes": "1048576", "max.message.bytes": "2000000"})
    assert peer.produce(topic, batch(bytes(1 << 20))).error_code == errors.RECORD_LIST_TOO_LARGE


@plain_and_compressed
def test_a_compacted_topic_needs_keys(peer, codec):
    topic = peer.topic(configs={"cleanup.policy": "compact"})
    answer = peer.produce(topic, batch(record(), record(key=b"k"), record(), codec=codec))
    assert answer.error_code == errors.INVALID_RECORD
    assert [each.batch_index for each in answer.record_errors] == [0, 2]
    assert peer.produce(topic, batch(record(key=b""), codec=codec)).base_offset == 0


def test_min_insync_replicas_is_capped_at_the_replica_count(peer):
    topic = peer.topic(configs={"min.insync.replicas": "2"})
    assert peer.produce(topic, batch(b"v"), acks=-1).error_code == errors.NONE
