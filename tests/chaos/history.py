"""What happened in a run: a file for each participant, with a line of JSON for each event.

| Kind | Says that | Fields |
|---|---|---|
| send, ack | A record was handed to the producer; was acknowledged | partition, record, transaction; offset |
| commit_asked, committed, aborted | A transaction's commit was asked for; its end was confirmed | transaction |
| assigned, read | A consumer starts anew on a partition; got a record | group, partition; offset, record |
| offset_asked, offset_stored | A member sent a commit; it was confirmed | group, partition, offset, began |
| offset_seen | The group's offset was looked up, and is negative if there is none | group, partition, offset, began |
| stored | A stopped node holds a record. The note is what its marker says | partition, offset, record, note |
| fault, struck, healed | A fault began; was seen to have an effect; ended | fault, note |
| flipped | This node had changed bytes in a replica from `began` until now | partition, began |
| error | A node logged an error | note |
| recovery | Replicas had from `began` to get in sync. The note names any that did not | began, note |
| progress_due | Every client had to get on since `began`, but those of the note's topic | began, note |
"""

import json
import sys
import threading
import time
import zlib
from typing import NamedTuple


class Event(NamedTuple):
    # Of CLOCK_MONOTONIC, which all processes share.
    time: float
    who: str
    kind: str
    partition: str = ""
    offset: int = -1
    record: str = ""
    transaction: str = ""
    group: str = ""
    began: float = 0.0
    fault: str = ""
    note: str = ""


def label(value):
    """Stands for a record's value: its first word, which is unique, and a checksum of all of it."""
    return f"{value[:64].partition(b' ')[0].decode(errors='replace')}#{zlib.crc32(value):08x}"


class Recorder:
    def __init__(self, file, who):
        self.file, self.who, self.lock = file, who, threading.Lock()

    def __call__(self, kind, **fields):
        with self.lock:
            now = time.monotonic()
            self.file.write(json.dumps({"time": now, "who": self.who, "kind": kind} | fields) + "\n")
            self.file.flush()
        return now


class History:
    """Follows the files of a folder while they grow."""

    def __init__(self, folder):
        self.folder, self.events, self.positions = folder, [], {}

    def path(self, who):
        return self.folder / f"{who}.jsonl"

    def recorder(self, who):
        return Recorder(self.path(who).open("a"), who)

    def read_on(self):
        """Returns the new events."""
        known = len(self.events)
        for path in self.folder.glob("*.jsonl"):
            with path.open("rb") as file:
                file.seek(self.positions.get(path, 0))
                for line in file:
                    if line.endswith(b"\n"):
                        self.positions[path] = self.positions.get(path, 0) + len(line)
                        self.events.append(parse(line))
        return self.events[known:]


def parse(line):
    # A long run repeats the same few strings a million times.
    return Event(
        **{name: sys.intern(value) if type(value) is str else value for name, value in json.loads(line).items()}
    )
