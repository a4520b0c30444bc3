"""Raw requests about one group."""

import struct

from harness.codec import Reader
from harness.connection import eventually

OFFSETS_TOPIC = "__consumer_offsets"


def subscription(*topics):
    """The metadata of a member of type `consumer`."""
    names = b"".join(struct.pack(">h", len(name)) + name.encode() for name in topics)
    return struct.pack(">hi", 0, len(topics)) + names + struct.pack(">i", -1)


def assigned_partitions(assignment):
    """Of a consumer that has one topic."""
    reader = Reader(assignment)
    if not assignment or reader.unpack(">hi")[1] == 0:
        return []
    reader.take(*reader.unpack(">h"))
    return list(reader.unpack(f">{reader.unpack('>i')[0]}i"))


class Group:
    def __init__(self, raw, name):
        self.raw, self.name = raw, name

    def coordinator(self):
        def found():
            answer = self.raw.call("FindCoordinator", 3, key=self.name)
            return answer.error_code == 0 and answer

        return eventually(found, "a coordinator").node_id

    def await_loaded(self):
        self.coordinator()
        eventually(lambda: self.describe().error_code == 0, "the coordinator to load")

    def describe(self, version=5, **fields):
        (described,) = self.raw.call("DescribeGroups", version, groups=[self.name], **fields).groups
        return described

    def describe_consumers(self, version=1, **fields):
        (described,) = self.raw.call("ConsumerGroupDescribe", version, group_ids=[self.name], **fields).groups
        return described

    def shares(self):
        """The state of a group of either type that has one topic, and each member's partitions."""
        if (found := self.describe_consumers()).error_code == 0:
            topics = {each.member_id: each.assignment.topic_partitions for each in found.members}
            return found.group_state, {who: [at for it in topics[who] for at in it.partitions] for who in topics}
        found = self.describe()
        return found.group_state, {it.member_id: assigned_partitions(it.member_assignment) for it in found.members}

    def delete(self, version=2):
        (result,) = self.raw.call("DeleteGroups", version, groups_names=[self.name]).results
        return result.error_code

    def commit(self, topic, offset, version=8, index=0, partition=None, **fields):
        partitions = [{"partition_index": index, "committed_offset": offset, **(partition or {})}]
        topics = [{"name": topic.name, "partitions": partitions}]
        answer = self.raw.call("OffsetCommit", version, group_id=self.name, topics=topics, **fields)
        return answer.topics[0].partitions[0].error_code

    def fetch(self, topic=None, indexes=(0,), version=7, **fields):
        """The partitions of all topics, in one list."""
        asked = {"group_id": self.name, "topics": topic and [{"name": topic.name, "partition_indexes": indexes}]}
        answer = self.raw.call("OffsetFetch", version, groups=[asked], **asked, **fields)
        return [each for found in (answer.groups[0] if version >= 8 else answer).topics for each in found.partitions]

    def offsets(self):
        return {each.partition_index: each.committed_offset for each in self.fetch()}
