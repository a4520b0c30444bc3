"""Writing more than the machine's memory, and coming back from `kill -9` with that much and with little."""

import time
from dataclasses import replace
from datetime import UTC, datetime

from .. import system
from ..load import ENDLESS_SECONDS, Load
from ..processes import Failure
from ..results import Outcome
from ..session import Session
from ..system import GIB
from ..workloads import BULK
from .backlog import fill
from .context import Context

SMALL_BYTES, LARGE_BYTES = 2 * GIB, 20 * GIB
DYING_LOAD = replace(BULK, rate=50_000)
PATIENCE_SECONDS = 900
# Enough keys to reach every partition, which `probe` checks.
PROBE_LINES = "".join(f"{key}:probe\n" for key in range(16 * BULK.partitions))


def beyond_memory_bytes() -> int:
    return max(LARGE_BYTES, system.memory_bytes() + GIB // 2)


def acks_1(context: Context) -> Outcome:
    notes = context.session.settle()
    context.session.kept = fill(context, beyond_memory_bytes(), replace(BULK, acks="1"))
    outcome = context.session.kept.outcome()
    outcome.figures["gib"] = outcome.figures["records"] * BULK.record_size / GIB
    outcome.notes += notes
    return outcome


def restart_large(context: Context) -> Outcome:
    if not context.session.kept:
        context.session.settle()
    return restart(context.session, context.session.kept or fill(context, LARGE_BYTES))


def restart_small(context: Context) -> Outcome:
    context.session.settle()
    return restart(context.session, fill(context, SMALL_BYTES))


def probe(session: Session, topic: str, since: str) -> dict[int, int]:
    """Writes to every partition and reads that back. Returns the offset of each partition's first new record."""
    session.topic("produce", topic, "--key-separator=:", stdin=PROBE_LINES)
    offsets: dict[int, int] = {}
    for record in session.topic("consume", topic, f"--from={since}"):
        offsets.setdefault(record["partition"], record["offset"])
    if len(offsets) != BULK.partitions:
        raise Failure(f"only {len(offsets)} of {BULK.partitions} partitions served a new record")
    return offsets


def restart(session: Session, held: Load) -> Outcome:
    cluster, ends = session.local, session.end_offsets(held.topic)
    if sum(ends) < held.report()["records"]:
        raise Failure(f"{held.report()['records']} records were acknowledged, but the topic has {sum(ends)}")
    dying = session.begin(DYING_LOAD, ENDLESS_SECONDS, warm_up=0, extra=[f"--timeout={PATIENCE_SECONDS}"])
    dying.await_seconds(2)
    cluster.kill()
    # It makes no more records, but waits for the broker, and fails if any that was acknowledged is gone.
    dying.interrupt()

    since, began = datetime.now(UTC).isoformat(timespec="milliseconds"), time.monotonic()
    cluster.start()
    while True:
        try:
            offsets = probe(session, held.topic, since)
            break
        except Failure:
            if cluster.death() or time.monotonic() - began > PATIENCE_SECONDS:
                raise
            time.sleep(0.02)
    figures = {"seconds": time.monotonic() - began, "cpu_seconds": cluster.cpu_seconds()}

    for partition, end in enumerate(ends):
        if offsets[partition] < end:
            raise Failure(f"partition {partition} ended at {end} before the kill, and at {offsets[partition]} after it")
    dying.report()
    return Outcome(figures | {"gib": sum(ends) * BULK.record_size / GIB})
