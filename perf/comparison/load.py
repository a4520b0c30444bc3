"""One process of `quoll bench`, and the figures in its report."""

import json
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from . import histograms
from .processes import Failure, last_lines, wait_until
from .results import Outcome
from .system import StealMeter

# For making the topic, and for what is still under way at the end.
SLACK_SECONDS = 300
# For loads that something else ends.
ENDLESS_SECONDS = 3600


class Load:
    def __init__(self, command: list[str], topic: str, seconds: float, cpus: set[int], parent: Path) -> None:
        self.topic, self.timeout, self.cores = topic, seconds + SLACK_SECONDS, len(cpus)
        self.steal = StealMeter(cpus)
        self.folder = Path(tempfile.mkdtemp(prefix="load.", dir=parent))
        self.hdr_log = self.folder / "latency.hlog"
        if "--read-only" not in command:
            command = [*command, f"--hdr-log={self.hdr_log}"]
        with (self.folder / "report").open("wb") as report, (self.folder / "errors").open("wb") as errors:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=report, stderr=errors)

    def is_running(self) -> bool:
        return self.process.poll() is None

    def intervals(self, tag: str = "end-to-end") -> list[str]:
        """An encoded histogram of latency for each second measured so far."""
        return histograms.intervals(self.hdr_log, tag)

    def await_seconds(self, count: int, pause: float = 0.02) -> None:
        """Returns just as that many seconds have been measured."""
        wait_until(lambda: len(self.intervals()) >= count or not self.is_running(), "the load", self.timeout, pause)
        if not self.is_running():
            self.report()
            raise Failure("the load ended too soon")

    def interrupt(self) -> None:
        self.process.send_signal(signal.SIGINT)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def report(self) -> dict[str, Any]:
        try:
            status = self.process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            raise Failure(f"quoll bench took more than {self.timeout:.0f} s") from None
        if status != 0:
            errors = (self.folder / "errors").read_text(errors="replace").partition("\n\n")[0]
            raise Failure(f"quoll bench ended with status {status}: {last_lines(errors)}")
        report: dict[str, Any] = json.loads((self.folder / "report").read_text())
        return report

    def outcome(self) -> Outcome:
        report = self.report()
        names = ("seconds", "records", "records_per_second", "mib_per_second", "records_read_per_second")
        names_of_checks = ("records_per_batch", "target_rate", "unsent_records", "checked_records")
        figures = {name: report[name] for name in (*names, *names_of_checks) if report.get(name) is not None}
        figures["load_cores"] = report["bench_cpu"]["cores"]
        figures["load_busy"] = figures["load_cores"] / self.cores + self.steal.share()
        if cpu := report["broker_cpu"]:
            figures |= {"broker_cores": cpu["cores"], "cpu_us": cpu["us_per_record"]}
            if cpu["us_per_record"]:
                figures["records_per_cpu_second"] = 1e6 / cpu["us_per_record"]
        if latency := report.get("end_to_end_latency_ms"):
            figures |= {rank: latency[rank] for rank in ("p50", "p99", "p99_9")}
        if not figures["records"] and not figures["records_read_per_second"]:
            raise Failure("no record was written or read while measuring")
        return Outcome({name: float(f"{value:.9g}") for name, value in figures.items()})
