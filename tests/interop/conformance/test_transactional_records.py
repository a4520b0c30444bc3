"""Writing in a transaction, its markers, and reading what is committed."""

from conformance.served import versions
from conformance.transactors import both_protocols, impostors, restarted, started
from harness import errors
from harness.batches import CONTROL, T0, TRANSACTIONAL, batch, record
from harness.raw import EARLIEST, LATEST, MAX_TIMESTAMP, offsets_of
from harness.transactions import ABORT, COMMIT, READ_COMMITTED, outline, protocol_of

OUT_OF_ORDER, STALE = errors.OUT_OF_ORDER_SEQUENCE_NUMBER, errors.INVALID_PRODUCER_EPOCH


def committed(peer, topic, offset=0, version=12, **fields):
    """The offsets read, the last stable offset, and where the aborted transactions start."""
    found = peer.fetch(topic, offset, version, request=READ_COMMITTED, **fields)
    return offsets_of(found), found.last_stable_offset, [each.first_offset for each in found.aborted_transactions]


@versions("Produce", last=11)
def test_a_write_needs_its_partition_added(peer, version):
    topic, producer = peer.topic(2), started(peer)
    refusal = errors.TRANSACTION_ABORTABLE if version >= 11 else errors.INVALID_TXN_STATE
    assert producer.produce(topic, version=version) == refusal
    producer.write(topic, version=version)
    assert producer.produce(topic, index=1, version=version) == refusal
    producer.finish(COMMIT)
    assert producer.produce(topic, version=version) == refusal
    assert (outline(peer, topic), outline(peer, topic, 1)) == ([b"v", COMMIT], [])


@versions("Produce", 12)
def test_a_write_adds_its_partitions(peer, version):
    topic, producer = peer.topic(3), started(peer, 2)
    writes = [topic.writes({0: producer.batch(), 2: producer.batch(), 3: producer.batch()})]
    answer = peer.call(
        "Produce", version, transactional_id=producer.name, acks=-1, timeout_ms=10_000, topic_data=writes
    )
    assert sorted(each.error_code for each in answer.responses[0].partition_responses) == [0, 0, 3]
    assert sorted(producer.describe().topics[0].partitions) == [0, 2]
    late = producer.but()
    producer.finish(ABORT)
    assert [late.produce(topic, index=index, version=version, sequence=index ^ 1) for index in (0, 1)] == [STALE] * 2
    assert producer.describe().transaction_state == "CompleteAbort"


@versions("Produce")
def test_who_may_write(peer, version):
    topic, producer = peer.topic(), restarted(peer)
    producer.add(topic)
    codes = [each.produce(topic, version=version) for each in impostors(producer)]
    assert codes == [errors.INVALID_PRODUCER_ID_MAPPING] * 2 + [STALE] * 2
    assert producer.but(name=None).produce(topic, version=version) == errors.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
    assert outline(peer, topic) == []


@versions("Produce", 11)
def test_a_request_is_of_one_producer(peer, version):
    topic, producer = peer.topic(2), started(peer)
    producer.add(topic, [0, 1])
    writes = [topic.writes({0: producer.batch(), 1: producer.but(id=producer.id + 1).batch()})]
    peer.call("Produce", version, transactional_id=producer.name, acks=-1, timeout_ms=10_000, topic_data=writes)
    assert outline(peer, topic, 1) == []


@both_protocols
def test_a_plain_write_inside_a_transaction(peer, protocol):
    topic, producer = peer.topic(), started(peer, protocol)
    producer.write(topic)
    assert producer.produce(topic, flags=0) == errors.INVALID_TXN_STATE


@both_protocols
def test_a_client_cannot_write_a_marker(peer, protocol):
    topic, producer = peer.topic(), started(peer, protocol)
    producer.write(topic)
    marker = record(bytes(6), b"\0\0\0\1")
    assert producer.produce(topic, marker, flags=TRANSACTIONAL | CONTROL) == errors.INVALID_RECORD


@versions("Produce", 10)
def test_the_first_sequence(peer, version):
    protocol = protocol_of("Produce", version)
    topic, producer = peer.topic(), started(peer, protocol)
    peer.produce(topic, batch(b"v"))
    producer.add(topic)
    assert producer.produce(topic, version=version, sequence=5) == (OUT_OF_ORDER if protocol == 2 else errors.NONE)


def test_a_batch_cannot_pass_one_that_was_refused(peer):
    topic, producer = peer.topic(), started(peer)
    peer.produce(topic, batch(b"v"))
    assert producer.produce(topic, sequence=0) == errors.TRANSACTION_ABORTABLE
    producer.add(topic)
    assert [producer.produce(topic, sequence=at) for at in (1, 0, 1)] == [OUT_OF_ORDER, 0, 0]


@both_protocols
def test_sequences_carry_on_within_an_epoch(peer, protocol):
    topic, producer = peer.topic(), started(peer, protocol)
    producer.write(topic, b"a", b"b")
    assert [producer.produce(topic, b"a", b"b", sequence=at) for at in (0, 3)] == [errors.NONE, OUT_OF_ORDER]
    producer.finish(COMMIT)
    producer.add(topic)
    wrong, right = (3, 2) if protocol == 1 else (2, 0)
    assert [producer.produce(topic, b"c", sequence=at) for at in (wrong, right)] == [OUT_OF_ORDER, errors.NONE]
    assert outline(peer, topic) == [b"a", b"b", COMMIT, b"c"]


@both_protocols
def test_the_bytes_of_markers(peer, protocol):
    topic, producer = peer.topic(configs={"compression.type": "gzip"}), started(peer, protocol)
    for decision in ABORT, COMMIT:
        producer.add(topic)
        producer.finish(decision)
    for number, marker in enumerate(markers := peer.stored_batches(topic)):
        assert (marker.attributes, marker.base_sequence) == (TRANSACTIONAL | CONTROL, -1)
        assert (marker.producer_id, marker.producer_epoch) == (producer.id, 0 if protocol == 1 else number + 1)
        assert [(each.key, each.value) for each in marker.records] == [(number.to_bytes(4), bytes(6))]
    assert len(markers) == 2


@versions("Fetch")
def test_reading_stops_at_the_oldest_open_transaction(peer, version):
    topic, first, second = peer.topic(), started(peer), started(peer, 2)
    peer.produce(topic, batch(b"plain"))
    first.write(topic)
    second.write(topic)
    first.write(topic)
    assert [committed(peer, topic, at, version) for at in (0, 1, 4)] == [([0], 1, []), ([], 1, []), ([], 1, [])]
    everything = peer.fetch(topic, 0, version)
    assert (offsets_of(everything), everything.last_stable_offset) == ([0, 1, 2, 3], 1)
    first.finish(ABORT)
    assert committed(peer, topic, 0, version) == ([0, 1], 2, [1])
    second.finish(COMMIT)
    assert committed(peer, topic, 0, version) == ([0, 1, 2, 3, 4, 5], 6, [1])
    assert committed(peer, topic, 3, version) == ([3, 4, 5], 6, [1])
    assert committed(peer, topic, 5, version) == ([5], 6, [])


def test_each_aborted_transaction_is_listed_with_its_producer(peer):
    topic, first, second = peer.topic(), started(peer), started(peer)
    for each in first, second, first:
        each.write(topic)
        each.finish(ABORT)
    # This one has no records.
    second.add(topic)
    second.finish(ABORT)
    listed = peer.fetch(topic, request=READ_COMMITTED).aborted_transactions
    assert [(each.producer_id, each.first_offset) for each in listed] == [(first.id, 0), (second.id, 2), (first.id, 4)]


def test_an_aborted_transaction_around_the_batches_read(peer):
    topic, producer = peer.topic(), started(peer)
    producer.write(topic)
    peer.produce(topic, batch(b"plain"))
    producer.finish(ABORT)
    assert committed(peer, topic, 1, partition_max_bytes=1) == ([1], 3, peer.either(kafka=[0], quoll=[]))


def test_a_waiting_fetch_is_woken_by_the_marker(peer):
    topic, producer, reader = peer.topic(), started(peer), peer.another()
    reader.send("Fetch", 12, topics=[topic.reads({0: 0})], max_wait_ms=60_000, min_bytes=1, **READ_COMMITTED)
    producer.write(topic)
    assert reader.is_silent()
    producer.finish(COMMIT)
    assert offsets_of(reader.receive().responses[0].partitions[0]) == [0, 1]


@versions("ListOffsets", 2)
def test_offsets_of_open_transactions_are_not_listed(peer, version):
    def listed(*times, **isolation):
        return [peer.list_offset(topic, at, version, **isolation).offset for at in times]

    topic, producer = peer.topic(), started(peer)
    peer.produce(topic, batch(b"plain"))
    producer.write(topic, record(timestamp=T0 + 5))
    assert listed(EARLIEST, LATEST, T0, T0 + 1) == [0, 2, 0, 1]
    assert listed(EARLIEST, LATEST, T0, T0 + 1, **READ_COMMITTED) == [0, 1, 0, -1]
    if version >= 7:
        assert listed(MAX_TIMESTAMP, **READ_COMMITTED) == [-1]
    producer.finish(ABORT)
    assert listed(LATEST, T0 + 1, T0 + 6, **READ_COMMITTED) == [3, 1, 2]


def test_records_of_an_open_transaction_are_deleted(peer):
    topic, producer = peer.topic(), started(peer)
    producer.write(topic)
    producer.write(topic)
    assert peer.delete_records(topic, 1).low_watermark == 1
    assert committed(peer, topic, 1) == ([], 1, [])
    producer.finish(ABORT)
    assert committed(peer, topic, 1) == ([1, 2], 3, [0])
