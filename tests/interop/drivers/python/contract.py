"""The part of the drivers' contract (../README.md) that the Python drivers share."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

# What `visit` writes to each partition.
GREETINGS = [b"zero", b"one", b"two"]


def run(driver):
    bootstrap, command, *arguments = sys.argv[1:]
    getattr(driver(bootstrap), command)(*arguments)


def emit(value):
    # One write, because clients report from their own threads.
    sys.stdout.write(json.dumps(value) + "\n")
    sys.stdout.flush()


def to_bytes(text):
    return None if text is None else text.encode()


def to_text(data):
    return None if data is None else data.decode()


def input_records():
    """Yields (partition, timestamp, key, value, headers)."""
    for each in map(json.loads, sys.stdin):
        headers = [(name, to_bytes(value)) for name, value in each["headers"]]
        yield each["partition"], each["timestamp"], to_bytes(each["key"]), to_bytes(each["value"]), headers


def visit_all(visit):
    """`visit(login)` returns the values that it read."""
    logins = [json.loads(line) for line in sys.stdin]
    with ThreadPoolExecutor(len(logins)) as pool:
        for values in pool.map(visit, logins):
            emit(sorted(map(to_text, values)))


def watch_input():
    """Returns a function that tells whether standard input is still open."""
    reader = threading.Thread(target=sys.stdin.read, daemon=True)
    reader.start()
    return reader.is_alive


def librdkafka_member(style):
    # Commits that queue up faster than look-ups are answered make librdkafka drop a new coordinator again and again.
    usual = {"auto.offset.reset": "earliest", "auto.commit.interval.ms": 500, "fetch.wait.max.ms": 50}
    if style == "consumer":
        return usual | {"group.protocol": "consumer"}
    return usual | {
        "partition.assignment.strategy": "range" if style == "eager" else "cooperative-sticky",
        "heartbeat.interval.ms": 500,
        "session.timeout.ms": 10_000,
    }


def emit_record(partition, offset, timestamp, key, value, headers):
    emit(
        {
            "partition": partition,
            "offset": offset,
            "timestamp": timestamp,
            "key": to_text(key),
            "value": to_text(value),
            "headers": [(name, to_text(data)) for name, data in headers or []],
        }
    )
