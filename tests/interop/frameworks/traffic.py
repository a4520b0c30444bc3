"""What goes into a framework and what comes out, through librdkafka."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

from frameworks.jvm import await_that

QUICK_RECONNECT = {"reconnect.backoff.max.ms": 500, "log_level": 2}


@contextlib.contextmanager
def writer(brokers, **settings):
    """A producer, all of whose records are stored, once each, by the end of the block."""
    failures = []
    settings |= {"enable.idempotence": True, "partitioner": "murmur2_random", "linger.ms": 50}
    settings["on_delivery"] = lambda error, _: error and failures.append(error)
    producer = Producer({"bootstrap.servers": brokers.address, **QUICK_RECONNECT, **settings})
    yield producer
    assert (producer.flush(60), failures) == (0, [])


@contextlib.contextmanager
def flowing(send):
    """Calls `send` with 0, 1, 2 and so on, 50 times a second, during the block. Gives the list of those numbers."""
    sent, done = [], threading.Event()

    def flow():
        for number in itertools.takewhile(lambda _: not done.wait(0.02), itertools.count()):
            send(number)
            sent.append(number)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(flow)
        try:
            yield sent
        finally:
            done.set()
        running.result()


class Reader(contextlib.closing):
    """Follows a topic from its start."""

    def __init__(self, brokers, topic, partitions, isolation="read_committed"):
        settings = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
        settings |= {"bootstrap.servers": brokers.address, "isolation.level": isolation, "auto.offset.reset": "error"}
        self.consumer = Consumer(settings | QUICK_RECONNECT)
        self.consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in range(partitions)])
        self.records, self.ended = [], set()
        super().__init__(self.consumer)

    def __enter__(self):
        return self

    def poll(self):
        """All records so far."""
        for each in self.consumer.consume(10_000, 0):
            if each.error():
                assert each.error().code() == KafkaError._PARTITION_EOF, each.error()
                self.ended.add(each.partition())
            else:
                self.records.append(each)
        return self.records

    def values(self):
        return [each.value().decode() for each in self.poll()]


def read_all(brokers, topic, partitions, isolation="read_committed"):
    with Reader(brokers, topic, partitions, isolation) as reader:

        def has_ended():
            reader.poll()
            return len(reader.ended) == partitions

        await_that(has_ended, f"the end of {topic}")
        return reader.records


def by_key(pairs):
    """Each key's values, in order."""
    found = {}
    for key, value in pairs:
        found.setdefault(key, []).append(value)
    return found


def texts(records):
    return [(each.key().decode(), each.value().decode()) for each in records]
