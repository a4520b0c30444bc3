"""Whether Quoll meets a target. All comparisons are of medians."""

import statistics
from dataclasses import dataclass
from typing import Protocol

from .results import KAFKA, QUOLL, Outcome, Results

# A load generator that is busier than this holds the broker back.
SATURATED = 0.9
MET, MISSED, UNKNOWN = "met", "**missed**", "not measured"


@dataclass(frozen=True)
class Subject:
    """One figure of one row."""

    results: Results
    row: str
    case: str
    figure: str

    def outcomes(self, broker: str) -> list[Outcome]:
        return self.results.outcomes(self.row, broker, self.case)

    def median(self, broker: str, figure: str | None = None, case: str | None = None) -> float | None:
        values = self.results.values(self.row, broker, figure or self.figure, self.case if case is None else case)
        return statistics.median(values) if values else None

    def ratio(self, rival: str, figure: str | None = None) -> float | None:
        return divide(self.median(QUOLL, figure), self.median(rival, figure))

    def is_held_back(self, broker: str) -> bool:
        return (self.median(broker, "load_busy") or 0) > SATURATED

    def lost_the_rate(self, broker: str) -> bool:
        return any(outcome.figures.get("unsent_records") for outcome in self.outcomes(broker))


def divide(above: float | None, below: float | None) -> float | None:
    return None if above is None or not below else above / below


def word(is_met: bool) -> str:
    return MET if is_met else MISSED


class Target(Protocol):
    def describe(self) -> str: ...

    def judge(self, subject: Subject) -> str: ...


def verdict(target: Target, subject: Subject) -> str:
    if any(outcome.failure for outcome in subject.outcomes(QUOLL)):
        return f"{MISSED}: a round failed"
    if subject.lost_the_rate(QUOLL):
        return f"{MISSED}: the rate was not kept"
    judged = target.judge(subject)
    if judged.startswith(MET) and subject.lost_the_rate(KAFKA):
        return f"{judged}, but Kafka did not keep the rate"
    return judged


@dataclass(frozen=True)
class Faster:
    """Throughput against a rival's. Where the load generator set the pace, broker CPU per record decides."""

    times: float
    rival: str = KAFKA
    or_percent_of_limit: float | None = None

    def describe(self) -> str:
        rival = "" if self.rival == KAFKA else " Kafka flushing"
        alternative = f", or {self.or_percent_of_limit:g}% of the limit" if self.or_percent_of_limit else ""
        return f"≥ {self.times:g}x{rival}{alternative}"

    def judge(self, subject: Subject) -> str:
        ratio, share = subject.ratio(self.rival), subject.median(QUOLL, "percent_of_limit")
        # A limit on Quoll alone can only understate the ratio.
        if ratio is not None and ratio >= self.times and not subject.is_held_back(self.rival):
            return MET
        if self.or_percent_of_limit and share is not None and share >= self.or_percent_of_limit:
            return f"{MET} by the limit"
        if ratio is None:
            return UNKNOWN
        if not (subject.is_held_back(self.rival) or (subject.is_held_back(QUOLL) and ratio >= 1)):
            return MISSED
        by_cpu = divide(subject.median(self.rival, "cpu_us"), subject.median(QUOLL, "cpu_us"))
        return UNKNOWN if by_cpu is None else f"{word(by_cpu >= self.times)} by CPU per record, {by_cpu:.2f}x"


@dataclass(frozen=True)
class Bound:
    """A bound on Quoll's figure, or on its ratio to Kafka's, or to its own in another case."""

    limit: float
    is_upper: bool = True
    of_kafka: bool = False
    of_case: str | None = None
    # Judges the worst round rather than the median.
    always: bool = False
    text: str = ""

    def describe(self) -> str:
        return self.text or f"{'≤' if self.is_upper else '≥'} {self.limit:g}{'x' if self.of_kafka else ''}"

    def judge(self, subject: Subject) -> str:
        value = subject.median(QUOLL)
        if self.always and value is not None:
            values = subject.results.values(subject.row, QUOLL, subject.figure, subject.case)
            value = max(values) if self.is_upper else min(values)
        if self.of_kafka:
            value = subject.ratio(KAFKA)
        elif self.of_case is not None:
            value = divide(value, subject.median(QUOLL, case=self.of_case))
        if value is None:
            return UNKNOWN
        judged = word(value <= self.limit if self.is_upper else value >= self.limit)
        return judged if self.of_case is None else f"{judged}, {value:.2f}x"


@dataclass(frozen=True)
class NoSlower:
    """A time that is the same as in another case, give or take a share of it or a short while."""

    case: str
    text: str
    times: float = 1.5
    slack_seconds: float = 0.25

    def describe(self) -> str:
        return self.text

    def judge(self, subject: Subject) -> str:
        value, other = subject.median(QUOLL), subject.median(QUOLL, case=self.case)
        if value is None or other is None:
            return UNKNOWN
        return word(value <= max(other * self.times, other + self.slack_seconds))
