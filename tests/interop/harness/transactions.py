"""A transactional producer made of raw requests, and the markers in a log."""

import copy
from collections import Counter

from harness import errors
from harness.batches import CONTROL, TRANSACTIONAL, batch
from harness.connection import eventually

TRANSACTIONS_TOPIC = "__transaction_state"
ABORT, COMMIT = False, True
READ_COMMITTED = {"isolation_level": 1}
# The newest versions of the original protocol. Each next one belongs to version 2 (KIP-890).
ORIGINAL = {"Produce": 11, "TxnOffsetCommit": 4, "EndTxn": 4}


def protocol_of(api, version):
    return 2 if version > ORIGINAL[api] else 1


def commits(marker):
    return {b"\0\0\0\0": ABORT, b"\0\0\0\1": COMMIT}[marker.key]


def outline(raw, topic, index=0):
    """A partition's values, with COMMIT or ABORT for each marker."""
    batches = raw.stored_batches(topic, index)
    return [commits(it) if each.attributes & CONTROL else it.value for each in batches for it in each.records]


def coordinator_of(raw, name):
    def found():
        answer = raw.call("FindCoordinator", 3, key=name, key_type=1)
        return answer.error_code == 0 and answer

    return eventually(found, "a coordinator").node_id


class Transactor:
    def __init__(self, raw, name, protocol=1):
        self.raw, self.name, self.protocol = raw, name, protocol
        self.id, self.epoch, self.sequences = -1, -1, Counter()

    @classmethod
    def loaded(cls, raw, name, protocol=1):
        """One whose coordinator is ready for its first request."""
        producer, ready = cls(raw, name, protocol), (errors.NONE, errors.TRANSACTIONAL_ID_NOT_FOUND)
        with raw.unrecorded():
            raw.new_producer_id()
            coordinator_of(raw, name)
            eventually(lambda: producer.describe().error_code in ready, "the coordinator to load")
        return producer

    @classmethod
    def started(cls, raw, name, protocol=1, **fields):
        producer = cls.loaded(raw, name, protocol)
        assert producer.init_patiently(**fields) == errors.NONE
        return producer

    def but(self, **changes):
        """A copy, such as one with another epoch."""
        other = copy.copy(self)
        vars(other).update(changes, sequences=self.sequences.copy())
        return other

    def identity(self):
        return {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": self.epoch}

    def init(self, version=5, **fields):
        fields = {"transactional_id": self.name, "transaction_timeout_ms": 600_000} | fields
        return self._adopt(self.raw.call("InitProducerId", version, **fields))

    def init_patiently(self, version=5, **fields):
        """Asks again while an open transaction is being aborted."""
        busy = errors.CONCURRENT_TRANSACTIONS
        with self.raw.unrecorded():
            return eventually(lambda: (code := self.init(version, **fields)) != busy and [code], "the abort")[0]

    def bump(self, version=5):
        return self.init_patiently(version, **self.identity())

    def add(self, topic, indexes=(0,), version=3):
        """The error of each partition."""
        fields = self.identity() | {"topics": [{"name": topic.name, "partitions": indexes}]}
        answer = self.raw.call("AddPartitionsToTxn", version, **{f"v3_and_below_{it}": fields[it] for it in fields})
        results = [each for found in answer.results_by_topic_v3_and_below for each in found.results_by_partition]
        return [each.partition_error_code for each in sorted(results, key=lambda each: each.partition_index)]

    def add_offsets(self, group, version=4):
        return self.raw.call("AddOffsetsToTxn", version, group_id=group.name, **self.identity()).error_code

    def batch(self, *records, sequence=0, flags=TRANSACTIONAL):
        header = {"producer_id": self.id, "producer_epoch": self.epoch, "base_sequence": sequence}
        return batch(*records or [b"v"], flags=flags, **header)

    def produce(self, topic, *records, index=0, version=None, sequence=None, flags=TRANSACTIONAL):
        place = topic.name, index, self.epoch
        sequence = self.sequences[place] if sequence is None else sequence
        sent, version = self.batch(*records, sequence=sequence, flags=flags), self._version("Produce", version)
        answer = self.raw.produce(topic, sent, version, index, transactional_id=self.name)
        if answer.error_code == errors.NONE:
            self.sequences[place] = max(self.sequences[place], sequence + max(len(records), 1))
        return answer.error_code

    def write(self, topic, *records, index=0, **options):
        """Adds the partition if the protocol needs that, and produces."""
        assert self.protocol == 2 or self.add(topic, [index]) == [errors.NONE]
        assert self.produce(topic, *records, index=index, **options) == errors.NONE

    def commit_offset(self, group, topic, offset, version=None, index=0, partition=None, **fields):
        partitions = [{"partition_index": index, "committed_offset": offset, **(partition or {})}]
        fields |= self.identity() | {"group_id": group.name, "topics": [{"name": topic.name, "partitions": partitions}]}
        answer = self.raw.call("TxnOffsetCommit", self._version("TxnOffsetCommit", version), **fields)
        return answer.topics[0].partitions[0].error_code

    def end(self, committed, version=None):
        """Also waits for the markers."""
        code = self._adopt(
            self.raw.call("EndTxn", self._version("EndTxn", version), committed=committed, **self.identity())
        )
        self.await_state(lambda state: not state.startswith("Prepare"))
        return code

    def finish(self, committed):
        assert self.end(committed) == errors.NONE

    def describe(self):
        (found,) = self.raw.call("DescribeTransactions", 0, transactional_ids=[self.name]).transaction_states
        return found

    def await_state(self, condition):
        with self.raw.unrecorded():
            eventually(lambda: condition(self.describe().transaction_state), "the transaction to end")

    def _version(self, api, chosen):
        return ORIGINAL[api] + self.protocol - 1 if chosen is None else chosen

    def _adopt(self, answer):
        if answer.error_code == errors.NONE and "producer_id" in answer:
            self.id, self.epoch = answer.producer_id, answer.producer_epoch
        return answer.error_code
