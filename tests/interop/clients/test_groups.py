"""Real clients consume in a group on three nodes, while members and the coordinator come and go."""

import contextlib
import json
from collections import Counter
from itertools import chain, product

import pytest

from harness import errors
from harness.batches import batch
from harness.clients import able_to
from harness.cluster import IDS, Cluster, await_layout, create_topic
from harness.connection import eventually
from harness.groups import Group
from harness.raw import RawClient, Topic

pytestmark = pytest.mark.spread

LAYOUT = [(1, 2, 3), (2, 3, 1), (3, 1, 2)]
PARTITIONS = range(len(LAYOUT))
RECORDS = 5


@pytest.fixture(scope="module")
def cluster(request, tmp_path_factory):
    settings = {"offsets.topic.replication.factor": len(IDS), "group.consumer.assignment.interval.ms": 0}
    for name, ms in [("heartbeat.interval.ms", 500), ("session.timeout.ms", 10_000)]:
        settings |= {f"group.consumer.{name}": ms, f"group.consumer.min.{name}": ms}
    with Cluster(request.config.getoption("broker"), tmp_path_factory.mktemp("groups"), lambda *_: settings) as running:
        yield running


class Watch:
    """Follows a group and feeds its topic, through whichever nodes are up."""

    def __init__(self, cluster, name):
        self.cluster, self.name, self.end = cluster, name, 0
        self.topic = create_topic(cluster.nodes, name, LAYOUT)

    def connect(self, node_id=None):
        any_node = next(node for node in self.cluster.nodes.values() if node.process.poll() is None)
        return RawClient(self.cluster.nodes.get(node_id, any_node).port)

    def coordinator(self):
        with self.connect() as raw:
            return self.cluster.nodes[Group(raw, self.name).coordinator()]

    def until(self, condition, what):
        def holds():
            with contextlib.suppress(ConnectionError), self.connect(self.coordinator().id) as raw:
                return condition(Group(raw, self.name))
            return False

        return eventually(holds, what, seconds=60, pause=0.05)

    def await_members(self, count):
        """Returns their ids, once each has a share of the partitions and none is left over."""

        def settled(group):
            state, shares = group.shares()
            is_fair = state == "Stable" and len(shares) == count and all(shares.values())
            return is_fair and sorted(chain(*shares.values())) == list(PARTITIONS) and set(shares)

        return self.until(settled, f"{count} member(s)")

    def await_preferred_leaders(self):
        with self.connect() as raw:
            offsets = raw.describe("__consumer_offsets")
        layout = [each.replica_nodes for each in sorted(offsets.partitions, key=lambda each: each.partition_index)]
        await_layout(self.cluster.nodes.values(), Topic(offsets.name, offsets.topic_id), layout)
        await_layout(self.cluster.nodes.values(), self.topic, LAYOUT)

    def feed(self):
        """Returns once the group has committed the new records too."""

        def written(index):
            with contextlib.suppress(ConnectionError), self.connect() as raw:
                (found,) = [each for each in raw.describe(self.name).partitions if each.partition_index == index]
                with self.connect(found.leader_id) as leader:
                    return leader.produce(self.topic, batch(*[b"v"] * RECORDS), index=index).error_code == 0
            return False

        for index in PARTITIONS:
            eventually(lambda index=index: written(index), "a write")
        self.end += RECORDS
        self.until(lambda group: group.offsets() == dict.fromkeys(PARTITIONS, self.end), "the commits")


STYLES = [(name, "eager") for name in able_to()] + [(name, "cooperative") for name in able_to("cooperative")]
STYLES += [("java", "consumer"), ("confluent-kafka", "consumer")]


@pytest.mark.parametrize("client_name, style", STYLES)
def test_each_record_is_read_once_through_joins_leaves_and_crashes(cluster, client, name, style):
    watch = Watch(cluster, name)
    with contextlib.ExitStack() as stack:
        members = []
        for count in range(1, 4):
            members.append(stack.enter_context(client.start(cluster, "member", name, name, style)))
            ids = watch.await_members(count)
            watch.feed()
        assert all(each.lines_so_far() for each in members)

        coordinator = watch.coordinator()
        coordinator.kill()
        during_failover = range(watch.end, watch.end + 2 * RECORDS)
        try:
            watch.feed()
            # KafkaJS keeps asking the dead coordinator, and then starts again as a new member.
            assert watch.await_members(3) == ids or "failover" in client.lacks
        finally:
            coordinator.start()
        watch.await_preferred_leaders()
        # The group has moved back. Each member finds that out as it commits; sarama could not leave before.
        watch.feed()
        watch.await_members(3)

        leaving, crashing, last = members
        read = leaving.finish()
        watch.await_members(2)
        watch.feed()
        crashing.process.kill()
        watch.await_members(1)
        watch.feed()
        read += [*map(json.loads, crashing.output.read_bytes().splitlines()), *last.finish()]

    counts = Counter(map(tuple, read))
    assert sorted(counts) == list(product(PARTITIONS, range(watch.end)))
    # A client that starts again has not committed what it read meanwhile.
    may_repeat = during_failover if "failover" in client.lacks else ()
    assert [place for place, count in counts.items() if count > 1 and place[1] not in may_repeat] == []
    watch.until(lambda group: group.shares() == ("Empty", {}), "the last member to leave")


@pytest.mark.parametrize("client_name", ["java"])
def test_a_live_group_is_rolled_to_the_consumer_protocol_and_back(cluster, client, name):
    watch, read = Watch(cluster, name), []
    with contextlib.ExitStack() as stack:
        old = stack.enter_context(client.start(cluster, "member", name, name, "eager"))
        ids = watch.await_members(1)
        watch.feed()
        for style, error in [("consumer", errors.NONE), ("cooperative", errors.GROUP_ID_NOT_FOUND)]:
            new = stack.enter_context(client.start(cluster, "member", name, name, style))
            both = watch.await_members(2)
            assert ids < both
            watch.feed()
            read += old.finish()
            old, ids = new, both - ids
            assert watch.await_members(1) == ids
            watch.until(lambda group, error=error: group.describe_consumers().error_code == error, "the group's type")
            watch.feed()
        read += old.finish()
    assert sorted(map(tuple, read)) == list(product(PARTITIONS, range(watch.end)))
