"""The report, as Markdown."""

import statistics
from collections.abc import Iterable, Iterator

from .results import KAFKA, KAFKA_FLUSH, LIMITS, MACHINE, QUOLL, TITLES, Results
from .targets import SECTIONS, Line, Section
from .verdicts import Faster, Subject, verdict

COLUMNS = (QUOLL, KAFKA, KAFKA_FLUSH)
HELD_BACK, LOST_RATE = "†", "‡"
LEGEND = {
    HELD_BACK: "The load generator had under 10% of its CPU to spare, so compare broker CPU per record.",
    LOST_RATE: "The broker did not keep the fixed rate in every round, so its true latency is higher.",
}
NOTABLE_STEAL_PERCENT = 5
LATENCIES = {"p50", "p99", "p99_9", "disturbed_p99"}
LIMIT_LABELS = {
    "direct_write_mib_per_second": "Direct writes, MiB/s",
    "direct_read_mib_per_second": "Direct reads, MiB/s",
    "flush_us": "A flushed write, µs",
    "flush_p99_us": "Its p99, µs",
    "loopback_mib_per_second": "Loopback TCP, MiB/s",
}


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def spread(values: list[float]) -> str:
    median, least, most = map(number, (statistics.median(values), min(values), max(values)))
    return median if least == most else f"{median} ({least} to {most})"


def table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def cell(subject: Subject, line: Line, broker: str) -> str:
    values = subject.results.values(subject.row, broker, subject.figure, subject.case)
    failures = sum(outcome.failure is not None for outcome in subject.outcomes(broker))
    if not values:
        return "failed" if failures else ""
    text = spread(values)
    if line.is_speed and subject.is_held_back(broker):
        text += f" {HELD_BACK}"
    if line.figure in LATENCIES and subject.lost_the_rate(broker):
        text += f" {LOST_RATE}"
    return f"{text}, {failures} failed" if failures else text


def line_rows(results: Results, row: str, line: Line) -> Iterator[str]:
    """A figure's second target gets a row of its own."""
    subject = Subject(results, row, line.case, line.figure)
    cells = [line.label, *(cell(subject, line, broker) for broker in COLUMNS)]
    if not any(cells[1:]):
        return
    for target in line.targets or (None,):
        ratio = subject.ratio(target.rival if isinstance(target, Faster) else KAFKA)
        judged = [target.describe(), verdict(target, subject)] if target else ["", ""]
        yield table_row([*cells, "" if ratio is None else f"{ratio:.2f}x", *judged])
        cells = [""] * len(cells)


def section_rows(results: Results, section: Section) -> list[str]:
    measurements = [it for it in results.measurements if it.row == section.row]
    if not measurements:
        return []
    rounds = {broker: len({it.round for it in measurements if it.broker == broker}) for broker in COLUMNS}
    most = max(rounds.values())
    remarks = [f"{most} round{'' if most == 1 else 's'}"]
    remarks += [f"{count} of {TITLES[broker]}" for broker, count in rounds.items() if 0 < count < most]
    scales = {results.runs[it.run].scale for it in measurements} - {1}
    remarks += [f"**a trial at scale {scale:g}**" for scale in sorted(scales)]
    stolen = max(it.outcome.figures.get("stolen_percent", 0) for it in measurements)
    if stolen >= NOTABLE_STEAL_PERCENT:
        remarks.append(f"the host withheld up to {stolen:.0f}% of the CPUs")
    heading = table_row([f"**{section.title}** (`{section.row}`, {', '.join(remarks)})", *[""] * 6])
    return [heading, *(text for line in section.lines for text in line_rows(results, section.row, line))]


def comparison(results: Results) -> list[str]:
    rows = [text for section in SECTIONS for text in section_rows(results, section)]
    header = table_row(["", *(TITLES[broker] for broker in COLUMNS), "Ratio", "Target", "Verdict"])
    table = "\n".join([header, table_row(["---", *["---:"] * 4, "---", "---"]), *rows])
    intro = "Each figure is the median and range of its rounds. A ratio is Quoll's median over Kafka's."
    return [intro, table, *(f"{mark} {meaning}" for mark, meaning in LEGEND.items() if mark in table)]


def soak(results: Results) -> Iterator[str]:
    for outcome in results.outcomes("soak", QUOLL):
        if series := outcome.series:
            rows = [
                ["The long run, up to minute", *(f"{minute:.3g}" for minute in series["minutes"])],
                ["---", *["---:"] * len(series["minutes"])],
                ["End-to-end p99, ms", *map(number, series["p99"])],
                ["Resident memory, MiB", *map(number, series["resident_mib"])],
            ]
            yield "\n".join(map(table_row, rows))


def limits(results: Results) -> Iterator[str]:
    measured = {label: results.values(LIMITS, MACHINE, figure) for figure, label in LIMIT_LABELS.items()}
    if rows := [[label, spread(values)] for label, values in measured.items() if values]:
        yield "\n".join(map(table_row, [["The machine's limits", ""], ["---", "---:"], *rows]))


def notes(results: Results) -> Iterator[str]:
    items = []
    for it in results.measurements:
        where = f"`{it.row}`{f' ({it.case})' if it.case else ''}, {TITLES[it.broker]}, round {it.round}"
        failure = [f"**failed**: {it.outcome.failure}"] if it.outcome.failure else []
        items += [f"- {where}: {text}" for text in failure + it.outcome.notes]
    measured = {it.row for it in results.measurements}
    left_out = dict.fromkeys(row for run in results.runs.values() for row in run.left_out if row not in measured)
    if left_out:
        items.append(f"- Left out, since they need local brokers: {', '.join(f'`{row}`' for row in left_out)}")
    if items:
        yield "\n".join(items)


def render(results: Results) -> str:
    used = {measurement.run for measurement in results.measurements}
    runs = [run for key, run in results.runs.items() if key in used]
    machines = dict.fromkeys(f"{run.machine}. {run.placement}." for run in runs)
    commands = "\n".join(dict.fromkeys(f"    {run.command}" for run in runs))
    parts = [*machines, commands, *comparison(results), *soak(results), *limits(results), *notes(results)]
    return "\n\n".join(parts) + "\n"
