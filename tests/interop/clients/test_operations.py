"""Restarting, growing and shrinking a cluster with `quoll cluster`, under the load of real clients."""

import json
import subprocess
from collections import Counter

import pytest

from clients.stream import Stream
from harness.broker import quoll_binary
from harness.cluster import IDS, Cluster, await_brokers, await_in_sync, create_topic
from harness.connection import eventually

pytestmark = [pytest.mark.quoll_only, pytest.mark.spread]

LAYOUT = [(1, 2, 3), (2, 3, 1), (3, 1, 2)] * 2


@pytest.fixture
def cluster(tmp_path):
    settings = {"offsets.topic.replication.factor": len(IDS), "broker.rack": None}
    with Cluster("quoll", tmp_path, lambda *_: settings) as running:
        yield running


def start(cluster, words):
    command = [quoll_binary(), "cluster", *words.split(), "--bootstrap", cluster.address]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process, status=0):
    try:
        output, errors = process.communicate(timeout=90)
    finally:
        process.kill()
    assert process.returncode == status, output + errors
    return errors if status else output


def run(cluster, words, status=0):
    return finish(start(cluster, words), status)


def ask(cluster, words):
    return json.loads(run(cluster, f"{words} --json"))


def by_node(cluster, field):
    return {each["node"]: each[field] for each in ask(cluster, "status")["nodes"]}


def await_safe(cluster, node_id):
    eventually(lambda: by_node(cluster, "safe_to_stop")[node_id], f"node {node_id} to be safe to stop", pause=0.1)


@pytest.mark.parametrize("client_name", ["java", "confluent-kafka"])
def test_a_rolling_restart(cluster, client, name):
    topic = create_topic(cluster.nodes, name, LAYOUT)
    with Stream(client, cluster, topic, len(LAYOUT)) as stream:
        for node in cluster.nodes.values():
            await_safe(cluster, node.id)
            assert run(cluster, f"status --safe-to-stop {node.id}") == f"Node {node.id} is safe to stop.\n"
            node.stop()
            stream.await_progress()
            assert "is degraded" in run(cluster, "status")
            assert "is not safe to stop" in run(cluster, f"status --safe-to-stop {node.id % 3 + 1}", status=1)
            node.start()
            await_in_sync(cluster.nodes.values())
        stream.check(cluster.nodes.values())
    assert ask(cluster, "status")["health"] == "healthy"


@pytest.mark.parametrize("client_name, kills", [("java", False), ("confluent-kafka", True)])
def test_growing_to_five_and_shrinking_to_three(cluster, client, name, kills):
    topic, nodes = create_topic(cluster.nodes, name, LAYOUT), cluster.nodes
    with Stream(client, cluster, topic, len(LAYOUT)) as stream:
        assert "more replicas than there are other brokers" in run(cluster, "drain 1", status=1)
        cluster.grow(4, 5)
        eventually(lambda: "has no vote, as the voters are [1, 2, 3]" in nodes[5].log.read_text(), "a warning")
        planned = ask(cluster, "rebalance --dry-run")
        assert {4, 5} <= {node for each in planned for node in each["to"]}
        assert by_node(cluster, "replicas")[4] == 0

        moving = start(cluster, f"rebalance --json --throttle {1 if kills else 0}")
        if kills:
            eventually(lambda: ask(cluster, "status")["moving"], "the moves to begin", pause=0.1)
            for victim in nodes[4], nodes[2]:
                victim.kill()
                stream.await_progress()
                victim.start()
                await_brokers(nodes.values())
            assert moving.poll() is None
            # A second run takes the moves of the first over.
            run(cluster, "rebalance --throttle 0")
        assert json.loads(finish(moving))["moved"] >= len(planned)
        replicas = by_node(cluster, "replicas").values()
        assert max(replicas) - min(replicas) <= 1 and ask(cluster, "rebalance --dry-run") == []
        stream.await_progress()

        # An original voter goes, and one of the new nodes.
        if kills:
            await_safe(cluster, 1)
            nodes[1].kill()
            await_brokers([nodes[each] for each in (2, 3, 4, 5)])
        leaving = start(cluster, "decommission 1 5 --json")
        for node_id in 1, 5:
            if nodes[node_id].process.poll() is None:
                asked = f"Node {node_id} holds nothing now."
                assert any(line.startswith(asked) for line in leaving.stderr), finish(leaving)
                nodes[node_id].stop()
            del nodes[node_id]
        assert json.loads(finish(leaving))["voters"] == [2, 3, 4]
        assert Counter(by_node(cluster, "controller").values()) == {"leader": 1, "voter": 2}

        # The new voter makes a majority with one of the old.
        await_safe(cluster, 2)
        nodes[2].kill()
        stream.await_progress()
        eventually(lambda: ask(cluster, "status")["controller"] in (3, 4), "a controller", pause=0.1)
        nodes[2].start()
        stream.check(nodes.values())


def test_draining_and_what_is_refused(cluster, name):
    create_topic(cluster.nodes, name, [(1,), (2,), (3,)])
    assert "there is no node 9" in run(cluster, "drain 9", status=1)
    assert "no other node can take a vote" in run(cluster, "decommission 3", status=1)
    assert run(cluster, "drain 3") == "Moved 1 partition(s).\n"
    assert (by_node(cluster, "state")[3], by_node(cluster, "replicas")[3]) == ("draining", 0)
    assert ask(cluster, "rebalance") == {"moved": 0}
    run(cluster, "drain 3 --undo")
    assert (ask(cluster, "rebalance"), by_node(cluster, "replicas")) == ({"moved": 1}, {1: 1, 2: 1, 3: 1})
    assert ask(cluster, "rebalance --cancel") == {"cancelled": 0}

    cluster.nodes[3].kill()
    await_brokers([cluster.nodes[1], cluster.nodes[2]])
    assert ask(cluster, "status")["leaderless"] == 1
    assert "node 3 is down" in run(cluster, "rebalance", status=1)
    assert "have no leader and so cannot move" in run(cluster, "drain 3", status=1)
    assert "would be no majority" in run(cluster, "voters --remove 2", status=1)
    assert ask(cluster, "voters --remove 3") == {"voters": [1, 2]}
    cluster.nodes[3].start()
    await_brokers(cluster.nodes.values())
    assert ask(cluster, "voters --add 3") == {"voters": [1, 2, 3]}
