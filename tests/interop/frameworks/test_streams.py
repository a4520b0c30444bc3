"""Kafka Streams with exactly_once_v2, while brokers and the application are killed."""

import shutil

import pytest

from frameworks.faults import LAYOUT, TRANSACTIONS_TOPIC, await_progress, await_written, leader_killed
from frameworks.jvm import Jvm, built
from frameworks.traffic import Reader, by_key, flowing, read_all, texts, writer
from harness.batches import T0
from harness.cluster import create_topic
from harness.groups import OFFSETS_TOPIC

pytestmark = pytest.mark.timeout(600, func_only=True)

REGIONS = {f"customer-{number}": f"region-{number % 6}" for number in range(11)}
MINUTE = 60_000
STRINGS = "org.apache.kafka.common.serialization.Serdes$StringSerde"
SETTINGS = {
    "application.id": "orders",
    "processing.guarantee": "exactly_once_v2",
    "default.key.serde": STRINGS,
    "default.value.serde": STRINGS,
    # Every new count is sent on, so a single lost or repeated update shows.
    "statestore.cache.max.bytes": 0,
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 500,
    "repartition.purge.interval.ms": 1000,
}


def customer(order):
    return f"customer-{order % len(REGIONS)}"


def minute(order):
    """Orders go round three windows, so each count spans every kill."""
    return (T0 // MINUTE + order % 3) * MINUTE


@pytest.fixture
def app(cluster, tmp_path):
    for topic in ("customers", "orders", "joined", "counted"):
        create_topic(cluster.nodes, topic, LAYOUT)
    with writer(cluster) as producer:
        for name, region in REGIONS.items():
            producer.produce("customers", region, name, timestamp=minute(0) - 1)
    classes = built("streams", "OrderStreams", tmp_path / "classes")
    settings = SETTINGS | {"bootstrap.servers": cluster.address, "state.dir": tmp_path / "state"}
    with Jvm(tmp_path / "app", classes, "OrderStreams", settings, tmp_path / "hang") as running:
        yield running


def test_a_join_and_a_windowed_count_stay_exact(cluster, app, tmp_path):
    def send(order):
        producer.produce("orders", str(order), customer(order), timestamp=minute(order))

    def kill_in_a_transaction():
        """Returns a result that is in the log and will never be committed."""
        (tmp_path / "hang").touch()
        (result,) = app.await_that(lambda: app.said("hanging after"), "the application to hang")
        await_written(app, cluster, "joined", result)
        app.kill()
        (tmp_path / "hang").unlink()
        return result

    with Reader(cluster, "counted", len(LAYOUT)) as counted:
        with writer(cluster) as producer, flowing(send) as orders:
            app.await_that(lambda: len(counted.poll()) > 100, "the first results")
            for topic in (TRANSACTIONS_TOPIC, OFFSETS_TOPIC):
                with leader_killed(cluster, topic):
                    await_progress(app, counted.poll, orders)

            committed = len(counted.poll())
            abandoned = kill_in_a_transaction()
            # The application's transactional id goes with its state, so only the timeout can end that transaction.
            shutil.rmtree(tmp_path / "state")
            with leader_killed(cluster, TRANSACTIONS_TOPIC):
                app.start()
                await_progress(app, counted.poll, orders)
        app.await_that(lambda: len(counted.poll()) >= len(orders), "the last results")

    restored = by_key(line.split() for line in app.said("restored"))
    assert sum(map(int, restored["regions"])) >= len(REGIONS)
    assert sum(map(int, restored["counts"])) >= committed

    joined = by_key((customer(order), f"{order} {REGIONS[customer(order)]}") for order in orders)
    assert by_key(texts(read_all(cluster, "joined", len(LAYOUT)))) == joined
    windows = by_key((f"{REGIONS[customer(order)]} {minute(order)}", order) for order in orders)
    counts = {window: [str(at + 1) for at in range(len(windows[window]))] for window in windows}
    assert by_key(texts(read_all(cluster, "counted", len(LAYOUT)))) == counts
    written = [value for _, value in texts(read_all(cluster, "joined", len(LAYOUT), "read_uncommitted"))]
    assert written.count(abandoned) > 1
