"""Shorthand for the raw requests that most tests need."""

import contextlib
from dataclasses import dataclass
from uuid import UUID

from harness.batches import read_batches
from harness.connection import Connection, eventually

LATEST, EARLIEST, MAX_TIMESTAMP, EARLIEST_LOCAL, LATEST_TIERED = -1, -2, -3, -4, -5
TOPIC, BROKER = 2, 4
SET, DELETE, APPEND, SUBTRACT = range(4)
PREFERRED, UNCLEAN = range(2)
QUORUM = [{"topic_name": "__cluster_metadata", "partitions": [{"partition_index": 0}]}]


@dataclass
class Topic:
    name: str
    id: UUID

    def writes(self, batches):
        """This topic's part of a Produce request, from {partition: bytes}."""
        data = [{"index": index, "records": records} for index, records in batches.items()]
        return {"name": self.name, "topic_id": self.id, "partition_data": data}

    def reads(self, offsets, partition_max_bytes=1 << 20, **fields):
        """This topic's part of a Fetch request, from {partition: offset}."""
        fields["partition_max_bytes"] = partition_max_bytes
        parts = [{"partition": at, "fetch_offset": offsets[at], **fields} for at in offsets]
        return {"topic": self.name, "topic_id": self.id, "partitions": parts}


def new_topic(name, partitions=1, factor=1, configs=None, **fields):
    """One topic of a CreateTopics request."""
    return {
        "name": name,
        "num_partitions": partitions,
        "replication_factor": factor,
        "configs": [{"name": key, "value": value} for key, value in (configs or {}).items()],
        **fields,
    }


def edits(kind, name, configs):
    """One resource of an IncrementalAlterConfigs request. A value is text, None to delete, or (operation, text)."""

    def edit(key, value):
        operation, text = value if isinstance(value, tuple) else (DELETE if value is None else SET, value)
        return {"name": key, "config_operation": operation, "value": text}

    return {"resource_type": kind, "resource_name": name, "configs": [edit(*each) for each in configs.items()]}


def records_of(partition):
    return [each for batch in read_batches(partition.records) for each in batch.records]


def offsets_of(partition):
    return [each.offset for each in records_of(partition)]


class RawClient(Connection):
    def unrecorded(self):
        """For requests whose number depends on timing. A client that keeps a transcript leaves them out."""
        return contextlib.nullcontext()

    def create(self, name, partitions=1, configs=None):
        request = new_topic(name, partitions, configs=configs)
        (created,) = self.call("CreateTopics", 7, topics=[request]).topics
        assert created.error_code == 0, created
        return self.await_topic(name)

    def await_topic(self, name):
        """Kafka answers a creation before the partitions have leaders."""
        eventually(lambda: self.describe(name).error_code == 0, f"{name} to exist")
        found = self.describe(name)
        topic = Topic(name, found.topic_id)
        for index in range(len(found.partitions)):
            eventually(
                lambda index=index: self.list_offset(topic, LATEST, index=index).error_code == 0,
                f"a leader for {name}",
            )
        return topic

    def await_no_topic(self, name):
        eventually(lambda: self.describe(name).error_code == 3, f"{name} to go")

    def describe(self, name, version=12, create=False):
        request = {"topics": [{"name": name}], "allow_auto_topic_creation": create}
        (topic,) = self.call("Metadata", version, **request).topics
        return topic

    def produce(self, topic, records, version=11, index=0, acks=-1, **fields):
        data = [topic.writes({index: records})]
        answer = self.call("Produce", version, acks=acks, timeout_ms=10_000, topic_data=data, **fields)
        ((partition,),) = (each.partition_responses for each in answer.responses)
        return partition

    def fetch(self, topic, offset=0, version=12, index=0, request=None, **fields):
        reads = [topic.reads({index: offset}, **fields)]
        answer = self.call("Fetch", version, topics=reads, **(request or {}))
        ((partition,),) = (each.partitions for each in answer.responses)
        return partition

    def list_offset(self, topic, timestamp, version=7, index=0, isolation_level=0, **fields):
        wanted = {"partition_index": index, "timestamp": timestamp, **fields}
        answer = self.call(
            "ListOffsets",
            version,
            replica_id=-1,
            isolation_level=isolation_level,
            topics=[{"name": topic.name, "partitions": [wanted]}],
            timeout_ms=10_000,
        )
        ((partition,),) = (each.partitions for each in answer.topics)
        return partition

    def delete_records(self, topic, offset, version=2, index=0):
        topics = [{"name": topic.name, "partitions": [{"partition_index": index, "offset": offset}]}]
        answer = self.call("DeleteRecords", version, topics=topics, timeout_ms=10_000)
        ((partition,),) = (each.partitions for each in answer.topics)
        return partition

    def settings(self, kind, name, keys=None, version=4, **fields):
        resource = {"resource_type": kind, "resource_name": name, "configuration_keys": keys}
        (result,) = self.call("DescribeConfigs", version, resources=[resource], **fields).results
        return result

    def setting(self, kind, name, key):
        (found,) = self.settings(kind, name, [key], include_synonyms=True).configs
        return found

    def alter(self, kind, name, configs, version=1, **fields):
        answer = self.call("IncrementalAlterConfigs", version, resources=[edits(kind, name, configs)], **fields)
        (result,) = answer.responses
        return result

    def grow(self, name, count, layout=None, version=3, **fields):
        assignments = None if layout is None else [{"broker_ids": list(ids)} for ids in layout]
        topics = [{"name": name, "count": count, "assignments": assignments}]
        (result,) = self.call("CreatePartitions", version, topics=topics, timeout_ms=10_000, **fields).results
        return result

    def elect(self, name, index, election_type=PREFERRED, version=2):
        wanted = [{"topic": name, "partitions": [index]}]
        answer = self.call("ElectLeaders", version, election_type=election_type, topic_partitions=wanted)
        ((result,),) = (each.partition_result for each in answer.replica_election_results)
        return result

    def reassign(self, name, replicas, index=0, version=1, **fields):
        topics = [{"name": name, "partitions": [{"partition_index": index, "replicas": replicas}]}]
        answer = self.call("AlterPartitionReassignments", version, topics=topics, timeout_ms=10_000, **fields)
        return answer.responses[0].partitions[0].error_code

    def moves(self):
        return self.call("ListPartitionReassignments", 0, topics=None, timeout_ms=10_000).topics

    def new_producer_id(self):
        """Kafka asks for a retry until it has fetched its first block of ids."""

        def granted():
            answer = self.call("InitProducerId", 4, transactional_id=None)
            return answer.error_code == 0 and answer

        return eventually(granted, "a producer id").producer_id

    def producers(self, topic, index=0):
        answer = self.call("DescribeProducers", 0, topics=[{"name": topic.name, "partition_indexes": [index]}])
        ((partition,),) = (each.partitions for each in answer.topics)
        return partition

    def stored_batches(self, topic, index=0):
        batches, offset = [], 0
        while found := read_batches(self.fetch(topic, offset, index=index).records):
            batches += found
            offset = found[-1].base_offset + found[-1].last_offset_delta + 1
        return batches
