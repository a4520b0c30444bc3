"""Consumer groups (KIP-848), on brokers that assign within the heartbeat that calls for it."""

import struct

import pytest

from conformance.members import Member, new_group
from conformance.own_brokers import broker, kafka  # noqa: F401
from conformance.served import table, versions
from harness import errors
from harness.codec import Message, decode_record
from harness.connection import eventually
from harness.groups import OFFSETS_TOPIC, assigned_partitions, subscription
from harness.raw import Topic

SETTINGS = {
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.assignor.offload.enable": "false",
    "group.consumer.heartbeat.interval.ms": 6000,
    "group.consumer.max.size": 2,
}
LEAVING, AWAY = -1, -2


class Consumer:
    """Keeps the last epoch and assignment that it was told."""

    def __init__(self, group, topic, name="a", instance=None):
        self.group, self.topic, self.id, self.instance = group, topic, name, instance
        self.epoch, self.assigned = 0, []

    def beat(self, version=1, owned=None, **fields):
        me = {"group_id": self.group.name, "member_id": self.id, "instance_id": self.instance}
        if owned is not None:
            me["topic_partitions"] = [{"topic_id": self.topic.id, "partitions": owned}]
        answer = self.group.raw.call("ConsumerGroupHeartbeat", version, **me | {"member_epoch": self.epoch} | fields)
        if answer.error_code == errors.NONE:
            self.id, self.epoch = answer.member_id, answer.member_epoch
            if answer.assignment is not None:
                self.assigned = sorted(at for each in answer.assignment.topic_partitions for at in each.partitions)
        return answer.error_code

    def join(self, version=1, **fields):
        usual = {"member_epoch": 0, "rebalance_timeout_ms": 60_000, "subscribed_topic_names": [self.topic.name]}
        return self.beat(version, **usual | {"topic_partitions": []} | fields)

    def await_assignment(self, partitions):
        with self.group.raw.unrecorded():
            eventually(lambda: self.beat(owned=self.assigned) == 0 and self.assigned == partitions, "the assignment")

    def commit(self, index=0, version=9, **fields):
        me = {"member_id": self.id, "generation_id_or_member_epoch": self.epoch}
        return self.group.commit(self.topic, 7, version, index, **me | fields)


def alone(peer, version=1, instance=None):
    consumer = Consumer(new_group(peer), peer.topic(2), instance=instance)
    assert (consumer.join(version), consumer.epoch, consumer.assigned) == (errors.NONE, 2, [0, 1])
    return consumer


def handing_over(peer, version=1):
    """The first has been told to give partition 1 up."""
    first = alone(peer, version)
    second = Consumer(first.group, first.topic, "b")
    assert (second.join(version), second.epoch, second.assigned) == (errors.NONE, 3, [])
    assert (first.beat(version), first.epoch, first.assigned) == (errors.NONE, 2, [0])
    return first, second


@versions("ConsumerGroupHeartbeat")
def test_a_partition_is_revoked_before_it_is_assigned(peer, version):
    first, second = handing_over(peer, version)
    assert (first.beat(version, [0, 1]), first.epoch, second.beat(version), second.assigned) == (0, 2, 0, [])
    assert first.group.describe_consumers().group_state == "Reconciling"
    assert (first.beat(version, [0]), first.epoch, second.beat(version), second.assigned) == (0, 3, 0, [1])
    assert Consumer(first.group, first.topic, "c").join(version) == errors.GROUP_MAX_SIZE_REACHED
    for consumer, state in [(first, "Assigning"), (second, "Empty")]:
        assert consumer.beat(version, member_epoch=LEAVING) == errors.NONE
        assert first.group.describe_consumers().group_state == state


def test_wrong_epochs_and_members(peer):
    first, second = handing_over(peer)
    first.beat(owned=[0])
    for fields in [{"member_epoch": 4}, {"member_epoch": 2}, {"member_epoch": 2, "owned": [1]}, {"member_epoch": 1}]:
        assert first.beat(**fields) == errors.FENCED_MEMBER_EPOCH
    assert (first.beat(member_epoch=2, owned=[0]), first.epoch) == (errors.NONE, 3)
    assert (second.join(), second.assigned) == (errors.NONE, [1])
    assert first.beat(member_id="other") == errors.GROUP_MAX_SIZE_REACHED
    second.beat(member_epoch=LEAVING)
    for epoch in (3, LEAVING):
        assert first.beat(member_id="other", member_epoch=epoch) == errors.UNKNOWN_MEMBER_ID
        assert first.beat(group_id=new_group(peer).name, member_epoch=epoch) == errors.GROUP_ID_NOT_FOUND


@table(
    "fields, error",
    {
        "no member id": ({"member_id": " "}, errors.INVALID_REQUEST),
        "no group id": ({"group_id": ""}, errors.INVALID_REQUEST),
        "empty instance": ({"instance_id": ""}, errors.INVALID_REQUEST),
        "empty rack": ({"rack_id": ""}, errors.INVALID_REQUEST),
        "no timeout": ({"rebalance_timeout_ms": -1}, errors.INVALID_REQUEST),
        "null partitions": ({"topic_partitions": None}, errors.INVALID_REQUEST),
        "no subscription": ({"subscribed_topic_names": None}, errors.INVALID_REQUEST),
        "away without an instance": ({"member_epoch": AWAY}, errors.INVALID_REQUEST),
        "epoch -3": ({"member_epoch": -3}, errors.INVALID_REQUEST),
        "assignor": ({"server_assignor": "Range"}, errors.UNSUPPORTED_ASSIGNOR),
        "open regex": ({"subscribed_topic_regex": "a)(b"}, errors.INVALID_REGULAR_EXPRESSION),
        "look-ahead": ({"subscribed_topic_regex": "(?!a).*"}, errors.INVALID_REGULAR_EXPRESSION),
    },
)
def test_refused_joins(peer, fields, error):
    group = new_group(peer)
    assert Consumer(group, peer.missing_topic()).join(**fields) == error
    assert group.describe_consumers().error_code == errors.GROUP_ID_NOT_FOUND


def test_version_0_is_given_a_member_id(peer):
    consumer = Consumer(new_group(peer), peer.topic(), "")
    with peer.unrecorded():
        assert (consumer.join(0), consumer.beat(0)) == (errors.NONE, errors.NONE)
    peer.record("Member", {"has_id": bool(consumer.id), "assigned": consumer.assigned})


def test_static_members(peer):
    old = alone(peer, instance="one")
    new = Consumer(old.group, old.topic, "b", "one")
    assert (new.join(), new.beat(member_epoch=2)) == (errors.UNRELEASED_INSTANCE_ID, errors.FENCED_INSTANCE_ID)
    assert old.beat(instance_id="two") == errors.UNKNOWN_MEMBER_ID
    assert (old.beat(member_epoch=AWAY), old.beat(member_epoch=2)) == (errors.NONE, errors.FENCED_MEMBER_EPOCH)
    old.group.describe_consumers()
    assert (new.join(), new.epoch, new.assigned) == (errors.NONE, 2, [0, 1])
    left = peer.call("LeaveGroup", 5, group_id=old.group.name, members=[{"group_instance_id": "one"}])
    assert (left.members[0].error_code, new.beat()) == (errors.NONE, errors.UNKNOWN_MEMBER_ID)


def test_the_range_assignor(peer):
    group, topic = new_group(peer), peer.topic(5)
    second, first = Consumer(group, topic, "a", "two"), Consumer(group, topic, "b", "one")
    assert (second.join(server_assignor="range"), first.join(), second.beat()) == (0, 0, 0)
    assert (second.assigned, group.describe_consumers().assignor_name) == ([3, 4], "range")


@pytest.mark.parametrize("by", ["name", "regex"])
def test_topics_that_come_grow_and_go(peer, by):
    consumer = Consumer(new_group(peer), peer.missing_topic())
    name = consumer.topic.name
    pattern = {"subscribed_topic_names": None, "subscribed_topic_regex": rf"\Q{name}\E|[\w-.]*-never"}
    with peer.unrecorded():
        assert consumer.join(**pattern if by == "regex" else {}) == errors.NONE
        peer.create(f"{name}-other", 3)
        consumer.topic = peer.create(name)
        consumer.await_assignment([0])
        peer.grow(name, 2)
        consumer.await_assignment([0, 1])
    assert peer.call("DeleteTopics", 5, topic_names=[name], timeout_ms=10_000).responses[0].error_code == errors.NONE
    consumer.await_assignment([])


def test_a_regex_matches_internal_topics_too(peer):
    consumer = Consumer(new_group(peer), peer.missing_topic())
    with peer.unrecorded():
        consumer.join(subscribed_topic_regex="__consumer_.*")
        eventually(lambda: consumer.beat() == errors.NONE and consumer.assigned, "the assignment")
    peer.record("Member", {"assigned": consumer.assigned})


@versions("ConsumerGroupDescribe")
def test_describing_and_listing(peer, version):
    consumer, classic = alone(peer), new_group(peer)
    group = consumer.group
    consumer.beat(rack_id="north")
    described = group.describe_consumers(version, include_authorized_operations=True)
    assert (described.group_state, described.members[0].rack_id) == ("Stable", "north")
    assert (group.describe().group_state, group.describe(6).error_code) == ("Dead", errors.GROUP_ID_NOT_FOUND)
    classic.commit(consumer.topic, 1)
    assert classic.describe_consumers(version).error_code == errors.GROUP_ID_NOT_FOUND
    assert new_group(peer, "").describe_consumers(version).error_code == errors.INVALID_GROUP_ID
    with peer.unrecorded():
        listed = peer.call("ListGroups", 5, types_filter=["Consumer"], states_filter=["stable"]).groups
    (ours,) = [each for each in listed if each.group_id.startswith(peer.prefix)]
    peer.record("ListGroups", ours)


def test_commits_and_fetches_carry_the_epoch(peer):
    first, _ = handing_over(peer)
    assert first.commit(1) == errors.NONE
    first.beat(owned=[0])
    stale = errors.STALE_MEMBER_EPOCH
    for index, epoch, error in [(1, 3, 0), (0, 2, 0), (1, 2, stale), (0, 1, stale), (0, 4, stale), (0, -1, stale)]:
        assert first.commit(index, generation_id_or_member_epoch=epoch) == error
    assert first.commit(version=8) == errors.UNSUPPORTED_VERSION
    assert first.commit(member_id="other") == first.group.commit(first.topic, 1) == errors.UNKNOWN_MEMBER_ID
    for member, epoch, error in [("a", 3, 0), (None, -1, 0), ("a", 2, stale), ("other", 3, errors.UNKNOWN_MEMBER_ID)]:
        asked = {"group_id": first.group.name, "member_id": member, "member_epoch": epoch, "topics": None}
        assert peer.call("OffsetFetch", 9, groups=[asked]).groups[0].error_code == error


def test_deleting_offsets_and_the_group(peer):
    consumer, other = alone(peer), peer.topic()
    group = consumer.group

    def delete_offset(topic):
        topics = [{"name": topic.name, "partitions": [{"partition_index": 0}]}]
        return peer.call("OffsetDelete", 0, group_id=group.name, topics=topics).topics[0].partitions[0].error_code

    consumer.commit()
    assert (delete_offset(consumer.topic), delete_offset(other)) == (errors.GROUP_SUBSCRIBED_TO_TOPIC, errors.NONE)
    assert group.delete() == errors.NON_EMPTY_GROUP
    consumer.beat(member_epoch=LEAVING)
    assert (group.commit(consumer.topic, 9), group.offsets()) == (errors.NONE, {0: 9})
    assert (group.delete(), group.offsets()) == (errors.NONE, {})
    assert group.describe_consumers().error_code == errors.GROUP_ID_NOT_FOUND


def classic_owner(peer, user_data=b"", **fields):
    """The one member of a classic group, which has both partitions of a topic."""
    group, topic = new_group(peer), peer.topic(2)
    member = Member(group, "old", metadata=subscription(topic.name))
    with member.peer.unrecorded():
        member.join(3, **fields)
        assignment = member.metadata[:-4] + struct.pack(">iiii", 2, 0, 1, len(user_data)) + user_data
        member.sync(version=3, assignments=[{"member_id": member.id, "assignment": assignment}])
    return member, Consumer(group, topic, "z")


def rejoin(member):
    member.join()
    with member.peer.unrecorded():
        return assigned_partitions(member.sync().assignment)


def test_a_live_group_is_upgraded_and_downgraded(peer):
    old, new = classic_owner(peer)
    assert (new.beat(member_epoch=1), new.join(), new.assigned) == (errors.GROUP_ID_NOT_FOUND, errors.NONE, [])
    assert (old.heartbeat(), old.commit(new.topic, 1)) == (errors.REBALANCE_IN_PROGRESS, errors.NONE)
    assert (rejoin(old), old.heartbeat(), new.beat(), new.assigned) == ([0], errors.NONE, errors.NONE, [1])
    old.group.describe_consumers()
    assert old.heartbeat(generation_id=1) == old.sync(generation_id=3).error_code == errors.ILLEGAL_GENERATION
    assert old.commit(new.topic, 1, generation_id_or_member_epoch=3) == errors.ILLEGAL_GENERATION
    assert old.heartbeat(member_id=new.id) == errors.UNKNOWN_MEMBER_ID
    assert old.sync(protocol_name="other").error_code == errors.INCONSISTENT_GROUP_PROTOCOL
    assert old.join(protocol_type="connect").error_code == errors.INCONSISTENT_GROUP_PROTOCOL

    new.beat(member_epoch=LEAVING)
    assert old.heartbeat() == errors.REBALANCE_IN_PROGRESS
    with old.peer.unrecorded():
        assert (old.join().leader, old.generation) == (old.id, 3)
    assert old.group.offsets() == {0: 1}


@table("fields", {"not consumers": {"protocol_type": "connect"}, "custom assignor": {"user_data": b"mine"}})
def test_groups_that_cannot_be_upgraded(peer, fields):
    old, new = classic_owner(peer, **fields)
    assert (new.join(), old.heartbeat()) == (errors.GROUP_ID_NOT_FOUND, errors.NONE)


def test_the_records_are_in_kafkas_format(peer):
    old, new = classic_owner(peer)
    assert (new.join(rack_id="north", instance_id="one", server_assignor="uniform"), rejoin(old)) == (errors.NONE, [0])
    with peer.unrecorded():
        batches = [each for at in range(3) for each in peer.stored_batches(Topic(OFFSETS_TOPIC, None), at)]
    last = {got.key: got.value for each in batches for got in each.records}

    def stored(kind, **names):
        key = Message(f"ConsumerGroup{kind}Key", 0)
        value = last[struct.pack(">h", key.schema["apiKey"]) + key.encode(names | {"group_id": old.group.name})]
        return decode_record(f"ConsumerGroup{kind}Value", value)

    assert stored("Metadata").epoch == 2
    peer.record("Record", stored("TargetAssignmentMetadata"))
    for member in (old, new):
        profile = stored("MemberMetadata", member_id=member.id)
        if member is old:
            assert profile.classic_member_metadata.supported_protocols[0].pop("metadata") == old.metadata
        peer.record("Record", profile)
        peer.record("Record", stored("TargetAssignmentMember", member_id=member.id))
        peer.record("Record", stored("CurrentMemberAssignment", member_id=member.id))
