"""Records in the drivers' form: samples to send, and what a broker holds."""

import collections
import random

import pytest

from harness.batches import T0
from harness.clients import able_to
from harness.connection import eventually
from harness.raw import LATEST


def clients(*features):
    """Runs a test with each client that has all of `features`."""
    return pytest.mark.parametrize("client_name", able_to(*features))


def record(value, key=None, headers=(), partition=0, timestamp=T0):
    headers = [list(each) for each in headers]
    return {"partition": partition, "timestamp": timestamp, "key": key, "value": value, "headers": headers}


def samples(client, label):
    """Every shape of record that `client` can send, for partitions 0 and 1."""
    # Larger than a block of any codec and than most clients' batches, and only half compressible.
    large = random.Random(label).randbytes(35_000).hex() + "x" * 70_000
    records = [record(f"{label} {at} " * 20, f"key {at}", timestamp=T0 + at % 7) for at in range(50)]
    records += [record(None, "tombstone"), record("no key"), record("größe ✓", "ключ"), record(large, "large")]
    records.append(record("headers", headers=[("twice", "1"), ("twice", "2"), ("empty", "")], partition=1))
    if "null headers" not in client.lacks:
        records.append(record("null header", headers=[("null", None)], partition=1))
    if "empty bytes" not in client.lacks:
        records.append(record("", "", partition=1))
    return records


def numbered(records):
    """`records` with the offsets that they get in a new topic, by partition."""
    counts, out = collections.Counter(), []
    for each in records:
        out.append(each | {"offset": counts[each["partition"]]})
        counts[each["partition"]] += 1
    return by_partition(out)


def by_partition(records):
    """Sorts by partition only, so that a wrong order within one still shows."""
    return sorted(records, key=lambda each: each["partition"])


def places(records):
    return [[each["partition"], each["offset"]] for each in records]


def stored(raw, topic, partitions):
    def text(data):
        return None if data is None else data.decode()

    return [
        record(text(got.value), text(got.key), [map(text, pair) for pair in got.headers], index, got.timestamp)
        | {"offset": got.offset}
        for index in range(partitions)
        for batch in raw.stored_batches(topic, index)
        for got in batch.records
    ]


def await_count(raw, topic, partitions, count):
    def total():
        return sum(raw.list_offset(topic, LATEST, index=index).offset for index in range(partitions))

    eventually(lambda: total() >= count, f"{count} records in {topic.name}")
