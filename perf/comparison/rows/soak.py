"""A long run with retention on, to see whether latency or memory drifts."""

import statistics
from dataclasses import replace

from .. import histograms, system
from ..load import ENDLESS_SECONDS
from ..results import Outcome
from ..system import MIB
from ..workloads import SMALL
from .context import Context

WINDOWS, WINDOW_SECONDS = 6, 300
WORKLOAD = replace(SMALL, producers=16, partitions=48, rate=20_000, buffer_bytes=MIB)
SEGMENT_BYTES = 16 * MIB
# By then retention has begun to delete.
WARM_UP_SECONDS = 150


def drift(values: list[float]) -> float:
    """The last third against the first."""
    third = len(values) // 3
    return statistics.mean(values[-third:]) / statistics.mean(values[:third])


def soak(context: Context) -> Outcome:
    session, scale = context.session, context.options.scale
    window, segment = max(1, round(WINDOW_SECONDS * scale)), max(MIB, round(SEGMENT_BYTES * scale))
    retention = [f"--topic-config=segment.bytes={segment}", f"--topic-config=retention.bytes={2 * segment}"]
    notes = session.settle()
    load = session.begin(WORKLOAD, ENDLESS_SECONDS, WARM_UP_SECONDS * scale, retention)
    resident = []
    for index in range(1, WINDOWS + 1):
        # The load shares this CPU, so look seldom.
        load.await_seconds(index * window, pause=1)
        resident.append(system.resident_mib(session.local.pids[0]))
    load.interrupt()
    outcome, intervals = load.outcome(), load.intervals()
    p99 = [histograms.percentiles_ms(intervals[index * window :][:window], [99])[0] for index in range(WINDOWS)]
    minutes = [index * window / 60 for index in range(1, WINDOWS + 1)]
    outcome.series = {"minutes": minutes, "p99": p99, "resident_mib": resident}
    outcome.figures |= {"p99_drift": drift(p99), "resident_drift": drift(resident)}
    outcome.figures["stored_mib"] = system.stored_bytes(session.local.data) / MIB
    outcome.notes += notes
    return outcome
