"""The real clients: what each can do, how its driver is built, and how a test calls it."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.batches import CODECS
from harness.broker import QUICK_JVM
from harness.paths import CACHE, DRIVERS, kafka_classpath


def cached(name, install):
    """A folder of the cache, which `install(folder)` fills the first time."""
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CACHE / name).exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                (folder := Path(scratch) / name).mkdir()
                install(folder)
                folder.rename(CACHE / name)
    return CACHE / name


def debian_packages(*names):
    """The folder that they are unpacked in."""

    def unpack(folder):
        # Package lists of our own, so that this needs no root and leaves the system alone.
        with tempfile.TemporaryDirectory() as lists:
            Path(lists, "partial").mkdir()
            apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={lists}", "-o", f"Dir::Cache={lists}"]
            subprocess.check_call([*apt, "update"])
            subprocess.check_call([*apt, "download", *names], cwd=lists)
            for package in Path(lists).glob("*.deb"):
                subprocess.check_call(["dpkg-deb", "--extract", package, folder])

    return cached(names[0], unpack)


def compile_java(source, classpath, out):
    """Returns the class path that runs it."""
    paths = ["-cp", classpath, "-sourcepath", source.parent, "-d", out]
    subprocess.check_call(["javac", "-Xlint:all,-path", "-Werror", "-proc:none", *paths, source])
    return f"{out}:{classpath}"


# Each of these takes a folder to build in and returns the driver's command line.


def java(out):
    classes = compile_java(DRIVERS / "java/Driver.java", kafka_classpath(), out)
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return ["java", *QUICK_JVM, quiet, "-cp", classes, "Driver"]


def python(script):
    return lambda _: [sys.executable, DRIVERS / "python" / script]


def go(package, versions="go.mod"):
    def build(out):
        command = ["go", "build", "-buildvcs=false", f"-modfile={versions}", "-o", out, f"./{package}"]
        subprocess.check_call(command, cwd=DRIVERS / "go")
        return [out / package]

    return build


def kafkajs(_):
    def install(folder):
        shutil.copytree(DRIVERS / "node", folder, dirs_exist_ok=True)
        subprocess.check_call(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder)

    digest = hashlib.sha256((DRIVERS / "node/package-lock.json").read_bytes()).hexdigest()
    modules = cached(f"node-{digest[:12]}", install) / "node_modules"
    return ["env", f"NODE_PATH={modules}", "node", DRIVERS / "node/driver.js"]


def kcat(out):
    driver = python("kcat_driver.py")(out)
    if shutil.which("kcat"):
        return driver
    root = debian_packages("kcat", "librdkafka1", "libyajl2") / "usr"
    (library,) = root.glob("lib/*/librdkafka.so.1")
    return ["env", f"PATH={root / 'bin'}:{os.environ['PATH']}", f"LD_LIBRARY_PATH={library.parent}", *driver]


@dataclass
class Kind:
    build: Callable
    # Commands, codecs and record features that the client itself does not have.
    lacks: tuple = ()


KINDS = {
    "java": Kind(java),
    "confluent-kafka": Kind(python("confluent_driver.py"), ("offsets failover",)),
    "kcat": Kind(kcat, ("create", "delete", "timestamps", "empty bytes")),
    "kafka-python": Kind(python("kafka_python_driver.py"), ("null headers", "cooperative")),
    "franz-go": Kind(go("franz")),
    "sarama": Kind(go("sarama"), ("cooperative",)),
    "old-sarama": Kind(go("sarama", "old-sarama.mod"), ("cooperative", "zstd")),
    "kafkajs": Kind(kafkajs, ("consume", "cooperative", "failover", "null headers", "snappy", "lz4", "zstd")),
}


def able_to(*features):
    return [name for name, kind in KINDS.items() if not set(features) & set(kind.lacks)]


class Client:
    """A built driver. Its commands are in drivers/README.md."""

    def __init__(self, name, folder):
        self.name, self.folder, self.lacks = name, folder, KINDS[name].lacks
        self.codecs = [each for each in CODECS if each not in self.lacks]
        self.command = KINDS[name].build(folder)

    @contextlib.contextmanager
    def start(self, broker, *arguments):
        command = [*self.command, broker.address, *map(str, arguments)]
        with tempfile.NamedTemporaryFile(dir=self.folder) as output:
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output)
            try:
                yield Running(process, Path(output.name))
            finally:
                process.kill()
                process.wait()

    def run(self, broker, *arguments, records=()):
        with self.start(broker, *arguments) as running:
            running.feed(records)
            return running.finish()


@dataclass
class Running:
    process: subprocess.Popen
    output: Path

    def feed(self, records):
        self.process.stdin.write("".join(json.dumps(each) + "\n" for each in records).encode())
        self.process.stdin.flush()

    def lines_so_far(self):
        assert not self.process.poll(), "the driver failed"
        return self.output.read_bytes().count(b"\n")

    def finish(self):
        self.process.stdin.close()
        if status := self.process.wait(90):
            raise subprocess.CalledProcessError(status, self.process.args)
        return [json.loads(line) for line in self.output.read_bytes().splitlines()]
