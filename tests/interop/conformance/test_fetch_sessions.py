"""Incremental fetch sessions."""

from conformance.served import versions
from harness import errors
from harness.batches import batch
from harness.raw import offsets_of

WAIT = {"max_wait_ms": 60_000, "min_bytes": 1}


class Session:
    """A session on partitions 0 and 1 of a new topic with three."""

    def __init__(self, peer, version):
        self.peer, self.version, self.topic = peer, version, peer.topic(3)
        self.id = self.epoch = 0
        answer = self.request({0: 0, 1: 0})
        self.id = answer.session_id
        assert self.id != 0
        assert by_partition(answer) == {0: [], 1: []}

    def request(self, offsets=None, forget=None, version=None, **fields):
        topic = self.topic
        forgotten = {"topic": topic.name, "topic_id": topic.id, "partitions": forget}
        request = {
            "session_id": self.id,
            "session_epoch": self.epoch,
            "topics": [topic.reads(offsets)] if offsets else [],
            "forgotten_topics_data": [forgotten] if forget else [],
        }
        answer = self.peer.call("Fetch", version or self.version, **{**request, **fields})
        self.epoch += answer.error_code == errors.NONE
        return answer

    def poll(self, *arguments, **fields):
        answer = self.request(*arguments, **fields)
        assert (answer.error_code, answer.session_id) == (errors.NONE, self.id)
        return by_partition(answer)

    def write(self, index):
        self.peer.produce(self.topic, batch(b"v"), index=index)

    def stay_quiet(self):
        assert [self.poll() for _ in range(3)] == [{}] * 3

    def wait_for_writes(self, *indexes, min_bytes=1):
        """One fetch, which must go unanswered until the last of these partitions is written to."""
        fields = {**WAIT, "min_bytes": min_bytes}
        self.peer.send("Fetch", self.version, session_id=self.id, session_epoch=self.epoch, **fields)
        self.epoch += 1
        with self.peer.another() as other:
            for index in indexes:
                assert self.peer.is_silent()
                other.produce(self.topic, batch(b"v"), index=index)
        return by_partition(self.peer.receive())

    def delete_topic(self):
        with self.peer.unrecorded():
            self.peer.call("DeleteTopics", 5, topic_names=[self.topic.name], timeout_ms=10_000)
        self.peer.await_no_topic(self.topic.name)


def by_partition(answer):
    """Each partition's error code, or else its offsets."""
    return {
        each.partition_index: each.error_code or offsets_of(each)
        for topic in answer.responses
        for each in topic.partitions
    }


@versions("Fetch", 7)
def test_only_changes_are_sent(peer, version):
    session = Session(peer, version)
    assert session.poll() == {}
    session.write(1)
    assert session.poll() == {1: [0]}
    assert session.poll() == {1: [0]}
    assert session.poll({1: 1}) == {}


@versions("Fetch", 7)
def test_partitions_come_and_go(peer, version):
    session = Session(peer, version)
    assert session.poll({2: 0}, forget=[0]) == {2: []}
    session.write(0)
    session.write(2)
    assert session.poll() == {2: [0]}


@versions("Fetch", 7)
def test_session_errors(peer, version):
    session = Session(peer, version)
    answer = session.request({0: 0}, session_id=session.id ^ 1)
    assert (answer.error_code, answer.responses) == (errors.FETCH_SESSION_ID_NOT_FOUND, [])
    answer = session.request({0: 0}, session_epoch=5)
    assert (answer.error_code, answer.responses) == (errors.INVALID_FETCH_SESSION_EPOCH, [])
    assert session.poll() == {}
    answer = session.request({0: 0}, version=12 if version >= 13 else 13)
    assert answer.error_code == errors.FETCH_SESSION_TOPIC_ID_ERROR


@versions("Fetch", 12, 13)
def test_closing_and_replacing(peer, version):
    for epoch in -1, 0:
        session = Session(peer, version)
        answer = session.request({1: 0}, session_epoch=epoch)
        assert by_partition(answer) == {1: []}
        assert (answer.session_id == 0) == (epoch == -1)
        assert session.request(session_epoch=1).error_code == errors.FETCH_SESSION_ID_NOT_FOUND


@versions("Fetch", 12, 13)
def test_a_partition_error_is_repeated(peer, version):
    session = Session(peer, version)
    assert session.poll({0: 9, 7: 0}) == session.poll() == {0: 1, 7: 3}
    assert session.poll({0: 0}, forget=[7]) == {0: []}


def test_a_moved_high_watermark_is_sent_without_data(peer):
    session = Session(peer, 12)
    session.write(0)
    session.write(1)
    assert session.poll(max_bytes=1) == {0: [0], 1: []}


def test_partitions_take_turns(peer):
    session = Session(peer, 12)
    session.write(0)
    session.write(1)
    session.poll(max_bytes=1)
    assert [session.poll(max_bytes=1) for _ in range(2)] == [{1: [0]}, {0: [0]}]


def test_forgetting_every_partition_ends_the_session(peer):
    session = Session(peer, 12)
    answer = session.request(forget=[0, 1])
    assert (answer.error_code, answer.session_id) == (errors.NONE, 0)
    assert session.request().error_code == errors.FETCH_SESSION_ID_NOT_FOUND


def test_an_empty_request_opens_a_session(peer):
    assert peer.call("Fetch", 12, session_epoch=0, topics=[]).session_id != 0


def test_a_session_waits_on_all_its_partitions(peer):
    session = Session(peer, 13)
    peer.send("Fetch", 13, session_id=session.id, session_epoch=1, max_wait_ms=60_000, min_bytes=1)
    assert peer.is_silent()
    with peer.another() as other:
        other.produce(session.topic, batch(b"v"), index=1)
    assert by_partition(peer.receive()) == {1: [0]}


def test_a_session_on_another_connection(peer):
    session = Session(peer, 13)
    with peer.another() as other:
        answer = other.call("Fetch", 13, session_id=session.id, session_epoch=1)
    assert answer.error_code == peer.either(kafka=errors.NONE, quoll=errors.FETCH_SESSION_ID_NOT_FOUND)


@versions("Fetch", 12, 13)
def test_a_quiet_partition_gets_records_between_fetches_and_during_one(peer, version):
    session = Session(peer, version)
    for offset in 0, 2:
        session.stay_quiet()
        session.write(1)
        assert session.poll(**WAIT) == {1: [offset]}
        assert session.poll({1: offset + 1}) == {}
        session.stay_quiet()
        assert session.wait_for_writes(1) == {1: [offset + 1]}
        assert session.poll({1: offset + 2}) == {}


def test_quiet_partitions_are_followed_after_another_is_forgotten(peer):
    session = Session(peer, 13)
    assert session.poll({2: 0}) == {2: []}
    session.stay_quiet()
    session.write(0)
    session.write(2)
    assert session.poll(forget=[0]) == {2: [0]}
    assert session.poll({2: 1}) == {}
    session.stay_quiet()
    assert session.wait_for_writes(0, 2) == {2: [1]}
    assert session.poll({2: 2}) == {}
    assert session.wait_for_writes(1) == {1: [0]}


def test_a_quiet_partitions_start_moves(peer):
    session = Session(peer, 13)
    session.write(1)
    assert session.poll({1: 1}) == {1: []}
    session.stay_quiet()
    peer.delete_records(session.topic, 1, index=1)
    ((moved,),) = (each.partitions for each in session.request().responses)
    assert (moved.partition_index, moved.error_code, moved.log_start_offset) == (1, errors.NONE, 1)
    session.stay_quiet()
    session.write(1)
    peer.delete_records(session.topic, 2, index=1)
    assert session.poll() == {1: errors.OFFSET_OUT_OF_RANGE}


@versions("Fetch", 12, 13)
def test_a_quiet_partitions_topic_is_deleted(peer, version):
    session = Session(peer, version)
    assert session.poll(forget=[0]) == {}
    session.stay_quiet()
    session.delete_topic()
    # Kafka's code depends on how far the deletion has got; clients retry on each of these.
    with peer.unrecorded():
        assert session.poll(**WAIT) in ({1: 3}, {1: 6}, {1: 100})


def test_a_quiet_partitions_topic_is_made_again(peer):
    session = Session(peer, 12)
    assert session.poll(forget=[0]) == {}
    session.stay_quiet()
    session.delete_topic()
    with peer.unrecorded():
        session.topic = peer.create(session.topic.name, 3)
    session.write(1)
    assert session.poll(**WAIT) == {1: [0]}
    assert session.poll({1: 1}) == {}
    assert session.wait_for_writes(1) == {1: [1]}


def test_records_are_sent_again_until_the_offset_moves(peer):
    session = Session(peer, 13)
    session.stay_quiet()
    assert session.wait_for_writes(1) == {1: [0]}
    assert session.poll() == session.poll(**WAIT) == {1: [0]}
    assert session.poll({1: 1}) == {}
    session.stay_quiet()
    assert session.poll({1: 0}, **WAIT) == {1: [0]}


def test_the_minimum_gathers_over_quiet_partitions(peer):
    session = Session(peer, 13)
    assert session.poll({2: 0}) == {2: []}
    session.stay_quiet()
    session.write(2)
    assert session.wait_for_writes(0, 1, min_bytes=3 * len(batch(b"v"))) == {0: [0], 1: [0], 2: [0]}
