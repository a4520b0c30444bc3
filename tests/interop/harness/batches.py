"""Record batches: builds them, right or wrong in any field, and reads them back."""

import gzip
import struct
import time

import cramjam
import lz4.frame
from crc32c import crc32c

from harness.codec import Reader, Struct, uvarint

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
LOG_APPEND_TIME, TRANSACTIONAL, CONTROL, DELETE_HORIZON = 0x08, 0x10, 0x20, 0x40
# An hour ago: too recent for retention to remove, too old to be taken for a broker's clock.
T0 = (int(time.time()) - 3600) * 1000

SNAPPY_BLOCKS = b"\x82SNAPPY\x00" + struct.pack(">ii", 1, 1)
CHECKED_HEADER = ">hiqqqhii"
CHECKED_FIELDS = (
    "attributes",
    "last_offset_delta",
    "base_timestamp",
    "max_timestamp",
    "producer_id",
    "producer_epoch",
    "base_sequence",
    "count",
)


def varint(value):
    return uvarint(value << 1 ^ value >> 63)


def sized(data):
    return varint(-1) if data is None else varint(len(data)) + data


def record(value=b"v", key=None, headers=(), timestamp=T0, offset_delta=None):
    return Struct(value=value, key=key, headers=headers, timestamp=timestamp, offset_delta=offset_delta)


def encode_record(each, index=0, base_timestamp=T0):
    body = b"\0" + varint(each.timestamp - base_timestamp)
    body += varint(index if each.offset_delta is None else each.offset_delta)
    body += sized(each.key) + sized(each.value) + varint(len(each.headers))
    return sized(body + b"".join(sized(name) + sized(value) for name, value in each.headers))


def compress(codec, data):
    if codec == "gzip":
        return gzip.compress(data, mtime=0)
    if codec == "snappy":
        return bytes(cramjam.snappy.compress_raw(data))
    if codec == "lz4":
        return lz4.frame.compress(data, block_linked=False, store_size=False)
    return data if codec == "none" else bytes(cramjam.zstd.compress(data))


def snappy_blocks(data):
    """Snappy in the Java library's framing."""
    blocks = [compress("snappy", data[at : at + 32768]) for at in range(0, len(data), 32768)]
    return SNAPPY_BLOCKS + b"".join(struct.pack(">i", len(block)) + block for block in blocks)


def decompress(codec, data):
    if codec != "snappy":
        return data if codec == "none" else bytes(getattr(cramjam, codec).decompress(data))
    if not data.startswith(SNAPPY_BLOCKS[:8]):
        return bytes(cramjam.snappy.decompress_raw(data))
    reader, out = Reader(data[len(SNAPPY_BLOCKS) :]), b""
    while prefix := reader.read(4):
        out += bytes(cramjam.snappy.decompress_raw(reader.take(int.from_bytes(prefix))))
    return out


def batch(*records, codec="none", flags=0, body=None, **overrides):
    """A batch of `records` (or bare values). `overrides` replace header fields, and
    `body(uncompressed records)` replaces what follows the header."""
    records = [each if isinstance(each, Struct) else record(each) for each in records]
    timestamps = [each.timestamp for each in records] or [T0]
    header = Struct(
        base_offset=0,
        length=None,
        leader_epoch=-1,
        magic=2,
        crc=None,
        attributes=CODECS.index(codec) | flags,
        last_offset_delta=len(records) - 1,
        base_timestamp=timestamps[0],
        max_timestamp=max(timestamps),
        producer_id=-1,
        producer_epoch=-1,
        base_sequence=-1,
        count=len(records),
    )
    assert set(overrides) <= set(header)
    header.update(overrides)
    plain = b"".join(encode_record(each, at, timestamps[0]) for at, each in enumerate(records))
    checked = struct.pack(CHECKED_HEADER, *(header[name] for name in CHECKED_FIELDS))
    checked += body(plain) if body else compress(codec, plain)
    length = len(checked) + 9 if header.length is None else header.length
    crc = crc32c(checked) if header.crc is None else header.crc
    start = struct.pack(">qiibI", header.base_offset, length, header.leader_epoch, header.magic, crc)
    return start + checked


def read_batches(data):
    """The whole batches in `data`. A fetch may end in part of one, which clients drop."""
    batches = []
    while len(data) >= 12 and len(data) >= (size := 12 + int.from_bytes(data[8:12])):
        batches.append(read_batch(data[:size]))
        data = data[size:]
    return batches


def read_batch(data):
    reader = Reader(data)
    base_offset, _, leader_epoch, magic, crc = reader.unpack(">qiibI")
    assert (magic, crc) == (2, crc32c(data[21:])), "the broker served a damaged batch"
    found = Struct(zip(CHECKED_FIELDS, reader.unpack(CHECKED_HEADER), strict=True))
    found.update(base_offset=base_offset, leader_epoch=leader_epoch)
    found["codec"] = CODECS[found.attributes & 7]
    reader = Reader(decompress(found.codec, reader.read()))
    found["records"] = [read_record(Reader(read_sized(reader)), found) for _ in range(found.count)]
    return found


def read_record(reader, header):
    reader.take(1)
    timestamp = header.base_timestamp + read_varint(reader)
    return Struct(
        timestamp=header.max_timestamp if header.attributes & LOG_APPEND_TIME else timestamp,
        offset=header.base_offset + read_varint(reader),
        key=read_sized(reader),
        value=read_sized(reader),
        headers=[(read_sized(reader), read_sized(reader)) for _ in range(read_varint(reader))],
    )


def read_varint(reader):
    value = reader.uvarint()
    return value >> 1 ^ -(value & 1)


def read_sized(reader):
    length = read_varint(reader)
    return None if length < 0 else reader.take(length)
