"""The node settings that clients can notice, on brokers of their own."""

from conformance.own_brokers import broker, kafka  # noqa: F401
from conformance.peer import is_now
from conformance.served import versions
from harness import errors
from harness.batches import batch
from harness.connection import eventually
from harness.raw import new_topic, offsets_of

SETTINGS = {
    "broker.rack": "north",
    "num.partitions": 3,
    "default.replication.factor": 2,
    "auto.create.topics.enable": "false",
    "delete.topic.enable": "false",
    "socket.request.max.bytes": 10_000,
    "connections.max.idle.ms": 3000,
    "fetch.max.bytes": 1024,
    "max.incremental.fetch.session.cache.slots": 0,
    "producer.id.expiration.ms": 1,
    "producer.id.expiration.check.interval.ms": 100,
    "message.max.bytes": 2000,
    "log.message.timestamp.type": "LogAppendTime",
}


def test_the_rack(peer):
    assert peer.call("Metadata", 12, topics=[]).brokers[0].rack == "north"


def test_the_default_shape_of_a_topic(peer):
    topics = [new_topic(peer.name(), partitions=-1), new_topic(peer.name(), factor=-1)]
    created, refused = sorted(peer.call("CreateTopics", 7, topics=topics).topics, key=lambda each: each.name)
    assert (created.num_partitions, refused.error_code) == (3, errors.INVALID_REPLICATION_FACTOR)


def test_no_auto_creation(peer):
    assert peer.describe(peer.name(), create=True).error_code == errors.UNKNOWN_TOPIC_OR_PARTITION


@versions("DeleteTopics", 2, 3)
def test_no_deletion(peer, version):
    topic = peer.topic()
    (answer,) = peer.call("DeleteTopics", version, topic_names=[topic.name], timeout_ms=10_000).responses
    assert answer.error_code == (errors.TOPIC_DELETION_DISABLED if version >= 3 else errors.INVALID_REQUEST)
    assert peer.describe(topic.name).error_code == errors.NONE


def test_the_largest_request(peer):
    peer.call("Metadata", 12, topics=[], unknown_tags={9: bytes(9000)})
    peer.send("Metadata", 12, topics=[], unknown_tags={9: bytes(10_000)})
    assert peer.is_closed()


def test_an_idle_connection_is_closed(peer):
    assert peer.is_silent()
    assert peer.is_closed()


def test_the_largest_fetch(peer):
    topic = peer.topic()
    for _ in range(3):
        peer.produce(topic, batch(bytes(400)))
    assert offsets_of(peer.fetch(topic)) == [0, 1]


def test_no_room_for_sessions(peer):
    assert peer.call("Fetch", 12, session_epoch=0, topics=[peer.topic().reads({0: 0})]).session_id == 0


def test_a_quiet_producer_is_forgotten(peer):
    topic, producer = peer.topic(), {"producer_id": peer.new_producer_id(), "producer_epoch": 0}
    peer.produce(topic, batch(b"v", base_sequence=0, **producer))
    after_a_gap = batch(b"v", base_sequence=9, **producer)
    with peer.unrecorded():
        eventually(lambda: peer.produce(topic, after_a_gap).base_offset == 1, "the producer to expire")


def test_topics_inherit_from_the_node(peer):
    plain, own = peer.topic(), peer.topic(configs={"max.message.bytes": "4000"})
    assert peer.produce(plain, batch(bytes(3000))).error_code == errors.MESSAGE_TOO_LARGE
    assert is_now(peer.produce(own, batch(bytes(3000))).log_append_time_ms)
