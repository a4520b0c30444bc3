"""One Quoll process, with its disk and its log."""

import os
import signal
import subprocess
import threading

from chaos import network, probe
from chaos.cast import NODES, node_name, rack
from chaos.disk import RESERVE_BYTES
from chaos.system import Failure

# The node gives up by itself after 10 s.
STOP_SECONDS = 30
SETTINGS = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "controller.quorum.voters": ",".join(f"{each}@{network.address(each)}:{network.CONTROLLER_PORT}" for each in NODES),
    "default.replication.factor": len(NODES),
    "auto.create.topics.enable": "false",
    "quoll.cpus": "any",
    # Small, so that readers who are behind get their records from the disk.
    "quoll.memory.bytes": 64 << 20,
    "quoll.disk.reserve.bytes": RESERVE_BYTES,
    "quoll.scrub.bytes.per.second": 32 << 20,
    # Segments are sealed, and the coordinators' logs compacted, many times in a run.
    "log.segment.bytes": 1 << 20,
    "offsets.topic.segment.bytes": 1 << 20,
    "transaction.state.log.segment.bytes": 1 << 20,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "log.cleaner.backoff.ms": 5000,
    "offset.metadata.max.bytes": probe.NOTE_BYTES,
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.min.session.timeout.ms": 6000,
    "group.consumer.session.timeout.ms": 6000,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "group.consumer.heartbeat.interval.ms": 500,
}


class Node:
    def __init__(self, id, binary, disk, folder, record, scrub_seconds):
        self.id, self.name, self.binary, self.disk, self.record = id, node_name(id), binary, disk, record
        self.data, self.log = disk.root / "data", folder / f"{self.name}.log"
        self.properties = folder / f"{self.name}.properties"
        host = network.address(id)
        own = {
            "node.id": id,
            "broker.rack": rack(id),
            "listeners": f"PLAINTEXT://{host}:{network.PORT},CONTROLLER://{host}:{network.CONTROLLER_PORT}",
            "log.dirs": self.data,
            "quoll.scrub.interval.ms": scrub_seconds * 1000,
        }
        self.properties.write_text("".join(f"{key}={value}\n" for key, value in (SETTINGS | own).items()))
        # Held by the fault that has the process, or the free space, to itself.
        self.process_turn, self.disk_turn = threading.Lock(), threading.Lock()
        self.log.touch()
        self.process, self.watched_bytes = None, 0

    def start(self, shards):
        # Quoll would take the caller's KAFKA_* variables for settings.
        env = {"PATH": os.environ["PATH"], "RUST_BACKTRACE": "1", "NO_COLOR": "1"}
        command = [self.binary, "start", self.properties, "--override", f"quoll.shards={shards}"]
        self.logged_since_start = self.follow_log()
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                network.inside(self.id) + command, env=env, stdout=log, stderr=log, start_new_session=True
            )

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self._end(signal.SIGKILL, [-signal.SIGKILL])

    def stop(self):
        # One that has logged nothing may not have its handler yet.
        self._end(signal.SIGTERM, [0] if self.logged_since_start() else [0, -signal.SIGTERM])

    def _end(self, number, statuses):
        process, self.process = self.process, None
        self._check_runs(process)
        process.send_signal(number)
        try:
            status = process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            raise Failure(f"{self.name} still runs {STOP_SECONDS} s after {number.name}") from None
        if status not in statuses:
            raise Failure(f"{self.name} ended with status {status} on {number.name}")

    def follow_log(self):
        """Gives a function that returns all that is logged from now on."""
        start = self.log.stat().st_size
        return lambda: self._log_from(start).decode(errors="replace")

    def _log_from(self, start):
        with self.log.open("rb") as log:
            log.seek(start)
            return log.read()

    def watch(self):
        """Records new errors, and fails if the node has panicked or ended by itself."""
        lines, newline, _ = self._log_from(self.watched_bytes).rpartition(b"\n")
        self.watched_bytes += len(lines + newline)
        for line in lines.decode(errors="replace").splitlines():
            if "panicked" in line:
                raise Failure(f"{self.name}: {line}")
            if " ERROR " in line:
                self.record("error", note=line)
        # A fault that ends the process first takes it away from here.
        if (process := self.process) and process.poll() is not None and process is self.process:
            self._check_runs(process)

    def _check_runs(self, process):
        if process.poll() is not None:
            last_words = "\n".join(self.logged_since_start().splitlines()[-5:])
            raise Failure(f"{self.name} ended by itself, with status {process.returncode}:\n{last_words}")
