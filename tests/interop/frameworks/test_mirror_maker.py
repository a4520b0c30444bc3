"""Follows docs/migration.md, with the properties on that page: from Apache Kafka to three nodes, and back."""

import contextlib
import re

import pytest
from confluent_kafka import Consumer, TopicPartition

from frameworks.jvm import Jvm, await_that, classpath
from frameworks.traffic import by_key, read_all, writer
from harness.batches import T0
from harness.broker import Broker, free_ports
from harness.paths import REPOSITORY
from harness.raw import TOPIC, RawClient

pytestmark = pytest.mark.timeout(600, func_only=True)

# Each has two partitions.
TOPICS = {
    "orders": {"retention.ms": "123456789", "max.message.bytes": "2000000"},
    "prices": {"cleanup.policy": "compact", "compression.type": "zstd"},
}
PARTITIONS = range(2)
SET_ON_TOPIC = 1
ALONE = {f"transaction.state.log.{key}": 1 for key in ("replication.factor", "min.isr", "num.partitions")}


def single_kafka(folder):
    folder.mkdir()
    return Broker("kafka", folder, ALONE | {"auto.create.topics.enable": "false"})


def mirror_maker(old, new, folder):
    (text,) = re.findall(r"```properties\n(.*?)```", (REPOSITORY / "docs/migration.md").read_text(), re.DOTALL)
    settings = dict(line.split(" = ") for line in text.splitlines() if line and not line.startswith("#"))
    addresses = {"old.bootstrap.servers": old.address, "new.bootstrap.servers": new.address}
    addresses["listeners"] = f"http://127.0.0.1:{free_ports(1)[0]}"
    assert set(addresses) <= set(settings)
    return Jvm(folder, classpath("connect"), "org.apache.kafka.connect.mirror.MirrorMaker", settings | addresses)


def raw_client(brokers):
    return RawClient(brokers.nodes[1].port)


def write(brokers, label):
    """An aborted transaction, and then a committed one, so that there are offsets that a copy leaves out."""
    with writer(brokers, **{"transactional.id": "writer"}) as producer:
        producer.init_transactions(60)
        for end in (producer.abort_transaction, producer.commit_transaction):
            producer.begin_transaction()
            for topic in TOPICS:
                for at in range(40):
                    key, headers = f"{label} {at}", [("by", end.__name__)]
                    producer.produce(topic, f"value {at}", key, at % 2, timestamp=T0 + at, headers=headers)
            producer.flush(60)
            end(60)

    def is_visible():
        labels = [records[-1][0].decode().split()[0] for records in contents(brokers).values()]
        return labels == [label] * len(TOPICS) * len(PARTITIONS)

    await_that(is_visible, "the commit to reach every partition")


def contents(brokers):
    return by_key(
        ((topic, each.partition()), (each.key(), each.value(), each.timestamp(), each.headers()))
        for topic in TOPICS
        for each in read_all(brokers, topic, len(PARTITIONS))
    )


def own_settings(brokers):
    with raw_client(brokers) as raw:
        found = {topic: raw.settings(TOPIC, topic).configs for topic in TOPICS}
    return {topic: {it.name: it.value for it in found[topic] if it.config_source == SET_ON_TOPIC} for topic in found}


def order_offsets(brokers):
    """Those of each partition's records."""
    return by_key((each.partition(), each.offset()) for each in read_all(brokers, "orders", len(PARTITIONS)))


def member(brokers, group):
    return contextlib.closing(Consumer({"bootstrap.servers": brokers.address, "group.id": group}))


def commit(brokers, group, count):
    """As if the group had read `count` records of each partition."""
    offsets = order_offsets(brokers)
    with member(brokers, group) as consumer:
        places = [TopicPartition("orders", index, offsets[index][count - 1] + 1) for index in PARTITIONS]
        assert not any(each.error for each in consumer.commit(offsets=places, asynchronous=False))


def skipped(brokers, group):
    """How many records the group would not read, for each partition that it has an offset for."""
    offsets = order_offsets(brokers)
    with member(brokers, group) as consumer:
        places = consumer.committed([TopicPartition("orders", index) for index in PARTITIONS], 60)
    return [sum(at < each.offset for at in offsets[each.partition]) for each in places if each.offset >= 0]


def migrate(old, new, folder, segment_ms):
    """The guide's steps, with records and a setting that change while MirrorMaker runs."""
    with mirror_maker(old, new, folder) as mirror:
        mirror.await_that(lambda: own_settings(new) == own_settings(old), "the topics")
        mirror.await_that(lambda: contents(new) == contents(old), "the old records")

        write(old, folder.name)
        with raw_client(old) as raw:
            assert raw.alter(TOPIC, "orders", {"segment.ms": segment_ms}).error_code == 0
        count = len(order_offsets(old)[0])
        commit(old, "caught-up", count)
        commit(old, "behind", count - 10)
        mirror.await_that(lambda: contents(new) == contents(old), "the new records")
        mirror.await_that(lambda: skipped(new, "caught-up") == [count, count], "the group that has read all")
        mirror.await_that(lambda: len(skipped(new, "behind")) == len(PARTITIONS), "the group that is behind")
        mirror.await_that(lambda: own_settings(new)["orders"].get("segment.ms") == segment_ms, "the new setting")

    assert contents(new) == contents(old)
    assert order_offsets(new) != order_offsets(old)
    assert [0 < each <= count - 10 for each in skipped(new, "behind")] == [True, True]
    assert own_settings(new) == own_settings(old)


def test_topics_settings_and_groups_move_in_and_back(cluster, tmp_path):
    with single_kafka(tmp_path / "first-kafka") as first:
        with raw_client(first) as raw:
            for topic, settings in TOPICS.items():
                raw.create(topic, len(PARTITIONS), settings)
        write(first, "start")
        migrate(first, cluster, tmp_path / "in", segment_ms="86400001")
        original = contents(first)
    with raw_client(cluster) as raw:
        assert [len(each.replica_nodes) for each in raw.describe("orders").partitions] == [3, 3]

    with single_kafka(tmp_path / "second-kafka") as second:
        migrate(cluster, second, tmp_path / "back", segment_ms="86400002")
        assert {place: records[:40] for place, records in contents(second).items()} == original
        for topic, settings in own_settings(second).items():
            assert settings.items() >= TOPICS[topic].items()
