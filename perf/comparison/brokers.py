"""Brokers on this machine."""

import os
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import system, tls
from .options import ROOT, Options, cpu_list
from .processes import Failure, last_lines, wait_until
from .results import QUOLL

KAFKA_SCRIPT = ROOT / "scripts/kafka"
KAFKA_HEAP_GIB = {1: 6, 3: 2}
API_VERSIONS_REQUEST = bytes.fromhex("0000000a 0012 0000 00000001 0000")
START_TIMEOUT = 600


@dataclass(frozen=True)
class Deployment:
    """Measurements that follow one another with the same deployment share one start of the broker."""

    name: str
    nodes: int = 1
    settings: tuple[str, ...] = ()
    # Whether broker and load both run on all the CPUs of either.
    shares_cpus: bool = False
    # Whether the load goes to an SSL listener, which only a single node has a port to spare for.
    uses_tls: bool = False


def tuning(cores: int) -> list[str]:
    """Quoll reads these too, and has no use for them."""
    return [
        f"num.network.threads={cores}",
        # Flushing blocks these threads, so fewer would hold flushing Kafka back.
        f"num.io.threads={max(8, 2 * cores)}",
        "socket.send.buffer.bytes=-1",
        "socket.receive.buffer.bytes=-1",
        "replica.socket.receive.buffer.bytes=-1",
        "socket.listen.backlog.size=1024",
        "log.segment.delete.delay.ms=200",
        "log.initial.task.delay.ms=200",
    ]


class LocalCluster:
    def __init__(self, product: str, deployment: Deployment, options: Options, folder: Path) -> None:
        self.product, self.deployment, self.options, self.folder = product, deployment, options, folder
        self.data = folder / "data"
        self.all_cpus = options.broker_cpus | options.load_cpus
        self.cpus = self.all_cpus if deployment.shares_cpus else options.broker_cpus
        self.ports = {node: options.port + node - 1 for node in range(1, deployment.nodes + 1)}
        self.bootstrap = ",".join(f"127.0.0.1:{port}" for port in self.ports.values())
        self.client_options: list[str] = []
        if deployment.uses_tls:
            self.bootstrap = f"127.0.0.1:{options.port + 1}"
            self.client_options = [f"--command-config={folder / tls.CLIENT_PROPERTIES}"]
        self.processes: dict[int, subprocess.Popen[bytes]] = {}

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self.processes.values()]

    def properties(self, node: int) -> list[str]:
        voters = ",".join(f"{voter}@127.0.0.1:{port + 3}" for voter, port in self.ports.items())
        listeners = f"PLAINTEXT://127.0.0.1:{self.ports[node]},CONTROLLER://127.0.0.1:{self.ports[node] + 3}"
        uses_tls = self.deployment.uses_tls
        return [
            "process.roles=broker,controller",
            f"node.id={node}",
            f"controller.quorum.voters={voters}",
            f"listeners={listeners},SSL://{self.bootstrap}" if uses_tls else f"listeners={listeners}",
            "controller.listener.names=CONTROLLER",
            "inter.broker.listener.name=PLAINTEXT",
            "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL",
            f"log.dirs=data/{node}",
            f"offsets.topic.replication.factor={self.deployment.nodes}",
            *tuning(len(self.cpus)),
            *(tls.BROKER_SETTINGS if uses_tls else ()),
            *self.options.settings,
            *self.deployment.settings,
        ]

    def start(self, on_all_cpus: bool = False) -> None:
        """A JVM that starts on all CPUs still sizes itself for those that `pin` leaves it."""
        # Quoll would take KAFKA_* variables for settings.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("KAFKA_")}
        command: list[str | Path] = [self.options.quoll, "start"]
        if self.product != QUOLL:
            heap = KAFKA_HEAP_GIB[self.deployment.nodes]
            environment["KAFKA_HEAP_OPTS"] = os.environ.get("KAFKA_HEAP_OPTS", f"-Xmx{heap}G -Xms{heap}G")
            environment["KAFKA_OPTS"] = f"-XX:ActiveProcessorCount={len(self.cpus)}"
            command = [KAFKA_SCRIPT]
        cpus = cpu_list(self.all_cpus if on_all_cpus else self.cpus)
        if self.deployment.uses_tls:
            tls.make_stores(self.folder)
        for node in self.ports:
            file = self.folder / f"{node}.properties"
            file.write_text("\n".join(self.properties(node)) + "\n", encoding="utf-8")
            with (self.folder / f"{node}.log").open("wb") as log:
                self.processes[node] = subprocess.Popen(
                    ["taskset", "-c", cpus, *command, file],
                    cwd=self.folder,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
        wait_until(lambda: all(map(self.answers, self.ports)), f"{self.product} to start", START_TIMEOUT, pause=0.005)

    def answers(self, node: int) -> bool:
        if death := self.death():
            raise Failure(death)
        try:
            with socket.create_connection(("127.0.0.1", self.ports[node]), timeout=5) as connection:
                connection.sendall(API_VERSIONS_REQUEST)
                return bool(connection.recv(65536))
        except OSError:
            return False

    def death(self) -> str | None:
        for node, process in self.processes.items():
            if process.poll() is not None:
                log = (self.folder / f"{node}.log").read_text(errors="replace")
                errors = "\n".join(line for line in log.splitlines() if "ERROR" in line)
                return f"node {node} ended with status {process.returncode}: {last_lines(errors or log)}"
        return None

    def pin(self) -> None:
        for pid in self.pids:
            system.pin(pid, self.cpus)

    def cpu_seconds(self) -> float:
        return sum(system.cpu_seconds(Path(f"/proc/{pid}")) for pid in self.pids)

    def has_files_of(self, topics: list[str]) -> bool:
        """Both brokers name a partition's folder after its topic."""
        for _, folders, _ in os.walk(self.data):
            if any(folder.startswith(f"{topic}-") for folder in folders for topic in topics):
                return True
        return False

    def kill(self) -> None:
        for process in self.processes.values():
            process.kill()
        for process in self.processes.values():
            process.wait()
        self.processes = {}

    def remove(self) -> None:
        self.kill()
        shutil.rmtree(self.data, ignore_errors=True)
