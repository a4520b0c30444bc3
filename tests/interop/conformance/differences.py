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
        "Most of Kafka's feature levels stand for APIs that Quoll does not have. It has one of its own.",
    ),
    Difference(
        "CreateTopics/*/configs/min.insync.replicas/config_source",
        "Kafka stores this default as a cluster setting, for its eligible leader replicas. Raft needs none.",
        values=((3, 5),),
    ),
    Difference(
        "DescribeConfigs/*/configs/min.insync.replicas/config_source",
        "The same cluster setting.",
        values=((3, 5),),
    ),
    Difference(
        "DescribeConfigs/*/configs/min.insync.replicas/synonyms/*",
        "The same cluster setting.",
    ),
    Difference(
        "DescribeConfigs/*/configs/node.id/synonyms/node.id again",
        "Only in Quoll does node.id have a default.",
    ),
    Difference(
        "DescribeConfigs/*/error_message",
        "Quoll says which topic is missing.",
        values=(("", "<text>"),),
    ),
    Difference(
        "CreatePartitions/*/error_message",
        "The same.",
        values=((None, "<text>"),),
    ),
    Difference(
        "DescribeConfigs/*/documentation",
        "Each broker explains its settings in its own words.",
        case="test_documentation*",
    ),
    Difference(
        "*AlterConfigs/*/error_*",
        "Kafka stores a broker setting that it does not know, and resizes thread pools that Quoll does not have.",
        case="test_a_broker_setting_that_only_kafka_takes*",
        values=((0, 42), (None, "<text>")),
    ),
    Difference(
        "Produce/*/error_code",
        "Kafka reports its own exception as UNKNOWN_SERVER_ERROR. Quoll says that the batch is bad.",
        case="test_what_kafka_cannot_parse*",
        values=((-1, 87), (-1, 2), (-1, 76)),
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
    Difference(
        "Produce/*/record_errors",
        "In these refusals Quoll names the record whose offset is wrong.",
        case="test_what_kafka_*offset gap*",
    ),
    Difference(
        "Produce/*/error_message",
        "Quoll says what is wrong with every bad batch. Kafka does so only for faults of single records.",
        values=((None, "<text>"),),
    ),
    Difference(
        "Metadata/topics/*",
        "Quoll waits for the topic that it creates, which saves the client a retry. Kafka says that it is unknown.",
        case="test_the_answer_that_creates_a_topic*",
    ),
    Difference(
        "Fetch/*/error_code",
        "The leader may have that offset, and a consumer that is told otherwise could reset its position.",
        case="test_a_fetch_past_a_followers_end",
        values=((1, 78),),
    ),
    Difference(
        "*/case-1/*/leader_epoch",
        "An epoch is a Raft term, so none begins while a partition has no leader. Kafka's controller counts one.",
        case="test_with_a_node_down",
        values=((1, 0), (1, -1)),
    ),
    Difference(
        "ListOffsets/topics/case-2/*/offset",
        "What a majority has flushed is committed. Kafka hides it until min.insync.replicas have it.",
        case="test_with_a_node_down",
        values=((1, 2),),
    ),
    Difference(
        "ConsumerGroupHeartbeat/heartbeat_interval_ms",
        "A member whose assignment is about to change is asked back five times as soon, so its group settles sooner.",
        values=((6000, 1200),),
    ),
    Difference(
        "Fetch/*",
        "A session ends with its connection, so no other shard needs it. Clients open a new one when they reconnect.",
        case="test_a_session_on_another_connection",
    ),
    Difference(
        "InitProducerId/*",
        "Quoll waits for the last transaction's markers, which spares the client a pause and a retry.",
        case="test_the_first_answer_to_a_start_that_aborts",
        values=((51, 0), (-1, "<id>"), (-1, 2)),
    ),
    Difference(
        "EndTxn/error_code",
        "Kafka aborts the open transaction before it looks at the caller's epoch. A fenced producer should do no harm.",
        case="test_a_stale_bump_during_a_transaction",
        values=((90, 0),),
    ),
    Difference(
        "Fetch/*/aborted_transactions",
        "A consumer has no use for an aborted transaction of which it gets neither a batch nor the marker.",
        case="test_an_aborted_transaction_around_the_batches_read",
    ),
    Difference(
        "DescribeProducers/*/error_message",
        "Quoll explains every refusal. Kafka does so only if the whole topic is unknown.",
        values=((None, "<text>"),),
    ),
    Difference(
        "ListTransactions/transaction_states",
        "A regex is matched against bytes unless it needs Unicode, whose tables are large.",
        case="test_a_dot_for_a_letter_of_two_bytes",
    ),
    Difference(
        "TransactionLogValue/transaction_partitions",
        "Kafka has two ways to say that there are none, and reads both.",
        values=((None, []),),
    ),
    Difference(
        "TransactionLogValue/previous_producer_id",
        "Quoll keeps the previous id in a tagged field of its own, together with its epoch.",
        values=(("<id>", -1),),
    ),
    Difference(
        "TransactionLogValue/client_transaction_version",
        "Quoll goes by each request's version, and stores none.",
        values=((2, 0),),
    ),
    Difference(
        "Login/challenged",
        "Quoll answers an unknown SCRAM user as it does a wrong password, so that nobody learns which users exist.",
        case="test_an_unknown_scram_user*",
        values=((False, True),),
    ),
    Difference(
        "Login/error_code",
        "Kafka 4 locks librdkafka before 2.6.1 out of SCRAM. The proof covers the server's nonce either way.",
        case="test_the_final_nonce_of_old_librdkafka",
        values=((58, 0),),
    ),
    Difference(
        "CreateAcls/*/error_*",
        "Kafka reports its own exception as UNKNOWN_SERVER_ERROR. Quoll says that the ACL is invalid.",
        case="test_a_filters_value_in_an_acl",
        values=((-1, 42), (None, "<text>")),
    ),
    Difference(
        "AlterUserScramCredentials/*/error_*",
        "Kafka reports its own exception as UNKNOWN_SERVER_ERROR. Quoll says that the credential is unacceptable.",
        case="test_an_empty_salted_password",
        values=((-1, 93), (None, "<text>")),
    ),
    Difference(
        "AlterPartitionReassignments/*/error_message",
        "Quoll says in words too that there is no move to cancel.",
        case="test_an_assignment?cancelled*",
        values=((None, "<text>"),),
    ),
    Difference(
        "Connection/closed",
        "Quoll treats the value UNKNOWN in an ACL or a filter like any other that it does not know.",
        case="test_the_value_unknown*",
        values=((True, False),),
    ),
    Difference(
        "*AlterConfigs/*/error_message",
        "Quoll explains a missing permission for a broker as it does for a topic.",
        case="test_each_permission_is_needed*",
        values=((None, "<text>"),),
    ),
    Difference(
        "IncrementalAlterConfigs/*/error_message",
        "The same.",
        case="test_settings_of_topics_and_brokers_in_one_request",
        values=((None, "<text>"),),
    ),
    Difference(
        "*Topics/*/error_message",
        "Quoll says which quota was exceeded.",
        case="test_mutations_over_the_quota*",
        values=((None, "<text>"),),
    ),
    Difference(
        "Fetch/*/current_leader/*",
        "Quoll's replicas do not use Fetch, so whoever claims to be one is not sent to the leader.",
        case="test_a_fetch_with_a_replica_id*",
        values=((1, -1), (0, -1)),
    ),
]
