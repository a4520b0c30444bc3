"""Kafka's own producer-perf-test beside `quoll bench`, with the same settings."""

import re
import resource
import time
from dataclasses import replace

from ..brokers import KAFKA_SCRIPT
from ..processes import Failure, last_lines, output_of
from ..results import Outcome
from ..system import StealMeter
from ..workloads import BULK_ALONE
from .context import Context

# Kafka's tool has one producer.
WORKLOAD = replace(BULK_ALONE, producers=1)


def own_tool(context: Context) -> Outcome:
    return context.session.measure(WORKLOAD, context.options.seconds)[0]


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def java_tool(context: Context) -> Outcome:
    session, options = context.session, context.options
    # The tool counts records rather than seconds.
    rate = context.known(context.row, "records_per_second", session.broker) or 100_000
    measured, warming = round(rate * options.seconds), max(1000, round(rate * 4 * options.scale))
    # Without a file, the tool spends its time on drawing random letters.
    payload = session.folder / "payload"
    payload.write_text("x" * WORKLOAD.record_size + "\n")
    classpath = output_of([KAFKA_SCRIPT, "--classpath"], timeout=1800).strip()
    notes, topic = session.settle(), session.new_topic()
    session.topic("create", topic, f"--partitions={WORKLOAD.partitions}", "--replication-factor=1")
    command = ["java", "-Xms1G", "-Xmx1G", "-cp", classpath, "org.apache.kafka.tools.ProducerPerformance"]
    command += ["--bootstrap-server", session.bootstrap, "--topic", topic, "--payload-file", str(payload)]
    command += ["--throughput", "-1", "--num-records", str(warming + measured), "--warmup-records", str(warming)]
    command += ["--command-property", "acks=all", "enable.idempotence=true"]
    command += [f"batch.size={WORKLOAD.batch_bytes}", f"linger.ms={WORKLOAD.linger_ms}"]

    broker_before = session.cluster.cpu_seconds() if session.cluster else 0
    own_before, began, steal = children_cpu_seconds(), time.monotonic(), StealMeter(session.load_cpus)
    output = output_of(command, timeout=600 + 20 * options.seconds)
    busy = (children_cpu_seconds() - own_before) / (time.monotonic() - began) / len(session.load_cpus) + steal.share()
    found = re.search(r"steady state records sent, (\d+)[.,]\d+ records/sec", output)
    if not found:
        raise Failure(f"ProducerPerformance gave no summary: {last_lines(output)}")
    figures = {"records_per_second": float(found[1]), "load_busy": busy}
    if session.cluster:
        figures["cpu_us"] = (session.cluster.cpu_seconds() - broker_before) * 1e6 / (warming + measured)
    if (stored := sum(session.end_offsets(topic))) != warming + measured:
        raise Failure(f"ProducerPerformance sent {warming + measured} records, but the topic has {stored}")
    return Outcome(figures, notes=notes)
