"""A framework's process, from the jars of a POM in `java`."""

import subprocess
from pathlib import Path

from harness.broker import QUICK_JVM
from harness.clients import compile_java
from harness.connection import eventually
from harness.paths import maven_classpath

SOURCES = Path(__file__).parent / "java"


def classpath(pom):
    return maven_classpath(SOURCES / f"{pom}.pom.xml")


def built(pom, main, out):
    """The class path of our own program `main`."""
    return compile_java(SOURCES / f"{main}.java", classpath(pom), out)


def await_that(condition, what):
    """A JVM on a busy machine is slow, and polling it hard would make it slower."""
    return eventually(condition, what, seconds=120, pause=0.1)


class Jvm:
    """Runs `main` on a file of `settings` and on `arguments`. That file, its log and its output are in `folder`."""

    def __init__(self, folder, classes, main, settings, *arguments):
        folder.mkdir()
        self.log, self.output = folder / "log", folder / "output"
        (properties := folder / "properties").write_text("".join(f"{key}={settings[key]}\n" for key in settings))
        options = ["-Xmx512m", f"-Djava.io.tmpdir={folder}", "-Dorg.slf4j.simpleLogger.showDateTime=true"]
        self.command = ["java", *QUICK_JVM, *options, "-cp", classes, main, properties, *arguments]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("ab") as log, self.output.open("wb") as output:
            self.process = subprocess.Popen(self.command, stdout=output, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def said(self, start):
        """The rest of each line since its last start that begins with the words `start`."""
        lines = self.output.read_text().split("\n")[:-1]
        return [line.removeprefix(f"{start} ") for line in lines if line.startswith(f"{start} ")]

    def await_that(self, condition, what):
        def holds():
            assert self.process.poll() is None, f"the JVM has ended:\n{self.log.read_text()[-4000:]}"
            return condition()

        return await_that(holds, f"{what} (see {self.log})")
