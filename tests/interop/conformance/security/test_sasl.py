"""Logging in."""

import struct

import pytest

from conformance.security.acls import DESCRIBE, TOPIC, allow
from conformance.security.client import ANONYMOUS, plain
from conformance.security.scram import NONCE, SHA_256, SHA_512, Scram, attributes, upsertion
from conformance.security.secured_broker import MAX_LOGIN_BYTES, MECHANISMS
from conformance.served import SERVED, table, versions
from harness import errors
from harness.connection import framed, request_header

FAILED = errors.SASL_AUTHENTICATION_FAILED
both_hashes = pytest.mark.parametrize("mechanism", [SHA_256, SHA_512])


def greeted(peer, mechanism="PLAIN", version=1):
    client = peer.connect()
    assert client.handshake(mechanism, version) == errors.NONE
    return client


def is_logged_in_as(peer, client, user):
    peer.grant(allow(user, DESCRIBE, TOPIC, name := peer.name()))
    return client.describe(name).error_code == errors.UNKNOWN_TOPIC_OR_PARTITION


def fails(client, answer):
    return answer.error_code == FAILED and client.is_closed()


@versions("SaslAuthenticate")
def test_plain(peer, version):
    client = greeted(peer)
    assert client.authenticate(plain("bob"), version).error_code == errors.NONE
    assert is_logged_in_as(peer, client, "bob")
    client = greeted(peer)
    assert fails(client, client.authenticate(plain("bob", "wrong"), version))


def test_plain_as_oneself(peer):
    client = greeted(peer)
    assert client.authenticate(plain("bob", acting_as="bob")).error_code == errors.NONE
    assert is_logged_in_as(peer, client, "bob")


@table(
    "token",
    {
        "unknown user": plain("eve"),
        "another's password": plain("bob", "alice-secret"),
        "part of the password": plain("bob", "bob-"),
        "no password": plain("bob", ""),
        "no user": plain("", "bob-secret"),
        "as another": plain("bob", acting_as="admin"),
        "empty": b"",
        "two parts": b"bob\0bob-secret",
        "four parts": plain("bob") + b"\0",
        "not UTF-8": b"\0\xff\0\xff",
    },
)
def test_plain_refused(peer, token):
    client = greeted(peer)
    assert fails(client, client.authenticate(token))


@both_hashes
def test_scram(peer, mechanism):
    peer.enrol(upsertion("carol", mechanism, iterations=4100))
    for version in SERVED["SaslAuthenticate"]:
        client = greeted(peer, mechanism)
        assert client.scram(Scram("carol", mechanism), version).error_code == errors.NONE
    assert is_logged_in_as(peer, client, "carol")
    client = greeted(peer, mechanism)
    assert fails(client, client.scram(Scram("carol", mechanism, "wrong")))


def test_scram_in_its_rarer_forms(peer):
    peer.enrol(upsertion("carol"), upsertion("a,b=c"))
    for login in Scram("carol", acting_as="carol"), Scram("carol", extensions=",colour=red"), Scram("a,b=c"):
        client = greeted(peer, SHA_256)
        assert client.scram(login).error_code == errors.NONE
    assert is_logged_in_as(peer, client, "a,b=c")


def test_a_final_nonce_that_is_not_the_servers(peer):
    peer.enrol(upsertion("carol"))
    for nonce in "{}x", NONCE:
        client = greeted(peer, SHA_256)
        assert fails(client, client.scram(Scram("carol"), nonce=nonce))


def test_the_final_nonce_of_old_librdkafka(peer):
    """Before 2.6.1 it puts its own nonce in front once more."""
    peer.enrol(upsertion("carol"))
    client = greeted(peer, SHA_256)
    with client.unrecorded():
        error = client.scram(Scram("carol"), nonce=NONCE + "{}").error_code
    peer.record("Login", {"error_code": error})
    assert error == peer.either(kafka=FAILED, quoll=errors.NONE)


def test_a_recorded_scram_login_does_not_work_again(peer):
    peer.enrol(upsertion("carol"))
    login, first, second = Scram("carol"), greeted(peer, SHA_256), greeted(peer, SHA_256)
    final = login.final(first.authenticate(login.first()).auth_bytes)
    assert first.authenticate(final).error_code == second.authenticate(login.first()).error_code == errors.NONE
    assert fails(second, second.authenticate(final))


def test_bad_first_messages_of_scram(peer):
    peer.enrol(upsertion("carol"))
    tokens = [b"", b"\xff", b"n,,n=carol", b"n,,n=carol,r=", b"n,,r=a,n=carol", b"n,,n=ca=rol,r=a"]
    tokens += [b"p=tls-unique,,n=carol,r=a", Scram("carol", acting_as="admin").first()]
    for token in tokens:
        client = greeted(peer, SHA_256)
        assert fails(client, client.authenticate(token)), token


def test_a_password_is_no_delegation_token(peer):
    peer.enrol(upsertion("carol"))
    client = greeted(peer, SHA_256)
    with client.unrecorded():
        answer = client.scram(Scram("carol", extensions=",tokenauth=true"))
    assert fails(client, answer)


def test_bad_final_messages_of_scram(peer):
    def challenged():
        client, login = greeted(peer, SHA_256), Scram("carol")
        return client, login, client.authenticate(login.first()).auth_bytes

    peer.enrol(upsertion("carol"))
    client, _, _ = challenged()
    assert fails(client, client.authenticate(b""))
    client, login, challenge = challenged()
    assert fails(client, client.authenticate(login.final(challenge).split(b",p=")[0]))
    for proof_length in 0, 36:
        client, login, challenge = challenged()
        short = login.final(challenge)[: proof_length - 44]
        assert client.refuses_and_closes("SaslAuthenticate", 2, auth_bytes=short)


def salt_of(answer):
    return attributes(answer.auth_bytes)["s"]


def salt_offered_to(peer, user):
    client = peer.connect()
    with client.unrecorded():
        client.handshake(SHA_256)
        return salt_of(client.authenticate(Scram(user).first()))


@table("user", {"no credential": "eve", "only for the other hash": "carol", "only for PLAIN": "bob"})
def test_an_unknown_scram_user(peer, user):
    """Quoll's made-up salt must be as steady and as personal as a real one."""
    peer.enrol(upsertion("carol", SHA_512))
    client, login = greeted(peer, SHA_256), Scram(user)
    with client.unrecorded():
        answer = client.authenticate(login.first())
        challenged = answer.error_code == errors.NONE
        if challenged:
            assert salt_of(answer) == salt_offered_to(peer, user) != salt_offered_to(peer, "mallory")
            answer = client.authenticate(login.final(answer.auth_bytes))
    peer.record("Login", {"challenged": challenged, **answer})
    assert challenged == peer.either(kafka=False, quoll=True)
    assert fails(client, answer)


def test_bare_tokens_of_plain(peer):
    client = greeted(peer, version=0)
    client.send_bare(plain("bob"))
    assert client.receive_bare() == b""
    assert is_logged_in_as(peer, client, "bob")
    client = greeted(peer, version=0)
    client.send_bare(plain("bob", "wrong"))
    assert client.is_closed()


def test_bare_tokens_of_scram(peer):
    def sent_proof(login):
        client = greeted(peer, SHA_512, version=0)
        client.send_bare(login.first())
        client.send_bare(login.final(client.receive_bare()))
        return client

    peer.enrol(upsertion("carol", SHA_512))
    client = sent_proof(login := Scram("carol", SHA_512))
    assert client.receive_bare() == login.server_proof
    assert is_logged_in_as(peer, client, "carol")
    assert sent_proof(Scram("carol", SHA_512, "wrong")).is_closed()


def test_a_token_in_the_other_versions_form(peer):
    client = greeted(peer, version=0)
    client.send("SaslAuthenticate", 0, auth_bytes=plain("bob"))
    assert client.is_closed()
    client = greeted(peer, version=1)
    client.send_bare(plain("bob"))
    assert client.is_closed()


@versions("SaslHandshake")
@table("mechanism", {"unknown": "NONESUCH", "not enabled": "GSSAPI", "lower case": "plain", "empty": ""})
def test_a_mechanism_that_is_not_offered(peer, version, mechanism):
    client = peer.connect()
    answer = client.call("SaslHandshake", version, mechanism=mechanism)
    assert (answer.error_code, sorted(answer.mechanisms)) == (errors.UNSUPPORTED_SASL_MECHANISM, MECHANISMS)
    assert client.is_closed()


def test_each_listener_has_its_own_mechanisms(peer):
    answer = peer.connect("BRIEF").call("SaslHandshake", 1, mechanism=SHA_256)
    assert (answer.error_code, answer.mechanisms) == (errors.UNSUPPORTED_SASL_MECHANISM, ["PLAIN"])


def test_api_versions_before_the_login(peer):
    client = peer.connect()
    client.socket.sendall(framed(request_header("ApiVersions", 99, 7)))
    client.awaited.append(("ApiVersions", 0, 7))
    assert client.receive().error_code == errors.UNSUPPORTED_VERSION
    assert client.call("ApiVersions", 3).error_code == errors.INVALID_REQUEST
    offered = client.call("ApiVersions", 0).api_keys
    assert client.log_in("bob").call("ApiVersions", 0).api_keys == offered


def test_nothing_else_is_served_before_the_handshake(peer):
    for api in sorted(SERVED.keys() - {"ApiVersions", "SaslHandshake"}):
        client = peer.connect()
        client.send(api, SERVED[api][-1], **({"acks": 1} if api == "Produce" else {}))
        assert client.is_closed(), api


def test_a_token_without_a_handshake(peer):
    client = peer.connect()
    client.send_bare(plain("bob"))
    assert client.is_closed()


@table(
    "api, version, fields",
    {
        "Metadata": ("Metadata", 12, {"topics": []}),
        "ApiVersions": ("ApiVersions", 0, {}),
        "SaslHandshake": ("SaslHandshake", 1, {"mechanism": "PLAIN"}),
    },
)
def test_another_request_between_the_handshake_and_the_token(peer, api, version, fields):
    assert greeted(peer).refuses_and_closes(api, version, **fields)


@table("user", {"after the login": "bob", "on a listener without SASL": ANONYMOUS})
def test_a_login_out_of_place_changes_nothing(peer, user):
    client = peer.as_user(user)
    assert client.authenticate(plain("admin")).error_code == errors.ILLEGAL_SASL_STATE
    assert client.handshake("PLAIN") == client.authenticate(plain("admin")).error_code == errors.ILLEGAL_SASL_STATE
    assert client.describe(peer.name()).error_code == errors.TOPIC_AUTHORIZATION_FAILED


@table("password, served", {"right": (None, True), "wrong": ("wrong", False)})
def test_requests_sent_together_with_the_login(peer, password, served):
    client = peer.connect()
    handshake = client.frame("SaslHandshake", 1, mechanism="PLAIN")
    token = client.frame("SaslAuthenticate", 2, auth_bytes=plain("bob", password))
    client.socket.sendall(handshake + token + client.frame("Metadata", 12, topics=[]))
    assert [client.receive().error_code for _ in range(2)] == [errors.NONE, errors.NONE if served else FAILED]
    assert client.is_closed() != served


def test_frames_are_small_until_the_login(peer):
    for client in peer.connect(), greeted(peer), greeted(peer, version=0):
        client.socket.sendall(struct.pack(">i", MAX_LOGIN_BYTES + 1))
        assert client.is_closed()
    client = peer.connect()
    client.socket.sendall(framed(client.frame("ApiVersions", 0)[4:].ljust(MAX_LOGIN_BYTES)))
    assert client.receive().error_code == errors.NONE
    assert client.log_in("bob").call("Metadata", 1, header={"client_id": "x" * 2 * MAX_LOGIN_BYTES}, topics=[]).brokers


def test_a_client_is_told_the_address_of_the_listener_that_it_came_by(peer):
    for listener, client in ("PLAINTEXT", peer.as_user(ANONYMOUS)), ("HOURLY", peer.as_user("bob", "HOURLY")):
        for answer in client.call("Metadata", 12, topics=[]), client.call("DescribeCluster", 2):
            assert [each.port for each in answer.brokers] == [peer.broker.ports[listener]]
