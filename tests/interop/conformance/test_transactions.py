"""The transaction coordinator: epochs, adding partitions, ending, timeouts, and its records."""

import itertools

from conformance.members import new_group
from conformance.served import table, versions
from conformance.transactors import NO_SUCH_ID, both_protocols, fenced, impostors, restarted, started
from harness import errors
from harness.codec import decode_record
from harness.groups import OFFSETS_TOPIC
from harness.raw import TOPIC, Topic
from harness.transactions import ABORT, COMMIT, TRANSACTIONS_TOPIC, Transactor, outline, protocol_of

UNMAPPED, BAD_STATE = errors.INVALID_PRODUCER_ID_MAPPING, errors.INVALID_TXN_STATE


def state(producer):
    found = producer.describe()
    return found.transaction_state, found.producer_epoch


@versions("FindCoordinator", 1)
def test_any_id_has_a_coordinator(peer, version):
    for name in started(peer).name, "":
        answer = peer.call("FindCoordinator", version, key=name, coordinator_keys=[name], key_type=1)
        assert (answer.coordinators[0] if version >= 4 else answer).node_id == 1


def test_the_coordinators_topic_is_internal_and_compacted(peer):
    started(peer)
    assert peer.describe(TRANSACTIONS_TOPIC).is_internal
    found = peer.settings(TOPIC, TRANSACTIONS_TOPIC, ["cleanup.policy", "compression.type", "segment.bytes"])
    assert sorted(each.value for each in found.configs) == ["104857600", "compact", "uncompressed"]


@versions("InitProducerId")
def test_each_start_keeps_the_id_and_raises_the_epoch(peer, version):
    producer, seen = Transactor.loaded(peer, peer.name()), []
    for timeout_ms in 1, 900_000, 5:
        assert producer.init(version, transaction_timeout_ms=timeout_ms) == errors.NONE
        assert producer.describe().transaction_timeout_ms == timeout_ms
        seen.append((producer.id, producer.epoch))
    assert seen == [(producer.id, epoch) for epoch in range(3)]


@versions("InitProducerId")
def test_a_timeout_out_of_range(peer, version):
    producer = Transactor.loaded(peer, peer.name())
    for timeout_ms in 0, -1, 900_001:
        assert producer.init(version, transaction_timeout_ms=timeout_ms) == errors.INVALID_TRANSACTION_TIMEOUT
    assert producer.describe().error_code == errors.TRANSACTIONAL_ID_NOT_FOUND


@versions("InitProducerId")
@both_protocols
def test_a_start_aborts_the_open_transaction(peer, version, protocol):
    topic, old = peer.topic(), started(peer, protocol)
    old.write(topic)
    new = old.but()
    assert new.init_patiently(version) == errors.NONE
    assert (state(new), outline(peer, topic)) == (("Empty", 2), [b"v", ABORT])
    assert (old.produce(topic), old.end(COMMIT)) == (errors.INVALID_PRODUCER_EPOCH, errors.PRODUCER_FENCED)


def test_the_first_answer_to_a_start_that_aborts(peer):
    producer = started(peer)
    producer.add(peer.topic())
    assert producer.init() == peer.either(kafka=errors.CONCURRENT_TRANSACTIONS, quoll=errors.NONE)


@versions("InitProducerId", 3)
def test_only_the_last_bump_can_be_repeated(peer, version):
    def bump(producer):
        return producer.init(version, **producer.identity()), producer.epoch

    producer, refusal = started(peer), fenced(version, since=4)
    assert [bump(producer.but(epoch=epoch)) for epoch in (0, 0, 1, 1)] == [(0, 1), (0, 1), (0, 2), (0, 2)]
    assert [bump(each)[0] for each in (producer.but(), producer.but(epoch=3))] == [refusal] * 2
    assert bump(producer.but(id=NO_SUCH_ID, epoch=2))[0] == refusal
    assert (producer.init(version), producer.epoch) == (errors.NONE, 3)
    assert [bump(producer.but(epoch=epoch))[0] for epoch in (1, 2)] == [refusal] * 2


@versions("InitProducerId", 3)
def test_a_bump_of_an_unknown_id_starts_anew(peer, version):
    producer = Transactor.loaded(peer, peer.name())
    assert producer.init(version, producer_id=NO_SUCH_ID, producer_epoch=7) == errors.NONE
    assert (producer.id != NO_SUCH_ID, producer.epoch) == (True, 0)


@both_protocols
def test_a_bump_aborts_the_producers_own_transaction(peer, protocol):
    topic, producer = peer.topic(), started(peer, protocol)
    producer.write(topic)
    assert producer.bump() == errors.NONE
    assert (state(producer), outline(peer, topic)) == (("Empty", 1), [b"v", ABORT])


def test_a_stale_bump_during_a_transaction(peer):
    topic, producer = peer.topic(), restarted(peer)
    producer.write(topic)
    assert producer.but(epoch=0).bump() == errors.PRODUCER_FENCED
    assert producer.end(COMMIT) == peer.either(kafka=errors.PRODUCER_FENCED, quoll=errors.NONE)


def test_a_bump_from_the_epoch_of_the_last_transaction(peer):
    producer = started(peer, 2)
    producer.write(peer.topic())
    producer.but().finish(COMMIT)
    assert (producer.bump(), state(producer)) == (errors.NONE, ("Empty", 1))


@versions("AddPartitionsToTxn")
def test_partitions_are_added_all_or_none(peer, version):
    topic, producer = peer.topic(3), started(peer)
    unknown = errors.UNKNOWN_TOPIC_OR_PARTITION
    assert producer.add(topic, [-1, 0, 3], version) == [unknown, errors.OPERATION_NOT_ATTEMPTED, unknown]
    assert producer.add(peer.missing_topic(), [0], version) == [unknown]
    assert state(producer) == ("Empty", 0)
    assert [producer.add(topic, indexes, version) for indexes in ([0], [0], [2, 0, 2])] == [[0], [0], [0, 0, 0]]
    assert sorted(producer.describe().topics[0].partitions) == [0, 2]


def test_adding_nothing_begins_a_transaction(peer):
    producer = started(peer)
    assert (producer.add(peer.topic(), []), state(producer)) == ([], ("Ongoing", 0))
    producer.finish(COMMIT)
    assert state(producer) == ("CompleteCommit", 0)


@versions("AddPartitionsToTxn")
def test_who_may_add_partitions(peer, version):
    topic, producer = peer.topic(), restarted(peer)
    assert [each.add(topic, [0], version) for each in impostors(producer)] == [[UNMAPPED]] * 2 + [[fenced(version)]] * 2
    assert producer.but(name="").add(topic, [0], version) == [errors.INVALID_REQUEST]


@versions("AddOffsetsToTxn")
def test_who_may_add_offsets(peer, version):
    group, producer = new_group(peer, "same-partition"), restarted(peer)
    assert [each.add_offsets(group, version) for each in impostors(producer)] == [UNMAPPED] * 2 + [fenced(version)] * 2
    assert producer.but(name="").add_offsets(group, version) == errors.INVALID_REQUEST
    assert [producer.add_offsets(group, version) for _ in range(2)] == [errors.NONE] * 2
    assert [each.topic for each in producer.describe().topics] == [OFFSETS_TOPIC]


@versions("EndTxn")
def test_who_may_end(peer, version):
    producer = restarted(peer)
    producer.add(peer.topic())
    for committed in ABORT, COMMIT:
        assert [each.end(committed, version) for each in impostors(producer)] == [UNMAPPED] * 2 + [fenced(version)] * 2
    assert producer.but(name="").end(COMMIT, version) == errors.INVALID_REQUEST
    assert state(producer) == ("Ongoing", 1)


def ended_in_each_way(peer, version, before):
    """The errors of an abort and a commit at the epoch before the id's, and then of both at the id's own."""
    topic, codes = peer.topic(), []
    for behind, committed in itertools.product((1, 0), (ABORT, COMMIT)):
        producer = restarted(peer, protocol_of("EndTxn", version))
        if before != "Empty":
            producer.add(topic)
        if before.startswith("Complete"):
            assert producer.end(before == "CompleteCommit", version) == errors.NONE
        codes.append(producer.but(epoch=producer.epoch - behind).end(committed, version))
        producer.describe()
    return codes


@versions("EndTxn", last=4)
@table(
    "before, expected",
    {
        "empty": ("Empty", [BAD_STATE, BAD_STATE]),
        "ongoing": ("Ongoing", [0, 0]),
        "aborted": ("CompleteAbort", [0, BAD_STATE]),
        "committed": ("CompleteCommit", [BAD_STATE, 0]),
    },
)
def test_ending_in_the_original_protocol(peer, version, before, expected):
    assert ended_in_each_way(peer, version, before) == [fenced(version)] * 2 + expected


@versions("EndTxn", 5)
@table(
    "before, expected",
    {
        "empty": ("Empty", [errors.PRODUCER_FENCED] * 2 + [0, BAD_STATE]),
        "ongoing": ("Ongoing", [errors.PRODUCER_FENCED] * 2 + [0, 0]),
        "aborted": ("CompleteAbort", [0, BAD_STATE, 0, BAD_STATE]),
        "committed": ("CompleteCommit", [BAD_STATE, 0, 0, BAD_STATE]),
    },
)
def test_ending_with_an_epoch_for_each_transaction(peer, version, before, expected):
    assert ended_in_each_way(peer, version, before) == expected


def test_a_late_end_leaves_the_next_transaction_alone(peer):
    topic, producer = peer.topic(), started(peer, 2)
    producer.write(topic)
    late = producer.but()
    producer.finish(COMMIT)
    producer.write(topic)
    assert (late.end(COMMIT), state(producer)) == (errors.PRODUCER_FENCED, ("Ongoing", 1))


def test_an_end_is_not_tied_to_a_connection(peer):
    topic, producer = peer.topic(), started(peer)
    producer.write(topic)
    producer.but(raw=peer.another()).finish(COMMIT)
    assert outline(peer, topic) == [b"v", COMMIT]


def test_a_transaction_ends_though_a_topic_is_gone(peer):
    gone, kept, producer = peer.topic(), peer.topic(), started(peer)
    producer.write(gone)
    producer.write(kept)
    peer.call("DeleteTopics", 5, topic_names=[gone.name], timeout_ms=10_000)
    peer.await_no_topic(gone.name)
    producer.finish(COMMIT)
    assert (state(producer), outline(peer, kept)) == (("CompleteCommit", 0), [b"v", COMMIT])


@both_protocols
def test_a_transaction_that_times_out(peer, protocol):
    topic, producer = peer.topic(), started(peer, protocol, transaction_timeout_ms=100)
    producer.add(topic)
    producer.await_state("CompleteAbort".__eq__)
    assert (state(producer), outline(peer, topic)) == (("CompleteAbort", 1), [ABORT])
    assert (producer.produce(topic), producer.add(topic)) == (errors.INVALID_PRODUCER_EPOCH, [errors.PRODUCER_FENCED])
    expected = [errors.PRODUCER_FENCED] * 2 if protocol == 1 else [BAD_STATE, errors.NONE]
    assert [producer.but().end(committed) for committed in (COMMIT, ABORT)] == expected
    assert (producer.bump(), state(producer)) == (errors.NONE, ("Empty", 1))


@both_protocols
def test_the_records_are_in_kafkas_format(peer, protocol):
    topic, producer = peer.topic(2), started(peer, protocol)
    for committed in COMMIT, ABORT:
        producer.write(topic, index=1)
        producer.finish(committed)
    with peer.unrecorded():
        batches = [each for at in range(3) for each in peer.stored_batches(Topic(TRANSACTIONS_TOPIC, None), at)]
    records = [it for each in batches for it in each.records if producer.name.encode() in it.key]
    assert [decode_record("TransactionLogKey", each.key).transactional_id for each in records] == [producer.name] * 7
    values = [decode_record("TransactionLogValue", each.value) for each in records]
    assert [each.transaction_status for each in values] == [0, 1, 2, 4, 1, 3, 5]
    assert {each.producer_id for each in values} == {producer.id}
    for each in values:
        peer.record("TransactionLogValue", each)
