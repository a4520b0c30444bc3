"""Requests to one node after another, mostly on how its replicas are. A client would choose the node."""

import contextlib
import functools
import socket

from kafka.protocol.admin import DescribeQuorumRequest
from kafka.protocol.consumer import FetchRequest, OffsetCommitRequest
from kafka.protocol.metadata import MetadataRequest
from kafka.protocol.parser import KafkaProtocol

from chaos import network
from chaos.cast import NODES, PARTITION_COUNTS, node_name, rack

TIMEOUT_SECONDS = 6
NOTE_BYTES = 32_000


def call(node, request, seconds=TIMEOUT_SECONDS):
    protocol = KafkaProtocol(client_id="probe")
    protocol.send_request(request)
    with socket.create_connection((network.address(node), network.PORT), seconds) as connection:
        connection.sendall(protocol.send_bytes())
        while chunk := connection.recv(1 << 16):
            for _, response in protocol.receive_bytes(chunk):
                return response
    raise ConnectionError("closed without an answer")


def commit_large_offsets():
    """Writes a batch that goes straight to a segment, and is allowed in the reserve. Only the coordinator takes it."""
    topic = OffsetCommitRequest.OffsetCommitRequestTopic
    offset = functools.partial(topic.OffsetCommitRequestPartition, committed_metadata="x" * NOTE_BYTES)
    offsets = [
        topic(name=name, partitions=[offset(partition_index=index) for index in range(count)])
        for name, count in PARTITION_COUNTS.items()
    ]
    for node in NODES:
        with contextlib.suppress(OSError):
            call(node, OffsetCommitRequest[8](group_id="ballast", topics=offsets), seconds=0.2)


def on_each_node(find):
    """What `find` yields on the first node where it yields anything."""
    for node in NODES:
        try:
            found = list(find(node))
        except OSError as error:
            found = [f"no answer: {error}"]
        if found:
            return f"{node_name(node)}: {'; '.join(found)}"
    return ""


def out_of_sync():
    def find(node):
        metadata = call(node, MetadataRequest[8](topics=None))
        if len(metadata.brokers) < len(NODES):
            yield f"knows {len(metadata.brokers)} live broker(s)"
        for topic in metadata.topics:
            for each in topic.partitions:
                if len(each.isr_nodes) < len(NODES):
                    yield f"{topic.name}-{each.partition_index} has {each.isr_nodes} in sync"

    return on_each_node(find) or on_each_node(lagging_controllers)


def lagging_controllers(node):
    topic = DescribeQuorumRequest.TopicData
    wanted = topic(topic_name="__cluster_metadata", partitions=[topic.PartitionData(partition_index=0)])
    answer = call(node, DescribeQuorumRequest[1](topics=[wanted]))
    if answer.error_code:
        yield "the controller has no leader"
        return
    quorum = answer.topics[0].partitions[0]
    voters = sorted((each.replica_id, each.last_caught_up_timestamp >= 0) for each in quorum.current_voters)
    if voters != [(each, True) for each in NODES] or quorum.observers:
        yield f"the controller has the voters {voters} and {len(quorum.observers)} learner(s)"


def unsettled():
    """Once nobody writes, every replica must serve up to the same end, with no transaction open."""
    ends = {}

    def find(node):
        topic = FetchRequest.FetchTopic
        wanted = [
            topic(topic=name, partitions=[topic.FetchPartition(partition=index) for index in range(count)])
            for name, count in PARTITION_COUNTS.items()
        ]
        answer = call(node, FetchRequest[11](replica_id=-1, max_bytes=1, topics=wanted, rack_id=rack(node)))
        if answer.error_code:
            yield f"a fetch gets error {answer.error_code}"
        for response in answer.responses:
            for each in response.partitions:
                name = f"{response.topic}-{each.partition_index}"
                end = ends.setdefault(name, each.high_watermark)
                if (found := (each.error_code, each.last_stable_offset, each.high_watermark)) != (0, end, end):
                    yield f"{name} should end at {end}, and its error, stable offset and end are {found}"

    return on_each_node(find)
