"""Kills brokers under a framework that is at work."""

import contextlib

from frameworks.jvm import await_that
from frameworks.traffic import Reader
from harness.cluster import IDS, await_on
from harness.raw import RawClient

TRANSACTIONS_TOPIC = "__transaction_state"
# Each node leads a partition, so that any kill hits the topic.
LAYOUT = [(1, 2, 3), (2, 3, 1), (3, 1, 2)]


@contextlib.contextmanager
def leader_killed(cluster, topic):
    """Kills the leader of the topic's first partition. After the block it is back, and in sync everywhere."""

    def leader():
        with RawClient(cluster.nodes[1].port) as raw:
            return next(each.leader_id for each in raw.describe(topic).partitions if each.partition_index == 0)

    def is_in_sync(raw):
        topics = raw.call("Metadata", 12, topics=None).topics
        return topics and all(set(each.isr_nodes) == set(IDS) for found in topics for each in found.partitions)

    node = await_that(lambda: cluster.nodes.get(leader()), f"a leader of {topic}")
    node.kill()
    yield
    node.start()
    await_on(cluster.nodes.values(), is_in_sync, "all replicas to be in sync")


def await_progress(jvm, output, sent):
    """Waits until `output()` is longer than what has been `sent` by now, so some of it was sent later."""
    count = len(sent)
    jvm.await_that(lambda: len(output()) > count, f"more than {count} results")


def await_written(jvm, cluster, topic, value):
    """Waits until `value` is in the log, committed or not."""
    with Reader(cluster, topic, len(LAYOUT), "read_uncommitted") as written:
        jvm.await_that(lambda: value in written.values(), f"{value} to be written")
