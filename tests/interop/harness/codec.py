"""Kafka messages to bytes and back, driven by the schemas inside Kafka's jars.

Fields go by their schema names in snake case. Encoding fills in defaults and passes over fields
that the version lacks, so one request serves every version. Decoding is strict.
"""

import functools
import io
import json
import re
import struct
import uuid
import zipfile

from harness.paths import kafka_jar

NO_ID = uuid.UUID(int=0)
# What Quoll adds to the records of its coordinators. Kafka passes over it.
OWN_TAG = 10_000
FORMATS = {
    "bool": ">?",
    "int8": ">b",
    "int16": ">h",
    "uint16": ">H",
    "int32": ">i",
    "int64": ">q",
    "float64": ">d",
}


class Struct(dict):
    """A decoded message, whose fields are also attributes."""

    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Reader(io.BytesIO):
    def take(self, size):
        data = self.read(size)
        assert len(data) == size, f"wanted {size} bytes, found {len(data)}"
        return data

    def unpack(self, layout):
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def uvarint(self):
        value = shift = 0
        while True:
            (byte,) = self.take(1)
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value


def uvarint(value):
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


@functools.cache
def schema(name):
    coordinator = "transaction-coordinator" if name.startswith("TransactionLog") else "group-coordinator"
    with zipfile.ZipFile(kafka_jar(coordinator if name.endswith(("Key", "Value")) else "clients")) as jar:
        text = jar.read(f"common/message/{name}.json").decode()
    return json.loads(re.sub(r"(?m)^\s*//.*", "", text))


@functools.cache
def snake_case(name):
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def covers(versions, version):
    if versions == "none":
        return False
    if versions.endswith("+"):
        return version >= int(versions[:-1])
    first, _, last = versions.partition("-")
    return int(first) <= version <= int(last or first)


def decode_record(name, data):
    """A coordinator's key or value, which starts with its version."""
    reader = Reader(data)
    decoded = Message(name, *reader.unpack(">h"), ignored_tags=[OWN_TAG]).decode(reader)
    assert not reader.read(), f"bytes follow the {name}"
    return decoded


class Message:
    """One version of one message, such as Message("FetchRequest", 12)."""

    def __init__(self, name, version, ignored_tags=()):
        self.ignored_tags = ignored_tags
        self.schema = schema(name)
        self.version = version
        self.flexible = covers(self.schema["flexibleVersions"], version)
        self.shared = {each["name"]: each for each in self.schema.get("commonStructs", [])}

    def encode(self, values):
        """`unknown_tags={tag: bytes}`, in any structure, adds tagged fields of no schema."""
        return self._encode_struct(self.schema["fields"], values)

    def decode(self, reader):
        return self._decode_struct(self.schema["fields"], reader)

    def _present(self, fields):
        return [field for field in fields if covers(field.get("versions") or field["taggedVersions"], self.version)]

    def _is_tagged(self, field):
        return covers(field.get("taggedVersions", "none"), self.version)

    def _is_compact(self, field):
        return self.flexible and field.get("flexibleVersions") != "none"

    def _is_optional(self, field, kind):
        """Whether a structure has a byte before it that says if it is there. An array's elements never do."""
        return kind == field["type"] and covers(field.get("nullableVersions", "none"), self.version)

    def _members(self, field, kind):
        return field.get("fields") or self.shared[kind]["fields"]

    def _default(self, field):
        kind, default = field["type"], field.get("default")
        if default == "null" or kind == "records":
            return None
        if kind.startswith("[]"):
            return []
        if kind == "bool":
            return str(default).lower() == "true"
        if kind in FORMATS:
            return int(str(default or 0), 0)
        if kind == "string":
            return default or ""
        if kind in ("uuid", "bytes"):
            return NO_ID if kind == "uuid" else b""
        members = self._present(self._members(field, kind))
        return Struct({snake_case(each["name"]): self._default(each) for each in members})

    def _encode_struct(self, fields, values):
        unknown = set(values) - {snake_case(field["name"]) for field in fields} - {"unknown_tags"}
        assert not unknown, f"{self.schema['name']} has no field {unknown}"
        out, tags = b"", dict(values.get("unknown_tags", {}))
        for field in self._present(fields):
            name = snake_case(field["name"])
            if not self._is_tagged(field):
                out += self._encode(field, field["type"], values.get(name, self._default(field)))
            elif name in values:
                tags[int(field["tag"])] = self._encode(field, field["type"], values[name])
        if self.flexible:
            out += uvarint(len(tags))
            for tag, data in sorted(tags.items()):
                out += uvarint(tag) + uvarint(len(data)) + data
        return out

    def _encode(self, field, kind, value):
        if kind in FORMATS:
            return struct.pack(FORMATS[kind], value)
        if kind == "uuid":
            return value.bytes
        if kind not in ("string", "bytes", "records") and not kind.startswith("[]"):
            marker = (b"\xff" if value is None else b"\x01") if self._is_optional(field, kind) else b""
            return marker if value is None else marker + self._encode_struct(self._members(field, kind), value)
        if isinstance(value, str):
            value = value.encode()
        length = -1 if value is None else len(value)
        if self._is_compact(field):
            prefix = uvarint(length + 1)
        else:
            prefix = struct.pack(">h" if kind == "string" else ">i", length)
        if kind.startswith("[]"):
            return prefix + b"".join(self._encode(field, kind[2:], each) for each in value or [])
        return prefix + (value or b"")

    def _decode_struct(self, fields, reader):
        values, tagged = Struct(), {}
        for field in self._present(fields):
            if self._is_tagged(field):
                tagged[int(field["tag"])] = field
                value = self._default(field)
            else:
                value = self._decode(field, field["type"], reader)
            values[snake_case(field["name"])] = value
        for _ in range(reader.uvarint() if self.flexible else 0):
            tag, data = reader.uvarint(), Reader(reader.take(reader.uvarint()))
            if tag not in self.ignored_tags:
                field = tagged[tag]
                values[snake_case(field["name"])] = self._decode(field, field["type"], data)
        return values

    def _decode(self, field, kind, reader):
        if kind in FORMATS:
            return reader.unpack(FORMATS[kind])[0]
        if kind == "uuid":
            return uuid.UUID(bytes=reader.take(16))
        if kind not in ("string", "bytes", "records") and not kind.startswith("[]"):
            if self._is_optional(field, kind) and reader.take(1) != b"\x01":
                return None
            return self._decode_struct(self._members(field, kind), reader)
        if self._is_compact(field):
            length = reader.uvarint() - 1
        else:
            (length,) = reader.unpack(">h" if kind == "string" else ">i")
        if length < 0:
            nullable = covers(field.get("nullableVersions", "none"), self.version)
            assert nullable, f"{field['name']} is null, which version {self.version} forbids"
            return None
        if kind.startswith("[]"):
            return [self._decode(field, kind[2:], reader) for _ in range(length)]
        data = reader.take(length)
        return data.decode() if kind == "string" else data
