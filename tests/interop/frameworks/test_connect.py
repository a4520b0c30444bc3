"""Two Kafka Connect workers copy a file through a topic, while a worker and brokers are killed."""

import contextlib
import json
import urllib.request

import pytest

from frameworks.faults import TRANSACTIONS_TOPIC, await_progress, leader_killed
from frameworks.jvm import Jvm, classpath
from frameworks.traffic import flowing, read_all
from harness.broker import free_ports
from harness.cluster import IDS, create_topic
from harness.groups import OFFSETS_TOPIC

pytestmark = pytest.mark.timeout(600, func_only=True)

SETTINGS = {
    "group.id": "connect",
    "exactly.once.source.support": "enabled",
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    **{f"{part}.storage.topic": f"connect-{part}" for part in ("config", "offset", "status")},
    **{f"{part}.storage.partitions": 2 for part in ("offset", "status")},
    "plugin.discovery": "service_load",
    "offset.flush.interval.ms": 1000,
    "scheduled.rebalance.max.delay.ms": 0,
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 500,
    "consumer.session.timeout.ms": 6000,
    "consumer.heartbeat.interval.ms": 500,
    "consumer.isolation.level": "read_committed",
}


class Worker(Jvm):
    def __init__(self, cluster, folder):
        self.id = f"127.0.0.1:{free_ports(1)[0]}"
        settings = SETTINGS | {"bootstrap.servers": cluster.address, "listeners": f"http://{self.id}"}
        super().__init__(folder, classpath("connect"), "org.apache.kafka.connect.cli.ConnectDistributed", settings)

    def ask(self, path, body=None):
        """Repeats a GET, or a PUT of `body`: a worker refuses while it starts or rebalances."""

        def answer():
            method, data = ("PUT", json.dumps(body).encode()) if body else ("GET", None)
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(f"http://{self.id}/{path}", data, headers, method=method)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with contextlib.suppress(OSError), direct.open(request, timeout=30) as response:
                return json.load(response)

        return self.await_that(answer, f"an answer about {path}")

    def runner_of(self, connector):
        """The id of the worker that runs the connector's task."""

        def running():
            tasks = self.ask(f"connectors/{connector}/status")["tasks"]
            assert [task["trace"] for task in tasks if task["state"] == "FAILED"] == []
            return [task["worker_id"] for task in tasks if task["state"] == "RUNNING"]

        (worker_id,) = self.await_that(running, f"the task of {connector}")
        return worker_id


@pytest.fixture
def workers(cluster, tmp_path):
    with Worker(cluster, tmp_path / "worker-1") as first, Worker(cluster, tmp_path / "worker-2") as second:
        for each in (first, second):
            each.ask("health")
        yield first, second


def test_a_source_and_a_sink_outlive_workers_and_brokers(cluster, workers, tmp_path):
    def copied():
        """A sink may repeat what it had not committed, so this has each line where it first came."""
        return list(dict.fromkeys(sink.read_text().split("\n")[:-1]))

    source, sink = tmp_path / "source", tmp_path / "sink"
    source.touch()
    sink.touch()
    create_topic(cluster.nodes, "lines", [IDS])
    connectors = {
        "source": {"file": str(source), "topic": "lines", "exactly.once.support": "required"},
        "sink": {"file": str(sink), "topics": "lines"},
    }
    for name, settings in connectors.items():
        workers[0].ask(f"connectors/{name}/config", {"connector.class": f"FileStream{name.title()}", **settings})

    with source.open("a", buffering=1) as file, flowing(lambda number: file.write(f"{number}\n")) as lines:
        workers[0].await_that(copied, "the first lines")
        for name in connectors:
            killed, survivor = workers if workers[0].runner_of(name) == workers[0].id else reversed(workers)
            killed.kill()
            await_progress(survivor, copied, lines)
            assert survivor.runner_of(name) == survivor.id
            killed.start()
            killed.ask("health")
        for topic in ("lines", TRANSACTIONS_TOPIC, OFFSETS_TOPIC):
            with leader_killed(cluster, topic):
                await_progress(survivor, copied, lines)
    survivor.await_that(lambda: len(copied()) >= len(lines), "the last lines")

    expected = [str(number) for number in lines]
    assert [each.value().decode() for each in read_all(cluster, "lines", 1)] == expected
    assert copied() == expected
