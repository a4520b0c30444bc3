"""Idempotent producers and their consumers through `kill -9` and a restart of the broker."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from clients.records import by_partition, numbered, places, record, stored
from harness.batches import batch
from harness.broker import Broker
from harness.connection import eventually
from harness.raw import LATEST, RawClient

PARTITIONS, CHUNK = 3, 3000


@pytest.fixture
def broker(request, tmp_path):
    """A broker that no other test depends on."""
    with Broker(request.config.getoption("broker"), tmp_path) as running:
        yield running


@pytest.mark.parametrize("client_name", ["java", "confluent-kafka", "franz-go"])
def test_a_stream_stays_exact(broker, raw, client, name):
    topic = raw.create(name, PARTITIONS)
    records = [record(f"{at:0200}", partition=at % PARTITIONS) for at in range(4 * CHUNK)]
    warm_up, in_flight, while_down, afterwards = (records[at : at + CHUNK] for at in range(0, len(records), CHUNK))
    with (
        client.start(broker, "produce", name, "none", -1) as producer,
        client.start(broker, "consume", name, len(records), *[0] * PARTITIONS) as consumer,
    ):
        producer.feed(warm_up)
        eventually(lambda: producer.lines_so_far() == consumer.lines_so_far() == CHUNK, "the stream to flow")
        producer.feed(in_flight)
        broker.kill()
        # A producer may stop taking records until the broker is back.
        with ThreadPoolExecutor() as pool:
            feeding = pool.submit(producer.feed, while_down)
            broker.start()
            feeding.result()
        producer.feed(afterwards)
        acknowledged, consumed = producer.finish(), consumer.finish()

    expected = numbered(records)
    with RawClient(broker.port) as restarted:
        assert stored(restarted, topic, PARTITIONS) == expected
    assert sorted(acknowledged) == places(expected)
    assert by_partition(consumed) == expected


def test_a_retry_is_recognised_after_the_restart(broker, raw, name):
    """A real client retries a stored batch only if the kill falls before its answer. This always does."""
    topic, producer_id = raw.create(name), raw.new_producer_id()
    batches = [batch(b"v", producer_id=producer_id, producer_epoch=0, base_sequence=at) for at in range(4)]
    assert [raw.produce(topic, each).base_offset for each in batches[:3]] == [0, 1, 2]
    broker.kill()
    broker.start()
    with RawClient(broker.port) as restarted:
        assert restarted.await_topic(name) == topic
        # Across a restart Kafka remembers only a producer's last batch. Quoll must remember all in flight.
        for at in range(2 if broker.kind == "kafka" else 0, 4):
            assert restarted.produce(topic, batches[at]).base_offset == at
        assert restarted.list_offset(topic, LATEST).offset == 4
        assert restarted.new_producer_id() != producer_id
