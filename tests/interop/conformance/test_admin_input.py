"""Admin requests with odd names and edits."""

from conformance.served import table
from harness import errors
from harness.raw import APPEND, BROKER, SUBTRACT, TOPIC

BAD_NAME = errors.INVALID_TOPIC_EXCEPTION


@table(
    "name, error",
    {"empty": ("", errors.INVALID_REQUEST), "space": ("a b", BAD_NAME), "long": ("x" * 300, BAD_NAME)},
)
def test_a_name_that_no_topic_can_have(peer, name, error):
    for value in ("1", "soon"):
        assert peer.alter(TOPIC, name, {"retention.ms": value}).error_code == error
    resource = {"resource_type": TOPIC, "resource_name": name, "configs": []}
    assert peer.call("AlterConfigs", 2, resources=[resource]).responses[0].error_code == error
    assert peer.alter(TOPIC, name, {"retention.ms": (APPEND, "1")}).error_code == errors.INVALID_CONFIG
    assert peer.grow(name, 3).error_code == peer.elect(name, 0).error_code == errors.UNKNOWN_TOPIC_OR_PARTITION


def test_odd_edits_get_kafkas_answers(peer):
    name = peer.topic().name
    for edit in ({"cleanup.policy": (SUBTRACT, "delete")}, {"cleanup.policy": (APPEND, "")}, {"": "1"}, {"no": None}):
        peer.alter(TOPIC, name, edit)
    for edit in ({"no": None}, {"log.dirs": None}, {"log.roll.ms": (APPEND, "1")}):
        peer.alter(BROKER, "1", edit)
    for kind in (0, 1, 99):
        assert peer.alter(kind, name, {}).error_code == errors.INVALID_REQUEST
