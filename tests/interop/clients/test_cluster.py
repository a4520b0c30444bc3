"""Real clients on three nodes: leaders fail under load, and consumers read from their own rack."""

import contextlib
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from clients.records import by_partition, numbered, places, record, stored
from harness.broker import Broker, free_ports
from harness.cluster import IDS, Cluster, await_layout, await_on, create_topic, rack
from harness.connection import eventually
from harness.meter import Meter
from harness.raw import RawClient

pytestmark = pytest.mark.parametrize("client_name", ["java", "confluent-kafka"])

LAYOUT = [(1, 2, 3), (2, 3, 1), (3, 1, 2)]
# A chunk flows for about half a second, a slice at a time.
CHUNK, SLICE = 3000, 60


@pytest.fixture
def kind(request):
    return request.config.getoption("broker")


def test_a_stream_stays_exact_while_leaders_fail(kind, tmp_path, client, name):
    settings = {"leader.imbalance.check.interval.seconds": 1} if kind == "kafka" else {}

    def freeze(node):
        """It wakes up still believing that it leads, with requests waiting in its sockets."""
        node.process.send_signal(signal.SIGSTOP)
        others = [each for each in cluster.nodes.values() if each is not node]
        replaced = {each.id for each in others}.issuperset
        await_on(others, lambda raw: replaced(each.leader_id for each in raw.describe(name).partitions), "new leaders")
        node.process.send_signal(signal.SIGCONT)

    def flow(chunk):
        for at in range(0, CHUNK, SLICE):
            producer.feed(chunk[at : at + SLICE])
            time.sleep(0.01)

    with Cluster(kind, tmp_path, lambda *_: settings) as cluster:
        topic, nodes = create_topic(cluster.nodes, name, LAYOUT), cluster.nodes.values()
        first, second, third = nodes
        steps = [
            (Broker.kill, first),
            (Broker.start, first),
            (freeze, second),
            (Broker.stop, third),
            (Broker.start, third),
        ]
        records = [record(f"{at:0200}", partition=at % len(LAYOUT)) for at in range(len(steps) * CHUNK)]
        with (
            ThreadPoolExecutor() as pool,
            client.start(cluster, "produce", name, "none", -1) as producer,
            client.start(cluster, "consume", name, len(records), *[0] * len(LAYOUT)) as consumer,
        ):
            for sent, (fault, node) in zip(range(0, len(records), CHUNK), steps, strict=True):
                if node.process.poll() is None:
                    await_layout(nodes, topic, LAYOUT)
                flowing = pool.submit(flow, records[sent : sent + CHUNK])
                eventually(lambda sent=sent: consumer.lines_so_far() > sent, "the stream to flow")
                fault(node)
                flowing.result()
                eventually(lambda sent=sent: producer.lines_so_far() == sent + CHUNK, "acknowledgements", seconds=60)
                eventually(lambda sent=sent: consumer.lines_so_far() >= sent + CHUNK, "the consumer", seconds=60)
            acknowledged, consumed = producer.finish(), consumer.finish()

        expected = numbered(records)
        assert sorted(acknowledged) == places(expected)
        assert by_partition(consumed) == expected
        await_layout(nodes, topic, LAYOUT)
        for node in nodes:
            with RawClient(node.port) as raw:
                eventually(lambda: stored(raw, topic, len(LAYOUT)) == expected, f"node {node.id} to hold the stream")


def test_a_consumer_reads_from_the_replica_in_its_rack(kind, tmp_path, client, name):
    meters = {}

    def metered(node_id, port, controller_port):
        meters[node_id] = stack.enter_context(Meter(port))
        internal = f"INTERNAL://127.0.0.1:{free_ports(1)[0]}"
        return {
            "listeners": f"PLAINTEXT://127.0.0.1:{port},{internal},CONTROLLER://127.0.0.1:{controller_port}",
            "advertised.listeners": f"PLAINTEXT://127.0.0.1:{meters[node_id].port},{internal}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "INTERNAL",
        }

    value_bytes, count = 1000, 2000
    records = [record(f"{at:0{value_bytes}}") for at in range(count)]
    with contextlib.ExitStack() as stack, Cluster(kind, tmp_path, metered) as cluster:
        # A client may go on using a connection to a bootstrap address.
        cluster.address = ",".join(f"127.0.0.1:{meter.port}" for meter in meters.values())
        create_topic(cluster.nodes, name, [IDS])
        client.run(cluster, "produce", name, "none", -1, records=records)
        for wanted, source in [(rack(2), 2), (rack(3), 3), (rack(1), 1), ("elsewhere", 1)]:
            for meter in meters.values():
                meter.sizes.clear()
            assert client.run(cluster, "nearby", wanted, name, count, 0) == numbered(records)
            shares = {each: sum(meter.sizes) / (value_bytes * count) for each, meter in meters.items()}
            assert shares.pop(source) >= 1 and max(shares.values()) < 0.05, wanted
