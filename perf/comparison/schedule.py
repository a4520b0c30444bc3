"""Takes the brokers through the rows in turn, round after round."""

import json
import os
import shlex
import sys
import tempfile
import time
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

from . import preflight, system
from .options import Options, cpu_list
from .processes import Failure, output_of
from .results import KAFKA, KAFKA_FLUSH, LIMITS, MACHINE, QUOLL, Measurement, Outcome, Results, Run
from .rows import STEPS, Step
from .rows.context import Context
from .session import Session

ROW_NAMES = list(dict.fromkeys(step.row for step in STEPS))
DEFAULT_ROWS = [name for name in ROW_NAMES if name != "soak"]
ROWS_WITH_LIMITS = {"bulk", "bulk-alone"}
# Kafka goes first, since its maximum sets the rates of the latency rows.
COLUMNS_OF_PRODUCT = {KAFKA: (KAFKA, KAFKA_FLUSH), QUOLL: (QUOLL,)}


def run(options: Options, results: Results) -> bool:
    """Returns whether every measurement succeeded."""
    chosen = [step for step in STEPS if step.row in options.only and set(step.brokers) & set(options.brokers)]
    steps = [step for step in chosen if not (step.is_local and options.is_remote)]
    left_out = list(dict.fromkeys(step.row for step in chosen if step not in steps))
    if not steps:
        raise Failure("these rows need local brokers" if left_out else "none of these rows is run on these brokers")
    preflight.check(options)
    options.out.mkdir(parents=True, exist_ok=True)
    # Everything but the brokers stays off their CPUs.
    os.sched_setaffinity(0, options.load_cpus)
    with tempfile.TemporaryDirectory(prefix="quoll-compare.", dir=options.data) as folder:
        schedule = Schedule(options, results, steps, Path(folder))
        results.runs[schedule.key] = describe(options, left_out)
        for number in range(1, options.rounds + 1):
            schedule.run_round(number)
    return not any(it.outcome.failure for it in results.measurements if it.run == schedule.key)


def describe(options: Options, left_out: list[str]) -> Run:
    brokers = f"Brokers on CPUs {cpu_list(options.broker_cpus)} with data on {system.file_system(options.data)}"
    placement = f"{'Remote brokers' if options.is_remote else brokers}, load on CPUs {cpu_list(options.load_cpus)}"
    return Run(shlex.join(["perf/compare", *sys.argv[1:]]), system.describe(), placement, options.scale, left_out)


class Schedule:
    def __init__(self, options: Options, results: Results, steps: list[Step], folder: Path) -> None:
        self.options, self.results, self.steps, self.folder = options, results, steps, folder
        self.key = datetime.now(UTC).isoformat(timespec="milliseconds")
        self.began, self.round = time.monotonic(), 0
        self.limits: dict[str, float] = {}
        self.wants_limits = not options.is_remote and (
            bool(ROWS_WITH_LIMITS & set(options.only)) or not results.outcomes(LIMITS, MACHINE)
        )

    def run_round(self, number: int) -> None:
        self.round = number
        if self.wants_limits:
            self.measure_limits()
        for deployment, group in groupby(self.steps, lambda step: step.deployment):
            together = list(group)
            for product, columns in COLUMNS_OF_PRODUCT.items():
                brokers = [broker for broker in columns if broker in self.options.brokers]
                session = Session(product, deployment, self.options, self.folder)
                try:
                    for step in together:
                        for broker in brokers:
                            if broker in step.brokers:
                                self.record(step.row, step.case, broker, self.measure(step, broker, session))
                finally:
                    session.stop()

    def measure_limits(self) -> None:
        cpus = f"{min(self.options.broker_cpus)},{max(self.options.load_cpus)}"
        command = ["taskset", "-c", cpus, str(self.options.quoll.with_name("quoll-limits"))]
        system.quiet_disk(self.folder)
        try:
            outcome = Outcome(json.loads(output_of([*command, "--folder", str(self.folder), "--cpus", cpus])))
        except (Failure, ValueError) as error:
            outcome = Outcome(failure=str(error))
        self.limits = outcome.figures
        self.record(LIMITS, "", MACHINE, outcome)

    def measure(self, step: Step, broker: str, session: Session) -> Outcome:
        rows, brokers = {step.row for step in self.steps}, self.options.brokers
        lasting = [
            it
            for it in self.results.measurements
            if it.run == self.key or not (it.row in rows and it.broker in brokers)
        ]
        try:
            session.start()
            if not step.starts_cold:
                session.broker = session.product
                session.warm_up()
            session.broker = broker
            steal = system.StealMeter(self.options.broker_cpus | self.options.load_cpus)
            outcome = step.measure(Context(step.row, self.round, session, self.options, self.limits, lasting))
            outcome.figures["stolen_percent"] = round(100 * steal.share(), 1)
            return outcome
        except (Failure, OSError, ValueError, LookupError, ArithmeticError) as error:
            reason = str(error) if isinstance(error, Failure) else repr(error)
            death = session.cluster.death() if session.cluster else None
            # Whatever state the broker is in, the next row is not to suffer for it.
            session.stop()
            return Outcome(failure=f"{reason}; {death}" if death and death not in reason else reason)
        finally:
            session.end_loads()

    def record(self, row: str, case: str, broker: str, outcome: Outcome) -> None:
        self.results.add(Measurement(row, case, broker, self.round, self.key, outcome))
        shown = ("records_per_second", "mib_per_second", "p99", "cpu_us", "broker_cores", "load_busy")
        figures = outcome.figures
        if "records_per_second" in figures:
            figures = {name: figures[name] for name in (*shown, "stolen_percent") if figures.get(name)}
        summary = " ".join(f"{name}={value:.{0 if value >= 100 else 2}f}" for name, value in figures.items())
        minutes, seconds = divmod(int(time.monotonic() - self.began), 60)
        where = f"[{minutes:2}:{seconds:02}] round {self.round}, {broker}, {row} {case}".rstrip()
        print(f"{where}: {f'FAILED: {outcome.failure}' if outcome.failure else summary}", file=sys.stderr, flush=True)
