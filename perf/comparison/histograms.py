"""Percentiles from the interval logs of `quoll bench --hdr-log`."""

from pathlib import Path

from hdrh.histogram import HdrHistogram  # type: ignore[import-untyped]

from .processes import Failure

# From p0 to p99.99, evenly spaced on an axis that counts nines.
NINES = [step / 10 for step in range(41)]
CURVE = [100 * (1 - 10**-nines) for nines in NINES]


def intervals(log: Path, tag: str) -> list[str]:
    """The encoded histograms, without a last line that is still being written."""
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [line.rpartition(",")[2] for line in lines if line.startswith(f"Tag={tag},")]


def count(encoded: list[str]) -> int:
    return sum(HdrHistogram.decode(text).get_total_count() for text in encoded)


def percentiles_ms(encoded: list[str], ranks: list[float]) -> list[float]:
    total = None
    for text in encoded:
        histogram = HdrHistogram.decode(text)
        if total is None:
            total = histogram
        else:
            total.add(histogram)
    if total is None or total.get_total_count() == 0:
        raise Failure("no latency was recorded")
    nanoseconds = total.get_percentile_to_value_dict(ranks)
    return [round(nanoseconds[rank] / 1e6, 4) for rank in ranks]
