import tempfile
import unittest
from pathlib import Path
from unittest.mock import Mock

from comparison import table
from comparison.processes import Failure
from comparison.results import KAFKA, KAFKA_FLUSH, QUOLL, Measurement, Outcome, Results, Run
from comparison.rows import STEPS
from comparison.rows.context import Context
from comparison.rows.soak import drift
from comparison.targets import SECTIONS


class ReportTest(unittest.TestCase):
    def setUp(self) -> None:
        self.results = Results(Path(self.enterContext(tempfile.TemporaryDirectory())) / "results.json")
        self.begin_run("first")

    def begin_run(self, key: str, scale: float = 1, left_out: tuple[str, ...] = ()) -> None:
        self.key = key
        self.results.runs[key] = Run(f"perf/compare {key}", "A machine", "Pinned", scale, list(left_out))

    def file(self, row: str, broker: str, outcome: Outcome, case: str = "") -> None:
        same = (row, case, broker, self.key)
        number = 1 + sum((it.row, it.case, it.broker, it.run) == same for it in self.results.measurements)
        self.results.add(Measurement(row, case, broker, number, self.key, outcome))

    def add(self, row: str, broker: str, case: str = "", **figures: float) -> None:
        self.file(row, broker, Outcome(figures), case)

    def cells(self, label: str, below: int = 0) -> list[str]:
        lines = table.render(self.results).splitlines()
        [index] = [index for index, line in enumerate(lines) if line.startswith(f"| {label} |")]
        return [cell.strip() for cell in lines[index + below].split("|")[2:-1]]

    def verdict(self, label: str) -> str:
        return self.cells(label)[-1]

    def test_medians_decide_and_each_target_has_its_own_rival(self) -> None:
        for rate in 3000, 100, 9000:
            self.add("small", QUOLL, records_per_second=rate)
        self.add("small", KAFKA, records_per_second=1000)
        self.add("small", KAFKA_FLUSH, records_per_second=400)
        self.assertEqual(self.cells("Records/s"), ["3,000 (100 to 9,000)", "1,000", "400", "3.00x", "≥ 3x", "met"])
        self.assertEqual(self.cells("Records/s", below=1)[3:], ["7.50x", "≥ 8x Kafka flushing", "**missed**"])

    def test_cpu_decides_where_the_load_generator_held_quoll_back(self) -> None:
        self.add("tiny", QUOLL, records_per_second=1500, cpu_us=1, load_busy=0.99)
        self.add("tiny", KAFKA, records_per_second=1000, cpu_us=2.5, load_busy=0.6)
        self.assertEqual(self.cells("Records/s")[0], "1,500 †")
        self.assertEqual(self.verdict("Records/s"), "met by CPU per record, 2.50x")

    def test_cpu_does_not_make_the_slower_broker_win(self) -> None:
        self.add("tiny", QUOLL, records_per_second=900, cpu_us=1, load_busy=0.99)
        self.add("tiny", KAFKA, records_per_second=1000, cpu_us=2.5, load_busy=0.6)
        self.assertEqual(self.verdict("Records/s"), "**missed**")

    def test_cheap_records_do_not_excuse_a_slow_broker(self) -> None:
        self.add("tiny", QUOLL, records_per_second=1500, cpu_us=1, load_busy=0.5)
        self.add("tiny", KAFKA, records_per_second=1000, cpu_us=9, load_busy=0.5)
        self.assertEqual(self.verdict("Records/s"), "**missed**")

    def test_a_rival_that_the_load_generator_held_back_is_not_beaten_by_throughput(self) -> None:
        self.add("tiny", QUOLL, records_per_second=5000, cpu_us=1, load_busy=0.5)
        self.add("tiny", KAFKA, records_per_second=1000, cpu_us=1.5, load_busy=0.95)
        self.assertEqual(self.verdict("Records/s"), "**missed** by CPU per record, 1.50x")

    def test_bulk_can_be_met_by_the_limit_of_the_machine(self) -> None:
        self.add("bulk", KAFKA, mib_per_second=400)
        self.add("bulk", QUOLL, mib_per_second=440, percent_of_limit=84)
        self.assertEqual(self.verdict("MiB/s"), "**missed**")
        self.add("bulk", QUOLL, mib_per_second=460, percent_of_limit=88)
        self.assertEqual(self.verdict("MiB/s"), "met by the limit")

    def test_latency_has_upper_bounds_and_counts_only_if_the_rate_was_kept(self) -> None:
        self.add("small-latency", KAFKA, p50=2, p99=10, p99_9=30)
        self.add("small-latency", QUOLL, p50=2, p99=5.1, p99_9=9)
        verdicts = [self.verdict(f"End-to-end {rank}, ms") for rank in ("p50", "p99", "p99.9")]
        self.assertEqual(verdicts, ["met", "**missed**", "met"])
        self.add("small-latency", QUOLL, p50=1, unsent_records=7)
        self.assertEqual(self.cells("End-to-end p50, ms")[0], "1.50 (1.00 to 2.00) ‡")
        self.assertEqual(self.verdict("End-to-end p50, ms"), "**missed**: the rate was not kept")

    def test_a_failed_round_shows_with_its_reason_and_misses_the_target(self) -> None:
        self.add("tiny", QUOLL, records_per_second=9000)
        self.assertEqual(self.verdict("Records/s"), "not measured")
        self.add("tiny", KAFKA, records_per_second=1000)
        self.file("tiny", QUOLL, Outcome(failure="a record is lost"))
        self.assertEqual(self.cells("Records/s")[0], "9,000, 1 failed")
        self.assertEqual(self.verdict("Records/s"), "**missed**: a round failed")
        self.assertIn("- `tiny`, Quoll, round 2: **failed**: a record is lost", table.render(self.results))

    def test_growth_is_judged_step_by_step_and_memory_by_its_worst_round(self) -> None:
        first, second, third = (f"{count:,} partitions, 100 connections" for count in (100, 1000, 10_000))
        self.add("growth", QUOLL, first, cpu_us=10)
        self.add("growth", QUOLL, second, cpu_us=25)
        for peak in 100, 100, 1025:
            self.add("growth", QUOLL, third, cpu_us=50, peak_mib=peak)
        self.assertEqual(self.verdict(f"CPU per record, µs: {second}"), "**missed**, 2.50x")
        self.assertEqual(self.verdict(f"CPU per record, µs: {third}"), "met, 2.00x")
        self.assertEqual(self.verdict(f"Peak resident MiB: {third}"), "**missed**")

    def test_a_quick_restart_may_still_have_grown_with_the_data(self) -> None:
        self.add("restart", QUOLL, "small", seconds=0.3)
        self.add("restart", QUOLL, "large", seconds=1.2)
        self.assertEqual(self.verdict("Seconds until the large topic is served"), "met")
        self.assertEqual(self.cells("Seconds until the large topic is served", below=1)[-1], "**missed**")

    def test_drift_compares_the_last_third_with_the_first(self) -> None:
        self.assertEqual(drift([1, 3, 50, 50, 2, 4]), 1.5)

    def test_a_row_builds_on_the_figures_of_its_own_round(self) -> None:
        for rate in 40, 20:
            self.add("small", KAFKA, records_per_second=rate)
        contexts = [
            Context("small-latency", number, Mock(), Mock(), {}, self.results.measurements) for number in (2, 3)
        ]
        self.assertEqual([it.known("small", "records_per_second", KAFKA) for it in contexts], [20, None])

    def test_a_later_run_replaces_only_the_rows_and_brokers_that_it_measures(self) -> None:
        for row in "small", "tiny":
            for broker in QUOLL, KAFKA:
                self.add(row, broker, records_per_second=1)
        self.results = Results.load(self.results.path)
        self.begin_run("second", scale=0.1, left_out=("backlog",))
        self.add("tiny", QUOLL, records_per_second=2)
        self.add("tiny", QUOLL, records_per_second=3)

        stored = Results.load(self.results.path)
        self.assertEqual(stored.values("tiny", QUOLL, "records_per_second"), [2, 3])
        self.assertEqual(stored.values("tiny", KAFKA, "records_per_second"), [1])
        self.assertEqual(stored.values("small", QUOLL, "records_per_second"), [1])
        text = table.render(stored)
        self.assertIn("(`small`, 1 round)", text)
        self.assertIn("(`tiny`, 2 rounds, 1 of Kafka, **a trial at scale 0.1**)", text)
        self.assertIn("need local brokers: `backlog`", text)

    def test_a_foreign_file_is_refused(self) -> None:
        self.results.path.write_text("[1]")
        with self.assertRaisesRegex(Failure, "does not hold results"):
            Results.load(self.results.path)

    def test_all_that_is_measured_is_shown(self) -> None:
        shown = {(section.row, line.case) for section in SECTIONS for line in section.lines}
        self.assertEqual(shown, {(step.row, step.case) for step in STEPS})
