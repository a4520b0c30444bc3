"""Debian's Burrow, a lag monitor that reads `__consumer_offsets` itself."""

import contextlib
import json
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

from clients.records import record
from harness.broker import QUICK_JVM, free_ports
from harness.clients import debian_packages
from harness.cluster import IDS, Cluster, create_topic
from harness.connection import eventually
from harness.groups import Group
from harness.paths import maven_classpath

# Kafka 4.4 writes offsets in a version that this Burrow cannot read.
pytestmark = pytest.mark.quoll_only

SETTINGS = """
[general]
pidfile = "{folder}/burrow.pid"
[zookeeper]
servers = ["127.0.0.1:{zookeeper}"]
[client-profile.modern]
kafka-version = "2.1.0"
[cluster.quoll]
class-name = "kafka"
servers = {servers}
client-profile = "modern"
topic-refresh = 1
offset-refresh = 1
[consumer.quoll]
class-name = "kafka"
cluster = "quoll"
servers = {servers}
client-profile = "modern"
start-latest = false
[httpserver.default]
address = "127.0.0.1:{http}"
"""


@contextlib.contextmanager
def running(command, log):
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output, cwd=log.parent) as process:
        try:
            yield
        finally:
            process.kill()


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def zookeeper(tmp_path):
    (port,), settings = free_ports(1), tmp_path / "zoo.cfg"
    lines = [f"dataDir={tmp_path}/zoo", f"clientPort={port}", "clientPortAddress=127.0.0.1", "admin.enableServer=false"]
    settings.write_text("\n".join(lines))
    classes = maven_classpath(Path(__file__).with_name("zookeeper.pom.xml"))
    server = "org.apache.zookeeper.server.ZooKeeperServerMain"
    with running(["java", *QUICK_JVM, "-cp", classes, server, settings], tmp_path / "zookeeper.log"):
        eventually(lambda: is_open(port), "ZooKeeper", seconds=120, pause=0.1)
        yield port


@pytest.fixture
def burrow():
    return debian_packages("burrow") / "usr/bin/Burrow"


def test_it_follows_the_lag_of_a_group(burrow, zookeeper, client_named, tmp_path, name):
    def lags():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError), opener.open(f"http://127.0.0.1:{http}/v3/kafka/quoll/consumer/{name}") as it:
            partitions = json.load(it)["topics"].get(name, [])
            return [(each["offsets"][-1]["offset"], each["current-lag"]) for each in partitions if each["offsets"][-1]]

    def write(count):
        client.run(cluster, "produce", name, "none", -1, records=[record("v", partition=at % 2) for at in range(count)])

    (http,), client = free_ports(1), client_named("confluent-kafka")
    with Cluster("quoll", tmp_path, lambda *_: {"offsets.topic.replication.factor": len(IDS)}) as cluster:
        topic = create_topic(cluster.nodes, name, [(1, 2, 3), (2, 3, 1)])
        write(20)
        with cluster.nodes[1].connect() as raw:
            home = cluster.nodes[Group(raw, name).coordinator()]
        servers = json.dumps(cluster.address.split(","))
        (tmp_path / "burrow.toml").write_text(
            SETTINGS.format(folder=tmp_path, zookeeper=zookeeper, http=http, servers=servers)
        )
        with running([burrow, "-config-dir", tmp_path], tmp_path / "burrow.log"):
            with client.start(cluster, "member", name, name, "eager") as member:
                eventually(lambda: lags() == [(10, 0), (10, 0)], "Burrow to see the member's commits", 60, pause=0.2)
                member.finish()
            write(10)
            eventually(lambda: lags() == [(10, 5), (10, 5)], "Burrow to see the lag", 60, pause=0.2)
            with home.connect() as raw:
                assert Group(raw, name).commit(topic, 13, index=1) == 0
            eventually(lambda: lags() == [(10, 5), (13, 2)], "Burrow to see a later commit", 60, pause=0.2)
