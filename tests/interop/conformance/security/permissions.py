"""For each served API, one or more requests and the permissions that each needs."""

from collections.abc import Callable
from dataclasses import dataclass

from conformance.security import quotas, scram
from conformance.security.acls import (
    ALTER,
    ALTER_CONFIGS,
    CLUSTER,
    CLUSTER_ACTION,
    CREATE,
    DELETE,
    DESCRIBE,
    DESCRIBE_CONFIGS,
    GROUP,
    IDEMPOTENT_WRITE,
    READ,
    TOPIC,
    TRANSACTIONAL_ID,
    WRITE,
    allow,
    matching,
)
from conformance.served import SERVED
from harness import errors
from harness.batches import batch
from harness.raw import BROKER, LATEST, QUORUM, edits, new_topic

REFUSALS = {
    TOPIC: errors.TOPIC_AUTHORIZATION_FAILED,
    GROUP: errors.GROUP_AUTHORIZATION_FAILED,
    CLUSTER: errors.CLUSTER_AUTHORIZATION_FAILED,
    TRANSACTIONAL_ID: errors.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
PATIENT = {"timeout_ms": 10_000}


@dataclass
class Row:
    api: str
    # Pairs of an operation and a kind of resource.
    needs: tuple
    # Gives the request's fields, from a scene and a version.
    request: Callable
    first: int = 0
    last: int = 99
    # An operation on the same resource that would do as well.
    instead: int | None = None
    # The error of a refusal, if it is not that of the resource whose permission is missing.
    refusal: int | None = None
    # The error that remains for a caller who has the permissions.
    outcome: int = errors.NONE
    # For an API that leaves things out and gives no error: whether an answer has them.
    shows: Callable | None = None
    # Whether the request uses its scene up.
    once: bool = False
    # Whether it asks about each of its scene's topics, however many.
    many_topics: bool = False
    # False if a permitted answer is the broker's whole history. Only its errors are compared then.
    comparable: bool = True

    @property
    def versions(self):
        return [each for each in SERVED[self.api] if self.first <= each <= self.last]


ROWS = {}


def row(label, *needs, **options):
    """The label starts with the API's name."""

    def add(request):
        ROWS[label] = Row(label.split()[0], needs, request, **options)
        return request

    return add


def each_topic(scene, field="partitions", partition=0, name="name"):
    return [{name: each.name, field: [partition]} for each in scene.topics]


def writes(scene, records):
    return {"acks": -1, "topic_data": [each.writes({0: records}) for each in scene.topics], **PATIENT}


@row("Produce", (WRITE, TOPIC), many_topics=True)
def produce(scene, _):
    return writes(scene, batch(b"v"))


@row("Produce in a transaction", (WRITE, TRANSACTIONAL_ID), (WRITE, TOPIC), once=True)
def produce_in_a_transaction(scene, _):
    producer = scene.producer_in_transaction
    return writes(scene, producer.batch()) | {"transactional_id": producer.name}


@row("Produce with a transactional id and a plain batch", (WRITE, TOPIC))
def produce_outside_a_transaction(scene, _):
    return writes(scene, batch(b"v")) | {"transactional_id": scene.name(TRANSACTIONAL_ID)}


@row("Fetch", (READ, TOPIC), many_topics=True)
def fetch(scene, _):
    return {"topics": [each.reads({0: 0}) for each in scene.topics]}


@row("ListOffsets", (DESCRIBE, TOPIC), many_topics=True)
def list_offsets(scene, _):
    return {"replica_id": -1, "topics": each_topic(scene, partition={"timestamp": LATEST}), **PATIENT}


@row("OffsetForLeaderEpoch", (DESCRIBE, TOPIC), many_topics=True)
@row("OffsetForLeaderEpoch by the cluster's permission", (CLUSTER_ACTION, CLUSTER), refusal=REFUSALS[TOPIC])
def offset_for_leader_epoch(scene, _):
    return {"replica_id": -1, "topics": each_topic(scene, partition={}, name="topic")}


@row("OffsetForLeaderEpoch with a replica id", (DESCRIBE, TOPIC), first=3)
def offset_for_leader_epoch_of_a_replica(scene, version):
    return offset_for_leader_epoch(scene, version) | {"replica_id": 2}


@row("DeleteRecords", (DELETE, TOPIC), many_topics=True)
def delete_records(scene, _):
    return {"topics": each_topic(scene, partition={"offset": 0}), **PATIENT}


@row("Metadata", (DESCRIBE, TOPIC))
@row("Metadata without creation", (DESCRIBE, TOPIC), first=4, many_topics=True)
def metadata(scene, _):
    names = [{"name": each.name} for each in scene.topics]
    return {"topics": names, "allow_auto_topic_creation": False, "include_topic_authorized_operations": True}


@row("Metadata by id", (DESCRIBE, TOPIC), first=12, many_topics=True)
def metadata_by_id(scene, version):
    return metadata(scene, version) | {"topics": [{"name": None, "topic_id": each.id} for each in scene.topics]}


@row("Metadata of all topics", (DESCRIBE, TOPIC), shows=lambda answer: answer.topics)
def metadata_of_all_topics(scene, version):
    return metadata(scene, version) | {"topics": None if version else []}


@row("DescribeTopicPartitions", (DESCRIBE, TOPIC), many_topics=True)
def describe_topic_partitions(scene, _):
    return {"topics": [{"name": each.name} for each in scene.topics]}


@row("DescribeTopicPartitions of all topics", (DESCRIBE, TOPIC), shows=lambda answer: answer.topics)
def describe_all_topic_partitions(scene, version):
    return describe_topic_partitions(scene, version) | {"topics": []}


@row("CreateTopics", (CREATE, TOPIC), once=True)
@row("CreateTopics by the cluster's permission", (CREATE, CLUSTER), once=True, refusal=REFUSALS[TOPIC])
def create_topics(scene, _):
    return {"topics": [new_topic(scene.name(TOPIC))], **PATIENT}


@row("DeleteTopics", (DELETE, TOPIC), once=True, many_topics=True)
@row("DeleteTopics by the cluster's permission", (DELETE, CLUSTER), once=True, refusal=REFUSALS[TOPIC])
def delete_topics(scene, _):
    names = [each.name for each in scene.topics]
    return {"topic_names": names, "topics": [{"name": each} for each in names], **PATIENT}


@row("DeleteTopics by id", (DELETE, TOPIC), first=6, once=True, many_topics=True)
def delete_topics_by_id(scene, _):
    return {"topics": [{"topic_id": each.id} for each in scene.topics], **PATIENT}


@row("CreatePartitions", (ALTER, TOPIC), once=True, many_topics=True)
def create_partitions(scene, _):
    return {"topics": [{"name": each.name, "count": 2, "assignments": None} for each in scene.topics], **PATIENT}


@row("DescribeConfigs of topics", (DESCRIBE_CONFIGS, TOPIC), many_topics=True)
def describe_topic_configs(scene, _):
    wanted = {"resource_type": TOPIC, "configuration_keys": ["retention.ms"]}
    return {"resources": [wanted | {"resource_name": each.name} for each in scene.topics]}


@row("DescribeConfigs of a broker", (DESCRIBE_CONFIGS, CLUSTER))
def describe_broker_configs(*_):
    return {"resources": [{"resource_type": BROKER, "resource_name": "1", "configuration_keys": ["log.roll.ms"]}]}


@row("AlterConfigs of topics", (ALTER_CONFIGS, TOPIC), many_topics=True)
@row("IncrementalAlterConfigs of topics", (ALTER_CONFIGS, TOPIC), many_topics=True)
def alter_topic_configs(scene, _):
    return {"resources": [edits(TOPIC, each.name, {}) for each in scene.topics]}


@row("AlterConfigs of a broker", (ALTER_CONFIGS, CLUSTER))
@row("IncrementalAlterConfigs of a broker", (ALTER_CONFIGS, CLUSTER))
def alter_broker_configs(*_):
    return {"resources": [edits(BROKER, "1", {})], "validate_only": True}


@row("IncrementalAlterConfigs of all brokers", (ALTER_CONFIGS, CLUSTER))
def alter_cluster_configs(*_):
    return {"resources": [edits(BROKER, "", {"log.roll.ms": "1000"})], "validate_only": True}


@row("ListConfigResources", (DESCRIBE_CONFIGS, CLUSTER))
def list_config_resources(*_):
    return {"resource_types": [BROKER]}


@row("DescribeLogDirs", (DESCRIBE, CLUSTER), first=3)
@row("DescribeLogDirs before it had an error", (DESCRIBE, CLUSTER), last=2, shows=lambda answer: answer.results)
def describe_log_dirs(scene, _):
    return {"topics": each_topic(scene, name="topic")}


@row("ElectLeaders", (ALTER, CLUSTER), outcome=errors.ELECTION_NOT_NEEDED)
def elect_leaders(scene, _):
    return {"topic_partitions": each_topic(scene, name="topic")}


@row("ElectLeaders everywhere", (ALTER, CLUSTER), first=1, comparable=False)
def elect_all_leaders(*_):
    return {"topic_partitions": None}


@row("AlterPartitionReassignments", (ALTER, CLUSTER))
def alter_partition_reassignments(scene, _):
    return {"topics": each_topic(scene, partition={"partition_index": 0, "replicas": [1]}), **PATIENT}


@row("ListPartitionReassignments", (DESCRIBE, CLUSTER))
def list_partition_reassignments(*_):
    return {"topics": None, **PATIENT}


@row("UnregisterBroker", (ALTER, CLUSTER), outcome=errors.BROKER_ID_NOT_REGISTERED)
def unregister_broker(*_):
    return {"broker_id": 77}


@row("AddRaftVoter", (ALTER, CLUSTER), outcome=errors.INCONSISTENT_CLUSTER_ID)
def add_raft_voter(*_):
    return {"cluster_id": "another", "voter_id": 77, **PATIENT}


@row("RemoveRaftVoter", (ALTER, CLUSTER), outcome=errors.INCONSISTENT_CLUSTER_ID)
def remove_raft_voter(*_):
    return {"cluster_id": "another", "voter_id": 77}


@row("DescribeQuorum", (DESCRIBE, CLUSTER), comparable=False)
def describe_quorum(*_):
    return {"topics": QUORUM}


@row("DescribeCluster", (DESCRIBE, CLUSTER), shows=lambda answer: answer.cluster_authorized_operations)
def describe_cluster(*_):
    return {"include_cluster_authorized_operations": True}


@row(
    "Metadata of the cluster", (DESCRIBE, CLUSTER), first=8, last=10, shows=lambda it: it.cluster_authorized_operations
)
def metadata_of_the_cluster(*_):
    return {"topics": [], "include_cluster_authorized_operations": True}


@row("FindCoordinator of a group", (DESCRIBE, GROUP))
def find_group_coordinator(scene, _):
    return {"key": scene.group.name, "coordinator_keys": [scene.group.name]}


@row("FindCoordinator of a transaction", (DESCRIBE, TRANSACTIONAL_ID), first=1)
def find_transaction_coordinator(scene, _):
    return {"key_type": 1, "key": scene.producer.name, "coordinator_keys": [scene.producer.name]}


@row("JoinGroup", (READ, GROUP), once=True)
def join_group(scene, _):
    fields = {"session_timeout_ms": 30_000, "rebalance_timeout_ms": 30_000, "protocol_type": "consumer"}
    return scene.member.identity() | fields | {"protocols": [{"name": "range", "metadata": b"b"}]}


@row("SyncGroup", (READ, GROUP))
def sync_group(scene, version):
    return heartbeat(scene, version) | {"protocol_type": "consumer", "protocol_name": "range"}


@row("Heartbeat", (READ, GROUP))
def heartbeat(scene, _):
    return scene.member.identity() | {"generation_id": scene.member.generation}


@row("LeaveGroup", (READ, GROUP), once=True)
def leave_group(scene, _):
    me = {"member_id": scene.member.id}
    return {"group_id": scene.group.name, "members": [me], **me}


@row("OffsetCommit", (READ, GROUP), (READ, TOPIC), many_topics=True)
def offset_commit(scene, _):
    return {"group_id": scene.group.name, "topics": each_topic(scene, partition={"committed_offset": 1})}


@row("OffsetFetch", (DESCRIBE, GROUP), (DESCRIBE, TOPIC), many_topics=True)
def offset_fetch(scene, _):
    asked = {"group_id": scene.group_with_offsets.name, "topics": each_topic(scene, "partition_indexes")}
    return asked | {"groups": [asked]}


@row(
    "OffsetFetch of all topics",
    (DESCRIBE, GROUP),
    (DESCRIBE, TOPIC),
    first=2,
    shows=lambda answer: answer.get("groups", [answer])[0].topics,
)
def offset_fetch_of_all_topics(scene, _):
    asked = {"group_id": scene.group_with_offsets.name, "topics": None}
    return asked | {"groups": [asked]}


@row("OffsetDelete", (DELETE, GROUP), (READ, TOPIC), many_topics=True)
def offset_delete(scene, _):
    return {"group_id": scene.group_with_offsets.name, "topics": each_topic(scene, partition={})}


@row("DescribeGroups", (DESCRIBE, GROUP))
def describe_groups(scene, _):
    return {"groups": [scene.member.group.name], "include_authorized_operations": True}


@row("ListGroups", (DESCRIBE, GROUP), shows=lambda answer: answer.groups)
@row("ListGroups by the cluster's permission", (DESCRIBE, CLUSTER), shows=lambda it: it.groups, comparable=False)
def list_groups(scene, _):
    assert scene.member
    return {}


@row("DeleteGroups", (DELETE, GROUP), once=True)
def delete_groups(scene, _):
    return {"groups_names": [scene.group_with_offsets.name]}


@row("ConsumerGroupHeartbeat", (READ, GROUP), (DESCRIBE, TOPIC), once=True)
def consumer_group_heartbeat(scene, _):
    return scene.joining_consumer(scene.topics)


@row("ConsumerGroupDescribe", (DESCRIBE, GROUP), (DESCRIBE, TOPIC))
def consumer_group_describe(scene, _):
    return {"group_ids": [scene.consumer_group.name], "include_authorized_operations": True}


@row("InitProducerId", (IDEMPOTENT_WRITE, CLUSTER))
@row("InitProducerId by a topic's permission", (WRITE, TOPIC), refusal=REFUSALS[CLUSTER])
def init_idempotent_producer(scene, _):
    scene.admin.new_producer_id()
    return {"transactional_id": None}


@row("InitProducerId for transactions", (WRITE, TRANSACTIONAL_ID))
def init_transactional_producer(scene, _):
    return {"transactional_id": scene.producer.name, "transaction_timeout_ms": 60_000}


@row("AddPartitionsToTxn", (WRITE, TRANSACTIONAL_ID), (WRITE, TOPIC), many_topics=True)
def add_partitions_to_txn(scene, _):
    fields = scene.producer.identity() | {"topics": each_topic(scene)}
    return {f"v3_and_below_{name}": value for name, value in fields.items()}


@row("AddOffsetsToTxn", (WRITE, TRANSACTIONAL_ID), (READ, GROUP))
def add_offsets_to_txn(scene, _):
    return scene.producer.identity() | {"group_id": scene.group.name}


@row("TxnOffsetCommit", (WRITE, TRANSACTIONAL_ID), (READ, GROUP), (READ, TOPIC), many_topics=True)
def txn_offset_commit(scene, version):
    return scene.producer_with_group.identity() | offset_commit(scene, version)


@row("EndTxn", (WRITE, TRANSACTIONAL_ID), once=True)
def end_txn(scene, _):
    return scene.producer_in_transaction.identity() | {"committed": True}


@row("WriteTxnMarkers", (ALTER, CLUSTER), instead=CLUSTER_ACTION)
@row("WriteTxnMarkers as a broker", (CLUSTER_ACTION, CLUSTER), instead=ALTER)
def write_txn_markers(scene, _):
    producer = scene.producer_in_transaction
    if not producer.sequences:
        producer.write(scene.topics[0])
    marker = {"producer_id": producer.id, "producer_epoch": producer.epoch}
    return {"markers": [marker | {"topics": each_topic(scene, "partition_indexes")}]}


@row("DescribeProducers", (READ, TOPIC), many_topics=True)
def describe_producers(scene, _):
    return {"topics": each_topic(scene, "partition_indexes")}


@row("DescribeTransactions", (DESCRIBE, TRANSACTIONAL_ID))
@row(
    "DescribeTransactions with its topics",
    (DESCRIBE, TRANSACTIONAL_ID),
    (DESCRIBE, TOPIC),
    shows=lambda answer: answer.transaction_states[0].topics,
)
def describe_transactions(scene, _):
    return {"transactional_ids": [scene.producer_in_transaction.name]}


@row("ListTransactions", (DESCRIBE, TRANSACTIONAL_ID), shows=lambda answer: answer.transaction_states)
def list_transactions(scene, _):
    assert scene.producer
    return {}


@row("DescribeAcls", (DESCRIBE, CLUSTER))
def describe_acls(*_):
    return matching(kind=CLUSTER).filter()


@row("CreateAcls", (ALTER, CLUSTER))
def create_acls(scene, _):
    return {"creations": [allow("bob", each, TOPIC, scene.name(TOPIC)).creation() for each in (READ, WRITE)]}


@row("DeleteAcls", (ALTER, CLUSTER), once=True)
def delete_acls(scene, _):
    scene.admin.grant(doomed := allow("bob", READ, TOPIC, scene.name(TOPIC)))
    return {"filters": [doomed.filter(), doomed.but(operation=WRITE).filter()]}


@row("DescribeClientQuotas", (DESCRIBE_CONFIGS, CLUSTER))
def describe_client_quotas(*_):
    return {}


@row("AlterClientQuotas", (ALTER_CONFIGS, CLUSTER))
def alter_client_quotas(*_):
    changes = [quotas.change({quotas.USER: each}, {quotas.FETCH_RATE: 1000}) for each in ("bob", quotas.DEFAULT)]
    return {"entries": changes, "validate_only": True}


@row("DescribeUserScramCredentials", (DESCRIBE, CLUSTER), outcome=errors.RESOURCE_NOT_FOUND)
def describe_user_scram_credentials(*_):
    return {"users": [{"name": "bob"}, {"name": "alice"}]}


@row("DescribeUserScramCredentials of all users", (DESCRIBE, CLUSTER))
def describe_all_scram_credentials(*_):
    return {"users": []}


@row("AlterUserScramCredentials", (ALTER, CLUSTER), outcome=errors.RESOURCE_NOT_FOUND)
def alter_user_scram_credentials(*_):
    return {"deletions": [scram.deletion("bob"), scram.deletion("alice")]}


@row("ApiVersions")
def api_versions(*_):
    return {"client_software_name": "interop", "client_software_version": "1"}


@row("SaslHandshake", outcome=errors.ILLEGAL_SASL_STATE)
def sasl_handshake(*_):
    return {"mechanism": "PLAIN"}


@row("SaslAuthenticate", outcome=errors.ILLEGAL_SASL_STATE)
def sasl_authenticate(*_):
    return {}
