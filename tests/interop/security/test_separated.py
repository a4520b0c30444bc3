"""A secured cluster whose controller and brokers are separate nodes."""

import pytest

from conformance.security.acls import TOPIC, WRITE, allow
from harness.batches import batch
from harness.cluster import await_brokers, await_in_sync, create_topic
from harness.connection import eventually
from harness.raw import records_of
from security.access import grant
from security.nodes import CLEAR
from security.session import PLAIN, Login

pytestmark = pytest.mark.quoll_only
GUEST = Login(CLEAR, "guest", PLAIN)


def write(cluster, topic, value):
    """With two replicas, a write is acknowledged only once both have it. Returns all the partition's values."""
    await_in_sync(cluster.nodes.values())

    def leader():
        with cluster.nodes[1].connect() as admin:
            node = cluster.nodes.get(admin.describe(topic.name).partitions[0].leader_id)
        with (node or cluster.nodes[1]).connect() as admin:
            return admin.fetch(topic).error_code == 0 and node

    node = eventually(leader, "a leader", pause=0.05)
    with node.connect(GUEST) as guest, node.connect() as admin:
        assert guest.produce(topic, batch(value)).error_code == 0
        return [each.value for each in records_of(admin.fetch(topic))]


def guests_topic(cluster, name, replicas):
    topic = create_topic(cluster.nodes, name, [replicas])
    grant(cluster, [allow("guest", WRITE, TOPIC, name)])
    return topic


@pytest.mark.parametrize("restarted", ["controller", "leader", "follower"])
def test_it_replicates_and_goes_on_after_a_restart(separated, name, restarted):
    topic = guests_topic(separated, name, (1, 2))
    assert write(separated, topic, b"before") == [b"before"]

    node = {"controller": separated.controller, "leader": separated.nodes[1], "follower": separated.nodes[2]}[restarted]
    node.kill()
    node.spawn()
    for broker in separated.nodes.values():
        broker.await_serving()
    await_brokers(separated.nodes.values())

    # Only a working controller can make this one.
    assert write(separated, guests_topic(separated, f"{name}-later", (2, 1)), b"new") == [b"new"]
    assert write(separated, topic, b"after") == [b"before", b"after"]
