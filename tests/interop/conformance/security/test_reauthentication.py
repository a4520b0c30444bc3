"""Logging in again on a live connection (KIP-368)."""

import time

from conformance.security.client import plain
from conformance.security.scram import SHA_256, Scram, alter_credentials, deletion, upsertion
from conformance.security.secured_broker import LIFETIMES_MS
from conformance.served import table
from harness import errors


def outlive_a_brief_login():
    """Time itself is the condition here: a request that polled for it would close the connection."""
    time.sleep(LIFETIMES_MS["BRIEF"] / 1000 + 0.05)


def log_in(client, user, password=None):
    assert client.handshake("PLAIN") == errors.NONE
    return client.authenticate(plain(user, password))


@table("listener", {each: each for each in LIFETIMES_MS})
def test_a_login_is_told_its_lifetime(peer, listener):
    assert log_in(peer.connect(listener), "bob").session_lifetime_ms == LIFETIMES_MS[listener]


def test_as_the_same_user(peer):
    client = peer.as_user("bob", "HOURLY")
    assert client.is_served()
    answer = log_in(client, "bob")
    assert (answer.error_code, answer.session_lifetime_ms) == (errors.NONE, LIFETIMES_MS["HOURLY"])
    assert client.is_served()


def test_behind_a_request_that_is_unanswered(peer):
    topic, client = peer.topic(), peer.as_user("admin", "HOURLY")
    client.send("Fetch", 12, max_wait_ms=50, min_bytes=1, topics=[topic.reads({0: 0})])
    client.send("SaslHandshake", 1, mechanism="PLAIN")
    assert client.receive().error_code == client.receive().error_code == errors.NONE
    assert client.authenticate(plain("admin")).error_code == errors.NONE
    assert client.is_served()


@table("user, password", {"another user": ("admin", None), "a wrong password": ("bob", "wrong")})
def test_a_failure_closes_the_connection(peer, user, password):
    client = peer.as_user("bob", "HOURLY")
    assert log_in(client, user, password).error_code == errors.SASL_AUTHENTICATION_FAILED
    assert client.is_closed()


def test_with_another_mechanism(peer):
    peer.enrol(upsertion("bob"))
    client = peer.as_user("bob", "HOURLY")
    assert client.handshake(SHA_256) == errors.NONE
    assert client.refuses_and_closes("SaslAuthenticate", 2, auth_bytes=Scram("bob").first())


def test_with_a_mechanism_that_is_not_offered(peer):
    assert peer.as_user("bob", "HOURLY").refuses_and_closes("SaslHandshake", 1, mechanism="NONESUCH")


def test_nothing_is_served_halfway(peer):
    client = peer.as_user("bob", "HOURLY")
    assert client.handshake("PLAIN") == errors.NONE
    assert client.refuses_and_closes("Metadata", 12, topics=[])


def test_a_deleted_credential_lasts_until_the_next_login(peer):
    peer.enrol(upsertion("carol"))
    renewed, revoked = peer.connect("HOURLY"), peer.connect("HOURLY")
    for client in renewed, revoked, renewed:
        assert client.handshake(SHA_256) == client.scram(Scram("carol")).error_code == errors.NONE
    assert alter_credentials(peer, deletions=[deletion("carol")]) == {"carol": errors.NONE}
    peer.await_changes()
    assert revoked.is_served()
    assert revoked.handshake(SHA_256) == errors.NONE
    with revoked.unrecorded():
        assert revoked.scram(Scram("carol")).error_code == errors.SASL_AUTHENTICATION_FAILED
    assert revoked.is_closed()


def test_an_expired_login_can_only_be_renewed(peer):
    idle, renewing, old, bare = (peer.connect("BRIEF") for _ in range(4))
    idle.log_in("bob")
    renewing.log_in("bob")
    # These two are never told of a lifetime.
    assert old.handshake("PLAIN") == old.authenticate(plain("bob"), version=0).error_code == errors.NONE
    assert bare.handshake("PLAIN", version=0) == errors.NONE
    bare.send_bare(plain("bob"))
    assert bare.receive_bare() == b""
    outlive_a_brief_login()
    assert idle.is_silent(0)
    assert log_in(renewing, "bob").error_code == errors.NONE
    assert renewing.is_served()
    assert not any(each.is_served() for each in (idle, old, bare))
