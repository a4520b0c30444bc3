"""Checks that a run can work, before it takes any time."""

import os
import shutil
import socket

from . import system
from .brokers import KAFKA_SCRIPT
from .options import PORTS, Options
from .processes import Failure, output_of
from .results import QUOLL
from .rows.restart import beyond_memory_bytes
from .system import GIB

# What a fast disk takes in a second of measuring, with room for the warm-up.
BYTES_PER_SECOND = 2 * GIB


def check(options: Options) -> None:
    if not (options.quoll.is_file() and os.access(options.quoll, os.X_OK)):
        raise Failure(f"{options.quoll} is not a program: run cargo build --release -p quoll -p quoll-perf")
    needs_kafka = "cross-check" in options.only or (not options.is_remote and set(options.brokers) != {QUOLL})
    needs_openssl = "bulk-tls" in options.only and not options.is_remote
    for program, is_needed in {"taskset": True, "chrt": True, "java": needs_kafka, "openssl": needs_openssl}.items():
        if is_needed and not shutil.which(program):
            raise Failure(f"{program} must be installed")
    if not options.data.is_dir():
        raise Failure(f"--data: {options.data} is not a folder")
    if options.is_remote:
        for address in sorted({str(options.bootstrap(broker)) for broker in options.brokers}):
            output_of([options.quoll, "topic", "list", f"--bootstrap={address}"])
    else:
        check_disk(options)
        check_ports(options.port)
    if needs_kafka:
        output_of([KAFKA_SCRIPT, "--classpath"], timeout=1800)


def check_disk(options: Options) -> None:
    if system.file_system(options.data) in ("tmpfs", "ramfs"):
        raise Failure(f"--data: {options.data} is in memory, not on a disk")
    needed = max(options.seconds * BYTES_PER_SECOND, 12 * GIB * options.scale)
    if {"acks-1", "restart"} & set(options.only):
        needed = max(needed, 1.25 * beyond_memory_bytes() * options.scale)
    if (free := shutil.disk_usage(options.data).free) < needed:
        raise Failure(f"--data: {options.data} has {free / GIB:.0f} GiB free, and these rows need {needed / GIB:.0f}")


def check_ports(first: int) -> None:
    for port in range(first, first + PORTS):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            raise Failure(
                f"cannot listen on port {port} ({os.strerror(error.errno or 0)}): choose another --port"
            ) from None
