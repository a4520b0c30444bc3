from conformance.served import table, versions
from harness import errors
from harness.batches import T0, batch, record
from harness.raw import EARLIEST, LATEST, offsets_of


def filled(peer, configs=None):
    """Offsets 0 to 5 in two batches, with rising timestamps."""
    topic = peer.topic(configs=configs)
    for first in 0, 3:
        peer.produce(topic, batch(*[record(key=b"k", timestamp=T0 + first + at) for at in range(3)]))
    return topic


def trim(peer, *arguments, **fields):
    found = peer.delete_records(*arguments, **fields)
    return found.error_code, found.low_watermark


@versions("DeleteRecords")
def test_the_start_only_moves_forward(peer, version):
    topic = filled(peer)
    assert [trim(peer, topic, offset, version) for offset in (0, 4, 2, 4)] == [(0, 0), (0, 4), (0, 4), (0, 4)]
    assert peer.list_offset(topic, EARLIEST).offset == 4


def test_the_start_may_lie_inside_a_batch(peer):
    topic = filled(peer)
    trim(peer, topic, 1)
    assert peer.fetch(topic, 0).error_code == errors.OFFSET_OUT_OF_RANGE
    found = peer.fetch(topic, 1)
    assert (found.log_start_offset, offsets_of(found)) == (1, list(range(6)))
    assert peer.list_offset(topic, T0).offset == 1


@versions("DeleteRecords")
def test_delete_everything(peer, version):
    assert trim(peer, peer.topic(), LATEST, version) == (0, 0)
    topic = filled(peer)
    assert trim(peer, topic, LATEST, version) == (0, 6)
    assert [peer.list_offset(topic, at).offset for at in (EARLIEST, LATEST, T0)] == [6, 6, -1]
    assert peer.fetch(topic, 6).records == b""
    written = peer.produce(topic, batch(b"v"))
    assert (written.base_offset, written.log_start_offset) == (6, 6)


@versions("DeleteRecords")
def test_refusals(peer, version):
    topic = filled(peer)
    for offset in 7, -2:
        assert trim(peer, topic, offset, version) == (errors.OFFSET_OUT_OF_RANGE, -1)
    assert trim(peer, topic, 0, version, index=1) == (errors.UNKNOWN_TOPIC_OR_PARTITION, -1)
    assert trim(peer, peer.missing_topic(), 0, version) == (errors.UNKNOWN_TOPIC_OR_PARTITION, -1)
    assert peer.list_offset(topic, EARLIEST).offset == 0


@table(
    "policy, expected",
    {"compact": ("compact", (errors.POLICY_VIOLATION, -1)), "both": ("compact,delete", (0, 3)), "empty": ("", (0, 3))},
)
def test_cleanup_policy(peer, policy, expected):
    assert trim(peer, filled(peer, {"cleanup.policy": policy}), 3) == expected


def test_a_refused_batch_is_told_the_start(peer):
    topic = filled(peer)
    trim(peer, topic, 4)
    assert peer.produce(topic, batch(b"v", base_offset=5)).log_start_offset == 4
