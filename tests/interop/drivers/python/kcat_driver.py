"""Drives the kcat command, which stands for the older librdkafka that distributions ship."""

import json
import os
import re
import signal
import subprocess
import sys
from itertools import groupby

from contract import emit, librdkafka_member, run


class Driver:
    def __init__(self, bootstrap):
        self.bootstrap = bootstrap

    def kcat(self, *arguments, text=""):
        command = ["kcat", "-b", self.bootstrap, *map(str, arguments)]
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
        sys.stderr.write(done.stderr)
        done.check_returncode()
        return done

    def topics(self):
        for topic in json.loads(self.kcat("-L", "-J").stdout)["topics"]:
            emit([topic["topic"], len(topic["partitions"])])

    def produce(self, topic, codec, acks):
        options = ["-P", "-vv", "-Z", "-K", "\t", "-t", topic, "-z", codec, "-X", f"acks={acks}"]
        options += ["-X", f"enable.idempotence={str(acks == '-1').lower()}"]
        # One run of kcat has one partition and one set of headers.
        runs = groupby(map(json.loads, sys.stdin), lambda each: (each["partition"], each["headers"]))
        for (partition, headers), records in runs:
            flags = [f"-H{name}" if value is None else f"-H{name}={value}" for name, value in headers]
            text = "".join(f"{each['key'] or ''}\t{each['value'] or ''}\n" for each in records)
            log = self.kcat(*options, "-p", partition, *flags, text=text).stderr
            for delivered in re.findall(r"delivered to partition (\d+) \(offset (-?\d+)\)", log):
                emit([int(number) for number in delivered])

    def consume(self, topic, _count, *offsets):
        """One run of kcat has one start offset, so each partition is read to its end in turn."""
        for partition, offset in enumerate(offsets):
            lines = self.kcat("-C", "-J", "-e", "-t", topic, "-p", partition, "-o", offset).stdout
            for got in map(json.loads, lines.splitlines()):
                flat = got.get("headers", [])
                same = {name: got[name] for name in ("partition", "offset", "key")}
                headers = list(zip(flat[::2], flat[1::2], strict=True))
                emit(same | {"timestamp": got["ts"], "value": got["payload"], "headers": headers})

    def member(self, group, topic, style):
        """This process becomes kcat, so that killing it is a crash of the member. A child watches the input."""
        parent = os.getpid()
        if os.fork() == 0:
            sys.stdin.read()
            if os.getppid() == parent:
                os.kill(parent, signal.SIGTERM)
            return
        settings = [f"-X{name}={value}" for name, value in librdkafka_member(style).items()]
        os.execvp("kcat", ["kcat", "-b", self.bootstrap, *settings, "-Equ", "-f", "[%p, %o]\n", "-G", group, topic])

    def offsets(self, topic, partition, *times):
        for time in times:
            emit(int(self.kcat("-Q", "-t", f"{topic}:{partition}:{time}").stdout.split()[-1]))


run(Driver)
