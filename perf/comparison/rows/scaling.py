"""How Quoll's costs grow with partitions, connections and shards."""

from dataclasses import replace
from pathlib import Path

from .. import system
from ..processes import Failure
from ..results import Outcome
from ..workloads import SMALL
from .context import Context

BUDGET_MIB = 1024
# Low enough to leave the core half idle, or the cost could not double.
GROWTH_RATE = 2_500
# Partitions and connections. Both series begin with the same step.
FIRST_SIZE = (100, 100)
MORE_PARTITIONS = [(1000, 100), (10_000, 100)]
MORE_CONNECTIONS = [(100, 1000), (100, 5000)]


def case_of(size: tuple[int, int]) -> str:
    return f"{size[0]:,} partitions, {size[1]:,} connections"


def growth(size: tuple[int, int], context: Context) -> Outcome:
    workload = replace(SMALL, partitions=size[0], producers=size[1], rate=GROWTH_RATE)
    outcome, _ = context.session.measure(workload, context.options.seconds, warm_up=2)
    outcome.figures["peak_mib"] = system.resident_mib(context.session.local.pids[0], "VmHWM")
    return outcome


def shards(count: int, context: Context) -> Outcome:
    outcome, _ = context.session.measure(SMALL, context.options.seconds)
    [pid] = context.session.local.pids
    # The first shard is the main thread, and a thread that a shard starts for itself inherits its name.
    names = [Path(f"/proc/{pid}/comm").read_text(), *(f"shard-{index}\n" for index in range(1, count))]
    threads = [((thread / "comm").read_text(), system.cpu_seconds(thread)) for thread in system.threads(pid)]
    used = [sum(seconds for name, seconds in threads if name == shard) for shard in names]
    if not all(used):
        raise Failure(f"the thread of shard {used.index(0)} is missing, or did no work")
    outcome.series["shard_cpu_seconds"] = used
    outcome.figures["busiest_percent"] = 100 * max(used) / sum(used)
    return outcome
