"""A producer and a consumer that keep a cluster under load, and must agree in the end."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from clients.records import by_partition, numbered, places, record, stored
from harness.connection import eventually

SLICE, PAUSE_SECONDS = 12, 0.02


class Stream:
    def __init__(self, client, cluster, topic, partitions):
        self.client, self.cluster, self.topic, self.partitions = client, cluster, topic, partitions
        self.records, self.is_over = [], threading.Event()

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            name = self.topic.name
            self.producer = stack.enter_context(self.client.start(self.cluster, "produce", name, "none", -1))
            self.consumer = stack.enter_context(self.client.start(self.cluster, "member", name, name, "eager"))
            self.flowing = stack.enter_context(ThreadPoolExecutor()).submit(self._flow)
            stack.callback(self.is_over.set)
            self.await_progress()
            self.running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.running.close()

    def await_progress(self):
        sent = len(self.records) + SLICE
        eventually(lambda: self.consumer.lines_so_far() >= sent, "the stream to flow", seconds=60, pause=0.05)

    def check(self, nodes):
        """Each record was acknowledged once and read in order, and each of `nodes` holds them all."""
        self.is_over.set()
        self.flowing.result()
        expected = numbered(self.records)
        assert sorted(self.producer.finish()) == places(expected)
        eventually(lambda: self.consumer.lines_so_far() >= len(expected), "the consumer", seconds=60, pause=0.05)
        consumed = [{"partition": partition, "offset": offset} for partition, offset in self.consumer.finish()]
        assert places(by_partition(consumed)) == places(expected)
        for node in nodes:
            with node.connect() as raw:
                eventually(lambda: stored(raw, self.topic, self.partitions) == expected, f"node {node.id} to hold it")

    def _flow(self):
        numbers = itertools.count()
        while not self.is_over.wait(PAUSE_SECONDS):
            more = [record(f"{at:0200}", partition=at % self.partitions) for at in itertools.islice(numbers, SLICE)]
            self.records += more
            self.producer.feed(more)
