"""Kafka's own command-line tools, on three nodes. Each call starts a JVM, so there are few."""

import base64
import json
import re
import subprocess

import pytest

from clients.stream import Stream
from harness.batches import batch
from harness.broker import QUICK_JVM
from harness.cluster import IDS, Cluster, await_brokers, await_layout, await_on, create_topic
from harness.paths import kafka_classpath
from harness.raw import BROKER, LATEST, QUORUM, TOPIC, RawClient
from harness.transactions import READ_COMMITTED, Transactor, coordinator_of

TOOLS = "org.apache.kafka.tools."


@pytest.fixture(scope="module")
def cluster(request, tmp_path_factory):
    kind, folder = request.config.getoption("broker"), tmp_path_factory.mktemp("tools")
    with Cluster(kind, folder, lambda *_: {"auto.leader.rebalance.enable": "false"}) as running:
        yield running


@pytest.fixture
def tool(cluster):
    """Runs a tool with the words of `arguments`, and returns what it printed."""

    def run(name, arguments, stdin="", status=0, address=cluster.address):
        command = ["java", *QUICK_JVM, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", kafka_classpath()]
        words = arguments.split()
        # This one wants its subcommand first.
        first = [words.pop(0)] if name == "ClusterTool" else []
        command += [TOOLS + name, *first, "--bootstrap-server", address, *words]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run


def test_topics(tool, cluster, name):
    nodes = cluster.nodes.values()
    tool("TopicCommand", f"--create --topic {name} --partitions 2 --replication-factor 3 --config retention.ms=9000")
    tool("TopicCommand", f"--alter --topic {name} --partitions 4")
    await_on(nodes, lambda raw: [len(each.isr_nodes) for each in raw.describe(name).partitions] == [3] * 4, "growth")
    summary, *rows = tool(
        "TopicCommand", f"--describe --topic {name} --partition-size-limit-per-response 3"
    ).splitlines()
    assert re.search(r"PartitionCount: 4\s+ReplicationFactor: 3\s+Configs: .*retention.ms=9000", summary)
    assert [re.search(r"Partition: (\d)\s+Leader: \d\s.*Isr: \d,\d,\d", row)[1] for row in rows] == list("0123")
    tool("TopicCommand", f"--delete --topic {name}")
    await_on(nodes, lambda raw: raw.describe(name).error_code != 0, "the deletion")


def test_configs(tool, cluster, name):
    create_topic(cluster.nodes, name, [IDS])
    tool("ConfigCommand", f"--alter --topic {name} --add-config cleanup.policy=[compact,delete]")
    tool("ConfigCommand", "--alter --broker 2 --add-config log.roll.ms=777000")
    tool("ConfigCommand", "--alter --broker-defaults --add-config log.roll.ms=888000")
    await_on(cluster.nodes.values(), lambda raw: raw.settings(BROKER, "", ["log.roll.ms"]).configs, "the default")
    assert "cleanup.policy=compact,delete" in tool("ConfigCommand", f"--describe --topic {name}")
    chain = (
        "{DYNAMIC_BROKER_CONFIG:log.roll.ms=777000, DYNAMIC_DEFAULT_BROKER_CONFIG:log.roll.ms=888000, DEFAULT_CONFIG"
    )
    assert chain in tool("ConfigCommand", "--describe --entity-type brokers")


def test_records(tool, cluster, name, tmp_path):
    create_topic(cluster.nodes, name, [IDS])
    tool("ConsoleProducer", f"--topic {name}", stdin="a\nb\nc\n")
    assert "500 records sent" in tool(
        "ProducerPerformance", f"--topic {name} --num-records 500 --record-size 100 --throughput -1"
    )
    timing = tool("ConsumerPerformance", f"--topic {name} --num-records 503")
    heads, figures = (line.split(", ") for line in timing.splitlines()[-2:])
    assert dict(zip(heads, figures, strict=True))["data.consumed.in.nMsg"] == "503"
    (offsets := tmp_path / "offsets.json").write_text(
        json.dumps({"version": 1, "partitions": [{"topic": name, "partition": 0, "offset": 2}]})
    )
    assert "low_watermark: 2" in tool("DeleteRecordsCommand", f"--offset-json-file {offsets}")
    assert tool("GetOffsetShell", f"--topic {name}").split() == [f"{name}:0:503"]

    brokers = json.loads(tool("LogDirsCommand", f"--describe --topic-list {name}").splitlines()[-1])["brokers"]
    sizes = {each["broker"]: [one["size"] for one in each["logDirs"][0]["partitions"]] for each in brokers}
    assert {node: size > 50_000 for node, (size,) in sizes.items()} == dict.fromkeys(IDS, True)


def test_the_quorum_and_the_features(tool):
    status = tool("MetadataQuorumCommand", "describe --status")
    assert re.findall(r'"id": (\d).*?CONTROLLER://127.0.0.1:\d+', status) == list("123")
    _, *rows = tool("MetadataQuorumCommand", "describe --replication").splitlines()
    assert [row.split()[-1] for row in rows] == ["Leader", "Follower", "Follower"]
    assert re.search(r"metadata.version.*FinalizedVersionLevel: 4\.\d-IV\d", tool("FeatureCommand", "describe"))


def test_leader_election_after_a_restart(tool, cluster, name):
    nodes = cluster.nodes
    topic = create_topic(nodes, name, [(3, 1, 2), (3, 2, 1), (1, 2, 3)])
    with RawClient(nodes[3].port) as raw:
        assert raw.alter(BROKER, "3", {"log.roll.jitter.ms": "5"}).error_code == 0
        assert raw.alter(TOPIC, name, {"retention.bytes": "6000000"}).error_code == 0
    nodes[3].stop()
    nodes[3].start()
    await_brokers(nodes.values())
    await_layout(nodes.values(), topic, [(1, 2, 3), (2, 1, 3), (1, 2, 3)])

    done = tool("LeaderElectionCommand", "--election-type preferred --all-topic-partitions")
    assert "Successfully completed" in done
    assert sorted(re.findall(rf"{name}-(\d)", done)) == ["0", "1"]
    await_layout(nodes.values(), topic, [(3, 1, 2), (3, 2, 1), (1, 2, 3)])
    with RawClient(nodes[3].port) as raw:
        assert raw.produce(topic, batch(b"v")).error_code == 0
        kept = [raw.setting(TOPIC, name, key).value for key in ("segment.jitter.ms", "retention.bytes")]
        assert kept == ["5", "6000000"]


def test_groups(tool, cluster, name):
    def groups(arguments):
        return tool("consumer.group.ConsumerGroupCommand", arguments)

    topic = create_topic(cluster.nodes, name, [IDS])
    with RawClient(cluster.nodes[1].port) as raw:
        raw.produce(topic, batch(b"a", b"b", b"c"))
    consume = f"--topic {name} --group {name} --from-beginning --max-messages 2"
    assert tool("consumer.ConsoleConsumer", f"{consume} --command-property group.protocol=consumer").split() == [
        "a",
        "b",
    ]
    assert re.search(rf"{name}\s+{name}\s+0\s+2\s+3\s+1\s", groups(f"--describe --group {name}"))
    groups(f"--reset-offsets --group {name} --topic {name} --shift-by -1 --execute")
    assert tool("consumer.ConsoleConsumer", consume).split() == ["b", "c"]
    assert name in groups("--list").split()
    stored = "--topic __consumer_offsets --from-beginning --timeout-ms 5000"
    stored += f" --formatter {TOOLS}consumer.OffsetsMessageFormatter"
    assert re.search(rf'"group":"{name}".*?"offset":3,', tool("consumer.ConsoleConsumer", stored))
    assert "successful" in groups(f"--delete --group {name}")


def test_transactions(tool, cluster, name):
    def rows(arguments):
        return [line.split() for line in tool("TransactionsCommand", arguments).splitlines()[1:]]

    with RawClient(cluster.nodes[1].port) as raw:
        home = coordinator_of(raw, name)
    topic, partition = create_topic(cluster.nodes, name, [(home,)]), f"--topic {name} --partition 0"
    with RawClient(cluster.nodes[home].port) as raw:
        producer = Transactor.started(raw, name)
        producer.write(topic)
        assert rows("list") == [[name, str(home), str(producer.id), "Ongoing"]]
        (described,) = rows(f"describe --transactional-id {name}")
        assert (described[4:6], described[-1]) == (["Ongoing", "600000"], f"{name}-0")
        assert [(row[0], row[-1]) for row in rows(f"describe-producers {partition}")] == [(str(producer.id), "0")]
        assert rows(f"find-hanging --broker-id {home}") == []
        rows(f"abort {partition} --start-offset 0")
        assert raw.list_offset(topic, LATEST, **READ_COMMITTED).offset == 2


def test_reassign_partitions(tool, cluster, client_named, tmp_path, name):
    def reassign(arguments):
        return tool("reassign.ReassignPartitionsCommand", arguments)

    def replicas():
        with cluster.nodes[1].connect() as raw:
            return [each.replica_nodes for each in raw.describe(name).partitions]

    topic, plan = create_topic(cluster.nodes, name, [(1,), (2,)]), tmp_path / "plan.json"
    (topics := tmp_path / "topics.json").write_text(json.dumps({"version": 1, "topics": [{"topic": name}]}))
    proposed = reassign(f"--generate --topics-to-move-json-file {topics} --broker-list 3").splitlines()[-1]
    assert [each["replicas"] for each in json.loads(proposed)["partitions"]] == [[3], [3]]
    plan.write_text(proposed)
    planned = f"--reassignment-json-file {plan}"

    with Stream(client_named("confluent-kafka"), cluster, topic, 2) as stream:
        # Kafka lets the first mebibyte through at any rate.
        if cluster.nodes[1].kind == "quoll":
            reassign(f"--execute {planned} --throttle 1")
            assert f"{name}-0: replicas: 3,1. adding: 3. removing: 1." in reassign("--list")
            assert "Successfully cancelled" in reassign(f"--cancel {planned}")
            assert replicas() == [[1], [2]]

        wider = [{"topic": name, "partition": index, "replicas": ids} for index, ids in enumerate([[3, 2], [1, 3, 2]])]
        plan.write_text(json.dumps({"version": 1, "partitions": wider}))
        reassign(f"--execute {planned} --throttle 50000000")
        await_on([cluster.nodes[1]], lambda raw: not raw.moves(), "the moves to end")
        assert reassign(f"--verify {planned}").count("is completed") == 2
        assert replicas() == [[3, 2], [1, 3, 2]]
        stream.check([cluster.nodes[3]])
    with cluster.nodes[1].connect() as raw:
        assert raw.setting(TOPIC, name, "leader.replication.throttled.replicas").value == ""


@pytest.mark.quoll_only
def test_removing_a_voter(tool, tmp_path):
    def members():
        with cluster.nodes[1].connect() as raw:
            quorum = raw.call("DescribeQuorum", 2, topics=QUORUM).topics[0].partitions[0]
        return [
            {each.replica_id: each.replica_directory_id for each in it}
            for it in (quorum.current_voters, quorum.observers)
        ]

    with Cluster("quoll", tmp_path) as cluster:
        folder = base64.urlsafe_b64encode(members()[0][3].bytes).decode().rstrip("=")
        words = f"remove-controller --controller-id 3 --controller-directory-id={folder}"
        assert "Removed" in tool("MetadataQuorumCommand", words, address=cluster.address)
        assert [set(each) for each in members()] == [{1, 2}, {3}]
        cluster.nodes.pop(3).stop()
        await_brokers(cluster.nodes.values())
        assert "no longer registered" in tool("ClusterTool", "unregister --id 3", address=cluster.address)
        await_on([cluster.nodes[1]], lambda _: not members()[1], "the node to be gone")
