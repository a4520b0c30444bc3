"""Topics and ACLs, set up by the super user."""

from conformance.security.acls import create_acls, describe_acls, matching
from harness.cluster import await_on, create_topic


def grant(cluster, acls):
    with cluster.nodes[1].connect() as admin:
        assert create_acls(admin, acls) == [0] * len(acls)
    await_on(cluster.nodes.values(), lambda admin: describe_acls(admin, matching()) >= set(acls), "the ACLs")


def spread_topic(cluster, name):
    """Three partitions on all brokers, led by each in turn. Broker N leads partition N - 1."""
    ids = list(cluster.nodes)
    return create_topic(cluster.nodes, name, [ids[first:] + ids[:first] for first in range(3)])
