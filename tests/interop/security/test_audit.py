"""The audit log, which node 1 writes to a file and node 3 among its other lines."""

import re

import pytest

from conformance.security.acls import READ, TOPIC, allow, create_acls
from conformance.security.scram import alter_credentials, upsertion
from harness import errors
from harness.batches import batch
from harness.connection import eventually
from harness.groups import Group
from harness.raw import new_topic
from security.access import spread_topic
from security.nodes import CLEAR, SECURE
from security.session import PLAIN, SCRAM_256, Login, LoginFailed

pytestmark = pytest.mark.quoll_only
ALICE = Login(SECURE, "alice", SCRAM_256)
# Line ends of ASCII and Unicode, terminal escapes of 7 and 8 bits, and a change of direction.
HOSTILE = "\n\r\x0b\x85\u2028\x1b[2J\x9b2J\u202e"
RAW_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u202e]")


@pytest.fixture(params=[1, 3], ids=["own file", "node's log"])
def node(request, cluster):
    return cluster.nodes[request.param]


def await_line(nodes, *words):
    def matching():
        return [line for node in nodes for line in node.audit_lines() if all(word in line for word in words)]

    return eventually(matching, f"an audit line with {words}", seconds=15, pause=0.05)[0]


def test_a_refused_request(cluster, node, name):
    topic = spread_topic(cluster, name)
    with node.connect(ALICE) as session:
        assert session.produce(topic, batch(b"v")).error_code == errors.TOPIC_AUTHORIZATION_FAILED
    line = await_line([node], "User:alice", name)
    assert (line in node.log.read_text()) == (node.audit_file is None)


@pytest.mark.parametrize("mechanism", [PLAIN, SCRAM_256])
def test_a_failed_login(node, mechanism, name):
    with pytest.raises(LoginFailed):
        node.connect(Login(CLEAR, name, mechanism))
    assert "127.0.0.1" in await_line([node], name)


def test_admin_changes(node, name):
    def count():
        return sum("User:admin" in line and name in line for line in node.audit_lines())

    entity = [{"entity_type": "user", "entity_name": name}]
    quota = {"entity": entity, "ops": [{"key": "producer_byte_rate", "value": 1e6}]}
    with node.connect() as admin:
        changes = {
            "a new topic": lambda: admin.call("CreateTopics", 7, topics=[new_topic(name)], timeout_ms=30_000),
            "a setting": lambda: admin.alter(TOPIC, name, {"retention.ms": "9000"}),
            "a deleted topic": lambda: admin.call("DeleteTopics", 5, topic_names=[name], timeout_ms=30_000),
            "an ACL": lambda: create_acls(admin, [allow("alice", READ, TOPIC, name)]),
            "a quota": lambda: admin.call("AlterClientQuotas", 1, entries=[quota]),
            "a user": lambda: alter_credentials(admin, [upsertion(name)]),
        }
        for what, change in changes.items():
            before = count()
            change()
            eventually(lambda before=before: count() > before, f"an audit line for {what}", seconds=15, pause=0.05)


def test_hostile_names_stay_on_one_escaped_line(node, name):
    def hostile(what):
        return f"{name}-{what}{HOSTILE}{name}-{what}-end"

    with pytest.raises(LoginFailed):
        node.connect(Login(CLEAR, hostile("user"), PLAIN))
    with node.connect(ALICE) as session:
        assert Group(session, hostile("group")).delete() == errors.GROUP_AUTHORIZATION_FAILED
        answer = session.call("DeleteGroups", 2, header={"client_id": hostile("client")}, groups_names=[name])
        assert answer.results[0].error_code == errors.GROUP_AUTHORIZATION_FAILED
    for what in ("user", "group", "client"):
        assert await_line([node], f"{name}-{what}-end").count(f"{name}-{what}") == 2
    assert RAW_CONTROL.findall(node.all_written()) == []
