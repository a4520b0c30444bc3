"""Looking at transactions and producers, and ending a transaction in one partition."""

from conformance.served import versions
from conformance.transactors import both_protocols, restarted, started
from harness import errors
from harness.batches import T0
from harness.raw import LATEST, Topic
from harness.transactions import ABORT, COMMIT, READ_COMMITTED, Transactor, outline


def in_each_state(peer):
    topic, producers = peer.topic(), [started(peer) for _ in range(4)]
    for each in producers[1:]:
        each.add(topic)
    producers[2].finish(ABORT)
    producers[3].finish(COMMIT)
    return dict(zip(["Empty", "Ongoing", "CompleteAbort", "CompleteCommit"], producers, strict=True))


def states(answer):
    return {each.transaction_state for each in answer.transaction_states}


@versions("ListTransactions")
def test_listing_by_state_and_producer(peer, version):
    def listed(*wanted, **fields):
        ids = [each.id for each in producers.values()]
        return peer.call("ListTransactions", version, state_filters=wanted, producer_id_filters=ids, **fields)

    producers = in_each_state(peer)
    assert states(listed()) == set(producers)
    answer = listed("Ongoing", "Empty", "Dead", "PrepareEpochFence", "PrepareCommit", "ongoing")
    assert (states(answer), answer.unknown_state_filters) == ({"Ongoing", "Empty"}, ["ongoing"])
    assert states(listed("nonsense")) == set()
    if version >= 1:
        assert states(listed(duration_filter=600_000)) == {"Empty"}
    with peer.unrecorded():
        everything = {each.transactional_id for each in peer.call("ListTransactions", version).transaction_states}
    assert everything >= {each.name for each in producers.values()}


def matching(peer, pattern):
    answer = peer.call("ListTransactions", 2, transactional_id_pattern=peer.prefix + pattern)
    return answer.error_code or [each.transactional_id for each in answer.transaction_states]


def test_listing_by_pattern(peer):
    name = Transactor.started(peer, peer.name("größe")).name
    assert [matching(peer, each) for each in ("g.*", "größ.", r"gr\pL+", "g")] == [[name]] * 3 + [[]]
    assert matching(peer, "(") == errors.INVALID_REGULAR_EXPRESSION


def test_a_dot_for_a_letter_of_two_bytes(peer):
    name = Transactor.started(peer, peer.name("ö")).name
    assert matching(peer, ".") == peer.either(kafka=[name], quoll=[])


@versions("DescribeTransactions")
def test_describing(peer, version):
    producers = in_each_state(peer)
    names = [each.name for each in producers.values()] + [peer.name(), ""]
    *found, unknown, empty = peer.call("DescribeTransactions", version, transactional_ids=names).transaction_states
    assert [(each.transaction_state, each.producer_id) for each in found] == [
        (it, producers[it].id) for it in producers
    ]
    assert (unknown.error_code, empty.error_code) == (errors.TRANSACTIONAL_ID_NOT_FOUND, errors.INVALID_REQUEST)


@both_protocols
def test_a_partitions_producers(peer, protocol):
    def described():
        (found,) = peer.producers(topic).active_producers
        return found.producer_epoch, found.last_sequence, found.coordinator_epoch, found.current_txn_start_offset

    topic, producer = peer.topic(), started(peer, protocol)
    assert peer.producers(topic).active_producers == []
    producer.write(topic, b"a", b"b")
    assert described() == (0, 1, -1, 0)
    assert [(each.producer_id, each.last_timestamp) for each in peer.producers(topic).active_producers] == [
        (producer.id, T0)
    ]
    producer.finish(COMMIT)
    assert described() == ((0, 1, 0, -1) if protocol == 1 else (1, -1, 0, -1))


def test_the_producers_of_what_does_not_exist(peer):
    asked = [(peer.topic(), 1), (peer.missing_topic(), 0), (Topic("a b", None), 0)]
    assert [peer.producers(*each).error_code for each in asked] == [3, 3, errors.INVALID_TOPIC_EXCEPTION]


@versions("WriteTxnMarkers")
def test_an_operator_aborts_in_one_partition(peer, version):
    def abort(topic, index=0, epoch=1, coordinator_epoch=0):
        marker = {"producer_id": producer.id, "producer_epoch": epoch, "coordinator_epoch": coordinator_epoch}
        marker["topics"] = [{"name": topic.name, "partition_indexes": [index]}]
        (result,) = peer.call("WriteTxnMarkers", version, markers=[marker]).markers
        return result.topics[0].partitions[0].error_code

    topic, producer = peer.topic(), restarted(peer)
    producer.write(topic)
    assert [abort(topic, 1), abort(peer.missing_topic())] == [errors.UNKNOWN_TOPIC_OR_PARTITION] * 2
    assert abort(topic, epoch=0) == errors.INVALID_PRODUCER_EPOCH
    assert peer.list_offset(topic, LATEST, **READ_COMMITTED).offset == 0
    assert abort(topic) == errors.NONE
    assert peer.list_offset(topic, LATEST, **READ_COMMITTED).offset == 2
    assert abort(topic, coordinator_epoch=-1) == errors.TRANSACTION_COORDINATOR_FENCED
    producer.finish(ABORT)
    assert outline(peer, topic) == [b"v", ABORT, ABORT]
