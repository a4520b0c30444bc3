"""Who takes part in a run."""

from typing import NamedTuple

NODES = (1, 2, 3)
# Each node is a host of its own number.
CLIENT_HOST = 100
PLAIN, LEDGER = "plain", "ledger"
PARTITION_COUNTS = {PLAIN: 4, LEDGER: 3}


class Client(NamedTuple):
    name: str
    library: str
    role: str
    topic: str
    # Those of one group share the reading of their topic.
    group: str = ""
    # A member's group protocol, or a reader's rack.
    argument: str = ""


def rack(node):
    return f"rack-{node}"


def node_name(node):
    return f"node-{node}"


def partitions(topic):
    return [f"{topic}-{index}" for index in range(PARTITION_COUNTS[topic])]


WRITERS = (
    Client("rdkafka-producer", "librdkafka", "produce", PLAIN),
    Client("franz-producer", "franz-go", "produce", PLAIN),
    # librdkafka has the original protocol of transactions, and franz-go has version 2.
    Client("rdkafka-transactor", "librdkafka", "transact", LEDGER),
    Client("franz-transactor", "franz-go", "transact", LEDGER),
)
MEMBERS = tuple(
    Client(f"{protocol}-member-{number}", "librdkafka", "join", PLAIN, f"{protocol}-group", protocol)
    for protocol in ("classic", "consumer")
    for number in (1, 2)
)
READERS = (
    Client("leader-reader", "librdkafka", "read_committed", LEDGER, "leader-reader"),
    Client("rack-reader", "librdkafka", "read_committed", LEDGER, "rack-reader", rack(2)),
)
AUDITORS = tuple(
    Client(f"{group}-auditor", "librdkafka", "audit", PLAIN, group)
    for group in sorted({member.group for member in MEMBERS})
)
CLIENTS = WRITERS + MEMBERS + READERS + AUDITORS
