"""Permissions on topics that one request in the table cannot show."""

from conformance.security.acls import (
    ALL,
    ALTER,
    ALTER_CONFIGS,
    CLUSTER,
    CLUSTER_ACTION,
    CREATE,
    DELETE,
    DESCRIBE,
    DESCRIBE_CONFIGS,
    PREFIXED,
    READ,
    TOPIC,
    WRITE,
    allow,
    deny,
)
from conformance.served import SERVED, table
from conformance.test_fetch_sessions import Session, by_partition
from harness import errors
from harness.batches import batch
from harness.groups import OFFSETS_TOPIC
from harness.raw import BROKER, LATEST, Topic, edits, new_topic, offsets_of

REFUSED = errors.TOPIC_AUTHORIZATION_FAILED
WAIT = {"max_wait_ms": 60_000, "min_bytes": 1}


def create(caller, *topics, version=7, **fields):
    answer = caller.call("CreateTopics", version, topics=topics, timeout_ms=10_000, **fields)
    return {each.name: each for each in answer.topics}


def test_a_refused_produce_writes_nothing(peer):
    topic, bob = peer.topic(), peer.as_user("bob")
    assert bob.produce(topic, batch(b"v")).error_code == REFUSED
    bob.send("Produce", 9, acks=0, topic_data=[topic.writes({0: batch(b"v")})])
    assert bob.is_closed()
    assert peer.list_offset(topic, LATEST).offset == 0


def test_permission_is_checked_before_the_input(peer):
    topic, bob = peer.topic(), peer.as_user("bob")
    assert bob.produce(topic, batch(b"v"), acks=2).error_code == REFUSED
    assert bob.produce(topic, batch(b"v", crc=1)).error_code == REFUSED
    assert bob.produce(topic, batch(b"v"), index=9).error_code == REFUSED
    assert bob.produce(Topic(OFFSETS_TOPIC, topic.id), batch(b"v")).error_code == REFUSED
    assert bob.fetch(topic, 99, current_leader_epoch=9).error_code == REFUSED
    assert bob.describe("a b").error_code == REFUSED
    assert bob.settings(TOPIC, "a b").error_code == REFUSED
    assert bob.alter(TOPIC, topic.name, {"no": "1"}).error_code == REFUSED
    assert bob.grow(topic.name, 0).error_code == REFUSED
    refusals = create(bob, new_topic("a b"), new_topic(topic.name), new_topic(peer.name(), partitions=0))
    assert {each.error_code for each in refusals.values()} == {REFUSED}


def test_metadata_creates_a_topic_only_for_who_may_describe_and_create_it(peer):
    names = {user: peer.name(user) for user in ("user0", "user1", "user2", "user3")}
    peer.grant(
        *(allow(user, DESCRIBE, TOPIC, names[user]) for user in ("user0", "user2", "user3")),
        *(allow(user, CREATE, TOPIC, names[user]) for user in ("user1", "user2")),
        allow("user3", CREATE, CLUSTER),
    )
    for user in "user0", "user1":
        for version in 0, 13:
            assert peer.as_user(user).describe(names[user], version, create=True).error_code == REFUSED
    for user in "user2", "user3":
        caller = peer.as_user(user)
        with caller.unrecorded():
            assert caller.describe(names[user], create=True).error_code != REFUSED
        peer.await_topic(names[user])
    assert [peer.describe(each).error_code for each in names.values()] == [3, 3, 0, 0]


def test_a_new_topics_settings_are_shown_only_to_who_may_describe_them(peer):
    shown, secret, refused = (peer.name(each) for each in ("new-shown", "new-secret", "refused"))
    peer.grant(allow("bob", CREATE, TOPIC, peer.name("new"), PREFIXED), allow("bob", DESCRIBE_CONFIGS, TOPIC, shown))
    bob = peer.as_user("bob")
    for version, only_checking in (5, True), (7, False):
        answer = create(bob, *map(new_topic, (shown, secret, refused)), version=version, validate_only=only_checking)
        found = [(each.error_code, each.topic_config_error_code) for each in map(answer.get, (shown, secret, refused))]
        assert found == [(0, 0), (0, REFUSED), (REFUSED, 0)]
        assert answer[shown].configs and not answer[secret].configs


def test_a_name_given_twice_is_refused_before_permission_is_checked(peer):
    name, bob = peer.name(), peer.as_user("bob")
    assert create(bob, new_topic(name), new_topic(name))[name].error_code == errors.INVALID_REQUEST
    deleted = bob.call("DeleteTopics", 5, topic_names=[name, name], timeout_ms=10_000).responses
    grown = bob.call("CreatePartitions", 3, topics=[{"name": name, "count": 2}] * 2, timeout_ms=10_000).results
    assert [each.error_code for each in deleted + grown] == [errors.INVALID_REQUEST] * 2


def test_the_clusters_permission_outweighs_a_denial_on_the_topic(peer):
    name, bob = peer.name(), peer.as_user("bob")
    peer.grant(allow("bob", CREATE, CLUSTER), allow("bob", DELETE, CLUSTER), deny("bob", ALL, TOPIC, name))
    assert create(bob, new_topic(name))[name].error_code == errors.NONE
    (deleted,) = bob.call("DeleteTopics", 5, topic_names=[name], timeout_ms=10_000).responses
    assert deleted.error_code == errors.NONE


def test_deleting_a_topic_that_one_may_not_describe(peer):
    topic, bob = peer.topic(), peer.as_user("bob")
    peer.grant(allow("bob", DELETE, TOPIC, topic.name), deny("bob", DESCRIBE, TOPIC, topic.name))
    for named, error in ({"name": topic.name}, REFUSED), ({"topic_id": topic.id}, errors.NONE):
        assert bob.call("DeleteTopics", 6, topics=[named], timeout_ms=10_000).responses[0].error_code == error


def test_settings_of_topics_and_brokers_in_one_request(peer):
    topic = peer.topic()
    peer.grant(allow("alice", ALTER_CONFIGS, TOPIC, topic.name), allow("bob", ALTER_CONFIGS, CLUSTER))
    changes = [edits(TOPIC, topic.name, {}), edits(BROKER, "1", {})]
    wanted = [{"resource_type": TOPIC, "resource_name": topic.name, "configuration_keys": ["retention.ms"]}]
    wanted += [{"resource_type": BROKER, "resource_name": "1", "configuration_keys": ["log.roll.ms"]}]
    for user, expected in ("alice", {TOPIC: 0, BROKER: 31}), ("bob", {TOPIC: REFUSED, BROKER: 0}):
        caller = peer.as_user(user)
        altered = caller.call("IncrementalAlterConfigs", 1, resources=changes, validate_only=True).responses
        for results in altered, caller.call("DescribeConfigs", 4, resources=wanted).results:
            assert {each.resource_type: each.error_code for each in results} == expected


def test_lists_and_pages_leave_hidden_topics_out(peer):
    first, _, last = (peer.topic(2).name for _ in range(3))
    peer.grant(allow("bob", READ, TOPIC, first), allow("bob", ALTER, TOPIC, last))
    bob = peer.as_user("bob")
    everything = bob.call("Metadata", 13, topics=None, include_topic_authorized_operations=True).topics
    assert {each.name for each in everything} == {first, last}
    page = bob.call("DescribeTopicPartitions", 0, response_partition_limit=2)
    assert ([each.name for each in page.topics], page.next_cursor.topic_name) == ([first], last)
    page = bob.call("DescribeTopicPartitions", 0, response_partition_limit=3, cursor=page.next_cursor)
    assert ([each.name for each in page.topics], page.next_cursor) == ([last], None)


def test_a_fetch_with_a_replica_id_needs_the_clusters_permission(peer):
    topic = peer.topic()
    peer.grant(allow("alice", CLUSTER_ACTION, CLUSTER), allow("bob", READ, TOPIC, topic.name))
    alice, bob = peer.as_user("alice"), peer.as_user("bob")
    for version in 4, 14, 15, SERVED["Fetch"][-1]:
        as_replica = {"replica_id": 2, "replica_state": {"replica_id": 2}}
        assert bob.fetch(topic, version=version, request=as_replica).error_code == REFUSED
        assert bob.fetch(topic, version=version).error_code == errors.NONE
        assert alice.fetch(topic, version=version).error_code == REFUSED
        assert alice.fetch(topic, version=version, request=as_replica).error_code != REFUSED
    debugging = {"replica_id": -2}
    assert [each.fetch(topic, request=debugging).error_code for each in (alice, bob)] == [REFUSED, errors.NONE]


def test_a_fetch_of_only_refused_topics_does_not_wait(peer):
    assert peer.as_user("bob").fetch(peer.topic(), request=WAIT).error_code == REFUSED


@table("version", {"by name": 12, "by id": 18})
def test_a_session_follows_the_permission_to_read(peer, version):
    bob, reading = peer.as_user("bob"), allow("bob", READ, TOPIC, peer.prefix, PREFIXED)
    peer.grant(reading, reading.but(operation=WRITE), reading.but(operation=CREATE))
    session = Session(bob, version)
    session.stay_quiet()
    peer.revoke(reading)
    session.write(0)
    assert [session.poll(), session.poll(**WAIT)] == [{0: REFUSED, 1: REFUSED}] * 2
    peer.grant(reading)
    assert session.poll() == {0: [0], 1: []}


def test_a_session_of_permitted_and_refused_topics(peer):
    permitted, refused, bob = peer.topic(), peer.topic(2), peer.as_user("bob")
    peer.grant(allow("bob", READ, TOPIC, permitted.name))
    for each in permitted, refused:
        peer.produce(each, batch(b"v"))
    answer = bob.call("Fetch", 12, session_epoch=0, topics=[permitted.reads({0: 0}), refused.reads({1: 0})])
    assert by_partition(answer) == {0: [0], 1: REFUSED}
    answer = bob.call("Fetch", 12, session_id=answer.session_id, session_epoch=1, topics=[permitted.reads({0: 1})])
    assert by_partition(answer) == {1: REFUSED}


def test_acls_outlive_their_topic(peer):
    name, bob = peer.topic().name, peer.as_user("bob")
    peer.grant(allow("bob", READ, TOPIC, name))
    peer.call("DeleteTopics", 5, topic_names=[name], timeout_ms=10_000)
    peer.await_no_topic(name)
    topic = peer.create(name)
    peer.produce(topic, batch(b"v"))
    assert offsets_of(bob.fetch(topic)) == [0]
