"""The clients' processes, and how far they are."""

import os
import subprocess
import sys
import threading

from chaos import network, progress
from chaos.cast import CLIENT_HOST, CLIENTS, NODES, PARTITION_COUNTS, WRITERS, partitions
from chaos.system import Failure

BOOTSTRAP = ",".join(f"{network.address(node)}:{network.PORT}" for node in NODES)


def command(client):
    if client.library == "franz-go":
        count = str(PARTITION_COUNTS[client.topic])
        return [os.environ["FRANZ_BIN"], BOOTSTRAP, client.name, client.role, client.topic, count]
    return [sys.executable, "-m", "chaos.clients.librdkafka", BOOTSTRAP, client.name]


class Workload:
    def __init__(self, history, folder):
        self.history, self.folder, self.processes = history, folder, {}
        self.latest, self.reading = {}, threading.Lock()

    def start(self):
        for client in CLIENTS:
            with self.history.path(client.name).open("w") as events, self._log(client).open("w") as log:
                self.processes[client] = subprocess.Popen(
                    network.inside(CLIENT_HOST) + command(client),
                    stdin=subprocess.PIPE,
                    stdout=events,
                    stderr=log,
                    start_new_session=True,
                )

    def _log(self, client):
        return self.folder / f"{client.name}.log"

    def watch(self):
        for client, process in self.processes.items():
            if (status := process.poll()) is not None and (status or not process.stdin.closed):
                last_words = "\n".join(self._log(client).read_text(errors="replace").splitlines()[-5:])
                raise Failure(f"{client.name} ended with status {status}:\n{last_words}")

    def _read_on(self):
        with self.reading:
            for event in self.history.read_on():
                stream = progress.stream_of(event)
                self.latest[stream] = max(event, self.latest.get(stream, event))

    def stalled_since(self, time):
        self._read_on()
        return {each for each in progress.STREAMS if each not in self.latest or self.latest[each].time <= time}

    def finish_writing(self):
        for client in WRITERS:
            self.processes[client].stdin.close()

    def unfinished(self):
        """After `finish_writing`: the writers that still run, or else the streams that have not reached the end."""
        if running := [client.name for client in WRITERS if self.processes[client].poll() is None]:
            return ", ".join(running)
        self._read_on()
        lasts = {
            partition: max(self.latest[each.name, "ack", partition].offset for each in WRITERS if each.topic == topic)
            for topic in PARTITION_COUNTS
            for partition in partitions(topic)
        }
        # A group's offset is that of the next record.
        distances = {"read": 0, "offset_stored": 1, "offset_seen": 1}
        return progress.describe(
            (who, kind, partition)
            for who, kind, partition in progress.STREAMS
            if kind in distances and self.latest[who, kind, partition].offset < lasts[partition] + distances[kind]
        )

    def kill(self):
        processes, self.processes = self.processes, {}
        for process in processes.values():
            process.kill()
            process.wait()
