"""Quoll's own limits, which docs/compatibility.md lists. Kafka has no part in these cases."""

import struct

import lz4.frame
import pytest

from conformance.served import table
from harness import errors
from harness.batches import batch, compress, record
from harness.broker import Broker
from harness.raw import RawClient, new_topic, offsets_of
from harness.transactions import Transactor

WAIT = {"max_wait_ms": 60_000, "min_bytes": 1}
SKIPPABLE_ZSTD_FRAME = struct.pack("<II", 0x184D2A50, 0)


@pytest.fixture(scope="module")
def quoll(tmp_path_factory):
    with Broker("quoll", tmp_path_factory.mktemp("quoll"), {"quoll.memory.bytes": 64 << 20}) as running:
        yield running


@pytest.fixture
def raw(quoll):
    with RawClient(quoll.port) as connection:
        yield connection


@pytest.fixture
def topic(raw, tmp_path):
    return raw.create(tmp_path.name, configs={"cleanup.policy": "compact"})


def test_a_fetch_waits_only_if_there_is_memory_for_it(raw, topic):
    wide = raw.create(f"{topic.name}-wide", partitions=5000)
    raw.call("Fetch", 12, topics=[wide.reads(dict.fromkeys(range(5000), 0))], **WAIT)
    raw.send("Fetch", 12, topics=[wide.reads(dict.fromkeys(range(500), 0))], **WAIT)
    assert raw.is_silent()


def test_a_fetch_does_not_wait_for_more_than_it_can_take(raw, topic):
    for _ in range(2):
        raw.produce(topic, batch(record(key=b"k")))
    assert offsets_of(raw.fetch(topic, partition_max_bytes=1, request={**WAIT, "min_bytes": 1 << 20})) == [0]


def test_a_connection_keeps_its_last_four_sessions(raw, topic):
    ids = [raw.call("Fetch", 12, session_epoch=0, topics=[topic.reads({0: 0})]).session_id for _ in range(5)]
    codes = [raw.call("Fetch", 12, session_id=each, session_epoch=1).error_code for each in ids]
    assert codes == [errors.FETCH_SESSION_ID_NOT_FOUND, 0, 0, 0, 0]


@table(
    "codec, body",
    {
        "linked lz4 blocks": ("lz4", lambda plain: lz4.frame.compress(plain, block_linked=True)),
        "a skippable zstd frame": ("zstd", lambda plain: SKIPPABLE_ZSTD_FRAME + compress("zstd", plain)),
    },
)
def test_refused_framing(raw, topic, codec, body):
    large = record(bytes(200_000), b"k")
    assert raw.produce(topic, batch(large, codec=codec, body=body)).error_code == errors.INVALID_RECORD
    assert raw.produce(topic, batch(large, codec=codec)).base_offset == 0


def test_a_hundred_bad_records_are_listed(raw, topic):
    assert len(raw.produce(topic, batch(*[b"no key"] * 101)).record_errors) == 100


def test_the_size_of_a_topics_settings(raw):
    configs = {f"{side}.replication.throttled.replicas": ",".join(["0:1"] * 5000) for side in ("leader", "follower")}
    (answer,) = raw.call("CreateTopics", 7, topics=[new_topic("wordy", configs=configs)]).topics
    assert (answer.error_code, "32768 bytes" in answer.error_message) == (errors.INVALID_CONFIG, True)


def test_the_length_of_a_transactional_id(raw):
    codes = [Transactor.loaded(raw, "x" * length).init() for length in (32_767, 32_768)]
    assert codes == [errors.NONE, errors.INVALID_REQUEST]
