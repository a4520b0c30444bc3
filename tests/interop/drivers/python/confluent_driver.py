"""Drives librdkafka through confluent-kafka."""

import itertools
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from contract import GREETINGS, emit, emit_record, input_records, librdkafka_member, run, visit_all, watch_input


def report_delivery(error, message):
    if error:
        sys.exit(str(error))
    emit([message.partition(), message.offset()])


def retried(call, *arguments):
    """librdkafka leaves it to the caller to repeat a transaction's step."""
    while True:
        try:
            return call(*arguments)
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise


def book(producer, ledger, order):
    payer, payee, amount, _ = order.split()
    producer.begin_transaction()
    producer.produce(ledger, f"-{amount}", order, int(payer))
    producer.flush()
    time.sleep(0.02)
    producer.produce(ledger, amount, order, int(payee))
    producer.flush()


def login_settings(login):
    settings = {
        "bootstrap.servers": login["bootstrap"],
        "security.protocol": login["protocol"],
        "ssl.ca.location": login["authority"],
        "ssl.certificate.location": login["certificate"],
        "ssl.key.location": login["certificate"],
        "sasl.mechanism": login["mechanism"],
    }
    if login["mechanism"] == "OAUTHBEARER":
        settings["sasl.oauthbearer.method"] = "oidc"
        settings["sasl.oauthbearer.token.endpoint.url"] = login["token_url"]
        settings["sasl.oauthbearer.client.id"] = login["user"]
        settings["sasl.oauthbearer.client.secret"] = login["password"]
    elif login["mechanism"]:
        settings |= {"sasl.username": login["user"], "sasl.password": login["password"]}
    return {name: value for name, value in settings.items() if value}


def raise_if(error, *_):
    if error:
        raise KafkaException(error)


def visit(login):
    settings, topic, values = login_settings(login) | {"error_cb": raise_if}, login["topic"], []
    producer = Producer(settings | {"enable.idempotence": True}, on_delivery=raise_if)
    for partition, value in enumerate(GREETINGS):
        producer.produce(topic, value, partition=partition)
    producer.flush()
    consumer = Consumer(settings | {"group.id": topic, "auto.offset.reset": "earliest", "enable.auto.commit": False})
    consumer.subscribe([topic])
    for _ in GREETINGS:
        raise_if((got := consumer.poll()).error())
        values.append(got.value())
    consumer.commit(asynchronous=False)
    consumer.close()
    return values


class Driver:
    def __init__(self, bootstrap):
        self.settings = {"bootstrap.servers": bootstrap}

    def consumer(self):
        # The binding insists on a group id, even for assigned partitions.
        unused_group = {"group.id": "unused", "enable.auto.commit": False}
        return Consumer(self.settings | unused_group | {"auto.offset.reset": "error", "check.crcs": True})

    def create(self, topic, partitions):
        admin = AdminClient(self.settings)
        admin.create_topics([NewTopic(topic, int(partitions), 1)])[topic].result()

    def delete(self, topic):
        admin = AdminClient(self.settings)
        admin.delete_topics([topic])[topic].result()

    def topics(self):
        for name, topic in AdminClient(self.settings).list_topics().topics.items():
            emit([name, len(topic.partitions)])

    def produce(self, topic, codec, acks):
        chosen = {"compression.type": codec, "acks": acks, "enable.idempotence": acks == "-1"}
        producer = Producer(self.settings | chosen, on_delivery=report_delivery)

        def send_all():
            for partition, timestamp, key, value, headers in input_records():
                producer.produce(topic, value, key, partition, timestamp=timestamp, headers=headers)

        # Deliveries are reported only while this thread polls.
        with ThreadPoolExecutor() as pool:
            sending = pool.submit(send_all)
            while not sending.done():
                producer.poll(0.02)
            sending.result()
        producer.flush()

    def consume(self, topic, count, *offsets):
        consumer = self.consumer()
        consumer.assign([TopicPartition(topic, at, int(offset)) for at, offset in enumerate(offsets)])
        for _ in range(int(count)):
            got = consumer.poll()
            if got.error():
                raise KafkaException(got.error())
            emit_record(got.partition(), got.offset(), got.timestamp()[1], got.key(), got.value(), got.headers())
        consumer.close()

    def nearby(self, rack, *arguments):
        self.settings["client.rack"] = rack
        self.consume(*arguments)

    def member(self, group, topic, style):
        consumer, is_wanted = Consumer(self.settings | librdkafka_member(style) | {"group.id": group}), watch_input()
        consumer.subscribe([topic])
        while is_wanted():
            if (got := consumer.poll(0.1)) is not None:
                if got.error():
                    raise KafkaException(got.error())
                emit([got.partition(), got.offset()])
        consumer.close()

    def committed(self, *arguments):
        self.settings["isolation.level"] = "read_committed"
        self.consume(*arguments)

    def teller(self, name, orders, ledger):
        producer = Producer(self.settings | {"transactional.id": name})
        retried(producer.init_transactions)
        member = {"group.id": orders, "group.instance.id": name, "heartbeat.interval.ms": 500}
        consumer = Consumer(self.settings | member | {"auto.offset.reset": "earliest", "enable.auto.commit": False})
        # With a callback, partitions move only within poll(), and so between transactions.
        consumer.subscribe([orders], on_revoke=lambda *_: None)
        is_wanted, counts = watch_input(), itertools.count(1)
        while is_wanted():
            if (got := consumer.poll(0.1)) is None:
                continue
            if got.error():
                raise KafkaException(got.error())
            order, done = got.value().decode(), [TopicPartition(orders, got.partition(), got.offset() + 1)]
            for end in [producer.abort_transaction] * (next(counts) % 4 == 0) + [producer.commit_transaction]:
                book(producer, ledger, order)
                retried(producer.send_offsets_to_transaction, done, consumer.consumer_group_metadata())
                retried(end)
            emit(order)
        consumer.close()

    def visit(self):
        visit_all(visit)

    def offsets(self, topic, partition, *times):
        consumer = self.consumer()
        for at in times:
            (found,) = consumer.offsets_for_times([TopicPartition(topic, int(partition), int(at))])
            if found.error:
                raise KafkaException(found.error)
            emit(found.offset)
        consumer.close()


run(Driver)
