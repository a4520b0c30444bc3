"""Every measurement, in the order in which a broker goes through them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..brokers import Deployment
from ..results import KAFKA, KAFKA_FLUSH, QUOLL, Outcome
from ..system import MIB
from ..workloads import BULK, SMALL, TINY, TINY_LZ4
from . import backlog, cross_check, fan_out, restart, scaling, soak, steady
from .context import Context

ONE_NODE, THREE_NODES = Deployment("one node"), Deployment("three nodes", nodes=3)
WITH_TLS = Deployment("TLS", uses_tls=True)
ALL, BOTH, ONLY_QUOLL = (KAFKA, KAFKA_FLUSH, QUOLL), (KAFKA, QUOLL), (QUOLL,)


@dataclass(frozen=True)
class Step:
    row: str
    measure: Callable[[Context], Outcome]
    brokers: tuple[str, ...] = ALL
    deployment: Deployment = ONE_NODE
    case: str = ""
    # Needs the broker's processes, files or machine.
    is_local: bool = False
    # Sees to the JVM's warm-up itself, or needs none.
    starts_cold: bool = False


def growth_step(size: tuple[int, int]) -> Step:
    # A node of its own, since the peak of memory is that of a process's whole life.
    case = scaling.case_of(size)
    deployment = Deployment(case, settings=(f"quoll.memory.bytes={scaling.BUDGET_MIB * MIB}",))
    return Step("growth", partial(scaling.growth, size), ONLY_QUOLL, deployment, case, is_local=True)


def shards_step(count: int) -> Step:
    deployment = Deployment("shards", settings=(f"quoll.shards={count}",), shares_cpus=count > 1)
    return Step("shards", partial(scaling.shards, count), ONLY_QUOLL, deployment, str(count), is_local=True)


SOAKING = Deployment("soak", settings=("log.retention.check.interval.ms=1000",))
STEPS = [
    Step("fan-out", fan_out.fan_out, BOTH, is_local=True, starts_cold=True),
    Step("small", steady.small),
    Step("small-latency", partial(steady.latency, SMALL, "small", 2)),
    Step("bulk", steady.bulk),
    Step("bulk-latency", partial(steady.latency, BULK, "bulk", 2)),
    Step("tiny", partial(steady.throughput, TINY)),
    Step("tiny-lz4", partial(steady.throughput, TINY_LZ4)),
    Step("bulk-alone", steady.bulk_alone),
    Step("cross-check", cross_check.own_tool, BOTH, case="bench"),
    Step("cross-check", cross_check.java_tool, BOTH, case="java"),
    Step("backlog", backlog.backlog, BOTH, is_local=True),
    Step("acks-1", restart.acks_1, BOTH, is_local=True),
    # These come last, since they leave the JVM cold.
    Step("restart", restart.restart_large, BOTH, case="large", is_local=True, starts_cold=True),
    Step("restart", restart.restart_small, BOTH, case="small", is_local=True, starts_cold=True),
    Step("bulk-tls", partial(steady.throughput, BULK), BOTH, WITH_TLS, is_local=True),
    Step("three-bulk", partial(steady.throughput, BULK), deployment=THREE_NODES),
    Step("three-bulk-latency", partial(steady.latency, BULK, "three-bulk", 1), deployment=THREE_NODES),
    Step("three-small", steady.small, deployment=THREE_NODES),
    Step("three-small-latency", partial(steady.latency, SMALL, "three-small", 1), deployment=THREE_NODES),
    *map(growth_step, [scaling.FIRST_SIZE, *scaling.MORE_PARTITIONS, *scaling.MORE_CONNECTIONS]),
    *map(shards_step, [1, 2]),
    # Memory that a warm-up has freed would hide a leak.
    Step("soak", soak.soak, ONLY_QUOLL, SOAKING, is_local=True, starts_cold=True),
]
