"""A group's members, each on a connection of its own."""

from harness import errors
from harness.connection import eventually
from harness.groups import Group


def new_group(peer, name=None):
    group = Group(peer, peer.name() if name is None else name)
    with peer.unrecorded():
        group.await_loaded()
    return group


def await_state(group, state, members):
    with group.raw.unrecorded():
        eventually(lambda: ((now := group.describe()).group_state, len(now.members)) == (state, members), state)


class Member:
    """`name` is its client id, and so the start of its member id."""

    def __init__(self, group, name="a", instance=None, metadata=None):
        self.group, self.name, self.peer = group, name, group.raw.another()
        self.id, self.instance, self.generation = "", instance, -1
        self.metadata = name.encode() if metadata is None else metadata

    def identity(self):
        return {"group_id": self.group.name, "member_id": self.id, "group_instance_id": self.instance}

    def send_join(self, version=9, **fields):
        protocols = [{"name": "range", "metadata": self.metadata}]
        usual = {"session_timeout_ms": 30_000, "rebalance_timeout_ms": 30_000, "protocols": protocols}
        fields = self.identity() | usual | {"protocol_type": "consumer"} | fields
        self.peer.send("JoinGroup", version, header={"client_id": self.name}, **fields)

    def joined(self):
        answer = self.peer.receive()
        if answer.error_code in (errors.NONE, errors.MEMBER_ID_REQUIRED):
            self.id, self.generation = answer.member_id, answer.generation_id
        return answer

    def join(self, version=9, **fields):
        self.send_join(version, **fields)
        return self.joined()

    def send_first_join(self, version=9, **fields):
        if version >= 4 and not self.instance:
            assert self.join(version, **fields).error_code == errors.MEMBER_ID_REQUIRED
        self.send_join(version, **fields)

    def send_sync(self, members=(), version=5, **fields):
        """Each of `members` is assigned its name."""
        parts = [{"member_id": each.id, "assignment": each.name.encode()} for each in members]
        fields = self.identity() | {"generation_id": self.generation, "assignments": parts} | fields
        self.peer.send("SyncGroup", version, **{"protocol_type": "consumer", "protocol_name": "range"} | fields)

    def sync(self, *arguments, **fields):
        self.send_sync(*arguments, **fields)
        return self.peer.receive()

    def heartbeat(self, version=4, **fields):
        fields = self.identity() | {"generation_id": self.generation} | fields
        return self.peer.call("Heartbeat", version, **fields).error_code

    def leave(self, version=5, **fields):
        me = {"member_id": self.id, "group_instance_id": self.instance} | fields
        answer = self.peer.call(
            "LeaveGroup", version, group_id=self.group.name, member_id=me["member_id"], members=[me]
        )
        return answer.error_code or (version >= 3 and answer.members[0].error_code)

    def commit(self, topic, offset, version=8, **fields):
        me = {"member_id": self.id, "group_instance_id": self.instance}
        return self.group.commit(
            topic, offset, version, **me | {"generation_id_or_member_epoch": self.generation} | fields
        )


def settle(leader, *others):
    """Makes a stable group of new members."""
    leader.send_first_join()
    assert leader.joined().error_code == errors.NONE
    for each in others:
        each.send_first_join()
    if others:
        await_state(leader.group, "PreparingRebalance", 1 + len(others))
        assert [each.error_code for each in (leader.join(), *map(Member.joined, others))] == [0] * (1 + len(others))
    members = [leader, *others]
    assert [each.sync(members).assignment for each in members] == [each.name.encode() for each in members]
    return members
