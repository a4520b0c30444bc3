"""Retention, compaction, compression.type and the expiry of transactional ids, on brokers that look for work often."""

import re
import time

import pytest

from conformance.own_brokers import broker, kafka  # noqa: F401
from harness import errors
from harness.batches import CODECS, DELETE_HORIZON, T0, batch, record
from harness.connection import eventually
from harness.raw import EARLIEST, LATEST, RawClient, records_of
from harness.transactions import ABORT, COMMIT, Transactor, outline

SETTINGS = {"log.cleaner.backoff.ms": 100, "log.retention.check.interval.ms": 100, "log.initial.task.delay.ms": 100}
SETTINGS |= {"transactional.id.expiration.ms": 4000, "transaction.remove.expired.transaction.cleanup.interval.ms": 100}
COMPACTED = {"cleanup.policy": "compact", "segment.ms": "500", "min.cleanable.dirty.ratio": "0"}


@pytest.fixture(params=["kafka", "broker"])
def raw(request):
    """When cleaning happens differs, so each broker is held to the same outcome instead of the same answers."""
    with RawClient(request.getfixturevalue(request.param).port) as connection:
        yield connection


@pytest.fixture
def name(request):
    return re.sub(r"\W", "-", request.node.name)


def contents(raw, topic):
    return [(each.offset, each.key, each.value) for found in raw.stored_batches(topic) for each in found.records]


def close_segment(raw, topic, key):
    """Kafka closes a segment only when a later record arrives."""
    raw.produce(topic, batch(record(b"", key, timestamp=int(time.time() * 1000))))


def remains(raw, topic):
    """The values and markers, apart from the records that close segments."""
    close_segment(raw, topic, b"end")
    return [each for each in outline(raw, topic) if each != b""]


@pytest.mark.parametrize("codec", CODECS)
def test_compaction_keeps_each_keys_last_record_as_it_was(raw, name, codec):
    topic = raw.create(name, configs=COMPACTED)
    kept = record(b"kept", b"b", headers=[(b"h", b"1"), (b"h", None)], timestamp=T0 + 7)
    raw.produce(topic, batch(record(b"old", b"a"), kept, record(b"old", b"c"), codec=codec))
    raw.produce(topic, batch(record(b"", b"a"), record(None, b"c"), codec=codec))
    close_segment(raw, topic, b"end")
    expected = [(1, b"b", b"kept"), (3, b"a", b""), (4, b"c", None), (5, b"end", b"")]
    eventually(lambda: contents(raw, topic) == expected, "compaction")

    first, second, _ = raw.stored_batches(topic)
    assert (first.base_offset, first.last_offset_delta, first.codec, first.max_timestamp) == (0, 2, codec, T0 + 7)
    assert (first.records[0].timestamp, first.records[0].headers) == (T0 + 7, kept.headers)
    assert second.attributes & DELETE_HORIZON
    assert [each.timestamp for each in second.records] == [T0, T0]
    assert [raw.list_offset(topic, end).offset for end in (EARLIEST, LATEST)] == [0, 6]
    assert raw.list_offset(topic, T0).offset == 1


def test_a_tombstone_goes_after_its_time(raw, name):
    topic = raw.create(name, configs=COMPACTED | {"delete.retention.ms": "100"})
    raw.produce(topic, batch(record(b"old", b"a"), record(None, b"a")))

    def is_gone():
        close_segment(raw, topic, b"end")
        return all(key != b"a" for _, key, _ in contents(raw, topic))

    eventually(is_gone, "the tombstone to go")


def test_compaction_drops_what_was_aborted_and_stops_at_what_is_open(raw, name):
    topic, producer = raw.create(name, configs=COMPACTED), Transactor.started(raw, name)
    for value, commits in (b"kept", COMMIT), (b"aborted", ABORT):
        producer.write(topic, record(value, b"a"))
        producer.finish(commits)
    eventually(lambda: remains(raw, topic) == [b"kept", COMMIT, ABORT], "compaction", pause=0.1)

    # The plain topic shows when the same writes would have been compacted.
    plain = raw.create(f"{name}-plain", configs=COMPACTED)
    producer.write(topic, record(b"open", b"a"))
    raw.produce(plain, batch(record(b"kept", b"a"), record(b"open", b"a")))
    eventually(lambda: remains(raw, topic) and remains(raw, plain) == [b"open"], "compaction", pause=0.6)
    assert remains(raw, topic) == [b"kept", COMMIT, ABORT, b"open"]


def test_a_marker_goes_some_time_after_its_records(raw, name):
    topic = raw.create(name, configs=COMPACTED | {"delete.retention.ms": "100"})
    producer = Transactor.started(raw, name)
    for key, value, commits in (b"a", b"old", COMMIT), (b"b", b"aborted", ABORT), (b"a", b"new", COMMIT):
        producer.write(topic, record(value, key))
        producer.finish(commits)
    eventually(lambda: remains(raw, topic) == [b"new", COMMIT], "the markers to go", pause=0.1)


def test_an_idle_transactional_id_expires(raw, name):
    topic, busy = raw.create(name), Transactor.started(raw, f"{name}-busy")
    busy.write(topic)
    idle = Transactor.started(raw, name)
    eventually(lambda: idle.describe().error_code == errors.TRANSACTIONAL_ID_NOT_FOUND, "the expiry", pause=0.1)
    assert idle.add(topic) == [errors.INVALID_PRODUCER_ID_MAPPING]
    again = Transactor.started(raw, name)
    assert (again.id != idle.id, again.epoch) == (True, 0)
    busy.finish(COMMIT)


@pytest.mark.parametrize("policy", ["delete", "compact,delete"])
def test_an_expired_log_is_emptied_and_offsets_carry_on(raw, name, policy):
    topic = raw.create(name, configs={"cleanup.policy": policy, "retention.ms": "60000"})
    raw.produce(topic, batch(record(key=b"a"), record(key=b"b")))
    eventually(lambda: raw.list_offset(topic, EARLIEST).offset == 2, "retention")
    assert raw.fetch(topic, 1).error_code == errors.OFFSET_OUT_OF_RANGE
    close_segment(raw, topic, b"new")
    assert [(each.offset, each.key) for each in records_of(raw.fetch(topic, 2))] == [(2, b"new")]


@pytest.mark.parametrize("stored", ["uncompressed", *CODECS[1:]])
def test_batches_are_stored_in_the_topics_codec(raw, name, stored):
    topic = raw.create(name, configs={"compression.type": stored})
    for sent in CODECS:
        assert raw.produce(topic, batch(record(b"v" * 100, b"k"), record(None), codec=sent)).error_code == 0
    assert {each.codec for each in raw.stored_batches(topic)} == {stored.replace("uncompressed", "none")}
    assert [value for _, _, value in contents(raw, topic)] == [b"v" * 100, None] * len(CODECS)


@pytest.mark.parametrize(("codec", "low", "high"), [("gzip", "1", "9"), ("zstd", "-5", "12")])
def test_a_higher_level_stores_fewer_bytes(raw, name, codec, low, high):
    sent = batch(*(b"order %d for %d" % (n**3 % 977, n % 89) for n in range(2000)))

    def size_at(level):
        topic = raw.create(name + level, configs={"compression.type": codec, f"compression.{codec}.level": level})
        assert raw.produce(topic, sent).error_code == 0
        return len(raw.fetch(topic, 0).records)

    assert size_at(high) < size_at(low)


def test_a_batch_must_fit_in_the_topics_codec(raw, name):
    topic = raw.create(name, configs={"compression.type": "uncompressed", "max.message.bytes": "1000"})
    assert raw.produce(topic, batch(b"v" * 2000, codec="gzip")).error_code == errors.MESSAGE_TOO_LARGE


def test_an_old_consumer_of_a_zstd_topic(raw, name):
    topic = raw.create(name, configs={"compression.type": "zstd"})
    raw.produce(topic, batch(b"v"))
    assert [raw.fetch(topic, version=version).error_code for version in (9, 10)] == [0, 0]
