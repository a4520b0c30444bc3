"""Describing and changing the settings of topics and brokers."""

import contextlib

import pytest

from conformance.served import table, versions
from harness import errors
from harness.batches import batch
from harness.connection import eventually
from harness.raw import APPEND, BROKER, SET, SUBTRACT, TOPIC, RawClient, edits

FROM_TOPIC, FROM_CLUSTER = 1, 3


def own(result, source=FROM_TOPIC):
    return {each.name: each.value for each in result.configs if each.config_source == source}


def await_own(peer, topic, expected):
    """Kafka answers a change before its broker has heard of it."""
    with peer.unrecorded():
        eventually(lambda: own(peer.settings(TOPIC, topic.name)) == expected, f"the settings {expected}")


def await_inherited(peer, topic, key, value):
    with peer.unrecorded():
        eventually(lambda: peer.setting(TOPIC, topic.name, key).value == value, f"{key} to be {value}")


def replacement(kind, name, pairs):
    configs = [{"name": key, "value": value} for key, value in pairs]
    return {"resource_type": kind, "resource_name": name, "configs": configs}


def codes(answer):
    return [each.error_code for each in answer.responses]


@versions("DescribeConfigs")
@pytest.mark.parametrize("synonyms", [False, True])
def test_describe_a_topic(peer, version, synonyms):
    configs = {"cleanup.policy": "compact, delete", "retention.ms": " 5", "min.cleanable.dirty.ratio": "1"}
    result = peer.settings(TOPIC, peer.topic(configs=configs).name, version=version, include_synonyms=synonyms)
    assert own(result) == {"cleanup.policy": "compact,delete", "retention.ms": "5", "min.cleanable.dirty.ratio": "1.0"}


def test_version_0_is_version_1_with_a_flag_for_defaults(quoll):
    """Kafka 4 has dropped it. Its schema is gone too, so the bytes are spelled out."""
    with RawClient(quoll.port) as raw:
        topic = raw.create("described-in-version-0", configs={"retention.ms": "5"})
        new = raw.settings(TOPIC, topic.name, version=1)
        raw.send("DescribeConfigs", 0, resources=[{"resource_type": TOPIC, "resource_name": topic.name}])
        found = raw.receive_frame()

    def text(value):
        return len(value).to_bytes(2) + value.encode()

    settings = [text(each.name) + text(each.value) + bytes([0, each.name != "retention.ms", 0]) for each in new.configs]
    result = bytes(2) + text("") + bytes([TOPIC]) + text(topic.name) + len(settings).to_bytes(4) + b"".join(settings)
    assert found[4:] == bytes(4) + (1).to_bytes(4) + result


def test_only_the_keys_asked_for(peer):
    topic = peer.topic()
    assert [each.name for each in peer.settings(TOPIC, topic.name, ["segment.ms", "other"]).configs] == ["segment.ms"]
    assert len(peer.settings(TOPIC, topic.name, []).configs) > 30


def test_documentation(peer):
    (found,) = peer.settings(TOPIC, peer.topic().name, ["segment.ms"], include_documentation=True).configs
    assert found.documentation


@table(
    "kind, name, error",
    {
        "missing topic": (TOPIC, "no-such-topic", errors.UNKNOWN_TOPIC_OR_PARTITION),
        "bad topic name": (TOPIC, "a/b", errors.INVALID_TOPIC_EXCEPTION),
        "another broker": (BROKER, "2", errors.INVALID_REQUEST),
        "no number": (BROKER, "one", errors.INVALID_REQUEST),
        "unknown kind": (99, "x", errors.INVALID_REQUEST),
    },
)
def test_describe_a_bad_resource(peer, kind, name, error):
    assert peer.settings(kind, name).error_code == error


def test_a_resource_named_again_is_answered_up_to_a_limit(quoll):
    with RawClient(quoll.port) as raw:
        resources = [{"resource_type": BROKER, "resource_name": "1"}] * 102
        results = raw.call("DescribeConfigs", 4, resources=resources).results
    assert [each.error_code for each in results] == [errors.NONE] * 101 + [errors.INVALID_REQUEST]


@versions("DescribeConfigs")
def test_describe_a_broker(peer, version):
    keys = ["log.retention.ms", "log.retention.minutes", "log.retention.hours", "log.roll.hours", "log.segment.bytes"]
    keys += ["log.cleanup.policy", "message.max.bytes", "node.id", "broker.rack", "delete.topic.enable"]
    keys += ["auto.create.topics.enable", "offsets.topic.replication.factor", "default.replication.factor"]
    result = peer.settings(BROKER, "1", keys, version, include_synonyms=True)
    assert sorted(each.name for each in result.configs) == sorted(keys)


@versions("IncrementalAlterConfigs")
def test_each_operation(peer, version):
    topic = peer.topic(configs={"segment.ms": "7", "flush.ms": "8"})
    steps = [
        (
            {"segment.ms": None, "retention.bytes": None, "flush.ms": "9", "cleanup.policy": (APPEND, "compact")},
            {"flush.ms": "9", "cleanup.policy": "delete,compact"},
        ),
        ({"cleanup.policy": (APPEND, "delete"), "flush.ms": None}, {"cleanup.policy": "delete,compact"}),
        ({"cleanup.policy": (SUBTRACT, "delete,other")}, {"cleanup.policy": "compact"}),
    ]
    for change, expected in steps:
        assert peer.alter(TOPIC, topic.name, change, version).error_code == errors.NONE
        await_own(peer, topic, expected)


@versions("AlterConfigs")
def test_the_older_api_replaces_all(peer, version):
    topic = peer.topic(configs={"segment.ms": "7"})
    resources = [replacement(TOPIC, topic.name, [("flush.ms", "8")])]
    assert codes(peer.call("AlterConfigs", version, resources=resources)) == [errors.NONE]
    await_own(peer, topic, {"flush.ms": "8"})


@table(
    "pairs, error",
    {
        "bad value": ([("flush.ms", "soon")], errors.INVALID_CONFIG),
        "null": ([("flush.ms", None)], errors.INVALID_REQUEST),
        "twice": ([("flush.ms", "1"), ("flush.ms", "1")], errors.INVALID_REQUEST),
    },
)
def test_a_bad_replacement(peer, pairs, error):
    topic = peer.topic(configs={"segment.ms": "7"})
    assert codes(peer.call("AlterConfigs", 2, resources=[replacement(TOPIC, topic.name, pairs)])) == [error]
    assert own(peer.settings(TOPIC, topic.name)) == {"segment.ms": "7"}


@table(
    "bad, error",
    {
        "unknown name": ({"retention": "1"}, errors.INVALID_CONFIG),
        "bad value": ({"retention.ms": "soon"}, errors.INVALID_CONFIG),
        "out of range": ({"min.insync.replicas": "0"}, errors.INVALID_CONFIG),
        "not a list": ({"retention.ms": (APPEND, "1")}, errors.INVALID_CONFIG),
        "bad item": ({"cleanup.policy": (APPEND, "shred")}, errors.INVALID_CONFIG),
        "crossed": ({"min.compaction.lag.ms": "2", "max.compaction.lag.ms": "1"}, errors.INVALID_CONFIG),
        "null": ({"retention.ms": (SET, None)}, errors.INVALID_REQUEST),
    },
)
def test_a_bad_edit_changes_nothing(peer, bad, error):
    topic = peer.topic()
    assert peer.alter(TOPIC, topic.name, {"segment.ms": "7", **bad}).error_code == error
    assert peer.alter(TOPIC, topic.name, {"flush.ms": "8"}).error_code == errors.NONE
    await_own(peer, topic, {"flush.ms": "8"})


def test_each_resource_has_its_own_outcome(peer):
    good, twice = peer.topic(), peer.topic()
    names = [twice.name, good.name, peer.name(), twice.name]
    resources = [edits(TOPIC, name, {"segment.ms": "7"}) for name in names] + [edits(99, "x", {})]
    found = codes(peer.call("IncrementalAlterConfigs", 1, resources=resources))
    assert found == [
        errors.INVALID_REQUEST,
        errors.NONE,
        errors.UNKNOWN_TOPIC_OR_PARTITION,
        *[errors.INVALID_REQUEST] * 2,
    ]
    await_own(peer, good, {"segment.ms": "7"})
    assert own(peer.settings(TOPIC, twice.name)) == {}


def test_validation_alone(peer):
    topic = peer.topic()
    assert peer.alter(TOPIC, topic.name, {"segment.ms": "7"}, validate_only=True).error_code == errors.NONE
    assert peer.alter(TOPIC, topic.name, {"segment.ms": "0"}, validate_only=True).error_code == errors.INVALID_CONFIG
    peer.alter(TOPIC, topic.name, {"flush.ms": "8"})
    await_own(peer, topic, {"flush.ms": "8"})


def test_every_setting_that_is_described_can_be_set(peer):
    topic = peer.topic()
    described = {each.name: each.value for each in peer.settings(TOPIC, topic.name).configs}
    assert peer.alter(TOPIC, topic.name, described).error_code == errors.NONE
    await_own(peer, topic, described)
    peer.settings(TOPIC, topic.name, include_synonyms=True)


@contextlib.contextmanager
def setting(peer, kind, name, key, value):
    assert peer.alter(kind, name, {key: value}).error_code == errors.NONE
    try:
        yield
    finally:
        assert peer.alter(kind, name, {key: None}).error_code == errors.NONE


def test_each_level_takes_effect_at_once_and_beats_the_one_below(peer):
    topic, default = peer.topic(), "message.max.bytes"

    def await_limit(limit):
        await_inherited(peer, topic, "max.message.bytes", str(limit))
        peer.setting(TOPIC, topic.name, "max.message.bytes")
        peer.setting(BROKER, "1", default)
        with peer.unrecorded():
            for size, error in [(limit, errors.MESSAGE_TOO_LARGE), (limit - 100, errors.NONE)]:
                write = batch(bytes(size))
                eventually(lambda write=write, error=error: peer.produce(topic, write).error_code == error, "the limit")

    with setting(peer, BROKER, "", default, "1000"):
        await_limit(1000)
        with setting(peer, BROKER, "1", default, "2000"):
            await_limit(2000)
            assert own(peer.settings(BROKER, "", [default], include_synonyms=True), FROM_CLUSTER) == {default: "1000"}
            with setting(peer, TOPIC, topic.name, "max.message.bytes", "3000"):
                await_limit(3000)
        await_limit(1000)
    await_limit(1048588)


@pytest.mark.parametrize("name", ["", "1"], ids=["cluster", "broker"])
@table(
    "bad",
    {
        "read-only": {"auto.create.topics.enable": "false"},
        "coarser unit": {"log.retention.hours": "1"},
        "bad value": {"log.retention.ms": "soon"},
    },
)
def test_a_bad_broker_setting(peer, name, bad):
    assert peer.alter(BROKER, name, {"log.roll.ms": "7", **bad}).error_code == errors.INVALID_REQUEST
    assert peer.setting(BROKER, "1", "log.roll.ms").value is None


@pytest.mark.parametrize("key", ["num.io.threads", "unheard.of"])
def test_a_broker_setting_that_only_kafka_takes(peer, key):
    found = peer.alter(BROKER, "1", {key: "8"}, validate_only=True).error_code
    assert found == peer.either(kafka=errors.NONE, quoll=errors.INVALID_REQUEST)


@versions("ListConfigResources")
@pytest.mark.parametrize("kinds", [[], [TOPIC], [BROKER, 16], [99]], ids=str)
def test_list_resources(peer, version, kinds):
    topic = peer.topic()
    with peer.unrecorded():
        answer = peer.call("ListConfigResources", version, resource_types=kinds)
    existing = {(TOPIC, topic.name), (BROKER, "1")}
    found = existing & {(each.get("resource_type"), each.resource_name) for each in answer.config_resources}
    assert found == {each for each in existing if version >= 1 and each[0] in (kinds or [TOPIC, BROKER])}
    assert answer.error_code == (errors.UNSUPPORTED_VERSION if version >= 1 and 99 in kinds else errors.NONE)
    peer.record("ListConfigResources", {**answer, "config_resources": sorted(name for _, name in found)})
