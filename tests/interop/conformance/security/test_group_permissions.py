"""Permissions on groups and transactional ids that one request in the table cannot show."""

from conformance.members import Member, new_group
from conformance.security.acls import (
    DELETE,
    DESCRIBE,
    GROUP,
    READ,
    TOPIC,
    TRANSACTIONAL_ID,
    WRITE,
    allow,
)
from conformance.security.scene import Scene
from conformance.transactors import started
from harness import errors
from harness.connection import eventually
from harness.groups import Group
from harness.transactions import Transactor

REFUSED = errors.GROUP_AUTHORIZATION_FAILED


def errors_by(key, results):
    return {each[key]: each.error_code for each in results}


def test_permitted_and_refused_groups_in_one_request(peer):
    topic, (refused, permitted), missing = peer.topic(), (new_group(peer) for _ in range(2)), peer.name()
    assert refused.commit(topic, 1) == permitted.commit(topic, 1) == errors.NONE
    peer.grant(allow("bob", DELETE, GROUP, permitted.name))
    bob, names = peer.as_user("bob"), [refused.name, permitted.name, missing]
    expected = {refused.name: REFUSED, permitted.name: errors.NONE, missing: REFUSED}
    assert [each.group_id for each in bob.call("ListGroups", 5).groups] == [permitted.name]
    assert errors_by("key", bob.call("FindCoordinator", 6, coordinator_keys=names).coordinators) == expected
    assert errors_by("group_id", bob.call("DescribeGroups", 6, groups=names).groups) == expected
    asked = [{"group_id": each, "topics": None} for each in names]
    assert errors_by("group_id", bob.call("OffsetFetch", 9, groups=asked).groups) == expected
    described = bob.call("ConsumerGroupDescribe", 1, group_ids=names).groups
    assert errors_by("group_id", described) == expected | {permitted.name: errors.GROUP_ID_NOT_FOUND}
    assert errors_by("group_id", bob.call("DeleteGroups", 2, groups_names=names).results) == expected
    assert (refused.offsets(), permitted.offsets()) == ({0: 1}, {})


def test_permission_is_checked_before_the_input(peer):
    bob = peer.as_user("bob")
    nameless = Group(bob, "")
    assert Member(nameless).join(session_timeout_ms=1).error_code == REFUSED
    assert nameless.describe().error_code == nameless.describe_consumers().error_code == nameless.delete() == REFUSED
    assert bob.call("ConsumerGroupHeartbeat", 1, member_epoch=-9).error_code == REFUSED
    for name in "", peer.name():
        assert Transactor(bob, name).init(transaction_timeout_ms=-1) == errors.TRANSACTIONAL_ID_AUTHORIZATION_FAILED


def test_only_the_offsets_of_permitted_topics_are_stored_and_shown(peer):
    group, permitted, refused = new_group(peer), peer.topic(), peer.topic()
    assert group.commit(refused, 1) == errors.NONE
    peer.grant(allow("bob", READ, GROUP, group.name), allow("bob", READ, TOPIC, permitted.name))
    bob = peer.as_user("bob")
    topics = [{"name": each.name, "partitions": [{"committed_offset": 7}]} for each in (permitted, refused)]
    bob.call("OffsetCommit", 9, group_id=group.name, topics=topics)
    assert [group.fetch(each)[0].committed_offset for each in (permitted, refused)] == [7, 1]
    for version in 2, 9:
        assert [each.committed_offset for each in Group(bob, group.name).fetch(version=version)] == [7]


def test_a_subscription_with_one_hidden_topic_is_refused(peer):
    scene, hidden, bob = Scene(peer), peer.missing_topic(), peer.as_user("bob")
    with peer.unrecorded():
        (visible,) = scene.topics
    peer.grant(allow("bob", READ, GROUP, scene.group.name), allow("bob", DESCRIBE, TOPIC, visible.name))
    for topics, error in ([visible, hidden], errors.TOPIC_AUTHORIZATION_FAILED), ([visible], errors.NONE):
        assert bob.call("ConsumerGroupHeartbeat", 1, **scene.joining_consumer(topics)).error_code == error


def test_a_regex_matches_only_topics_that_the_member_may_describe(peer):
    scene, visible, _hidden, bob = Scene(peer), peer.topic(), peer.topic(), peer.as_user("bob")
    peer.grant(allow("bob", READ, GROUP, scene.group.name), allow("bob", DESCRIBE, TOPIC, visible.name))
    request = scene.joining_consumer([]) | {"subscribed_topic_regex": f"{peer.prefix}.*"}

    def assigned():
        answer = bob.call("ConsumerGroupHeartbeat", 1, **request)
        assert answer.error_code == errors.NONE
        request["member_epoch"] = answer.member_epoch
        return answer.assignment and answer.assignment.topic_partitions

    with bob.unrecorded():
        topics = eventually(assigned, "the assignment")
    peer.record("Member", {"assigned": topics})
    assert [each.topic_id for each in topics] == [visible.id]


def test_a_consumer_group_is_described_unless_a_hidden_topic_is_assigned(peer):
    scene, bob = Scene(peer), peer.as_user("bob")
    peer.call("ConsumerGroupHeartbeat", 1, **scene.joining_consumer([peer.missing_topic()]))
    peer.grant(allow("bob", DESCRIBE, GROUP, scene.group.name))
    assert len(Group(bob, scene.group.name).describe_consumers().members) == 1


def test_permitted_and_refused_transactions_in_one_request(peer):
    refused, permitted, missing = started(peer), started(peer), peer.name()
    visible, hidden = peer.topic(), peer.topic()
    assert permitted.add(visible) == permitted.add(hidden) == [errors.NONE]
    peer.grant(allow("bob", WRITE, TRANSACTIONAL_ID, permitted.name), allow("bob", WRITE, TOPIC, visible.name))
    bob, names = peer.as_user("bob"), [refused.name, permitted.name, missing]
    expected = dict.fromkeys(names, errors.TRANSACTIONAL_ID_AUTHORIZATION_FAILED) | {permitted.name: errors.NONE}
    assert [each.transactional_id for each in bob.call("ListTransactions", 2).transaction_states] == [permitted.name]
    found = bob.call("FindCoordinator", 6, key_type=1, coordinator_keys=names).coordinators
    assert errors_by("key", found) == expected
    described = bob.call("DescribeTransactions", 0, transactional_ids=names).transaction_states
    assert errors_by("transactional_id", described) == expected
    assert [each.topic for state in described for each in state.topics] == [visible.name]


def test_a_transactional_batch_without_an_id_is_refused_even_to_a_super_user(peer):
    answer = peer.produce(peer.topic(), started(peer).batch(), transactional_id=None)
    assert answer.error_code == errors.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
