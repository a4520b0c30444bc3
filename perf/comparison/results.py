"""The measurements, and the file that keeps them."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from .processes import Failure

QUOLL, KAFKA, KAFKA_FLUSH = "quoll", "kafka", "kafka-flush"
# The machine's limits are filed like a broker's row.
MACHINE, LIMITS = "machine", "limits"
TITLES = {QUOLL: "Quoll", KAFKA: "Kafka", KAFKA_FLUSH: "Kafka flushing", MACHINE: "the machine"}


@dataclass
class Outcome:
    figures: dict[str, float] = field(default_factory=dict)
    series: dict[str, list[float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failure: str | None = None


@dataclass
class Measurement:
    row: str
    case: str
    broker: str
    round: int
    # The key of its run in `Results.runs`.
    run: str
    outcome: Outcome


@dataclass
class Run:
    command: str
    machine: str
    placement: str
    scale: float
    left_out: list[str]


@dataclass
class Results:
    path: Path
    runs: dict[str, Run] = field(default_factory=dict)
    measurements: list[Measurement] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.exists():
            return cls(path)
        try:
            stored = json.loads(path.read_text(encoding="utf-8"))
            runs = {key: Run(**run) for key, run in stored["runs"].items()}
            measurements = [Measurement(**it | {"outcome": Outcome(**it["outcome"])}) for it in stored["measurements"]]
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise Failure(f"{path} does not hold results of this command: {error!r}") from error
        return cls(path, runs, measurements)

    def add(self, new: Measurement) -> None:
        """Saves a measurement, in place of what earlier runs measured of its row and broker."""
        self.measurements = [
            old for old in self.measurements if old.run == new.run or (old.row, old.broker) != (new.row, new.broker)
        ]
        self.measurements.append(new)
        used = {measurement.run for measurement in self.measurements}
        self.runs = {key: run for key, run in self.runs.items() if key in used}
        runs = json.dumps({key: asdict(run) for key, run in self.runs.items()})
        lines = ",\n".join(json.dumps(asdict(measurement)) for measurement in self.measurements)
        draft = self.path.with_suffix(".next")
        draft.write_text(f'{{"runs": {runs},\n"measurements": [\n{lines}\n]}}\n', encoding="utf-8")
        draft.replace(self.path)

    def outcomes(self, row: str, broker: str, case: str = "") -> list[Outcome]:
        return [it.outcome for it in self.measurements if (it.row, it.broker, it.case) == (row, broker, case)]

    def values(self, row: str, broker: str, figure: str, case: str = "") -> list[float]:
        return [outcome.figures[figure] for outcome in self.outcomes(row, broker, case) if figure in outcome.figures]
