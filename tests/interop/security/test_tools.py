"""Kafka's tools change ACLs, users and quotas through one node. All nodes enforce that, also after a restart."""

import re

from harness import errors
from harness.batches import batch
from harness.cluster import await_layout
from harness.connection import eventually
from security.access import spread_topic
from security.nodes import SECURE
from security.passwords import password
from security.session import SCRAM_256, SCRAM_512, Login, LoginFailed
from security.tools import run_tool

ERIN, FOUNDER = Login(SECURE, "erin", SCRAM_512), Login(SECURE, "founder", SCRAM_256)


def treatment(node, login, topic):
    """How a node takes a write that is far above the quota of these tests."""
    try:
        session = node.connect(login)
    except LoginFailed:
        return "unknown"
    with session:
        data = [topic.writes({node.id - 1: batch(bytes(100_000))})]
        answer = session.call("Produce", 11, acks=-1, timeout_ms=10_000, topic_data=data)
    error_code = answer.responses[0].partition_responses[0].error_code
    if error_code == 0:
        return "throttled" if answer.throttle_time_ms else "served"
    return "denied" if error_code == errors.TOPIC_AUTHORIZATION_FAILED else error_code


def test_acls_users_and_quotas_from_start_to_end(cluster, name):
    nodes, topic = list(cluster.nodes.values()), spread_topic(cluster, name)
    first, last = nodes[0], nodes[-1]
    erins_acl = f"--allow-principal User:erin --operation Write --topic {name}"

    def await_everywhere(login, wanted):
        for node in nodes:
            what = f"{login.user} to be {wanted} on node {node.id}"
            eventually(lambda node=node: treatment(node, login, topic) == wanted, what, pause=0.1)

    def restart():
        cluster.restart()
        ids = list(cluster.nodes)
        await_layout(nodes, topic, [ids[at:] + ids[:at] for at in range(3)])

    await_everywhere(ERIN, "unknown")
    await_everywhere(FOUNDER, "denied")
    credential = f"{SCRAM_512}=[iterations=8192,password={password('erin')}]"
    run_tool(first, "ConfigCommand", f"--alter --user erin --add-config {credential}")
    await_everywhere(ERIN, "denied")
    run_tool(last, "AclCommand", f"--add {erins_acl}")
    await_everywhere(ERIN, "served")
    run_tool(first, "ConfigCommand", "--alter --user erin --add-config producer_byte_rate=1024")
    await_everywhere(ERIN, "throttled")
    run_tool(last, "ConfigCommand", f"--alter --user founder --delete-config {SCRAM_256}")
    await_everywhere(FOUNDER, "unknown")

    restart()
    assert [treatment(node, ERIN, topic) for node in nodes] == ["throttled"] * len(nodes)
    # The setting that made this user is still there.
    assert [treatment(node, FOUNDER, topic) for node in nodes] == ["unknown"] * len(nodes)
    listed = run_tool(first, "AclCommand", f"--list --topic {name}")
    assert re.findall(r"\(principal=.*\)", listed) == [
        "(principal=User:erin, host=*, operation=WRITE, permissionType=ALLOW)"
    ]
    described = run_tool(last, "ConfigCommand", "--describe --entity-type users")
    assert "'erin' are producer_byte_rate=1024.0" in described
    assert f"'erin' are {SCRAM_512}=iterations=8192" in described
    assert ("'bob'" in described, "'founder'" in described) == (True, False)

    run_tool(last, "ConfigCommand", "--alter --user erin --delete-config producer_byte_rate")
    await_everywhere(ERIN, "served")
    run_tool(first, "AclCommand", f"--remove --force {erins_acl}")
    await_everywhere(ERIN, "denied")
