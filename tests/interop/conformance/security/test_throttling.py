"""What happens to a client that is far over its quota. When it is throttled, and for how long, is not compared.

Kafka remembers a rate for some seconds, so each run brings users, client ids and addresses of its own.
"""

import itertools

from conformance.security.acls import ALL, TOPIC, allow
from conformance.security.quotas import (
    CLIENT,
    CONNECTION_RATE,
    DEFAULT,
    FETCH_RATE,
    IP,
    MUTATION_RATE,
    PRODUCE_RATE,
    REQUEST_TIME,
    USER,
    change,
)
from conformance.security.scram import SHA_256, Scram, upsertion
from conformance.served import table
from harness import errors
from harness.batches import batch
from harness.connection import eventually
from harness.raw import LATEST, new_topic, offsets_of

LITTLE, PLENTY = 1000, 1_000_000_000
SMALL, LARGE = batch(b"v"), batch(bytes(100_000))
PATIENT = {"timeout_ms": 10_000}
ADDRESSES = (f"127.0.0.{each}" for each in itertools.count(77))


class Tenant:
    """A new user who may do anything to topics. A throttled connection is not read, so each request has its own."""

    def __init__(self, admin):
        self.admin, self.user, self.client_id = admin, admin.name(), admin.name()
        admin.enrol(upsertion(self.user, password="secret"))
        admin.grant(allow(self.user, ALL, TOPIC, "*"))

    def connect(self):
        client = self.admin.connect()
        client.recording = False
        assert client.handshake(SHA_256) == client.scram(Scram(self.user, password="secret")).error_code == errors.NONE
        return client

    def call(self, api, version, client_id=None, **fields):
        answer = self.connect().call(api, version, header={"client_id": client_id or self.client_id}, **fields)
        self.admin.record(api, answer | {"throttle_time_ms": answer.throttle_time_ms > 0})
        return answer

    def is_throttled_writing(self, topic, records=LARGE, version=11, **options):
        answer = self.call("Produce", version, acks=-1, topic_data=[topic.writes({0: records})], **options, **PATIENT)
        assert answer.responses[0].partition_responses[0].error_code == errors.NONE
        return answer.throttle_time_ms > 0


@table("version", {"v3": 3, "v13": 13})
def test_a_produce_over_the_quota_is_written(peer, version):
    tenant, topic = Tenant(peer), peer.topic()
    assert not tenant.is_throttled_writing(topic, version=version)
    peer.limit(change({USER: tenant.user}, {PRODUCE_RATE: LITTLE}))
    assert tenant.is_throttled_writing(topic, version=version)
    assert peer.list_offset(topic, LATEST).offset == 2
    peer.limit(change({USER: tenant.user}, {PRODUCE_RATE: None, FETCH_RATE: LITTLE}))
    assert not tenant.is_throttled_writing(topic, version=version)


def test_a_throttled_connection_is_not_read(peer):
    tenant, topic = Tenant(peer), peer.topic()
    peer.limit(change({USER: tenant.user}, {PRODUCE_RATE: LITTLE}))
    client = tenant.connect()
    client.produce(topic, LARGE)
    client.send("Metadata", 12, topics=[])
    assert client.is_silent()
    assert tenant.call("Metadata", 12, topics=[]).throttle_time_ms == 0


def test_a_super_user_has_quotas_too(peer):
    topic, client_id = peer.topic(), peer.name()
    peer.limit(change({USER: "admin", CLIENT: client_id}, {PRODUCE_RATE: LITTLE}))
    admin = peer.another()
    with admin.unrecorded():
        answer = admin.call(
            "Produce", 11, header={"client_id": client_id}, acks=1, topic_data=[topic.writes({0: LARGE})]
        )
    peer.record("Client", {"throttled": answer.throttle_time_ms > 0})
    assert answer.throttle_time_ms > 0


@table("version", {"v4": 4, "v18": 18})
def test_a_fetch_over_the_quota_is_empty(peer, version):
    tenant, topic = Tenant(peer), peer.topic()
    peer.produce(topic, LARGE)
    request = {"topics": [topic.reads({0: 0})]}
    assert offsets_of(tenant.call("Fetch", version, **request).responses[0].partitions[0]) == [0]
    peer.limit(change({USER: tenant.user}, {FETCH_RATE: LITTLE}))
    # Quoll serves the fetch that crosses the line.
    with peer.unrecorded():
        tenant.call("Fetch", version, **request)
    answer = tenant.call("Fetch", version, **request)
    assert (answer.responses, answer.throttle_time_ms > 0) == ([], True)


def test_a_session_loses_nothing_to_a_throttled_fetch(peer):
    tenant, topic = Tenant(peer), peer.topic()
    client, reads = tenant.connect(), [topic.reads({0: 0})]
    session = client.call("Fetch", 12, session_epoch=0, topics=reads).session_id
    peer.produce(topic, LARGE)
    # The session's connection is needed again, so the batch is only half a second's worth over the burst.
    burst_seconds = peer.either(kafka=10, quoll=1)
    peer.limit(change({USER: tenant.user}, {FETCH_RATE: len(LARGE) // (burst_seconds + 0.5)}))
    tenant.connect().call("Fetch", 12, topics=reads)
    assert client.call("Fetch", 12, session_id=session, session_epoch=1).session_id == session
    peer.limit(change({USER: tenant.user}, {FETCH_RATE: None}))
    (found,) = client.call("Fetch", 12, session_id=session, session_epoch=2).responses
    assert offsets_of(found.partitions[0]) == [0]


def test_the_most_specific_quota_counts(peer):
    tenant, topic = Tenant(peer), peer.topic()
    users, clients = [{USER: tenant.user}, {USER: DEFAULT}], [{CLIENT: tenant.client_id}, {CLIENT: DEFAULT}]
    by_precedence = [user | client for user in users for client in [*clients, {}]] + clients
    # Each new quota is the opposite of the one that it has to outweigh.
    for entity, rate in zip(reversed(by_precedence), itertools.cycle([LITTLE, PLENTY])):
        peer.limit(change(entity, {PRODUCE_RATE: rate}))
        assert tenant.is_throttled_writing(topic) == (rate == LITTLE), entity


def test_each_key_has_its_own_precedence(peer):
    tenant = Tenant(peer)
    peer.limit(
        change({USER: tenant.user}, {FETCH_RATE: PLENTY}), change({CLIENT: tenant.client_id}, {PRODUCE_RATE: LITTLE})
    )
    assert tenant.is_throttled_writing(peer.topic())


@table(
    "entity, by_the_user, by_the_client_id",
    {
        "user": ({USER: DEFAULT}, True, False),
        "client id": ({CLIENT: DEFAULT}, False, True),
        "both": ({USER: DEFAULT, CLIENT: DEFAULT}, False, False),
    },
)
def test_which_connections_share_a_quota(peer, entity, by_the_user, by_the_client_id):
    greedy, other, topic = Tenant(peer), Tenant(peer), peer.topic()
    peer.limit(change(entity, {PRODUCE_RATE: LITTLE}))
    assert greedy.is_throttled_writing(topic)
    # Several, so that they do not all meet the same thread of the broker.
    assert all(greedy.is_throttled_writing(topic, SMALL) for _ in range(4))
    assert greedy.is_throttled_writing(topic, SMALL, client_id=other.client_id) == by_the_user
    assert other.is_throttled_writing(topic, SMALL, client_id=greedy.client_id) == by_the_client_id
    assert not other.is_throttled_writing(topic, SMALL)


def test_request_time(peer):
    tenant = Tenant(peer)
    peer.limit(change({USER: tenant.user}, {REQUEST_TIME: 0.0001}))
    with peer.unrecorded():
        eventually(lambda: tenant.call("Metadata", 12, topics=[]).throttle_time_ms, "a throttle time", 5, pause=0.05)
    answer = tenant.call("Metadata", 12, topics=[])
    assert answer.brokers and answer.throttle_time_ms > 0
    assert Tenant(peer).call("Metadata", 12, topics=[]).throttle_time_ms == 0


def mutation(api, name):
    return {
        "CreateTopics": {"topics": [new_topic(name)]},
        "CreatePartitions": {"topics": [{"name": name, "count": 2, "assignments": None}]},
        "DeleteTopics": {"topics": [{"name": name}], "topic_names": [name]},
    }[api] | PATIENT


@table(
    "api, results, strict_since",
    {
        "CreateTopics": ("CreateTopics", "topics", 6),
        "CreatePartitions": ("CreatePartitions", "results", 3),
        "DeleteTopics": ("DeleteTopics", "responses", 5),
    },
)
def test_mutations_over_the_quota_fail_only_at_versions_that_know_the_error(peer, api, results, strict_since):
    def outcome(version, name, **fields):
        answer = tenant.call(api, version, **mutation(api, name), **fields)
        return answer[results][0].error_code, answer.throttle_time_ms > 0

    tenant = Tenant(peer)
    first, second = (peer.name() if api == "CreateTopics" else peer.topic().name for _ in range(2))
    peer.limit(change({USER: tenant.user}, {MUTATION_RATE: 0.001}))
    with peer.unrecorded():
        assert outcome(strict_since, first)[0] == errors.NONE
    assert outcome(strict_since, second) == (errors.THROTTLING_QUOTA_EXCEEDED, True)
    if api != "DeleteTopics":
        assert outcome(strict_since, second, validate_only=True) == (errors.THROTTLING_QUOTA_EXCEEDED, True)
    assert outcome(strict_since - 1, second) == (errors.NONE, True)


def test_connections_from_one_address(peer):
    address = next(ADDRESSES)
    peer.limit(change({IP: address}, {CONNECTION_RATE: 1}))
    clients = [peer.connect("PLAINTEXT", address) for _ in range(30)]
    for each in clients:
        each.recording = False
    assert clients[0].is_served() and not all(each.is_served() for each in clients)
    assert peer.connect("PLAINTEXT").is_served()
