"""The three nodes."""

import os
import shutil

from chaos import network, probe
from chaos.cast import NODES, PARTITION_COUNTS, node_name
from chaos.disk import Disk
from chaos.node import Node
from chaos.system import execute

# For the journals and the reserve, and then for the records, which are never deleted.
DISK_BYTES, DISK_BYTES_PER_SECOND = 768 << 20, 128 << 10


class Cluster:
    def __init__(self, scratch, folder, history, seconds):
        # A build may replace the original during the run.
        self.binary = shutil.copy(os.environ["QUOLL_BIN"], scratch / "quoll")
        # Flipped bytes wait for a scrub, whose cost grows with the records.
        self.scrub_seconds = max(2, seconds // 120)
        self.nodes = {}
        for each in NODES:
            disk = Disk(scratch / node_name(each), DISK_BYTES + seconds * DISK_BYTES_PER_SECOND)
            record = history.recorder(node_name(each))
            self.nodes[each] = Node(each, self.binary, disk, folder, record, self.scrub_seconds)
        # Flipped bytes that have yet to be repaired.
        self.damage = None

    def __iter__(self):
        return iter(self.nodes.values())

    def others(self, node):
        return [other for other in self if other is not node]

    def create_topics(self):
        bootstrap = f"{network.address(NODES[0])}:{network.PORT}"
        for topic, count in PARTITION_COUNTS.items():
            execute(self.binary, "topic", "create", topic, "--partitions", count, "--bootstrap", bootstrap)

    def ailment(self):
        return (self.damage and self.damage.remains()) or probe.out_of_sync()

    def kill(self):
        for node in self:
            if process := node.process:
                node.process = None
                process.kill()
                process.wait()
