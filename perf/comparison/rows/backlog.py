"""Reading old records from the disk while new ones arrive."""

import math
from dataclasses import replace

from .. import histograms, system
from ..load import ENDLESS_SECONDS, Load
from ..results import Outcome
from ..system import GIB, MIB
from ..workloads import BULK_ALONE, LIVE, Workload
from .context import Context

BACKLOG_BYTES = 4 * GIB
# More than Quoll keeps of its newest entries.
DISPLACING_BYTES = 384 * MIB


def fill(context: Context, size: int, workload: Workload = BULK_ALONE) -> Load:
    """Writes that many bytes, less at a small scale, to a new topic."""
    max_bytes = max(32 * MIB, round(size * context.options.scale))
    load = context.session.begin(replace(workload, max_bytes=max_bytes), ENDLESS_SECONDS, warm_up=0)
    load.report()
    return load


def backlog(context: Context) -> Outcome:
    session, cluster = context.session, context.session.local
    session.delete_topics()
    topic = fill(context, BACKLOG_BYTES).topic
    fill(context, round(DISPLACING_BYTES / context.options.scale))
    notes = session.settle(sparing=[topic])
    system.evict(cluster.data)

    live = session.begin(LIVE, ENDLESS_SECONDS, warm_up=1)
    calm_seconds = math.ceil(context.options.seconds)
    live.await_seconds(calm_seconds)
    read_before = system.disk_bytes(cluster.pids, "read_bytes")
    shape = [f"--{name}={getattr(BULK_ALONE, name)}" for name in ("producers", "partitions")]
    # The reader shares its CPU with the live load, and must not be what delays that.
    idle = ["chrt", "--idle", "0"]
    arguments = ["--read-only", f"--record-size={BULK_ALONE.record_size}", *shape]
    reader = session.bench(topic, arguments, ENDLESS_SECONDS, idle)
    outcome = reader.outcome()
    live.interrupt()
    read = system.disk_bytes(cluster.pids, "read_bytes") - read_before

    figures, live_figures, intervals = outcome.figures, live.outcome().figures, live.intervals()
    [calm] = histograms.percentiles_ms(intervals[:calm_seconds], [99])
    [disturbed] = histograms.percentiles_ms(intervals[calm_seconds:], [99])
    figures["mib_per_second"] = figures["records_read_per_second"] * BULK_ALONE.record_size / MIB
    figures["percent_from_disk"] = 100 * read / (figures["checked_records"] * BULK_ALONE.record_size)
    figures["load_busy"] += live_figures["load_cores"] / len(session.load_cpus)
    figures["unsent_records"] = live_figures["unsent_records"]
    figures |= {"calm_p99": calm, "disturbed_p99": disturbed, "p99_growth": disturbed / calm}
    outcome.notes += notes
    return outcome
