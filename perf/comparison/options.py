"""The command line."""

import argparse
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .results import KAFKA, KAFKA_FLUSH, QUOLL

ROOT = Path(__file__).resolve().parents[2]
BROKERS = (KAFKA, KAFKA_FLUSH, QUOLL)
PORTS = 6


@dataclass(frozen=True)
class Options:
    out: Path
    report_only: bool
    only: list[str]
    brokers: list[str]
    rounds: int
    seconds: float
    scale: float
    quoll: Path
    data: Path
    broker_cpus: set[int]
    load_cpus: set[int]
    port: int
    settings: list[str]
    quoll_bootstrap: str | None
    kafka_bootstrap: str | None

    @property
    def is_remote(self) -> bool:
        return bool(self.quoll_bootstrap or self.kafka_bootstrap)

    def bootstrap(self, broker: str) -> str | None:
        return self.quoll_bootstrap if broker == QUOLL else self.kafka_bootstrap


def names(known: Sequence[str]) -> Callable[[str], list[str]]:
    def read(text: str) -> list[str]:
        chosen = [name.strip() for name in text.split(",")]
        for name in chosen:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return chosen

    return read


def number(kind: type[int] | type[float], least: float, most: float) -> Callable[[str], float]:
    def read(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            whole = "whole " if kind is int else ""
            raise argparse.ArgumentTypeError(f"{text!r} is not a {whole}number from {least} to {most}")
        return value

    return read


def cpus(text: str) -> set[int]:
    allowed, chosen = os.sched_getaffinity(0), set[int]()
    for part in text.split(","):
        ends = part.split("-")
        if len(ends) > 2 or not all(end.isdecimal() for end in ends) or int(ends[0]) > int(ends[-1]):
            raise argparse.ArgumentTypeError(f"{text!r} is not a list of CPUs such as 0-3,8")
        span = range(int(ends[0]), int(ends[-1]) + 1)
        if not all(cpu in allowed for cpu in span):
            raise argparse.ArgumentTypeError(f"cannot run on CPUs {part}, only on {cpu_list(allowed)}")
        chosen.update(span)
    return chosen


def cpu_list(chosen: set[int]) -> str:
    return ",".join(map(str, sorted(chosen)))


def setting(text: str) -> str:
    if not all(text.partition("=")[:2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return text


def parse(rows: Sequence[str], default_rows: Sequence[str]) -> Options:
    parser = argparse.ArgumentParser(
        prog="perf/compare",
        description="Runs the same workloads against Quoll and Apache Kafka in turn. See docs/comparison.md.",
        epilog=f"Rows: {', '.join(rows)}.",
        allow_abbrev=False,
    )
    add, count = parser.add_argument, number(int, 1, 100)
    add("--out", type=Path, required=True, metavar="FOLDER", help="for results.json, results.md and the plots")
    add("--report-only", action="store_true", help="measure nothing, and render results.json again")
    add("--only", type=names(rows), default=list(default_rows), metavar="ROW,...", help="(all but soak)")
    add("--brokers", type=names(BROKERS), metavar="NAME,...", help=f"({','.join(BROKERS)})")
    add("--rounds", type=count, default=3, metavar="N", help="starts of each broker (3)")
    add("--seconds", type=number(float, 1, 3600), default=5, metavar="N", help="of a measurement; latency twice (5)")
    add("--scale", type=number(float, 0.001, 1), default=1, metavar="X", help="shrinks sizes, lags and warm-ups (1)")
    quoll = ROOT / "target/release/quoll"
    add("--quoll", type=Path, default=quoll, metavar="FILE", help="broker and load (target/release/quoll)")
    add("--data", type=Path, default=Path("/var/tmp"), metavar="FOLDER", help="on the disk to measure (/var/tmp)")
    add("--broker-cpus", type=cpus, metavar="LIST", help="(the first allowed CPU)")
    add("--load-cpus", type=cpus, metavar="LIST", help="(the last; all of them for remote clusters)")
    add("--port", type=number(int, 1, 65536 - PORTS), default=29400, metavar="N", help="the first of six (29400)")
    add(
        "--set",
        type=setting,
        action="append",
        default=[],
        dest="settings",
        metavar="KEY=VALUE",
        help="a further line for the properties of both brokers; may be repeated",
    )
    add("--quoll-bootstrap", metavar="HOST:PORT,...", help="a running cluster, in place of local brokers")
    add("--kafka-bootstrap", metavar="HOST:PORT,...", help="likewise")

    given, allowed = parser.parse_args(), os.sched_getaffinity(0)
    addresses = {name: given.quoll_bootstrap if name == QUOLL else given.kafka_bootstrap for name in BROKERS}
    remote = [name for name, address in addresses.items() if address]
    given.brokers = given.brokers or remote or list(BROKERS)
    for name in given.brokers:
        if remote and name not in remote:
            parser.error(f"--brokers has {name}, but no address is given for it, and local and remote do not mix")
    given.broker_cpus = given.broker_cpus or {min(allowed)}
    given.load_cpus = given.load_cpus or (allowed if remote else {max(allowed)})
    given.quoll, given.data = given.quoll.resolve(), given.data.resolve()
    return Options(**vars(given))
