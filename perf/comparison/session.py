"""A running broker, and what every row does with one: warm it up, load it, and clear up afterwards."""

import json
import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import system
from .brokers import Deployment, LocalCluster
from .load import Load
from .options import Options, cpu_list
from .processes import Failure, output_of, wait_until
from .results import KAFKA_FLUSH, QUOLL, Outcome
from .workloads import BULK, FILLING_CACHES, WARMING_ONE_NODE, WARMING_THREE_NODES, Workload

# On the CPUs of both broker and load. It has to end within the minute that the fan-out row waits.
JVM_WARM_UP_SECONDS = 35
FIRST_WRITES_PER_SECOND = 100
MAX_FIRST_WRITES_SECONDS = 10


class Session:
    def __init__(self, product: str, deployment: Deployment, options: Options, folder: Path) -> None:
        self.product, self.deployment, self.options, self.folder = product, deployment, options, folder
        address = options.bootstrap(product)
        self.cluster = None if address else LocalCluster(product, deployment, options, folder)
        self.bootstrap = address or self.local.bootstrap
        self.destination = [f"--bootstrap={self.bootstrap}", *([] if address else self.local.client_options)]
        self.load_cpus = options.load_cpus | (options.broker_cpus if deployment.shares_cpus else set())
        # Kafka serves two columns of the table, and this says which one is being measured.
        self.broker = product
        self.is_started, self.is_warm = False, False
        self.loads: list[Load] = []
        self.topics: list[str] = []
        # A load whose topic one row leaves for the next.
        self.kept: Load | None = None

    @property
    def local(self) -> LocalCluster:
        assert self.cluster, "rows that need local brokers are left out for remote ones"
        return self.cluster

    def start(self) -> None:
        """Does nothing if the broker is running."""
        if self.cluster and not self.is_started:
            self.cluster.start(on_all_cpus=self.product != QUOLL and not self.is_warm)
            self.is_started = True

    def stop(self) -> None:
        """Leaves nothing behind. A local broker can then be started afresh."""
        self.end_loads()
        if self.cluster:
            self.cluster.remove()
            self.is_started, self.is_warm = False, False
        elif self.topics:
            with suppress(Failure):
                self.topic("delete", "--yes", "--if-exists", *self.topics)
        self.topics, self.kept = [], None

    def end_loads(self) -> None:
        for load in self.loads:
            load.kill()
        self.loads = []

    def warm_up(self, sparing: Sequence[str] = ()) -> None:
        """Has a JVM compile its code for all the shapes of load, and only then pins it. Has Quoll take its memory."""
        if self.is_warm:
            return
        workloads: Sequence[Workload] = WARMING_ONE_NODE if self.deployment.nodes == 1 else WARMING_THREE_NODES
        if self.deployment.uses_tls:
            workloads = [BULK]
        if self.product == QUOLL:
            workloads = [FILLING_CACHES]
        seconds = max(1, JVM_WARM_UP_SECONDS * self.options.scale)
        for load in [self.begin(workload, seconds, warm_up=0) for workload in workloads]:
            load.report()
        self.delete_topics(sparing)
        if self.cluster and self.product != QUOLL:
            self.cluster.pin()
        self.is_warm = True

    def delete_topics(self, sparing: Sequence[str] = ()) -> None:
        doomed = [topic for topic in self.topics if topic not in sparing]
        if doomed:
            self.topic("delete", "--yes", "--if-exists", *doomed)
            self.topics = [topic for topic in self.topics if topic in sparing]
            if cluster := self.cluster:
                wait_until(lambda: not cluster.has_files_of(doomed), "deleted topics to leave the disk", 120, 0.05)

    def settle(self, sparing: Sequence[str] = ()) -> list[str]:
        """Keeps what came before out of the next measurement. Returns a note if that did not work."""
        self.delete_topics(sparing)
        is_quiet = not self.cluster or system.quiet_disk(self.folder)
        return [] if is_quiet else ["the disk was busy before the measurement began"]

    def topic(self, *arguments: str, stdin: str = "") -> list[Any]:
        """Runs `quoll topic`, and returns its lines of JSON."""
        command = [str(self.options.quoll), "topic", *arguments, "--json", *self.destination]
        return [json.loads(line) for line in output_of(command, stdin=stdin).splitlines()]

    def end_offsets(self, topic: str) -> list[int]:
        ends = [partition["end"] for partition in self.topic("describe", topic)[0]["partitions"]]
        if None in ends:
            raise Failure(f"partition {ends.index(None)} has no leader")
        return ends

    def new_topic(self) -> str:
        self.topics.append(f"quoll-compare-{secrets.token_hex(5)}")
        return self.topics[-1]

    def bench(self, topic: str, arguments: list[str], seconds: float, prefix: Sequence[str] = ()) -> Load:
        command = [*prefix, "taskset", "-c", cpu_list(self.load_cpus), os.fspath(self.options.quoll), "bench"]
        threads = len(self.options.load_cpus)
        command += ["--json", "--quiet", *self.destination, f"--topic={topic}", f"--threads={threads}"]
        if self.cluster:
            command.append(f"--broker-pid={','.join(map(str, self.cluster.pids))}")
        self.loads.append(Load(command + arguments, topic, seconds, self.options.load_cpus, self.folder))
        return self.loads[-1]

    def begin(self, workload: Workload, seconds: float, warm_up: float, extra: Sequence[str] = ()) -> Load:
        arguments = [*workload.arguments(), f"--duration={seconds}", f"--warm-up={warm_up}", "--keep-topic", *extra]
        arguments.append(f"--replication-factor={self.deployment.nodes}")
        if self.deployment.nodes == 3:
            arguments.append("--topic-config=min.insync.replicas=2")
        if self.broker == KAFKA_FLUSH:
            arguments.append("--topic-config=flush.messages=1")
        return self.bench(self.new_topic(), arguments, seconds + warm_up)

    def lead_in(self, workload: Workload, seconds: float = 1) -> float:
        """How long to load a new topic unmeasured. A broker has work to do on the first writes to each replica."""
        seconds += min(workload.partitions * self.deployment.nodes / FIRST_WRITES_PER_SECOND, MAX_FIRST_WRITES_SECONDS)
        return max(0.5, seconds * self.options.scale)

    def measure(self, workload: Workload, seconds: float, warm_up: float = 1) -> tuple[Outcome, Load]:
        notes = self.settle()
        load = self.begin(workload, seconds, self.lead_in(workload, warm_up))
        outcome = load.outcome()
        outcome.notes += notes
        return outcome, load
