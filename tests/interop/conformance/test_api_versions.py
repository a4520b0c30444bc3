import pytest

from conformance.served import OLDEST, SERVED, table, versions
from harness import errors
from harness.codec import schema
from harness.connection import Connection, framed, request_header

SOFTWARE = {"client_software_name": "interop", "client_software_version": "1.0-a"}


def ranges(answer):
    return {each.api_key: range(each.min_version, each.max_version + 1) for each in answer.api_keys}


def key_of(api):
    return schema(f"{api}Request")["apiKey"]


def served_by_key():
    served = {key_of(api): each for api, each in SERVED.items()}
    # Old librdkafka compresses only if Produce 0 is advertised.
    return {**served, 0: range(served[0].stop)}


@versions("ApiVersions")
def test_served_versions_are_advertised(peer, version):
    answer = peer.call("ApiVersions", version, **SOFTWARE)
    assert answer.error_code == errors.NONE
    for key, served in served_by_key().items():
        assert set(served) <= set(ranges(answer)[key]), f"API key {key}"


def test_nothing_is_advertised_without_cases(broker):
    with Connection(broker.port) as connection:
        advertised = ranges(connection.call("ApiVersions", 0))
    if broker.kind == "quoll":
        older = {key_of(api): range(oldest, SERVED[api].stop) for api, oldest in OLDEST.items()}
        assert advertised == served_by_key() | older
    else:
        assert advertised.keys() > served_by_key().keys()


@versions("ApiVersions", 3)
@pytest.mark.parametrize("ours", ["metadata.version", "quoll.version"])
def test_the_feature_level_is_supported_and_finalized(peer, version, ours):
    answer = peer.call("ApiVersions", version, **SOFTWARE)
    name = peer.either(kafka="metadata.version", quoll=ours)
    (supported,) = (each for each in answer.supported_features if each.name == name)
    (finalized,) = (each for each in answer.finalized_features if each.name == name)
    assert 1 <= supported.min_version <= finalized.min_version_level == finalized.max_version_level
    assert finalized.max_version_level <= supported.max_version
    assert answer.finalized_features_epoch >= 0


@versions("ApiVersions", 3)
@table("name, level", {"KIP-848": ("group.version", 1), "KIP-890": ("transaction.version", 2)})
def test_feature_levels_offer_the_newer_protocols(peer, version, name, level):
    finalized = peer.call("ApiVersions", version, **SOFTWARE).finalized_features
    assert [each.max_version_level for each in finalized if each.name == name] == [level]


def test_a_newer_version_is_answered_in_the_oldest_layout(peer):
    peer.socket.sendall(framed(request_header("ApiVersions", 99, 7) + b"\xff unreadable"))
    peer.awaited.append(("ApiVersions", 0, 7))
    answer = peer.receive()
    assert answer.error_code == errors.UNSUPPORTED_VERSION
    assert set(SERVED["ApiVersions"]) <= set(ranges(answer)[18])
    assert peer.call("ApiVersions", 3, **SOFTWARE).error_code == errors.NONE


@versions("ApiVersions", 3)
@table("text", {"empty": "", "space": "a b", "dash first": "-a", "dot last": "a.", "accent": "é"})
def test_bad_software_name_or_version(peer, version, text):
    for field in SOFTWARE:
        answer = peer.call("ApiVersions", version, **{**SOFTWARE, field: text})
        assert (answer.error_code, answer.api_keys) == (errors.INVALID_REQUEST, [])
