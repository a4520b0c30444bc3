"""A case's connection to one broker, which keeps a transcript of the answers.

The transcript masks only what two correct brokers cannot agree on: ids, ports, clocks, files, the
wording of messages, and the order of lists that Kafka takes from hash tables.
"""

import contextlib
import itertools
import re
import time
from uuid import UUID

from harness.batches import read_batches
from harness.codec import NO_ID
from harness.raw import RawClient, Topic

UNKNOWN_ID = UUID(int=0xABCDEF)
# A list of structures that have one of these fields becomes a table keyed by it.
KEYS = ("group_id", "member_id", "api_key", "node_id", "broker_id", "name", "topic", "topic_id")
KEYS += ("partition_index", "partition", "index", "transactional_id", "user")
# Lists that have neither an order nor one field that tells their items apart.
SETS = ("isr_nodes", "mechanisms", "resources", "acls", "matching_acls", "entries", "entity", "values")
SETS += ("credential_infos",)
END_OF_MEMBER_ID = re.compile(r"-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
# What depends on a broker's own files.
MEASURES = ("log_dir", "partition_size", "total_bytes", "usable_bytes")
RUNS = itertools.count()


def is_now(milliseconds):
    return abs(milliseconds / 1000 - time.time()) < 300


class Peer(RawClient):
    def __init__(self, broker, port=None, source=None):
        super().__init__(port or broker.port, source)
        self.broker = broker
        self.transcript = []
        # Each run has names of its own, so that one Kafka can play both parts.
        self.prefix = f"case{next(RUNS):05}-"
        self.topic_numbers = itertools.count()
        self.topic_names = {}
        self.recording = True

    def another(self, node_id=None):
        """A second connection, to this node or another, which adds to the same transcript."""
        return self.adopt(Peer(self.broker.nodes[node_id or self.broker.id]))

    def adopt(self, other):
        other.transcript, other.prefix = self.transcript, self.prefix
        other.topic_numbers, other.topic_names = self.topic_numbers, self.topic_names
        return other

    def name(self, suffix=None):
        """A topic name that is not in use."""
        return f"{self.prefix}{suffix or next(self.topic_numbers)}"

    def topic(self, partitions=1, configs=None):
        with self.unrecorded():
            return self.create(self.name(), partitions, configs)

    def missing_topic(self):
        return Topic(self.name(), UNKNOWN_ID)

    def await_topic(self, name):
        with self.unrecorded():
            topic = super().await_topic(name)
        self.topic_names[topic.id] = name
        return topic

    def await_no_topic(self, name):
        with self.unrecorded():
            super().await_no_topic(name)

    def new_producer_id(self):
        with self.unrecorded():
            return super().new_producer_id()

    def either(self, *, kafka, quoll):
        """What a case expects where the brokers differ. The comparison still wants it in differences.py."""
        return kafka if self.broker.kind == "kafka" else quoll

    @contextlib.contextmanager
    def unrecorded(self):
        before, self.recording = self.recording, False
        try:
            yield
        finally:
            self.recording = before

    def receive(self):
        api, version, _ = self.awaited[0]
        answer = super().receive()
        self.record(api, answer, version)
        return answer

    def is_closed(self):
        closed = super().is_closed()
        self.record("Connection", {"closed": closed})
        return closed

    def record(self, api, answer, version=""):
        if self.recording:
            self.transcript.append((api, self._masked("", answer)))
            print(len(self.transcript), api, version, str(self.transcript[-1][1])[:4000])

    def _masked(self, field, value):
        if isinstance(value, dict):
            return {name: self._masked(name, each) for name, each in value.items()}
        if isinstance(value, list):
            items = [self._masked(field, each) for each in value]
            is_a_set = field in SETS or (field == "partitions" and all(isinstance(it, int) for it in value))
            return sorted(items, key=str) if is_a_set else keyed(items)
        if isinstance(value, bytes) and field == "records":
            return self._masked("batches", read_batches(value))
        if isinstance(value, UUID) and value not in (NO_ID, UNKNOWN_ID):
            return self._masked("", f"<id of {self.topic_names.get(value, 'a new topic')}>")
        if field in MEASURES and value and (isinstance(value, str) or value > 0):
            return "<measured>"
        if isinstance(value, str):
            if value and (field.endswith("error_message") or field == "cluster_id"):
                return "<text>"
            return END_OF_MEMBER_ID.sub("-<random>", value.replace(self.prefix, "case-"))
        if field == "port" and (owners := [node.id for node in self.broker.nodes.values() if node.port == value]):
            return f"<port of {owners[0]}>"
        # Kafka draws one at random.
        if field == "controller_id" and value in self.broker.nodes:
            return "<a broker>"
        if (field.endswith("producer_id") and value >= 0) or (field == "session_id" and value != 0):
            return "<id>"
        if field.endswith(("timestamp", "timestamp_ms", "time_ms")) and is_now(value):
            return "<now>"
        return value


def keyed(items):
    if not items or not isinstance(items[0], dict):
        return items
    if not (key := next((key for key in KEYS if key in items[0]), None)):
        return items
    table = {}
    for item in items:
        label = str(item[key] if item[key] is not None else item["topic_id"])
        while label in table:
            label += " again"
        table[label] = item
    return table
