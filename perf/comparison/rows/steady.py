"""Throughput and latency under one steady load."""

import math
import time
from dataclasses import replace

from .. import histograms, system
from ..load import ENDLESS_SECONDS
from ..processes import Failure
from ..results import KAFKA, KAFKA_FLUSH, TITLES, Outcome
from ..workloads import BULK, BULK_ALONE, SMALL, Workload
from .context import Context


def throughput(workload: Workload, context: Context) -> Outcome:
    """The lower of what was written and what was read."""
    outcome, _ = context.session.measure(workload, context.options.seconds)
    figures = outcome.figures
    if workload.consumers and figures["records_read_per_second"] < figures["records_per_second"]:
        figures["mib_per_second"] *= figures["records_read_per_second"] / figures["records_per_second"]
        figures["records_per_second"] = figures["records_read_per_second"]
    return outcome


def small(context: Context) -> Outcome:
    if context.session.broker == KAFKA_FLUSH:
        return throughput_cut_short(SMALL, context)
    return throughput(SMALL, context)


def throughput_cut_short(workload: Workload, context: Context) -> Outcome:
    """Does without the load's report, for a broker that would take minutes to answer what is in flight at the end."""
    session, seconds = context.session, math.ceil(context.options.seconds)
    notes = session.settle()
    load = session.begin(workload, ENDLESS_SECONDS, session.lead_in(workload), ["--request-timeout-ms=600000"])
    load.await_seconds(1)
    cpu_before = session.cluster.cpu_seconds() if session.cluster else 0
    # Answers come in bursts that may be seconds apart, so a span without any is drawn out.
    for span in range(2 * seconds, 12 * seconds + 1, seconds):
        load.await_seconds(1 + span)
        if records := histograms.count(load.intervals("produce")[1 : 1 + span]):
            break
    else:
        raise Failure(f"no record was acknowledged in {12 * seconds} s")
    figures = {"seconds": span, "records_per_second": records / span}
    if session.cluster and (cpu := session.cluster.cpu_seconds() - cpu_before):
        figures |= {"broker_cores": cpu / span, "cpu_us": cpu * 1e6 / records, "records_per_cpu_second": records / cpu}
    return Outcome(figures, notes=notes)


def add_share_of_limit(outcome: Outcome, context: Context, loopback_crossings: int) -> None:
    if limits := context.limits:
        limit = min(limits["direct_write_mib_per_second"], limits["loopback_mib_per_second"] / loopback_crossings)
        outcome.figures["percent_of_limit"] = 100 * outcome.figures["mib_per_second"] / limit


def bulk(context: Context) -> Outcome:
    outcome = throughput(BULK, context)
    add_share_of_limit(outcome, context, loopback_crossings=2)
    return outcome


def bulk_alone(context: Context) -> Outcome:
    session = context.session
    if not session.cluster:
        return throughput(BULK_ALONE, context)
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
    """At half of the maximum that Kafka reached in this round. All brokers get the same rate."""
    notes, rate = [], context.known(context.row, "target_rate")
    if rate is None:
        maximum = context.known(maximum_row, "records_per_second", KAFKA)
        if maximum is None:
            maximum = throughput(workload, context).figures["records_per_second"]
            if context.session.broker != KAFKA:
                notes.append(f"the rate is half of the maximum of {TITLES[context.session.broker]}, not of Kafka")
        rate = max(1, maximum / 2)
    flushing = context.known(maximum_row, "records_per_second", KAFKA_FLUSH)
    if context.session.broker == KAFKA_FLUSH and flushing and flushing < rate:
        return Outcome(notes=[f"not run, since its maximum of {flushing:,.0f} records/s is below the rate"])
    seconds = length * context.options.seconds
    outcome, load = context.session.measure(replace(workload, rate=round(rate)), seconds, warm_up=2)
    outcome.series["latency_ms"] = histograms.percentiles_ms(load.intervals(), histograms.CURVE)
    outcome.notes += notes
    return outcome
