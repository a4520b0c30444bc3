"""InitProducerId without a transactional id, and sequence numbers."""

from conformance.served import versions
from harness import errors
from harness.batches import batch
from harness.raw import LATEST

OUT_OF_ORDER = errors.OUT_OF_ORDER_SEQUENCE_NUMBER


def init(peer, version=4, **fields):
    return peer.call("InitProducerId", version, **{"transactional_id": None, **fields})


class Producer:
    def __init__(self, peer, topic=None):
        self.peer, self.topic, self.id = peer, topic or peer.topic(2), peer.new_producer_id()

    def batch(self, sequence, count=1, epoch=0):
        fields = {"producer_id": self.id, "producer_epoch": epoch, "base_sequence": sequence}
        return batch(*[b"v"] * count, **fields)

    def send(self, sequence, count=1, epoch=0, **request):
        """Returns the error code and the offset."""
        answer = self.peer.produce(self.topic, self.batch(sequence, count, epoch), **request)
        return answer.error_code, answer.base_offset


@versions("InitProducerId")
def test_each_producer_gets_a_new_id(peer, version):
    peer.new_producer_id()
    first = init(peer, version, transaction_timeout_ms=-1)
    second = init(peer, version, producer_id=first.producer_id, producer_epoch=3)
    assert 0 <= first.producer_id != second.producer_id >= 0
    assert first.producer_epoch == second.producer_epoch == 0


@versions("InitProducerId")
def test_an_empty_transactional_id(peer, version):
    assert init(peer, version, transactional_id="").error_code == errors.INVALID_REQUEST


@versions("InitProducerId", 3)
def test_an_id_and_an_epoch_come_together(peer, version):
    assert init(peer, version, producer_id=5).error_code == errors.INVALID_REQUEST
    assert init(peer, version, producer_epoch=0).error_code == errors.INVALID_REQUEST


@versions("Produce")
def test_a_retry_gets_its_original_offset(peer, version):
    producer = Producer(peer)
    assert producer.send(0, 2, version=version) == (0, 0)
    assert producer.send(2, 3, version=version) == (0, 2)
    assert producer.send(0, 2, version=version) == (0, 0)
    assert producer.send(9, version=version) == (OUT_OF_ORDER, -1)
    assert peer.list_offset(producer.topic, LATEST).offset == 5


def test_five_batches_are_remembered(peer):
    producer = Producer(peer)
    assert [producer.send(at) for at in range(6)] == [(0, at) for at in range(6)]
    assert producer.send(1) == (0, 1)
    assert producer.send(0) == (OUT_OF_ORDER, -1)


def test_an_overlap_is_not_a_retry(peer):
    producer = Producer(peer)
    producer.send(0, 3)
    for sequence, count in (0, 2), (1, 2), (0, 4), (4, 1):
        assert producer.send(sequence, count) == (OUT_OF_ORDER, -1)
    assert producer.send(3) == (0, 3)


def test_epochs(peer):
    producer = Producer(peer)
    producer.send(0)
    assert producer.send(1, epoch=2) == (OUT_OF_ORDER, -1)
    assert producer.send(0, epoch=2) == (0, 1)
    assert producer.send(0, epoch=0) == (errors.INVALID_PRODUCER_EPOCH, -1)
    assert producer.send(1, epoch=1) == (errors.INVALID_PRODUCER_EPOCH, -1)


def test_an_unknown_producer_starts_anywhere(peer):
    first = Producer(peer)
    assert first.send(7) == (0, 0)
    assert Producer(peer, first.topic).send(7) == (0, 1)


def test_sequences_wrap(peer):
    producer = Producer(peer)
    peer.produce(producer.topic, batch(b"v"))
    assert producer.send(2**31 - 2, 3) == (0, 1)
    assert producer.send(2**31 - 2, 3) == (0, 1)
    assert producer.send(1) == (0, 4)


def test_sequences_are_per_producer_and_partition(peer):
    first = Producer(peer)
    second = Producer(peer, first.topic)
    assert [first.send(0), second.send(0), first.send(0, index=1)] == [(0, 0), (0, 1), (0, 0)]


def test_batches_in_flight_count(peer):
    producer, sequences = Producer(peer), [0, 1, 2, 1, 3]
    for sequence in sequences:
        writes = producer.topic.writes({0: producer.batch(sequence)})
        peer.send("Produce", 9, acks=-1, timeout_ms=10_000, topic_data=[writes])
    answers = [peer.receive().responses[0].partition_responses[0] for _ in sequences]
    assert [each.base_offset for each in answers] == sequences


def test_a_retry_gets_its_original_append_time(peer):
    topic = peer.topic(configs={"message.timestamp.type": "LogAppendTime"})
    sent = Producer(peer, topic).batch(0)
    first = peer.produce(topic, sent)
    assert peer.is_silent(0.02)
    assert peer.produce(topic, sent) == first
