"""The image's entry point, used as that of apache/kafka is."""

import json
import os
import re
import shutil
import signal

import pytest

from containers import Container
from machines import REPOSITORY, children, eventually

STARTED = "Kafka Server started"
RUNNING = "Transitioning from RECOVERY to RUNNING"
MOUNTED = "/mnt/shared/config/server.properties"
SMALL = {"KAFKA_QUOLL_SHARDS": "1"}
KRAFT = SMALL | {
    "KAFKA_NODE_ID": "1",
    "KAFKA_PROCESS_ROLES": "broker,controller",
    "KAFKA_CONTROLLER_LISTENER_NAMES": "CONTROLLER",
    "KAFKA_CONTROLLER_QUORUM_VOTERS": "1@localhost:9094",
    "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "BROKER:PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "KAFKA_INTER_BROKER_LISTENER_NAME": "BROKER",
    "KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR": "1",
    "KAFKA_TRANSACTION_STATE_LOG_MIN_ISR": "1",
    "KAFKA_LOG_FLUSH_INTERVAL_MESSAGES": str(2**63 - 1),
}


@pytest.fixture
def container(site):
    return Container(site)


def bindings(node):
    """For each listener: whether other machines can reach it, and what it advertises."""
    found = re.findall(r"listening on (\S+):\d+ for (\w+), advertised as (\S+)", node.log())
    return {name: (host in ("0.0.0.0", "[::]"), advertised) for host, name, advertised in found}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_without_variables_it_has_the_defaults_of_apache_kafka_and_stops_cleanly(container, how):
    node = container.start().await_line(STARTED)
    assert bindings(node) == {"PLAINTEXT": (True, "localhost:9092")}
    assert '"5L6g3nShT-eMCtK--X86sw"' in node.log()
    assert container.has_data_in("/tmp/kraft-combined-logs")
    container.machine.check_round_trip("localhost:9092")
    node.stop(how)
    assert node.output.read_text().endswith("stopped\n")


# Where each module puts its script, which hosts it binds, and how it ends the advertised listeners.
@pytest.mark.parametrize(
    ("script", "host", "ending"),
    [("/tmp/start.sh", "", ""), ("/opt/kafka/start.sh", "0.0.0.0", ""), ("/tmp/start.sh", "0.0.0.0", ",")],
    ids=["java", "rust", "dotnet"],
)
def test_it_starts_as_testcontainers_starts_it(container, script, host, ending):
    listeners = f"PLAINTEXT://{host}:9092,BROKER://{host}:9093,CONTROLLER://{host}:9094"
    variables = KRAFT | {"KAFKA_LISTENERS": listeners, "KAFKA_BROKER_ID": "1", "CLUSTER_ID": "4L6g3nShT-eMCtK--X86sw"}
    node = container.start(variables, ["sh", "-c", f"while [ ! -x {script} ]; do sleep 0.1; done; {script}"])
    advertised = f"PLAINTEXT://localhost:9092,BROKER://broker:9093{ending}"
    text = f"#!/bin/bash\nexport KAFKA_ADVERTISED_LISTENERS={advertised}\n/etc/kafka/docker/run \n"
    container.machine.run("sh", "-c", f"cat >{script} && chmod 755 {script}", stdin=text, user=container.user)

    node.await_line(RUNNING)
    container.machine.check_round_trip("localhost:9092")
    assert [node.output.read_text().count(words) for words in (STARTED, RUNNING)] == [1, 1]
    assert '"4L6g3nShT-eMCtK--X86sw"' in node.log()
    assert container.has_data_in("/tmp/kafka-logs")


def test_listeners_follow_from_advertised_ones_and_arguments_are_variables(container):
    advertised = "KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://[::1]:19092,BROKER://broker:9093,CONTROLLER://broker:9094"
    command = [*container.command, advertised, "KAFKA_LOG_DIRS=/var/lib/kafka/data/a $(b) c"]
    node = container.start(KRAFT, command).await_line(STARTED)
    assert bindings(node) == {
        "PLAINTEXT": (True, "[::1]:19092"),
        "BROKER": (True, "broker:9093"),
        "CONTROLLER": (True, "broker:9094"),
    }
    assert container.has_data_in("/var/lib/kafka/data/a $(b) c")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_mounted_file_beats_the_defaults_and_variables_beat_the_file(container, encoding):
    lines = ["Listeners = PLAINTEXT://127.0.0.1:9192", "", "  log.dir: /var/lib/kafka/data", "cluster.id mine"]
    container.machine.path(MOUNTED).write_bytes("\r\n".join([*lines, "node.id=5"]).encode(encoding))
    node = container.start(SMALL | {"KAFKA_NODE_ID": "7"}).await_line(STARTED)
    assert bindings(node) == {"PLAINTEXT": (False, "127.0.0.1:9192")}
    assert 'node 7 of cluster "mine" is ready' in node.log()
    assert container.has_data_in("/var/lib/kafka/data")


def test_secret_files_secure_a_listener(container):
    machine = container.machine
    for name in ["keys.jks", "ca.pem"]:
        shutil.copy(REPOSITORY / "tls/tests/fixtures" / name, machine.path("/etc/kafka/secrets"))
    machine.write("/etc/kafka/secrets/store", "store-secret\n")
    machine.write("/etc/kafka/secrets/key", "key-secret\n")
    variables = {
        "KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://broker:9092,SSL://localhost:9093",
        "KAFKA_SSL_KEYSTORE_FILENAME": "keys.jks",
        "KAFKA_SSL_KEYSTORE_CREDENTIALS": "store",
        "KAFKA_SSL_KEY_CREDENTIALS": "key",
    }
    node = container.start(SMALL | variables).await_line(STARTED)
    machine.write("/tmp/client", "security.protocol=SSL\nssl.truststore.location=/etc/kafka/secrets/ca.pem\n")
    machine.check_round_trip("localhost:9093", "--command-config", "/tmp/client")
    assert "-secret" not in node.log()


def test_a_json_log_stays_json(container):
    node = container.start(SMALL | {"KAFKA_QUOLL_LOG_FORMAT": "json"}).await_line(STARTED)
    node.stop()
    assert all(json.loads(line)["level"] for line in node.log().splitlines())


def test_a_failure_keeps_its_status_and_its_reason(container):
    node = container.start({"KAFKA_NUM_PARTITIONS": "0"})
    assert node.wait() == 1
    assert "num.partitions" in node.log()
    assert STARTED not in node.log()

    assert container.start(command=[*container.command, "--help"]).wait() == 2

    node = container.start(SMALL).await_line(STARTED)
    # The relay is the first child.
    os.kill(children(node.pid())[-1], signal.SIGKILL)
    assert node.wait() == 128 + signal.SIGKILL


def test_a_node_that_waits_for_others_is_not_announced_and_can_be_stopped(container):
    waiting = {
        "KAFKA_ADVERTISED_LISTENERS": "BROKER://broker:9093,CONTROLLER://broker:9094",
        "KAFKA_CONTROLLER_QUORUM_VOTERS": "1@broker:9094,2@localhost:1,3@localhost:2",
    }
    node = container.start(KRAFT | waiting)
    eventually(lambda: bindings(node), node.log)
    node.stop()
    assert STARTED not in node.log()
