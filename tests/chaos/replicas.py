"""Adds what a stopped node holds to the history."""

import json
import subprocess

from chaos.cast import PARTITION_COUNTS, partitions
from chaos.history import label
from chaos.system import Failure, execute


def record_contents(node):
    execute(node.binary, "inspect", "verify", node.data)
    for topic in PARTITION_COUNTS:
        for partition in partitions(topic):
            command = [node.binary, "inspect", "dump", node.data, partition, "--records"]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as dump:
                for offset, record, outcome in with_outcomes(map(json.loads, dump.stdout)):
                    node.record("stored", partition=partition, offset=offset, record=record, note=outcome)
            if dump.returncode:
                raise Failure(f"{partition} of {node.name} cannot be dumped")


def with_outcomes(entries):
    """Yields each record's offset, its label, and how its transaction ended if it has one."""
    undecided = {}
    for entry in entries:
        if not (batch := entry.get("batch")):
            continue
        if batch["commits"] is not None:
            outcome = "committed" if batch["commits"] else "aborted"
            yield from ((*each, outcome) for each in undecided.pop(batch["producer_id"], []))
            continue
        # A value that is not text comes as an object, and then matches none that was sent.
        records = [(each["offset"], label(str(each["value"]).encode())) for each in entry["records"]]
        if batch["transactional"]:
            undecided.setdefault(batch["producer_id"], []).extend(records)
        else:
            yield from ((*each, "") for each in records)
    yield from ((*each, "open") for records in undecided.values() for each in records)
