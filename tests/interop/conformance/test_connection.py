"""Framing, ordering, and what ends a connection."""

import struct

from conformance.served import OLDEST, SERVED, table
from harness import errors
from harness.batches import batch
from harness.codec import uvarint
from harness.connection import framed, request_header
from harness.raw import LATEST, offsets_of

HUGE = 0x7FFF_FFFF


def request(api, version, body):
    return framed(request_header(api, version) + body)


MALFORMED = {
    "negative size": struct.pack(">i", -1),
    "oversized": struct.pack(">i", 104_857_601),
    "http": b"GET / HTTP/1.1\r\n\r\n",
    "empty frame": framed(b""),
    "half a header": framed(b"\0\3\0"),
    "unknown key": framed(struct.pack(">hhih", 999, 0, 1, -1)),
    "negative key": framed(struct.pack(">hhih", -1, 0, 1, -1)),
    "negative version": request("Metadata", -1, b"\0\0\0\0"),
    "client id past the end": framed(struct.pack(">hhih", 3, 1, 1, 500)),
    "no body": request("Metadata", 1, b""),
    "huge array": request("Metadata", 1, struct.pack(">i", HUGE)),
    "huge compact array": request("Metadata", 12, uvarint(HUGE)),
    "huge inner array": request("ListOffsets", 1, struct.pack(">iih1si", -1, 1, 1, b"t", HUGE)),
    "huge records": request("Produce", 3, struct.pack(">hhiih1siii", -1, 1, 0, 1, 1, b"t", 1, 0, HUGE)),
    "huge tagged field": request("Metadata", 12, b"\1\0\0\1\x09" + uvarint(HUGE)),
    "huge tag count": request("Metadata", 12, b"\1\0\0" + uvarint(HUGE)),
    "endless varint": request("Metadata", 12, b"\xff" * 12),
    "string past the end": request("Metadata", 1, struct.pack(">ih", 1, 500)),
    "null for a string": request("Metadata", 1, struct.pack(">ih", 1, -1)),
    "null for an array": request("CreateTopics", 2, struct.pack(">ii?", -1, 0, False)),
}


@table("data", MALFORMED)
def test_a_malformed_frame_closes_that_connection_only(peer, data):
    with peer.another() as other:
        other.socket.sendall(data)
        assert other.is_closed()
    assert peer.call("Metadata", 1, topics=[]).brokers


@table(
    "api, version",
    {f"{api} 99": (api, 99) for api in SERVED if api != "ApiVersions"}
    | {f"{api} {each[0] - 1}": (api, each[0] - 1) for api, each in SERVED.items() if each[0] and api not in OLDEST},
)
def test_an_unsupported_version_closes_the_connection(peer, api, version):
    peer.send(api, version, **({"acks": 1} if api == "Produce" else {}))
    assert peer.is_closed()


def test_a_client_that_hangs_up_within_a_frame_harms_nobody(peer):
    with peer.another() as other:
        other.socket.sendall(other.frame("Metadata", 1, topics=[])[:-2])
    assert peer.call("Metadata", 1, topics=[]).brokers


def test_a_frame_may_arrive_in_pieces(peer):
    frame = peer.frame("Metadata", 12, topics=[])
    for piece in frame[:2], frame[2:9], frame[9:]:
        assert peer.is_silent(0.02)
        peer.socket.sendall(piece)
    assert peer.receive().brokers


def test_bytes_after_the_body_are_ignored(peer):
    peer.socket.sendall(framed(peer.frame("Metadata", 1, topics=[])[4:] + b"extra"))
    assert peer.receive().brokers


def test_unknown_tags_are_skipped(peer):
    tags = {"unknown_tags": {77: b"abc", 300: b""}}
    topic = peer.topic()
    answer = peer.call("Metadata", 12, header=tags, topics=[{"name": topic.name, **tags}], **tags)
    assert answer.topics[0].topic_id == topic.id


@table("client_id", {"null": None, "empty": "", "not UTF-8": b"\xff\xfe"})
def test_any_client_id_will_do(peer, client_id):
    for version in 1, 12:
        assert peer.call("Metadata", version, header={"client_id": client_id}, topics=[]).brokers


def test_pipelined_requests_take_effect_in_order(peer):
    topic = peer.topic()
    for _ in range(20):
        peer.send("Produce", 9, acks=-1, timeout_ms=10_000, topic_data=[topic.writes({0: batch(b"v")})])
    peer.send("Fetch", 12, topics=[topic.reads({0: 0})])
    written = [peer.receive().responses[0].partition_responses[0].base_offset for _ in range(20)]
    assert written == offsets_of(peer.receive().responses[0].partitions[0]) == list(range(20))


def test_a_parked_fetch_holds_back_the_replies_behind_it(peer):
    topic = peer.topic()
    peer.send("Fetch", 12, max_wait_ms=60_000, min_bytes=1, topics=[topic.reads({0: 0})])
    peer.send("Metadata", 12, topics=[])
    assert peer.is_silent()
    with peer.another() as other:
        assert other.produce(topic, batch(b"v")).error_code == errors.NONE
    assert offsets_of(peer.receive().responses[0].partitions[0]) == [0]
    assert peer.receive().brokers


def test_a_request_before_a_malformed_one_is_answered(peer):
    topic = peer.topic()
    with peer.another() as other:
        write = other.frame("Produce", 9, acks=1, topic_data=[topic.writes({0: batch(b"v")})])
        other.socket.sendall(write + MALFORMED["unknown key"])
        assert other.receive().responses[0].partition_responses[0].error_code == errors.NONE
        assert other.is_closed()
    assert peer.list_offset(topic, LATEST).offset == 1
