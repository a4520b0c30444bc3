"""CreateTopics and DeleteTopics."""

from conformance.peer import UNKNOWN_ID
from conformance.served import table, versions
from harness import errors
from harness.batches import batch
from harness.raw import LATEST, new_topic


def create(peer, *topics, version=7, **fields):
    return peer.call("CreateTopics", version, topics=list(topics), **fields).topics


def codes(results):
    return sorted(each.error_code for each in results)


def placed(*replicas, partitions=-1, factor=-1, first=0):
    assignments = [{"partition_index": at, "broker_ids": ids} for at, ids in enumerate(replicas, first)]
    return {"partitions": partitions, "factor": factor, "assignments": assignments}


def delete(peer, version, *names):
    request = {"topic_names": list(names), "topics": [{"name": name} for name in names]}
    return peer.call("DeleteTopics", version, timeout_ms=10_000, **request).responses


@versions("CreateTopics")
def test_create(peer, version):
    request = new_topic(peer.name(), 3, configs={"retention.ms": "86400000"})
    (created,) = create(peer, request, version=version)
    assert (created.error_code, created.get("num_partitions", 3)) == (errors.NONE, 3)
    topic = peer.await_topic(request["name"])
    assert created.get("topic_id", topic.id) == topic.id
    assert len(peer.describe(topic.name).partitions) == 3
    assert codes(create(peer, request, version=version)) == [errors.TOPIC_ALREADY_EXISTS]


@versions("CreateTopics")
def test_defaults_and_assignments(peer, version):
    for fields, partitions in ({"partitions": -1, "factor": -1}, 1), (placed([1], [1]), 2):
        name = peer.name()
        assert codes(create(peer, new_topic(name, **fields), version=version)) == [errors.NONE]
        peer.await_topic(name)
        assert len(peer.describe(name).partitions) == partitions


@versions("CreateTopics")
def test_validate_only(peer, version):
    name = peer.name()
    topics = new_topic(name), new_topic(peer.name(), 0), new_topic(peer.topic().name)
    found = create(peer, *topics, version=version, validate_only=True)
    assert codes(found) == [errors.NONE, errors.TOPIC_ALREADY_EXISTS, errors.INVALID_PARTITIONS]
    assert codes(create(peer, new_topic(name), version=version)) == [errors.NONE]


@versions("CreateTopics")
def test_a_name_twice(peer, version):
    twice = new_topic(peer.name())
    found = create(peer, twice, new_topic(peer.name()), twice, version=version)
    assert codes(found) == [errors.NONE, errors.INVALID_REQUEST]


def test_names(peer):
    for name in "", ".", "..", "a b", "a/b", "é", "a\0", peer.name().ljust(250, "x"):
        assert codes(create(peer, new_topic(name))) == [errors.INVALID_TOPIC_EXCEPTION]
    for name in peer.name().ljust(249, "x"), peer.name("Az09._-"), peer.name("az09._-"):
        assert codes(create(peer, new_topic(name))) == [errors.NONE]
    assert codes(create(peer, new_topic(peer.name("Az09_.-")))) == [errors.INVALID_TOPIC_EXCEPTION]


def test_the_metadata_topic_is_reserved(peer):
    assert codes(create(peer, new_topic("__cluster_metadata"))) == [errors.INVALID_REQUEST]


@table(
    "fields, expected",
    {
        "no partitions": ({"partitions": 0}, errors.INVALID_PARTITIONS),
        "negative partitions": ({"partitions": -2}, errors.INVALID_PARTITIONS),
        "too many partitions": ({"partitions": 2**31 - 1}, errors.POLICY_VIOLATION),
        "factor 0": ({"factor": 0}, errors.INVALID_REPLICATION_FACTOR),
        "negative factor": ({"factor": -2}, errors.INVALID_REPLICATION_FACTOR),
        "factor above brokers": ({"factor": 2}, errors.INVALID_REPLICATION_FACTOR),
        "factor before partitions": ({"partitions": 0, "factor": 0}, errors.INVALID_REPLICATION_FACTOR),
        "configs before counts": ({"partitions": 0, "configs": {"x": "1"}}, errors.INVALID_CONFIG),
        "assignment and count": (placed([1], partitions=1), errors.INVALID_REQUEST),
        "assignment and factor": (placed([1], factor=1), errors.INVALID_REQUEST),
        "unknown broker": (placed([9]), errors.INVALID_REPLICA_ASSIGNMENT),
        "broker twice": (placed([1, 1]), errors.INVALID_REPLICA_ASSIGNMENT),
        "no replicas": (placed([]), errors.INVALID_REPLICA_ASSIGNMENT),
        "not from partition 0": (placed([1], first=1), errors.INVALID_REPLICA_ASSIGNMENT),
    },
)
def test_refused_creation(peer, fields, expected):
    name = peer.name()
    assert codes(create(peer, new_topic(name, **fields))) == [expected]
    assert codes(create(peer, new_topic(name), version=4)) == [errors.NONE]


BAD_CONFIGS = [
    ("no.such.config", "1"),
    ("retention.ms", None),
    ("retention.ms", "soon"),
    ("retention.ms", ""),
    ("retention.ms", "-2"),
    ("retention.ms", str(2**63)),
    ("segment.bytes", "1048575"),
    ("max.message.bytes", "-1"),
    ("max.message.bytes", str(2**31)),
    ("min.insync.replicas", "0"),
    ("min.cleanable.dirty.ratio", "1.5"),
    ("cleanup.policy", "shred"),
    ("compression.type", "none"),
    ("compression.type", "GZIP"),
    ("message.timestamp.type", "createtime"),
    ("preallocate", "yes"),
]


@table("key, value", {f"{key}={value}": (key, value) for key, value in BAD_CONFIGS})
def test_bad_config(peer, key, value):
    assert codes(create(peer, new_topic(peer.name(), configs={key: value}))) == [errors.INVALID_CONFIG]


@table(
    "key, value",
    {
        "list": ("cleanup.policy", "delete, compact"),
        "empty list": ("cleanup.policy", ""),
        "spaces": ("retention.ms", " 5000 "),
        "boolean": ("preallocate", "FALSE"),
        "ratio": ("min.cleanable.dirty.ratio", "0.25"),
        "largest": ("retention.ms", str(2**63 - 1)),
    },
)
def test_configs_are_echoed_as_given(peer, key, value):
    (created,) = create(peer, new_topic(peer.name(), configs={key: value}))
    assert [(each.name, each.value) for each in created.configs if each.config_source == 1] == [(key, value)]


def test_every_listed_config_can_be_set(peer):
    (plain,) = create(peer, new_topic(peer.name()))
    configs = {each.name: each.value for each in plain.configs if each.value is not None}
    (created,) = create(peer, new_topic(peer.name(), configs=configs))
    assert len(configs) > 25
    assert {each.name: each.value for each in created.configs if each.config_source == 1} == configs


@versions("DeleteTopics")
def test_delete_and_create_again(peer, version):
    old = peer.topic()
    peer.produce(old, batch(b"v"))
    assert codes(delete(peer, version, old.name, peer.name())) == [0, errors.UNKNOWN_TOPIC_OR_PARTITION]
    peer.await_no_topic(old.name)
    assert peer.produce(old, batch(b"v")).error_code == errors.UNKNOWN_TOPIC_OR_PARTITION
    with peer.unrecorded():
        new = peer.create(old.name)
    assert new.id != old.id
    assert peer.list_offset(new, LATEST).offset == 0
    assert peer.fetch(old, version=13).error_code == errors.UNKNOWN_TOPIC_ID
    assert peer.produce(old, batch(b"v"), 13).error_code == errors.UNKNOWN_TOPIC_ID


@versions("DeleteTopics")
def test_delete_a_name_twice_or_an_illegal_one(peer, version):
    topic = peer.topic()
    assert codes(delete(peer, version, topic.name, topic.name)) == [errors.INVALID_REQUEST]
    assert codes(delete(peer, version, "a b")) == [errors.UNKNOWN_TOPIC_OR_PARTITION]
    assert peer.describe(topic.name).error_code == errors.NONE


@versions("DeleteTopics", 6)
def test_delete_by_id(peer, version):
    topic = peer.topic()
    by_id, by_name = {"topic_id": topic.id}, {"name": topic.name}
    for topics, expected in [
        ([{"topic_id": UNKNOWN_ID}], errors.UNKNOWN_TOPIC_ID),
        ([{}], errors.INVALID_REQUEST),
        ([{**by_id, **by_name}], errors.INVALID_REQUEST),
        ([by_id, by_id], errors.INVALID_REQUEST),
        ([by_id, by_name], errors.INVALID_REQUEST),
        ([by_id], errors.NONE),
    ]:
        answer = peer.call("DeleteTopics", version, topics=topics, timeout_ms=10_000)
        assert codes(answer.responses) == [expected]
    peer.await_no_topic(topic.name)
