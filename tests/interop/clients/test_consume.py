import pytest

from clients.records import by_partition, clients, samples, stored
from harness.batches import T0, batch, record
from harness.broker import Broker
from harness.clients import KINDS
from harness.connection import eventually
from harness.raw import EARLIEST, LATEST, RawClient


@pytest.fixture(scope="module")
def mixed(broker, client_named):
    """The records of the topic "mixed", which every client wrote to with each of its codecs."""
    with RawClient(broker.port) as raw:
        topic, sent = raw.create("mixed", 2), []
        for writer in map(client_named, KINDS):
            for codec in writer.codecs:
                records = samples(writer, f"{writer.name} {codec}")
                writer.run(broker, "produce", topic.name, codec, -1, records=records)
                sent += records
        found = stored(raw, topic, 2)
    assert [each["value"] for each in found] == [each["value"] for each in by_partition(sent)]
    return found


@clients("consume")
def test_reads_what_every_client_wrote(broker, client, mixed):
    assert by_partition(client.run(broker, "consume", "mixed", len(mixed), 0, 0)) == mixed


@clients("consume")
def test_starts_inside_a_batch(broker, raw, client, name):
    topic = raw.create(name)
    raw.produce(topic, batch(b"a", b"b", b"c", codec="gzip"))
    raw.produce(topic, batch(b"d"))
    assert client.run(broker, "consume", name, 2, 2) == stored(raw, topic, 1)[2:]


@clients("consume")
def test_sees_the_log_append_time(broker, raw, client, name):
    topic = raw.create(name, configs={"message.timestamp.type": "LogAppendTime"})
    now = raw.produce(topic, batch(b"a", b"b")).log_append_time_ms
    assert [each["timestamp"] for each in client.run(broker, "consume", name, 2, 0)] == [now, now]


@clients()
def test_offsets_and_times(broker, raw, client, name):
    topic = raw.create(name, 2)
    for deltas in (0, 10, 30, 20), (40, 50):
        raw.produce(topic, batch(*[record(timestamp=T0 + delta) for delta in deltas], codec="gzip"), index=1)
    assert raw.delete_records(topic, 1, index=1).low_watermark == 1
    expected = {EARLIEST: 1, LATEST: 6, T0: 1, T0 + 20: 2, T0 + 41: 5, T0 + 51: -1}
    assert client.run(broker, "offsets", name, 1, *expected) == list(expected.values())


@pytest.fixture(scope="module")
def compacted(request, tmp_path_factory):
    """A broker whose topic "compacted" has gaps within and between its batches, and a tombstone with a horizon."""
    settings = {"log.cleaner.backoff.ms": 100}
    broker = Broker(request.config.getoption("broker"), tmp_path_factory.mktemp("compacted"), settings)
    with broker as running, RawClient(running.port) as raw:
        configs = {"cleanup.policy": "compact", "segment.ms": "500", "min.cleanable.dirty.ratio": "0"}
        topic = raw.create("compacted", configs=configs)
        for keys in b"abc", b"cc", b"ca":
            raw.produce(topic, batch(*[record(b"v", bytes([key])) for key in keys], codec="gzip"))
        raw.produce(topic, batch(record(None, b"a")))
        raw.produce(topic, batch(record(b"v", b"end", timestamp=T0 + 1000)))
        eventually(lambda: [each["offset"] for each in stored(raw, topic, 1)] == [1, 5, 7, 8], "compaction")
        yield running, stored(raw, topic, 1)


@clients("consume")
def test_reads_a_compacted_topic(client, compacted):
    broker, records = compacted
    assert client.run(broker, "consume", "compacted", len(records), 0) == records
