import pytest

from harness.cluster import Cluster

SETTINGS = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 3,
    # So the leader of each of these topics is the one coordinator.
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
}


@pytest.fixture
def cluster(request, tmp_path):
    with Cluster(request.config.getoption("broker"), tmp_path, lambda *_: SETTINGS) as running:
        yield running
