"""One topic read by many groups, of which one lags."""

from dataclasses import replace

from ..processes import Failure
from ..results import Outcome
from ..workloads import LIVE
from .context import Context

GROUPS, LAG_SECONDS = 10, 60


def fan_out(context: Context) -> Outcome:
    session, lag = context.session, LAG_SECONDS * context.options.scale
    # At a small scale, the lag is too short to hold a JVM's warm-up.
    if context.options.scale < 1:
        session.warm_up()
    notes = session.settle()
    load = session.begin(replace(LIVE, groups=GROUPS, behind=lag), context.options.seconds, warm_up=lag + 2)
    session.warm_up(sparing=[load.topic])
    if load.intervals():
        raise Failure("the JVM's warm-up ran into the measurement")
    outcome = load.outcome()
    figures = outcome.figures
    read, due = figures["records_read_per_second"], GROUPS * figures["target_rate"]
    if abs(read / due - 1) > 0.05:
        notes.append(f"the groups read {read:.0f} records a second, where {due:.0f} were due")
    figures["mib_sent_per_second"] = read * LIVE.record_size / (1 << 20)
    figures["cpu_ns_per_byte"] = figures["broker_cores"] * 1e9 / (read * LIVE.record_size)
    outcome.notes += notes
    return outcome
