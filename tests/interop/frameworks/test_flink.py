"""A Flink job with an exactly-once sink, which restores from checkpoints while brokers are down."""

import pytest

from frameworks.faults import LAYOUT, TRANSACTIONS_TOPIC, await_progress, await_written, leader_killed
from frameworks.jvm import Jvm, built
from frameworks.traffic import Reader, flowing, read_all, texts, writer
from harness.cluster import create_topic

pytestmark = pytest.mark.timeout(600, func_only=True)

KEYS = 7
SETTINGS = {
    "execution.checkpointing.interval": "500 ms",
    "execution.checkpointing.min-pause": "200 ms",
    # Records keep coming just after a checkpoint, which is when the job can hang.
    "execution.buffer-timeout.interval": "5 ms",
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.delay": "100 ms",
    # Only the failures that the test asks for.
    "restart-strategy.fixed-delay.attempts": 2,
    "rest.bind-address": "127.0.0.1",
    "jobmanager.bind-host": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
}


@pytest.fixture
def job(cluster, tmp_path):
    for topic in ("events", "counted"):
        create_topic(cluster.nodes, topic, LAYOUT)
    classes = built("flink", "FlinkCounts", tmp_path / "classes")
    settings = {"bootstrap.servers": cluster.address, "execution.checkpointing.dir": (tmp_path / "state").as_uri()}
    with Jvm(tmp_path / "job", classes, "FlinkCounts", SETTINGS | settings, tmp_path / "hang") as running:
        yield running


def test_a_job_restores_after_a_broker_is_killed(cluster, job, tmp_path):
    def send(number):
        producer.produce("events", f"{number % KEYS} {number}", str(number % KEYS))

    def hang():
        """Leaves two transactions open. The restored job must commit the checkpoint's, and abort the later one."""
        earlier = len(job.said("hanging after"))
        (tmp_path / "hang").touch()
        (line,) = job.await_that(lambda: job.said("hanging after")[earlier:], "the job to hang")
        checkpoint, result = line.split(" ", 1)
        job.await_that(lambda: any(tmp_path.glob(f"state/*/chk-{checkpoint}/_metadata")), "the checkpoint")
        await_written(job, cluster, "counted", result)
        return checkpoint

    checkpoints = []
    with Reader(cluster, "counted", len(LAYOUT)) as counted:
        with writer(cluster) as producer, flowing(send) as events:
            job.await_that(counted.poll, "the first results")
            for topic in (TRANSACTIONS_TOPIC, "counted"):
                checkpoints.append(hang())
                with leader_killed(cluster, topic):
                    (tmp_path / "hang").unlink()
                    await_progress(job, counted.poll, events)
        job.await_that(lambda: len(counted.poll()) >= len(events), "the last results")

    assert job.said("restored") == checkpoints
    expected = [f"{number % KEYS} {number} {number // KEYS + 1}" for number in events]
    assert sorted(value for _, value in texts(read_all(cluster, "counted", len(LAYOUT)))) == sorted(expected)
