"""Drives kafka-python."""

from contextlib import closing
from itertools import chain, islice

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.net.sasl.oauth import AbstractTokenProvider

from contract import GREETINGS, emit, emit_record, input_records, run, visit_all, watch_input


class FixedToken(AbstractTokenProvider):
    def __init__(self, text):
        self.text = text

    def token(self):
        return self.text


def visit(login):
    topic = login["topic"]
    settings = {
        "bootstrap_servers": login["bootstrap"].split(","),
        "security_protocol": login["protocol"],
        "ssl_cafile": login["authority"],
        "ssl_certfile": login["certificate"],
        "sasl_mechanism": login["mechanism"],
        "sasl_plain_username": login["user"],
        "sasl_plain_password": login["password"],
        "sasl_oauth_token_provider": FixedToken(login["token"]),
    }
    with closing(KafkaProducer(**settings)) as producer:
        for partition, value in enumerate(GREETINGS):
            producer.send(topic, value, partition=partition).get()
    member = {"group_id": topic, "auto_offset_reset": "earliest", "enable_auto_commit": False}
    with closing(KafkaConsumer(topic, **member, **settings)) as consumer:
        values = [got.value for got in islice(consumer, len(GREETINGS))]
        consumer.commit()
    return values


class Driver:
    def __init__(self, bootstrap):
        self.bootstrap = bootstrap.split(",")

    def open(self, client, **settings):
        return closing(client(bootstrap_servers=self.bootstrap, **settings))

    def create(self, topic, partitions):
        with self.open(KafkaAdminClient) as admin:
            admin.create_topics({topic: {"num_partitions": int(partitions), "replication_factor": 1}})

    def delete(self, topic):
        with self.open(KafkaAdminClient) as admin:
            admin.delete_topics([topic])

    def topics(self):
        with self.open(KafkaAdminClient) as admin:
            for topic in admin.describe_topics():
                emit([topic["name"], len(topic["partitions"])])

    def produce(self, topic, codec, acks):
        codec = None if codec == "none" else codec
        with self.open(KafkaProducer, compression_type=codec, acks=int(acks), enable_idempotence=acks == "-1") as out:
            sends = [
                out.send(topic, value, key, headers, partition, timestamp).add_callback(
                    lambda sent: emit([sent.partition, sent.offset])
                )
                for partition, timestamp, key, value, headers in input_records()
            ]
            for each in sends:
                each.get()

    def consume(self, topic, count, *offsets):
        starts = {TopicPartition(topic, at): int(offset) for at, offset in enumerate(offsets)}
        with self.open(KafkaConsumer, auto_offset_reset="none") as consumer:
            consumer.assign(list(starts))
            for partition, offset in starts.items():
                consumer.seek(partition, offset)
            for got in islice(consumer, int(count)):
                emit_record(got.partition, got.offset, got.timestamp, got.key, got.value, got.headers)

    def member(self, group, topic, _style):
        timing = {"auto_commit_interval_ms": 100, "heartbeat_interval_ms": 500, "session_timeout_ms": 10_000}
        with self.open(KafkaConsumer, group_id=group, auto_offset_reset="earliest", **timing) as consumer:
            consumer.subscribe([topic])
            is_wanted = watch_input()
            # A leader that joined before it had metadata joins again, and never finishes if a poll ends meanwhile.
            timeout_ms = 60_000
            while is_wanted():
                for got in chain.from_iterable(consumer.poll(timeout_ms).values()):
                    emit([got.partition, got.offset])
                timeout_ms = 100

    def visit(self):
        visit_all(visit)

    def offsets(self, topic, partition, *times):
        wanted = TopicPartition(topic, int(partition))
        with self.open(KafkaConsumer) as consumer:
            ends = {-2: consumer.beginning_offsets, -1: consumer.end_offsets}
            for time in map(int, times):
                if time in ends:
                    emit(ends[time]([wanted])[wanted])
                else:
                    found = consumer.offsets_for_times({wanted: time})[wanted]
                    emit(found.offset if found else -1)


run(Driver)
