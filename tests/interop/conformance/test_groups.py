"""Classic groups: finding, joining, syncing, leaving, and the admin APIs."""

from conformance.members import Member, await_state, new_group, settle
from conformance.served import table, versions
from harness import errors
from harness.groups import OFFSETS_TOPIC


def find(peer, version, key, key_type=0):
    answer = peer.call("FindCoordinator", version, key=key, coordinator_keys=[key], key_type=key_type)
    return answer.coordinators[0] if version >= 4 else answer


@versions("FindCoordinator")
def test_any_group_has_a_coordinator(peer, version):
    for name in new_group(peer).name, new_group(peer, "").name:
        found = find(peer, version, name)
        assert (found.error_code, found.node_id, found.port) == (errors.NONE, 1, peer.broker.port)


@versions("FindCoordinator", 1)
def test_an_unknown_type_of_key(peer, version):
    assert find(peer, version, "key", 9).error_code == errors.INVALID_REQUEST


def test_the_offsets_topic_is_internal(peer):
    new_group(peer)
    assert peer.describe(OFFSETS_TOPIC).is_internal


@versions("JoinGroup")
def test_the_first_member_leads(peer, version):
    member = Member(new_group(peer))
    member.send_first_join(version)
    joined = member.joined()
    assert (joined.generation_id, joined.leader, joined.protocol_name) == (1, member.id, "range")
    assert [(each.member_id, each.metadata) for each in joined.members] == [(member.id, b"a")]
    assert member.join(version) == joined


@versions("JoinGroup")
@table(
    "fields, error",
    {
        "no group id": ({"group_id": ""}, errors.INVALID_GROUP_ID),
        "short session": ({"session_timeout_ms": 5999}, errors.INVALID_SESSION_TIMEOUT),
        "long session": ({"session_timeout_ms": 1_800_001}, errors.INVALID_SESSION_TIMEOUT),
        "unknown member": ({"member_id": "stranger"}, errors.UNKNOWN_MEMBER_ID),
        "no type": ({"protocol_type": ""}, errors.INCONSISTENT_GROUP_PROTOCOL),
        "no protocol": ({"protocols": []}, errors.INCONSISTENT_GROUP_PROTOCOL),
    },
)
def test_a_bad_join(peer, version, fields, error):
    assert Member(new_group(peer)).join(version, **fields).error_code == error


@table("fields", {"type": {"protocol_type": "connect"}, "name": {"protocols": [{"name": "other"}]}})
def test_a_member_must_share_the_protocol(peer, fields):
    (member,) = settle(Member(new_group(peer)))
    assert Member(member.group, "b").join(**fields).error_code == errors.INCONSISTENT_GROUP_PROTOCOL
    assert member.join(**fields).error_code == errors.INCONSISTENT_GROUP_PROTOCOL
    assert member.heartbeat() == errors.NONE


def test_any_protocol_type_is_carried(peer):
    member, kind = Member(new_group(peer), metadata=b"\xff\0"), {"protocol_type": "connect"}
    member.send_first_join(**kind)
    member.joined()
    assert member.sync([member], **kind).assignment == b"a"
    assert member.group.describe().members[0].member_metadata == b"\xff\0"


@versions("SyncGroup")
def test_a_rebalance(peer, version):
    group = new_group(peer)
    (leader,), follower = settle(Member(group)), Member(group, "b")
    follower.send_first_join()
    await_state(group, "PreparingRebalance", 2)
    assert leader.heartbeat() == leader.sync(version=version).error_code == errors.REBALANCE_IN_PROGRESS
    assert group.describe().protocol_data == ""
    assert [len(each.members) for each in (leader.join(), follower.joined())] == [2, 0]
    assert (group.describe().group_state, follower.heartbeat()) == ("CompletingRebalance", errors.NONE)
    follower.send_sync(version=version)
    assert follower.peer.is_silent()
    assert leader.sync([follower], version).assignment == b""
    assert follower.peer.receive().assignment == follower.sync(version=version).assignment == b"b"


def test_who_may_start_a_rebalance_by_joining_again(peer):
    group = new_group(peer)
    leader, follower = settle(Member(group), Member(group, "b"))
    assert (follower.join().generation_id, leader.heartbeat()) == (2, errors.NONE)
    follower.metadata = b"gave some partitions up"
    for generation, (first, second) in enumerate([(follower, leader), (leader, follower)], 3):
        first.send_join()
        await_state(group, "PreparingRebalance", 2)
        assert second.join().generation_id == first.joined().generation_id == generation
        leader.sync()


def test_a_member_that_does_not_join_again_is_dropped(peer):
    group, quick = new_group(peer), {"rebalance_timeout_ms": 1000}
    absent, present = Member(group), Member(group, "b")
    absent.send_first_join(**quick)
    absent.joined()
    absent.sync()
    present.send_first_join(**quick)
    assert [each.member_id for each in present.joined().members] == [present.id]
    assert absent.heartbeat() == errors.UNKNOWN_MEMBER_ID


STRANGERS = {
    "no group id": ({"group_id": ""}, errors.INVALID_GROUP_ID),
    "unknown member": ({"member_id": "stranger"}, errors.UNKNOWN_MEMBER_ID),
    "old generation": ({"generation_id": 0}, errors.ILLEGAL_GENERATION),
}


@versions("Heartbeat")
@table("fields, error", STRANGERS)
def test_a_bad_heartbeat(peer, version, fields, error):
    member = Member(new_group(peer))
    assert member.heartbeat(version) == errors.UNKNOWN_MEMBER_ID
    settle(member)
    assert (member.heartbeat(version, **fields), member.heartbeat(version)) == (error, errors.NONE)


@table(
    "fields, error",
    STRANGERS
    | {
        "unknown instance": ({"group_instance_id": "other"}, errors.UNKNOWN_MEMBER_ID),
        "other type": ({"protocol_type": "connect"}, errors.INCONSISTENT_GROUP_PROTOCOL),
        "other protocol": ({"protocol_name": "sticky"}, errors.INCONSISTENT_GROUP_PROTOCOL),
    },
)
def test_a_bad_sync(peer, fields, error):
    member = Member(new_group(peer))
    assert member.sync().error_code == errors.UNKNOWN_MEMBER_ID
    settle(member)
    assert member.sync(**fields).error_code == error


@versions("LeaveGroup")
def test_leaving(peer, version):
    group = new_group(peer)
    assert Member(group).leave(version, member_id="stranger") == errors.UNKNOWN_MEMBER_ID
    first, second = settle(Member(group), Member(group, "b"))
    assert [first.leave(version) for _ in range(2)] == [errors.NONE, errors.UNKNOWN_MEMBER_ID]
    assert second.heartbeat() == errors.REBALANCE_IN_PROGRESS
    assert second.join().leader == second.id
    assert (second.leave(version), group.describe().group_state) == (errors.NONE, "Empty")
    assert peer.call("LeaveGroup", version, group_id="", members=[{}]).error_code == errors.INVALID_GROUP_ID


@versions("JoinGroup", 5)
@table("position", {"leader": 0, "follower": 1})
def test_a_static_member_returns_without_a_rebalance(peer, version, position):
    group = new_group(peer)
    members = settle(Member(group, "a", "one"), Member(group, "b", "two"))
    old, other = members[position], members[1 - position]
    new = Member(group, old.name, old.instance)
    joined = new.join(version)
    assert (joined.generation_id, joined.leader == new.id) == (2, position == 0 and version >= 9)
    assert (new.sync().assignment, other.heartbeat()) == (old.name.encode(), errors.NONE)
    refusals = [old.heartbeat(), old.sync().error_code, old.join(version).error_code, old.leave()]
    assert refusals == [errors.FENCED_INSTANCE_ID] * 4
    assert [new.leave(member_id="") for _ in range(2)] == [errors.NONE, errors.UNKNOWN_MEMBER_ID]
    assert other.heartbeat() == errors.REBALANCE_IN_PROGRESS


@versions("DescribeGroups")
def test_describe(peer, version):
    group, operations = new_group(peer), {"include_authorized_operations": True}
    missing = group.describe(version, **operations)
    assert (missing.group_state, missing.error_code) == ("Dead", errors.GROUP_ID_NOT_FOUND if version >= 6 else 0)
    (member,) = settle(Member(group, "a", "one"))
    (found,) = group.describe(version, **operations).members
    assert (found.member_id, found.client_id, found.client_host) == (member.id, "a", "/127.0.0.1")
    member.leave()
    assert group.describe(version).protocol_type == "consumer"


@versions("ListGroups")
def test_list(peer, version):
    def listed(**filters):
        with peer.unrecorded():
            answer = peer.call("ListGroups", version, **filters)
        answer["groups"] = [each for each in answer.groups if each.group_id.startswith(peer.prefix)]
        peer.record("ListGroups", answer)
        return {each.group_id: each.protocol_type for each in answer.groups}

    live, idle = new_group(peer), new_group(peer)
    settle(Member(live))
    idle.commit(peer.topic(), 0)
    assert listed() == {live.name: "consumer", idle.name: ""}
    if version >= 4:
        assert (list(listed(states_filter=["sTable", "Dead"])), listed(states_filter=["odd"])) == ([live.name], {})
    if version >= 5:
        assert [len(listed(types_filter=[each])) for each in ("Classic", "consumer")] == [2, 0]


@versions("DeleteGroups")
def test_delete(peer, version):
    group = new_group(peer)
    assert group.delete(version) == errors.GROUP_ID_NOT_FOUND
    (member,) = settle(Member(group))
    member.commit(peer.topic(), 5)
    assert group.delete(version) == errors.NON_EMPTY_GROUP
    member.leave()
    assert (group.delete(version), group.offsets(), group.describe().group_state) == (errors.NONE, {}, "Dead")
