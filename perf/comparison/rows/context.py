"""What a row is given to measure with."""

from dataclasses import dataclass

from ..options import Options
from ..results import Measurement
from ..session import Session


@dataclass(frozen=True)
class Context:
    row: str
    round: int
    session: Session
    options: Options
    # The machine's limits in this round, if they were measured.
    limits: dict[str, float]
    # From this run, and those of earlier runs that it will not replace.
    measurements: list[Measurement]

    def known(self, row: str, figure: str, broker: str | None = None) -> float | None:
        """A figure from the round with this number, since a machine's speed drifts."""
        for measurement in (it for it in self.measurements if it.round == self.round):
            figures = measurement.outcome.figures
            if measurement.row == row and broker in (None, measurement.broker) and figure in figures:
                return figures[figure]
        return None
