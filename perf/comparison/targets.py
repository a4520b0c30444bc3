"""What the table shows, and the targets that it holds Quoll to."""

from dataclasses import dataclass
from itertools import pairwise

from .results import KAFKA_FLUSH
from .rows import scaling
from .verdicts import Bound, Faster, NoSlower, Target


@dataclass(frozen=True)
class Line:
    label: str
    figure: str
    targets: tuple[Target, ...] = ()
    case: str = ""
    # Whether the load generator can be what limits the figure.
    is_speed: bool = False


@dataclass(frozen=True)
class Section:
    row: str
    title: str
    lines: list[Line]


def speed(*targets: Target, label: str = "Records/s", case: str = "") -> Line:
    return Line(label, "records_per_second", targets, case, is_speed=True)


def mib_speed(*targets: Target) -> Line:
    return Line("MiB/s", "mib_per_second", targets, is_speed=True)


CPU = Line("Broker CPU per record, µs", "cpu_us")
BATCH = Line("Records per batch", "records_per_batch")
RATE = Line("Fixed rate, records/s", "target_rate")
LATENCY = [
    RATE,
    Line("End-to-end p50, ms", "p50", (Bound(1, of_kafka=True),)),
    Line("End-to-end p99, ms", "p99", (Bound(1 / 2, of_kafka=True),)),
    Line("End-to-end p99.9, ms", "p99_9", (Bound(1 / 3, of_kafka=True, text="≤ 0.33x"),)),
    CPU,
]
PER_CPU = Line("Records per broker CPU-second", "records_per_cpu_second", (Bound(2, is_upper=False, of_kafka=True),))
REPLICATED_LATENCY = [RATE, Line("End-to-end p99, ms", "p99"), CPU]


def growth_lines() -> list[Line]:
    first = scaling.case_of(scaling.FIRST_SIZE)
    cases, lines = [first], [Line(f"CPU per record, µs: {first}", "cpu_us", case=first)]
    for series in scaling.MORE_PARTITIONS, scaling.MORE_CONNECTIONS:
        for before, case in pairwise([first, *map(scaling.case_of, series)]):
            target = Bound(2, of_case=before, text="≤ 2x the step before")
            lines.append(Line(f"CPU per record, µs: {case}", "cpu_us", (target,), case))
            cases.append(case)
    budget = Bound(scaling.BUDGET_MIB, always=True)
    return lines + [Line(f"Peak resident MiB: {case}", "peak_mib", (budget,), case) for case in cases]


def restart_lines(case: str, *targets: Target) -> list[Line]:
    return [
        Line(f"The {case} topic, GiB", "gib", case=case),
        Line(f"Seconds until the {case} topic is served", "seconds", (Bound(2), *targets), case),
        Line("Broker CPU until then, s", "cpu_seconds", case=case),
    ]


SECTIONS = [
    Section(
        "small",
        "Small keyed batches: 100 producers, 288 partitions",
        [speed(Faster(3), Faster(8, KAFKA_FLUSH)), BATCH, CPU],
    ),
    Section(
        "bulk",
        "Bulk: 4 producers, 16 partitions, batches of 512 KiB",
        [mib_speed(Faster(1.5, or_percent_of_limit=85)), Line("% of the machine's limit", "percent_of_limit"), CPU],
    ),
    Section(
        "bulk-alone",
        "Bulk, with no consumer",
        [
            mib_speed(),
            Line("% of the machine's limit", "percent_of_limit", (Bound(70, is_upper=False),)),
            Line("Bytes written per byte", "bytes_per_byte", (Bound(1.15),)),
            CPU,
        ],
    ),
    Section("bulk-tls", "Bulk through TLS", [mib_speed(Faster(1.5)), CPU]),
    Section("tiny", "100-byte records in 16 KiB batches", [speed(Faster(2)), CPU]),
    Section("tiny-lz4", "100-byte records in 16 KiB batches, lz4", [speed(Faster(2)), CPU]),
    Section("small-latency", "Small batches at half of Kafka's maximum", LATENCY),
    Section("bulk-latency", "Bulk at half of Kafka's maximum", [*LATENCY, BATCH]),
    Section("three-small", "Three nodes, small batches", [speed(), PER_CPU, CPU]),
    Section("three-small-latency", "Three nodes, small batches at half of Kafka's maximum", REPLICATED_LATENCY),
    Section("three-bulk", "Three nodes, bulk", [mib_speed(), PER_CPU, CPU]),
    Section("three-bulk-latency", "Three nodes, bulk at half of Kafka's maximum", REPLICATED_LATENCY),
    Section(
        "backlog",
        "Draining a backlog from disk under live load",
        [
            mib_speed(Faster(1)),
            Line("Read from the disk, % of the backlog", "percent_from_disk"),
            Line("Live p99 before, ms", "calm_p99"),
            Line("Live p99 meanwhile, ms", "disturbed_p99"),
            Line("Meanwhile against before", "p99_growth", (Bound(2),)),
            CPU,
        ],
    ),
    Section(
        "fan-out",
        "One topic read by 10 groups, one of them a minute behind",
        [
            Line("MiB/s sent", "mib_sent_per_second"),
            Line("Broker CPU per byte sent, ns", "cpu_ns_per_byte", (Bound(1, of_kafka=True),)),
            CPU,
        ],
    ),
    Section(
        "acks-1",
        "Bulk with acks=1, more than the machine's memory",
        [Line("GiB written", "gib"), mib_speed(Faster(1)), CPU],
    ),
    Section(
        "restart",
        "Restart after `kill -9` under load",
        restart_lines("small") + restart_lines("large", NoSlower("small", "as with the small one")),
    ),
    Section(
        "cross-check",
        "Cross-check: bulk from one producer, with no consumer",
        [
            speed(label="Records/s by `quoll bench`", case="bench"),
            speed(label="Records/s by Kafka's producer-perf-test", case="java"),
            Line("Broker CPU per record under `quoll bench`, µs", "cpu_us", case="bench"),
            Line("Broker CPU per record under producer-perf-test, µs", "cpu_us", case="java"),
        ],
    ),
    Section(
        "growth",
        f"Growth at {scaling.GROWTH_RATE:,} records/s, with a budget of {scaling.BUDGET_MIB:,} MiB",
        growth_lines(),
    ),
    Section(
        "shards",
        "Two shards against one, small batches at full speed",
        [
            speed(label="Records/s, one shard", case="1"),
            speed(label="Records/s, two shards sharing their CPUs with the load", case="2"),
            Line("CPU per record, one shard, µs", "cpu_us", case="1"),
            Line("CPU per record, two shards, µs", "cpu_us", (Bound(1.3, of_case="1", text="≤ 1.3x one shard"),), "2"),
            Line("The busier shard's share of their CPU, %", "busiest_percent", (Bound(60),), "2"),
        ],
    ),
    Section(
        "soak",
        "A long run with retention on",
        [
            RATE,
            Line("Seconds", "seconds"),
            Line("p99, the last third against the first", "p99_drift", (Bound(1.25),)),
            Line("Resident memory, the last third against the first", "resident_drift", (Bound(1.1),)),
            Line("On disk at the end, MiB", "stored_mib"),
            CPU,
        ],
    ),
]
