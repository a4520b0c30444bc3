"""A bad batch gets Kafka's error code and stores nothing."""

import struct
import zlib

import pytest

from conformance.served import table, versions
from harness.batches import (
    CODECS,
    CONTROL,
    T0,
    batch,
    compress,
    record,
    sized,
    varint,
)
from harness.errors import CORRUPT_MESSAGE, INVALID_RECORD, NONE, UNKNOWN_SERVER_ERROR, UNSUPPORTED_COMPRESSION_TYPE

GOOD = batch(b"a", b"b")
# A record's attributes, timestamp delta and offset delta.
START = b"\0\0\0"
# A whole record that claims to be longer.
OVERLONG = varint(99) + START + sized(None) + sized(b"v") + varint(0)


def legacy_message(magic):
    body = struct.pack(">bb", magic, 0) + struct.pack(">q", T0) * magic
    body += struct.pack(">ii", -1, 50) + bytes(50)
    return struct.pack(">qiI", 0, len(body) + 4, zlib.crc32(body)) + body


BAD_BATCHES = {
    "no bytes": (b"", INVALID_RECORD),
    "a few bytes": (GOOD[:10], INVALID_RECORD),
    "half a header": (GOOD[:40], INVALID_RECORD),
    "cut short": (GOOD[:-1], INVALID_RECORD),
    "two batches": (GOOD + GOOD, INVALID_RECORD),
    "magic 0": (legacy_message(0), INVALID_RECORD),
    "magic 1": (legacy_message(1), INVALID_RECORD),
    "magic 3": (batch(b"v", magic=3), CORRUPT_MESSAGE),
    "negative length": (batch(b"v", length=-1), CORRUPT_MESSAGE),
    "huge length": (batch(b"v", length=0x7FFF_FF00), INVALID_RECORD),
    "wrong crc": (batch(b"v", crc=1), CORRUPT_MESSAGE),
    "flipped bit": (GOOD[:-2] + b"c\0", CORRUPT_MESSAGE),
    "base offset": (batch(b"v", base_offset=5), INVALID_RECORD),
    "no records": (batch(), INVALID_RECORD),
    "negative count": (batch(b"v", count=-1), INVALID_RECORD),
    "count against last offset": (batch(b"a", b"b", last_offset_delta=5), INVALID_RECORD),
    "control batch": (batch(b"v", flags=CONTROL), INVALID_RECORD),
    "negative sequence": (batch(b"v", producer_id=7, producer_epoch=0), INVALID_RECORD),
}

# The arguments of batch(): records, header fields, and bytes to send in place of the records.
BAD_RECORDS = {
    "too few": ([b"a"], {"count": 2, "last_offset_delta": 1}, None),
    "too many": ([b"a", b"b"], {"count": 1, "last_offset_delta": 0}, None),
    "huge count": ([b"a"], {"count": 0x7FFF_FFFF, "last_offset_delta": 0x7FFF_FFFE}, None),
    "negative size": ([b"v"], {}, varint(-5) + START),
    "key past the end": ([b"v"], {}, sized(START + varint(999))),
    "value past the end": ([b"v"], {}, sized(START + sized(None) + varint(999))),
    "bytes left over": ([b"v"], {}, sized(START + sized(None) * 2 + varint(0) + b"extra")),
    "negative header count": ([b"v"], {}, sized(START + sized(None) * 2 + varint(-1))),
    "huge header count": ([b"v"], {}, sized(START + sized(None) * 2 + varint(0x7FFF_FFFF))),
    "null header name": ([record(headers=[(None, b"v")])], {}, None),
    "endless varint": ([b"v"], {}, sized(b"\0" + b"\xff" * 12)),
}


def assert_refused(peer, records, expected, version=11):
    topic = peer.topic()
    answer = peer.produce(topic, records, version)
    assert (answer.error_code, answer.base_offset) == (expected, -1)
    assert peer.produce(topic, GOOD, version).base_offset == 0


@table("records, expected", BAD_BATCHES)
def test_bad_batch(peer, records, expected):
    assert_refused(peer, records, expected)


@versions("Produce")
def test_refusals_at_every_version(peer, version):
    for kind in "two batches", "wrong crc", "control batch":
        assert_refused(peer, *BAD_BATCHES[kind], version)


@pytest.mark.parametrize("codec", ["none", "gzip"])
@table("records, header, data", BAD_RECORDS)
def test_bad_records(peer, codec, records, header, data):
    sent = batch(*records, codec=codec, body=lambda plain: compress(codec, data or plain), **header)
    assert_refused(peer, sent, INVALID_RECORD)


def test_a_record_size_past_the_end(peer):
    assert_refused(peer, batch(b"v", body=lambda _: OVERLONG), INVALID_RECORD)


def damaged(codec, damage):
    return batch(bytes(range(256)), codec=codec, body=lambda plain: damage(compress(codec, plain)))


@table(
    "records, expected",
    {
        "length below a header": (batch(b"v", length=20)[:32], CORRUPT_MESSAGE),
        "unknown codec": (batch(b"v", flags=7), UNSUPPORTED_COMPRESSION_TYPE),
        "compressed offset gap": (batch(record(), record(offset_delta=5), codec="gzip"), INVALID_RECORD),
    }
    | {f"{each} garbage": (damaged(each, lambda _: b"this is not compressed"), INVALID_RECORD) for each in CODECS[1:]}
    | {f"half of {each}": (damaged(each, lambda data: data[: len(data) // 2]), INVALID_RECORD) for each in CODECS[1:]},
)
def test_what_kafka_cannot_parse(peer, records, expected):
    assert_refused(peer, records, peer.either(kafka=UNKNOWN_SERVER_ERROR, quoll=expected))


@table(
    "records",
    {
        "offset gap": batch(record(), record(offset_delta=5)),
        "compressed size past the end": batch(b"v", codec="gzip", body=lambda _: compress("gzip", OVERLONG)),
    },
)
def test_what_kafka_does_not_notice(peer, records):
    assert peer.produce(peer.topic(), records).error_code == peer.either(kafka=NONE, quoll=INVALID_RECORD)


def test_null_records(peer):
    # Kafka never answers, so it is asked about no bytes instead.
    assert_refused(peer, peer.either(kafka=b"", quoll=None), INVALID_RECORD)


def test_a_few_bytes_after_the_batch_are_dropped(peer):
    topic = peer.topic()
    assert peer.produce(topic, GOOD + b"extra").error_code == NONE
    assert peer.fetch(topic).records[16:] == GOOD[16:]
