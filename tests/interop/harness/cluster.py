"""Three brokers of one kind, each also a controller, and each in a rack of its own."""

import contextlib

from harness.broker import Broker, free_ports
from harness.connection import eventually
from harness.raw import LATEST, Topic, new_topic

IDS = (1, 2, 3)


def rack(node_id):
    return f"rack-{node_id}"


def assigned(name, layout, configs=None):
    """One topic of a CreateTopics request, from each partition's replicas."""
    assignments = [{"partition_index": index, "broker_ids": list(ids)} for index, ids in enumerate(layout)]
    return new_topic(name, -1, -1, configs, assignments=assignments)


class Cluster:
    """`settings(id, port, controller_port)` gives a node's further settings."""

    def __init__(self, kind, folder, settings=lambda *_: {}):
        free = iter(free_ports(2 * len(IDS)))
        ports = {each: (next(free), next(free)) for each in IDS}
        self.nodes = {}
        for each in IDS:
            (home := folder / f"node-{each}").mkdir()
            own = {
                "node.id": each,
                "broker.rack": rack(each),
                "controller.quorum.voters": ",".join(f"{voter}@127.0.0.1:{ports[voter][1]}" for voter in IDS),
                "transaction.state.log.replication.factor": len(IDS),
            }
            if kind == "kafka":
                # Quoll's default.
                own["replica.selector.class"] = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
            self.nodes[each] = Broker(kind, home, own | settings(each, *ports[each]), ports[each])
            self.nodes[each].nodes = self.nodes
        self.address = ",".join(node.address for node in self.nodes.values())
        self.folder, self.settings = folder, settings
        self.controllers = ",".join(f"127.0.0.1:{ports[each][1]}" for each in IDS)

    def grow(self, *node_ids):
        """Starts Quoll nodes that may be given a vote later."""
        for each in node_ids:
            (home := self.folder / f"node-{each}").mkdir()
            ports = free_ports(2)
            seeds = {"controller.quorum.voters": None, "controller.quorum.bootstrap.servers": self.controllers}
            node = self.nodes[each] = Broker(
                "quoll", home, {"node.id": each} | seeds | self.settings(each, *ports), ports
            )
            node.start()
            self.running.callback(node.kill)
        await_brokers(self.nodes.values())

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for node in self.nodes.values():
                node.spawn()
                stack.callback(node.kill)
            for node in self.nodes.values():
                node.await_serving()
            await_brokers(self.nodes.values())
            self.running = stack.pop_all()
        return self

    def __exit__(self, *_):
        with self.running:
            assert [node.id for node in self.nodes.values() if node.process.poll() is not None] == []


def create_topic(nodes, name, layout, configs=None):
    with nodes[1].connect() as raw:
        (created,) = raw.call("CreateTopics", 7, topics=[assigned(name, layout, configs)], timeout_ms=30_000).topics
    assert created.error_code == 0, created
    topic = Topic(name, created.topic_id)
    await_layout(nodes.values(), topic, layout)
    return topic


def await_on(nodes, condition, what):
    """Waits until `condition(connection)` holds on each of `nodes`."""
    for node in nodes:
        with node.connect() as raw:
            eventually(lambda: condition(raw), f"{what} on node {node.id}", seconds=60)


def await_in_sync(nodes):
    """Waits until every partition has all its replicas in sync."""

    def is_whole(raw):
        partitions = [each for topic in raw.call("Metadata", 12, topics=None).topics for each in topic.partitions]
        return all(len(each.isr_nodes) == len(each.replica_nodes) for each in partitions)

    await_on(nodes, is_whole, "all replicas to be in sync")


def await_brokers(nodes):
    """Waits until `nodes` list each other, and no one else."""

    def are_listed(raw):
        return {each.node_id for each in raw.call("Metadata", 12, topics=[]).brokers} == {each.id for each in nodes}

    await_on(nodes, are_listed, "the live brokers")


def await_layout(nodes, topic, layout):
    """Waits until each partition has just its replicas of `layout` in sync, and the first of them leads and serves."""

    def is_settled(raw):
        found = sorted(raw.describe(topic.name).partitions, key=lambda each: each.partition_index)
        return [(each.leader_id, set(each.isr_nodes)) for each in found] == [(ids[0], set(ids)) for ids in layout]

    await_on(nodes, is_settled, f"{topic.name} to be on {layout}")
    for index, ids in enumerate(layout):
        leader = [node for node in nodes if node.id == ids[0]]
        await_on(
            leader, lambda raw, index=index: raw.list_offset(topic, LATEST, index=index).error_code == 0, "a leader"
        )
