"""The client of the cast that the arguments name: BOOTSTRAP NAME. It prints its history, and ends with its input."""

import contextlib
import itertools
import random
import sys
import threading
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition

from chaos.cast import CLIENTS, PARTITION_COUNTS
from chaos.checker import REPEAT_SECONDS
from chaos.history import Recorder, label

BOOTSTRAP, NAME = sys.argv[1:]
(ME,) = (client for client in CLIENTS if client.name == NAME)
INDEXES = range(PARTITION_COUNTS[ME.topic])
MAX_UNACKNOWLEDGED = 400
# Enough to go straight to a segment.
LARGE_BYTES = 140_000
CALL_SECONDS = 15
# The defaults would wait out most faults, where these make the client move on and repeat requests.
SETTINGS = {
    "bootstrap.servers": BOOTSTRAP,
    "client.id": NAME,
    "socket.timeout.ms": 3000,
    "socket.connection.setup.timeout.ms": 2000,
    "reconnect.backoff.max.ms": 500,
    "retry.backoff.max.ms": 500,
    "topic.metadata.refresh.interval.ms": 3000,
}

record, is_over, numbers = Recorder(sys.stdout, NAME), threading.Event(), itertools.count()


def name_of(index):
    return f"{ME.topic}-{index}"


def complain(error):
    print(f"{time.monotonic():.3f} {error}", file=sys.stderr)


def send(producer, index, transaction=""):
    number = next(numbers)
    # The first ones give every partition a segment at once.
    size = LARGE_BYTES if number < 2 * len(INDEXES) or random.random() < 0.001 else random.randrange(400)
    value = f"{NAME}/{number} {random.randbytes(size // 2).hex()}".encode()
    fields = {"partition": name_of(index), "record": label(value)}

    def on_delivery(error, message):
        if not error:
            record("ack", offset=message.offset(), **fields)
        elif not transaction:
            raise KafkaException(error)

    record("send", transaction=transaction, **fields)
    producer.produce(ME.topic, value, partition=index, on_delivery=on_delivery)


def produce():
    producer = Producer(SETTINGS | {"enable.idempotence": True, "message.timeout.ms": 0, "request.timeout.ms": 2500})
    while not is_over.wait(0.1):
        for index in INDEXES if len(producer) < MAX_UNACKNOWLEDGED else ():
            send(producer, index)
        producer.poll(0)
    producer.flush()


def run_transaction(producer, transaction, commits):
    """Returns how long its end took."""
    producer.begin_transaction()
    for index in [*INDEXES, random.choice(INDEXES)]:
        send(producer, index, transaction)
        if random.random() < 0.3:
            producer.flush(CALL_SECONDS)
    producer.flush(CALL_SECONDS)
    # Readers get the chance to see too much.
    time.sleep(0.05)
    began = record("commit_asked", transaction=transaction) if commits else time.monotonic()
    (producer.commit_transaction if commits else producer.abort_transaction)(CALL_SECONDS)
    return record("committed" if commits else "aborted", transaction=transaction) - began


def transact():
    producer = None
    for number in itertools.count():
        # The last one commits, so that none is left open and readers have an end to reach.
        is_last = is_over.wait(0.15)
        try:
            if producer is None:
                own = {"transactional.id": NAME, "transaction.timeout.ms": 8000, "request.timeout.ms": 2500}
                producer = Producer(SETTINGS | own)
                producer.init_transactions(CALL_SECONDS)
            # In this protocol a late copy of EndTxn would end the next transaction, unless that has a new epoch.
            if run_transaction(producer, f"{NAME}/t{number}", is_last or number % 4 != 1) >= REPEAT_SECONDS:
                producer = None
            if is_last:
                return
        except KafkaException as error:
            complain(error)
            producer = None


def new_consumer(**settings):
    own = {"group.id": ME.group, "enable.auto.commit": False, "auto.offset.reset": "earliest", "check.crcs": True}
    return Consumer(SETTINGS | own | {"fetch.wait.max.ms": 200, "fetch.error.backoff.ms": 200} | settings)


def read_some(consumer):
    """Yields each record's partition and offset."""
    # One at a time, so that no rebalance comes between a read and its event.
    while (message := consumer.poll(0)) is not None:
        if error := message.error():
            if error.fatal():
                raise KafkaException(error)
            complain(error)
            continue
        index, offset = message.partition(), message.offset()
        record("read", group=ME.group, partition=name_of(index), offset=offset, record=label(message.value()))
        yield index, offset


def read_committed():
    consumer = new_consumer(**{"isolation.level": "read_committed", "client.rack": ME.argument})
    consumer.assign([TopicPartition(ME.topic, index, OFFSET_BEGINNING) for index in INDEXES])
    while not is_over.wait(0.02):
        list(read_some(consumer))


def commit(consumer, positions):
    """Takes the positions that are stored out of `positions`."""
    began = time.monotonic()

    def note(kind, index, offset):
        record(kind, group=ME.group, partition=name_of(index), offset=offset, began=began)

    wanted = [TopicPartition(ME.topic, index, offset) for index, offset in positions.items()]
    for each in wanted:
        note("offset_asked", each.partition, each.offset)
    try:
        for each in consumer.commit(offsets=wanted, asynchronous=False):
            if not each.error:
                note("offset_stored", each.partition, positions.pop(each.partition))
    except KafkaException as error:
        complain(error)


def join():
    timing = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500} if ME.argument == "classic" else {}
    consumer, positions = new_consumer(**{"group.protocol": ME.argument}, **timing), {}

    def on_assign(_, assigned):
        for each in assigned:
            record("assigned", group=ME.group, partition=name_of(each.partition))

    def on_revoke(_, revoked):
        for each in revoked:
            positions.pop(each.partition, None)

    consumer.subscribe([ME.topic], on_assign=on_assign, on_revoke=on_revoke)
    while not is_over.wait(0.3):
        for index, offset in read_some(consumer):
            positions[index] = offset + 1
        if positions:
            commit(consumer, positions)


def audit():
    consumer = new_consumer()
    while not is_over.wait(0.3):
        began = time.monotonic()
        with contextlib.suppress(KafkaException):
            for each in consumer.committed([TopicPartition(ME.topic, index) for index in INDEXES], 3):
                if not each.error:
                    partition = name_of(each.partition)
                    record("offset_seen", group=ME.group, partition=partition, offset=each.offset, began=began)
        consumer.poll(0)


def await_end_of_input():
    sys.stdin.read()
    is_over.set()


if __name__ == "__main__":
    threading.Thread(target=await_end_of_input, daemon=True).start()
    {each.__name__: each for each in (produce, transact, read_committed, join, audit)}[ME.role]()
