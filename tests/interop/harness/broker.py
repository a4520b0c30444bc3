"""A broker process on free loopback ports: Quoll or Apache Kafka, from the same properties."""

import contextlib
import functools
import json
import os
import socket
import subprocess

from harness.connection import eventually
from harness.paths import KAFKA_SCRIPT, REPOSITORY
from harness.raw import RawClient

# Tests are short: a quick start matters more than peak speed.
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
RESERVATIONS = []


@functools.cache
def quoll_binary():
    if binary := os.environ.get("QUOLL_BIN"):
        return binary
    build = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(build, cwd=REPOSITORY).splitlines())
    (binary,) = filter(None, (message.get("executable") for message in messages))
    return binary


def free_ports(count):
    """They stay bound without listening, so a broker can use them and the kernel gives them to no one else."""
    for _ in range(count):
        RESERVATIONS.append(reservation := socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
    return [each.getsockname()[1] for each in RESERVATIONS[-count:]]


class Broker:
    """A setting of None is left out of the file."""

    def __init__(self, kind, folder, settings=None, ports=None, environment=None):
        self.kind, self.id = kind, (settings or {}).get("node.id", 1)
        self.environment = environment or {}
        self.port, controller_port = ports or free_ports(2)
        # All the cluster's nodes, by id.
        self.nodes = {self.id: self}
        self.address = f"127.0.0.1:{self.port}"
        self.log = folder / "broker.log"
        self.properties = folder / "server.properties"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://127.0.0.1:{controller_port}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@127.0.0.1:{controller_port}",
            "log.dirs": folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 3,
            "group.initial.rebalance.delay.ms": 0,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 3,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 200,
            **(settings or {}),
        }
        self.properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items() if value is not None))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        try:
            if self.kind == "quoll":
                self.stop()
        finally:
            self.kill()

    def connect(self):
        return RawClient(self.port)

    def start(self):
        self.spawn()
        self.await_serving()

    def spawn(self):
        # Quoll would take the caller's KAFKA_* variables for settings.
        env = {name: value for name, value in os.environ.items() if not name.startswith("KAFKA_")}
        env |= self.environment
        if self.kind == "kafka":
            command = [KAFKA_SCRIPT]
            env["KAFKA_HEAP_OPTS"] = "-Xmx512m"
            env["KAFKA_JVM_PERFORMANCE_OPTS"] = " ".join(QUICK_JVM)
        else:
            command = [quoll_binary(), "start"]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([*command, self.properties], env=env, stdout=log, stderr=log)

    def await_serving(self):
        try:
            eventually(self._is_serving, f"{self.kind} to start (see {self.log})", seconds=120)
        except BaseException:
            self.kill()
            raise

    def stop(self):
        self.process.terminate()
        status = self.process.wait(60)
        assert self.kind == "kafka" or status == 0, self._last_words()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _is_serving(self):
        assert self.process.poll() is None, self._last_words()
        with contextlib.suppress(OSError), self.connect() as connection:
            return bool(connection.call("Metadata", 1, topics=[]).brokers)
        return False

    def _last_words(self):
        log = self.log.read_text(errors="replace")[-4000:]
        return f"{self.kind} ended with status {self.process.returncode}:\n{log}"
