"""Committing, fetching and deleting offsets, and the records that hold them."""

import struct

from conformance.members import Member, await_state, new_group, settle
from conformance.served import versions
from harness import errors
from harness.broker import Broker
from harness.connection import eventually, framed, request_header
from harness.groups import OFFSETS_TOPIC, Group, subscription
from harness.raw import RawClient, Topic


def text(value):
    return struct.pack(">h", len(value)) + value.encode()


@versions("OffsetCommit")
def test_a_commit_without_a_member(peer, version):
    group, topic = new_group(peer), peer.topic()
    for offset, metadata in [(9, "größe"), (3, None), (-5, "x" * 4096)]:
        partition = {"committed_metadata": metadata, "committed_leader_epoch": 4}
        assert group.commit(topic, offset, version, partition=partition) == errors.NONE
        (found,) = group.fetch(topic)
        assert (found.committed_offset, found.metadata) == (offset, metadata or "")
        assert found.committed_leader_epoch == (4 if version >= 6 else -1)


@versions("OffsetCommit")
def test_refused_commits(peer, version):
    group, topic = new_group(peer), peer.topic()
    absent = errors.GROUP_ID_NOT_FOUND if version >= 9 else errors.ILLEGAL_GENERATION
    assert group.commit(topic, 1, version, generation_id_or_member_epoch=0) == absent
    for where, index in (peer.missing_topic(), 0), (topic, 1), (topic, -1):
        assert group.commit(where, 1, version, index) == errors.UNKNOWN_TOPIC_OR_PARTITION
    long = {"committed_metadata": "x" * 4097}
    assert group.commit(topic, 1, version, partition=long) == errors.OFFSET_METADATA_TOO_LARGE
    (member,) = settle(Member(group))
    assert group.commit(topic, 1, version) == errors.UNKNOWN_MEMBER_ID
    assert member.commit(topic, 1, version, member_id="stranger") == errors.UNKNOWN_MEMBER_ID
    assert member.commit(topic, 1, version, generation_id_or_member_epoch=7) == errors.ILLEGAL_GENERATION
    assert group.offsets() == {}


def test_commits_during_a_rebalance(peer):
    group, topic = new_group(peer), peer.topic()
    (member,), newcomer = settle(Member(group, "a", "one")), Member(group, "b")
    assert member.commit(topic, 1, member_id="stranger") == errors.FENCED_INSTANCE_ID
    newcomer.send_first_join()
    await_state(group, "PreparingRebalance", 2)
    assert member.commit(topic, 2) == errors.NONE
    member.join()
    assert (member.commit(topic, 3), group.offsets()) == (errors.REBALANCE_IN_PROGRESS, {0: 2})


def test_the_empty_group_id_may_commit(peer):
    group, topic = new_group(peer, ""), peer.topic()
    assert (group.commit(topic, 4), group.fetch(topic)[0].committed_offset) == (errors.NONE, 4)


@versions("OffsetFetch")
def test_fetch(peer, version):
    def offsets(*arguments):
        return [(each.error_code, each.committed_offset) for each in group.fetch(*arguments, version)]

    group, topic = new_group(peer), peer.topic(2)
    assert offsets(topic, [0]) == offsets(peer.missing_topic(), [0]) == [(0, -1)]
    group.commit(topic, 8, index=1)
    assert offsets(topic, [0, 1, 2]) == [(0, -1), (0, 8), (0, -1)]
    if version >= 2:
        assert offsets(None, None) == [(0, 8)]


@versions("OffsetFetch", 8)
def test_fetch_for_several_groups(peer, version):
    groups, topic = [new_group(peer) for _ in range(4)], peer.topic()
    for offset, group in enumerate(groups):
        group.commit(topic, offset)
    asked = [{"group_id": each.name, "topics": None} for each in groups]
    found = peer.call("OffsetFetch", version, groups=asked, require_stable=True).groups
    assert [each.topics[0].partitions[0].committed_offset for each in found] == [0, 1, 2, 3]


@versions("OffsetDelete")
def test_delete_offsets(peer, version):
    def delete(topic, name=None):
        topics = [{"name": topic.name, "partitions": [{"partition_index": 0}]}]
        answer = peer.call("OffsetDelete", version, group_id=group.name if name is None else name, topics=topics)
        return answer.error_code or answer.topics[0].partitions[0].error_code

    group, used, unused = new_group(peer), peer.topic(), peer.topic()
    assert (delete(used), delete(used, "")) == (errors.GROUP_ID_NOT_FOUND, errors.INVALID_GROUP_ID)
    member = Member(group, metadata=subscription(used.name))
    # The metadata holds the topic's name, which differs from run to run.
    member.peer.recording = False
    settle(member)
    assert [member.commit(each, 1) for each in (used, unused)] == [errors.NONE] * 2
    assert (delete(used), delete(unused)) == (errors.GROUP_SUBSCRIBED_TO_TOPIC, errors.NONE)
    assert delete(peer.missing_topic()) == errors.UNKNOWN_TOPIC_OR_PARTITION
    assert [group.fetch(each)[0].committed_offset for each in (used, unused)] == [1, -1]
    member.leave()
    assert (delete(used), group.offsets()) == (errors.NONE, {})

    worker = Member(group)
    worker.send_first_join(protocol_type="connect")
    worker.joined()
    assert delete(used) == errors.NON_EMPTY_GROUP


def test_a_deleted_topic_takes_its_offsets_along(peer):
    group, topic, other = new_group(peer), peer.topic(), peer.topic(2)
    assert (group.commit(topic, 1), group.commit(other, 2, index=1)) == (errors.NONE, errors.NONE)
    peer.call("DeleteTopics", 5, topic_names=[topic.name], timeout_ms=10_000)
    with peer.unrecorded():
        eventually(lambda: group.offsets() == {1: 2}, "the offset to go")
        peer.create(topic.name)
    assert group.fetch(topic)[0].committed_offset == -1


def test_the_records_are_in_kafkas_format(peer):
    def last(key):
        with peer.unrecorded():
            batches = [each for at in range(3) for each in peer.stored_batches(Topic(OFFSETS_TOPIC, None), at)]
        return [got.value for each in batches for got in each.records if got.key == key][-1]

    group, topic = new_group(peer), peer.topic()
    (member,) = settle(Member(group, "a", "one"))
    member.commit(topic, 7, partition={"committed_metadata": "note", "committed_leader_epoch": 2})

    offset_key, group_key = b"\0\1" + text(group.name) + text(topic.name) + bytes(4), b"\0\2" + text(group.name)
    # Quoll keeps to the version that lag monitors read.
    version, note = peer.either(kafka=(4, b"\5note"), quoll=(3, text("note")))
    start = struct.pack(">hqi", version, 7, 2) + note
    assert (last(offset_key)[: len(start)], last(offset_key)[len(start) + 8 :]) == (start, b"\1\0\x10" + topic.id.bytes)
    start = b"\0\3" + text("consumer") + b"\0\0\0\1" + text("range") + text(member.id)
    names = b"".join(map(text, [member.id, "one", "a", "/127.0.0.1"]))
    end = b"\0\0\0\1" + names + struct.pack(">ii", 30_000, 30_000) + b"\0\0\0\1a" * 2
    assert (last(group_key)[: len(start)], last(group_key)[len(start) + 8 :]) == (start, end)
    member.leave()
    group.delete()
    assert last(offset_key) is last(group_key) is None


def test_version_1_of_a_commit(quoll):
    """Kafka 4 has dropped it."""
    with RawClient(quoll.port) as raw:
        group, topic = Group(raw, "old-sarama"), raw.create("old-sarama", 2)
        group.await_loaded()
        partitions = b"".join(struct.pack(">iqq", at, 40 + at, -1) + text("note") for at in range(3))
        body = text(group.name) + struct.pack(">i", -1) + text("") + b"\0\0\0\1" + text(topic.name) + b"\0\0\0\3"
        raw.awaited.append(("OffsetCommit", 1, 0))
        raw.socket.sendall(framed(request_header("OffsetCommit", 1) + body + partitions))
        assert [each.error_code for each in raw.receive().topics[0].partitions] == [0, 0, 3]
        assert [(each.committed_offset, each.metadata) for each in group.fetch()] == [(40, "note"), (41, "note")]
        raw.socket.sendall(framed(request_header("OffsetCommit", 1) + body + partitions[:-1]))
        assert raw.is_closed()


def test_repeats_are_answered_once(quoll):
    with RawClient(quoll.port) as raw:
        group = Group(raw, "repeats")
        group.await_loaded()
        assert len(group.fetch(Topic("any", None), [0] * 1000)) == 1
        assert len(raw.call("DescribeGroups", 5, groups=[group.name] * 1000).groups) == 1


def test_an_offset_outlasts_a_crash_and_then_expires(tmp_path):
    with Broker("quoll", tmp_path, {"offsets.retention.check.interval.ms": 50}) as broker:
        with RawClient(broker.port) as raw:
            group, topic = Group(raw, "expiring"), raw.create("expiring", 2)
            group.await_loaded()
            assert (group.commit(topic, 1), group.commit(topic, 2, index=1)) == (errors.NONE, errors.NONE)
        broker.kill()
        broker.start()
        with RawClient(broker.port) as group.raw:
            group.await_loaded()
            assert group.offsets() == {0: 1, 1: 2}
            assert group.commit(topic, 3, version=2, retention_time_ms=100) == errors.NONE
            eventually(lambda: group.offsets() == {1: 2}, "the offset to expire")
