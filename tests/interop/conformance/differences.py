"""Every answer in which Quoll differs from Kafka on purpose."""

from fnmatch import fnmatchcase
from typing import NamedTuple


class Difference(NamedTuple):
    """`path` and `case` are shell patterns for a field, as a failure prints it, and a test name.
    `values`, if given, are the only (Kafka's, Quoll's) pairs that the field may hold."""

    path: str
    reason: str
    case: str = "*"
    values: tuple = ()

    def excuses(self, case, path, kafka, quoll):
        applies = fnmatchcase(case, self.case) and fnmatchcase(path, self.path)
        return applies and (not self.values or (kafka, quoll) in self.values)


DIFFERENCES = [
    Difference(
        "ApiVersions/api_keys/*",
        "Quoll advertises only what it serves. A case checks its ranges against served.py.",
    ),
    Difference(
        "ApiVersions/*_features*",
        "Kafka's feature levels stand for APIs and record formats that Quoll does not have.",
    ),
    Difference(
        "CreateTopics/*/configs/min.insync.replicas/config_source",
        "Kafka stores this default as a cluster setting, for its eligible leader replicas. Raft needs none.",
        values=((3, 5),),
    ),
    Difference(
        "Produce/*/error_code",
        "Kafka reports its own exception as UNKNOWN_SERVER_ERROR. Quoll says that the batch is bad.",
        case="test_what_kafka_cannot_parse*",
        values=((-1, 87), (-1, 2)),
    ),
    Difference(
        "Produce/*_offset",
        "Kafka stores these malformed batches, and its consumers then misread them. Quoll refuses them.",
        case="test_what_kafka_does_not_notice*",
        values=((0, -1),),
    ),
    Difference(
        "Produce/*/error_code",
        "The same refusal.",
        case="test_what_kafka_does_not_notice*",
        values=((0, 87),),
    ),
]
