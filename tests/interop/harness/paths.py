"""Where things are. Everything downloaded or built lives outside the checkout."""

import functools
import os
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
KAFKA_SCRIPT = REPOSITORY / "scripts/kafka"
DRIVERS = REPOSITORY / "tests/interop/drivers"
CACHE = Path(os.environ["QUOLL_CACHE"])


@functools.cache
def kafka_classpath():
    return subprocess.check_output([KAFKA_SCRIPT, "--classpath"], text=True).strip()


def maven_classpath(pom):
    return subprocess.check_output([REPOSITORY / "scripts/maven-jars", pom], text=True).strip() + "/*"


def kafka_jar(part):
    (jar,) = Path(kafka_classpath()).parent.glob(f"kafka-{part}-[0-9]*.jar")
    return jar
