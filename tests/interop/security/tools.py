"""Kafka's own tools, logged in as a super user."""

import subprocess

from harness.broker import QUICK_JVM
from harness.paths import kafka_classpath
from security.nodes import INTERNAL, SCRAM_MODULE, jaas
from security.passwords import password
from security.session import SCRAM_512


def run_tool(node, name, arguments):
    """Goes through the listener whose certificate names no host. Returns what the tool printed."""
    settings = {
        "security.protocol": "SASL_SSL",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": node.authority,
        "ssl.endpoint.identification.algorithm": "",
        "sasl.mechanism": SCRAM_512,
        "sasl.jaas.config": jaas(SCRAM_MODULE, username="node", password=password("node")),
    }
    file = node.properties.with_name("tool.properties")
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    command = ["java", *QUICK_JVM, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", kafka_classpath()]
    command += [f"org.apache.kafka.tools.{name}", "--bootstrap-server", f"127.0.0.1:{node.ports[INTERNAL]}"]
    command += ["--command-config", file, *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
