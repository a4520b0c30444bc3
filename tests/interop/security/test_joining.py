"""Only a login with ClusterAction makes a node. Neither a client nor a node without one gets in."""

import contextlib
import functools
import operator

import pytest

from conformance.security.acls import CLUSTER, CLUSTER_ACTION, allow
from harness.batches import batch
from harness.cluster import await_brokers, create_topic
from harness.connection import eventually, framed
from security.access import grant, spread_topic
from security.combined import NEWCOMER_ID
from security.nodes import ADMIN, CONTROLLER, INTERNAL
from security.passwords import password
from security.session import SCRAM_512, Login, LoginFailed

pytestmark = pytest.mark.quoll_only
ANNOUNCEMENT = framed(b"QUOL\0\0")


def answer_to_announcement(session, seconds=20):
    """None while the node waits for the greeting that is to follow."""
    with session:
        session.socket.sendall(ANNOUNCEMENT)
        return session.last_bytes(seconds)


def test_a_client_that_announces_itself_as_a_node_is_cut_off(cluster, root):
    node = cluster.nodes[1]
    assert answer_to_announcement(node.open(INTERNAL)) == b""
    assert answer_to_announcement(node.connect(Login(INTERNAL, "bob", SCRAM_512))) == b""
    assert answer_to_announcement(node.open(CONTROLLER, root.issue("Carol", "Clients"))) == b""
    # Not even a super user is a node on a listener for clients.
    assert answer_to_announcement(node.connect(ADMIN)) == b""


def test_a_node_that_announces_itself_is_kept(cluster, root):
    node = cluster.nodes[1]
    assert answer_to_announcement(node.connect(Login(INTERNAL, "node", SCRAM_512)), seconds=0.3) is None
    assert answer_to_announcement(node.open(CONTROLLER, root.issue("node-2", "Nodes")), seconds=0.3) is None


def as_node(node, secret=None):
    """A node's client id lets it log in to one that has not joined yet."""
    session = node.open(INTERNAL)
    with contextlib.ExitStack() as stack:
        stack.enter_context(session)
        session.call = functools.partial(session.call, header={"client_id": "quoll-node"})
        session.log_in(Login(INTERNAL, "node", SCRAM_512, secret=secret))
        stack.pop_all()
    return session


def test_a_nodes_client_id_is_no_way_round_the_password_and_no_way_to_requests(cluster):
    node = cluster.nodes[1]
    with pytest.raises(LoginFailed):
        as_node(node, password("wrong"))
    assert answer_to_announcement(as_node(node), seconds=0.3) is None
    with as_node(node) as session:
        session.send("Metadata", 12, topics=[])
        assert session.last_bytes() == b""


def test_a_client_cannot_stand_by_in_the_place_of_a_node(cluster):
    with cluster.nodes[1].connect(Login(INTERNAL, "bob", SCRAM_512)) as session:
        session.socket.sendall(framed(b"QO\0\0\0\2"))
        assert session.last_bytes() == b""


def has_stored(node, name):
    return any(name.encode() in file.read_bytes() for file in node.data.rglob("*") if file.is_file())


def assert_never_joins(cluster, newcomer, name, cause):
    """`cause` is in the audit log of whichever end refuses. The newcomer complains after some tries."""

    def counts():
        nodes = [node for node in [*cluster.members, newcomer] if node.log.exists()]
        causes = sum(cause in line for node in nodes for line in node.audit_lines())
        return causes, sum(node.all_written().count("waiting for the controller") for node in nodes)

    spread_topic(cluster, name)
    before = counts()
    newcomer.spawn()
    try:
        eventually(lambda: all(map(operator.gt, counts(), before)), "the newcomer to be turned away", pause=0.1)
        for node in cluster.nodes.values():
            with node.connect() as admin:
                assert newcomer.id not in [each.node_id for each in admin.call("Metadata", 12, topics=[]).brokers]
    finally:
        newcomer.kill()
    assert not has_stored(newcomer, name)
    newcomer.assert_kept_secrets()


def assert_joins(cluster, newcomer, name):
    with newcomer:
        nodes = cluster.nodes | {newcomer.id: newcomer}
        await_brokers(nodes.values())
        # Of two replicas, both must have a write before it is acknowledged.
        topic = create_topic(nodes, name, [(newcomer.id, 1), (1, newcomer.id)])
        for index, leader in enumerate([newcomer, nodes[1]]):
            with leader.connect() as admin:
                assert admin.produce(topic, batch(b"v"), index=index).error_code == 0
        with newcomer.connect() as admin:
            assert admin.call("DeleteTopics", 5, topic_names=[name], timeout_ms=30_000).responses[0].error_code == 0
    assert has_stored(newcomer, name)
    await_brokers(cluster.nodes.values())


def test_a_node_with_an_untrusted_certificate(cluster, false_root, tmp_path, name):
    newcomer = cluster.newcomer(tmp_path, false_root.issue(f"node-{NEWCOMER_ID}", "Nodes"))
    assert_never_joins(cluster, newcomer, name, "certificate")


def test_a_node_with_a_clients_certificate(cluster, root, tmp_path, name):
    assert_never_joins(cluster, cluster.newcomer(tmp_path, root.issue("Mallory", "Clients")), name, "CN=Mallory")


def test_a_node_with_the_right_certificate_and_password(cluster, root, tmp_path, name):
    """It knows no SCRAM user yet, so at first it can let no other node in."""
    assert_joins(cluster, cluster.newcomer(tmp_path, root.issue(f"node-{NEWCOMER_ID}", "Nodes")), name)


def test_a_node_with_a_wrong_password(separated, tmp_path, name):
    assert_never_joins(separated, separated.broker(3, tmp_path, secret=password("wrong")), name, "PLAIN")


def test_a_node_whose_user_lacks_cluster_action(separated, tmp_path, name):
    assert_never_joins(separated, separated.broker(4, tmp_path, user="guest"), name, "User:guest")


def test_a_node_whose_user_has_cluster_action_by_an_acl(separated, tmp_path, name):
    grant(separated, [allow("deputy", CLUSTER_ACTION, CLUSTER)])
    assert_joins(separated, separated.broker(5, tmp_path, user="deputy"), name)
