"""A group's offsets that are committed in a transaction."""

from conformance.members import Member, await_state, new_group, settle
from conformance.served import versions
from conformance.transactors import both_protocols, impostors, restarted, started
from harness import errors
from harness.transactions import ABORT, COMMIT, protocol_of


def joined(group, version=4):
    """A producer that may commit the group's offsets at this version."""
    producer = restarted(group.raw, protocol_of("TxnOffsetCommit", version))
    assert producer.protocol == 2 or producer.add_offsets(group) == errors.NONE
    return producer


@versions("TxnOffsetCommit")
def test_an_offset_counts_once_it_is_committed(peer, version):
    group, topic = new_group(peer), peer.topic()
    details = {"committed_metadata": "note", "committed_leader_epoch": 4}
    for offset, decision, before, after in (5, ABORT, {}, {}), (6, COMMIT, {}, {0: 6}), (7, ABORT, {0: 6}, {0: 6}):
        producer = joined(group, version)
        assert producer.commit_offset(group, topic, offset, version, partition=details) == errors.NONE
        assert group.offsets() == before
        producer.finish(decision)
        assert group.offsets() == after
    (found,) = group.fetch(topic)
    assert (found.metadata, found.committed_leader_epoch) == ("note", 4 if version >= 2 else -1)


@versions("TxnOffsetCommit", last=4)
def test_the_group_must_have_been_added(peer, version):
    refusal = errors.TRANSACTION_ABORTABLE if version >= 4 else errors.INVALID_TXN_STATE
    assert started(peer).commit_offset(new_group(peer), peer.topic(), 1, version) == refusal


@versions("TxnOffsetCommit")
def test_refused_commits(peer, version):
    group, topic = new_group(peer), peer.topic()
    producer = joined(group, version)
    codes = [each.commit_offset(group, topic, 1, version) for each in impostors(producer)]
    assert codes == [errors.INVALID_PRODUCER_ID_MAPPING] * 2 + [errors.INVALID_PRODUCER_EPOCH] * 2
    for where, index in (peer.missing_topic(), 0), (topic, 1):
        assert producer.commit_offset(group, where, 1, version, index) == errors.UNKNOWN_TOPIC_OR_PARTITION
    long = {"committed_metadata": "x" * 4097}
    assert producer.commit_offset(group, topic, 1, version, partition=long) == errors.OFFSET_METADATA_TOO_LARGE


@versions("TxnOffsetCommit", 3)
def test_the_member_is_checked_if_it_is_named(peer, version):
    def commit(member_id, generation, instance=None):
        who = {"member_id": member_id, "generation_id_or_member_epoch": generation, "group_instance_id": instance}
        return producer.commit_offset(group, topic, 1, version, **who)

    group, topic = new_group(peer), peer.topic()
    producer = joined(group, version)
    assert commit("stranger", 1) == errors.ILLEGAL_GENERATION
    (member,), newcomer = settle(Member(group, "a", "one")), Member(group, "b")
    assert [commit("", -1), commit(member.id, 1), commit(member.id, 1, "one")] == [errors.NONE] * 3
    assert [commit("stranger", 1), commit("", 1), commit("stranger", -1)] == [errors.UNKNOWN_MEMBER_ID] * 3
    assert [commit(member.id, 2), commit(member.id, -1)] == [errors.ILLEGAL_GENERATION] * 2
    assert commit("stranger", 1, "one") == errors.FENCED_INSTANCE_ID
    newcomer.send_first_join()
    await_state(group, "PreparingRebalance", 2)
    assert commit(member.id, 1) == errors.NONE
    member.join()
    assert commit(member.id, 2) == errors.NONE


@versions("TxnOffsetCommit", 3)
def test_a_member_of_a_consumer_group(peer, version):
    group, topic = new_group(peer), peer.topic()
    joining = {"subscribed_topic_names": [], "topic_partitions": [], "rebalance_timeout_ms": 30_000}
    with peer.unrecorded():
        epoch = peer.call("ConsumerGroupHeartbeat", 1, group_id=group.name, member_id="a", **joining).member_epoch
    producer = joined(group, version)
    codes = [
        producer.commit_offset(group, topic, 1, version, member_id=who, generation_id_or_member_epoch=claimed)
        for who, claimed in [("a", epoch), ("", -1), ("a", epoch + 1), ("a", epoch - 1), ("b", epoch)]
    ]
    assert codes == [0, 0, errors.ILLEGAL_GENERATION, errors.ILLEGAL_GENERATION, errors.UNKNOWN_MEMBER_ID]


@versions("OffsetFetch", 7)
def test_a_stable_fetch_waits_for_the_end(peer, version):
    def stable(*which):
        found = group.fetch(*which, version, require_stable=True)
        return {each.partition_index: each.error_code or each.committed_offset for each in found}

    group, topic = new_group(peer), peer.topic(3)
    producer, unstable = joined(group), errors.UNSTABLE_OFFSET_COMMIT
    assert [group.commit(topic, 1, index=index) for index in (0, 1)] == [errors.NONE] * 2
    assert [producer.commit_offset(group, topic, 2, index=index) for index in (1, 2)] == [errors.NONE] * 2
    assert stable(topic, [0, 1, 2]) == {0: 1, 1: unstable, 2: unstable}
    assert stable(None, None) == {0: 1, 1: unstable}
    producer.finish(COMMIT)
    assert stable(None, None) == {0: 1, 1: 2, 2: 2}


@both_protocols
def test_a_fenced_producers_offsets_are_dropped(peer, protocol):
    group, topic = new_group(peer), peer.topic()
    producer = joined(group, 3 + protocol)
    assert producer.commit_offset(group, topic, 1) == errors.NONE
    assert producer.but().init_patiently() == errors.NONE
    assert producer.commit_offset(group, topic, 2) == errors.INVALID_PRODUCER_EPOCH
    assert [(each.error_code, each.committed_offset) for each in group.fetch(topic, require_stable=True)] == [(0, -1)]


def test_the_offset_written_last_wins(peer):
    group, topic = new_group(peer), peer.topic(2)
    first, second = joined(group), joined(group)
    assert [first.commit_offset(group, topic, 1, index=index) for index in (0, 1)] == [errors.NONE] * 2
    assert (group.commit(topic, 2), second.commit_offset(group, topic, 3, index=1)) == (errors.NONE, errors.NONE)
    second.finish(COMMIT)
    first.finish(COMMIT)
    assert group.offsets() == {0: 2, 1: 3}


def test_a_deleted_group_takes_its_pending_offsets_along(peer):
    group, topic = new_group(peer), peer.topic()
    producer = joined(group)
    assert (producer.commit_offset(group, topic, 1), group.delete()) == (errors.NONE, errors.NONE)
    producer.finish(COMMIT)
    assert group.offsets() == {}
