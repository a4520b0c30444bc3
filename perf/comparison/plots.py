"""The plots, as small SVG files whose colours suit light and dark pages."""

import statistics
from collections.abc import Iterator
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from .histograms import NINES
from .results import KAFKA, KAFKA_FLUSH, QUOLL, TITLES, Results
from .targets import SECTIONS

GREY = "#7d8590"
STYLES = {QUOLL: ("#2f81f7", "solid"), KAFKA: ("#d97706", "dashed"), KAFKA_FLUSH: ("#a371f7", "dotted")}
SIZE = (7.2, 3.8)


def draw(results: Results, folder: Path) -> Iterator[tuple[str, str]]:
    """Yields each file's name and title."""
    matplotlib.rcParams.update(
        {
            "svg.fonttype": "none",
            # With the missing date, this makes the same results give the same file.
            "svg.hashsalt": "quoll",
            "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
            "text.color": GREY,
            "axes.labelcolor": GREY,
            "axes.edgecolor": GREY,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.grid": True,
            "grid.color": GREY,
            "grid.alpha": 0.25,
            "xtick.color": GREY,
            "ytick.color": GREY,
        }
    )
    for section in SECTIONS:
        plot = soak if section.row == "soak" else latency
        if figure := plot(results, section.row, section.title):
            name = f"{section.row}.svg"
            figure.savefig(folder / name, transparent=True, metadata={"Date": None, "Creator": None})
            yield name, section.title


def latency(results: Results, row: str, title: str) -> Figure | None:
    figure = Figure(SIZE, layout="constrained")
    axes, rate = figure.subplots(), None
    for broker, (colour, dashes) in STYLES.items():
        outcomes = [outcome for outcome in results.outcomes(row, broker) if "latency_ms" in outcome.series]
        if not outcomes:
            continue
        rate = statistics.median(outcome.figures["target_rate"] for outcome in outcomes)
        points = list(zip(*(outcome.series["latency_ms"] for outcome in outcomes), strict=True))
        is_behind = any(outcome.figures["unsent_records"] for outcome in outcomes)
        label = TITLES[broker] + (" (did not keep the rate)" if is_behind else "")
        axes.plot(NINES, [statistics.median(point) for point in points], color=colour, linestyle=dashes, label=label)
        least, most = [min(point) for point in points], [max(point) for point in points]
        axes.fill_between(NINES, least, most, color=colour, alpha=0.15, linewidth=0)
    if rate is None:
        return None
    axes.set(title=f"{title}: {rate:,.0f} records/s", xlabel="Percentile (median and range of the rounds)")
    axes.set(ylabel="End-to-end latency, ms", xlim=(0, NINES[-1]), yscale="log")
    axes.set_xticks([0.30103, 1, 2, 3, 4], ["50", "90", "99", "99.9", "99.99"])
    label_decades(axes)
    axes.legend(frameon=False)
    return figure


def label_decades(axes: Axes) -> None:
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 1000 else (1,)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.minorticks_off()


def soak(results: Results, row: str, title: str) -> Figure | None:
    rounds = [outcome.series for outcome in results.outcomes(row, QUOLL) if outcome.series]
    if not rounds:
        return None
    figure = Figure(SIZE, layout="constrained")
    figure.suptitle(title)
    for place, (name, label) in enumerate({"p99": "End-to-end p99, ms", "resident_mib": "Resident MiB"}.items(), 1):
        axes = figure.add_subplot(1, 2, place)
        for series in rounds:
            axes.plot(series["minutes"], series[name], color=STYLES[QUOLL][0], marker="o")
        axes.set(xlabel="Minutes", ylabel=label, ylim=(0, 1.2 * max(max(series[name]) for series in rounds)))
    return figure
