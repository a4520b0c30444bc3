"""What a request is about. The super user sets each part up when it is first wanted."""

from functools import cached_property

from conformance.members import Member, new_group, settle
from conformance.security.acls import CLUSTER, CLUSTER_NAME, GROUP, LITERAL, PREFIXED, TOPIC, TRANSACTIONAL_ID
from harness import errors
from harness.batches import batch
from harness.transactions import Transactor

STEMS = {TOPIC: "topic", GROUP: "group", TRANSACTIONAL_ID: "producer"}


def resource(admin, kind):
    """The kind, name and pattern of an ACL that covers this kind of thing in all of a case's scenes."""
    return (kind, CLUSTER_NAME, LITERAL) if kind == CLUSTER else (kind, admin.name(STEMS[kind]), PREFIXED)


class Scene:
    def __init__(self, admin, topics=None):
        self.admin, self.suffix = admin, next(admin.topic_numbers)
        if topics:
            self.topics = topics

    def name(self, kind):
        return self.admin.name(f"{STEMS[kind]}{self.suffix}")

    @cached_property
    def topics(self):
        """The first exists, and has a record."""
        topic = self.admin.create(self.name(TOPIC))
        assert self.admin.produce(topic, batch(b"v")).error_code == errors.NONE
        return [topic]

    @cached_property
    def group(self):
        return new_group(self.admin, self.name(GROUP))

    @cached_property
    def group_with_offsets(self):
        assert self.group.commit(self.topics[0], 1) == errors.NONE
        return self.group

    @cached_property
    def member(self):
        member = Member(self.group)
        member.peer = self.admin
        return settle(member)[0]

    @cached_property
    def consumer_group(self):
        """Its member has been assigned the first topic."""
        fields = self.joining_consumer([self.topics[0]])
        assert self.admin.call("ConsumerGroupHeartbeat", 1, **fields).assignment.topic_partitions
        return self.group

    def joining_consumer(self, topics):
        me = {"group_id": self.group.name, "member_id": "a", "rebalance_timeout_ms": 60_000}
        return me | {"subscribed_topic_names": [each.name for each in topics], "topic_partitions": []}

    @cached_property
    def producer(self):
        return Transactor.started(self.admin, self.name(TRANSACTIONAL_ID))

    @cached_property
    def producer_in_transaction(self):
        assert self.producer.add(self.topics[0]) == [errors.NONE]
        return self.producer

    @cached_property
    def producer_with_group(self):
        assert self.producer.add_offsets(self.group) == errors.NONE
        return self.producer
