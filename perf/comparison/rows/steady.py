"""Throughput and latency under one steady load."""

import time
from dataclasses import replace

from .. import histograms, system
from ..results import KAFKA, TITLES, Outcome
from ..workloads import BULK, BULK_ALONE, Workload
from .context import Context


def throughput(workload: Workload, warm_up: float, context: Context) -> Outcome:
    return context.session.measure(workload, context.options.seconds, warm_up)[0]


def add_share_of_limit(outcome: Outcome, context: Context, loopback_crossings: int) -> None:
    if limits := context.limits:
        limit = min(limits["direct_write_mib_per_second"], limits["loopback_mib_per_second"] / loopback_crossings)
        outcome.figures["percent_of_limit"] = 100 * outcome.figures["mib_per_second"] / limit


def bulk(context: Context) -> Outcome:
    outcome = throughput(BULK, 1, context)
    add_share_of_limit(outcome, context, loopback_crossings=2)
    return outcome


def bulk_alone(context: Context) -> Outcome:
    session = context.session
    if not session.cluster:
        return throughput(BULK_ALONE, 1, context)
    pids = session.cluster.pids
    session.delete_topics()
    before = system.disk_bytes(pids, "write_bytes")
    outcome, load = session.measure(BULK_ALONE, context.options.seconds)
    # What a broker puts off writing counts too.
    previous, written = before, system.disk_bytes(pids, "write_bytes")
    while written - previous > system.MIB:
        time.sleep(0.3)
        previous, written = written, system.disk_bytes(pids, "write_bytes")
    values = sum(session.end_offsets(load.topic)) * BULK_ALONE.record_size
    outcome.figures["bytes_per_byte"] = (written - before) / values
    add_share_of_limit(outcome, context, loopback_crossings=1)
    return outcome


def latency(workload: Workload, maximum_row: str, length: float, context: Context) -> Outcome:
    """At half of the first maximum that Kafka reached, so that all brokers and rounds get the same rate."""
    notes, rate = [], context.first(context.row, "target_rate")
    if rate is None:
        maximum = context.first(maximum_row, "records_per_second", KAFKA)
        if maximum is None:
            maximum = throughput(workload, 2, context).figures["records_per_second"]
            if context.session.broker != KAFKA:
                notes.append(f"the rate is half of the maximum of {TITLES[context.session.broker]}, not of Kafka")
        rate = max(1, maximum / 2)
    seconds = length * context.options.seconds
    outcome, load = context.session.measure(replace(workload, rate=round(rate)), seconds, warm_up=2)
    outcome.series["latency_ms"] = histograms.percentiles_ms(load.intervals(), histograms.CURVE)
    outcome.notes += notes
    return outcome
