"""The APIs of security on a broker that has neither SASL nor an authorizer."""

from conformance.security.acls import READ, TOPIC, allow, create_acls, delete_acls, describe_acls, matching
from conformance.security.quotas import CLIENT, EXACTLY, FETCH_RATE, alter_quotas, change, describe_quotas
from conformance.security.scram import alter_credentials, deletion, describe_credentials, upsertion
from conformance.served import versions
from harness import errors
from harness.connection import eventually


@versions("CreateAcls")
def test_there_are_no_acls(peer, version):
    acl, disabled = allow("bob", READ, TOPIC, "orders"), errors.SECURITY_DISABLED
    assert describe_acls(peer, matching(), version) == disabled
    assert create_acls(peer, [acl, acl.but(name="")], version) == [disabled] * 2
    assert delete_acls(peer, [acl, matching()], version) == [disabled] * 2


def test_there_is_no_login(peer):
    assert peer.call("SaslHandshake", 1, mechanism="PLAIN").error_code == errors.ILLEGAL_SASL_STATE
    assert peer.call("SaslAuthenticate", 2).error_code == errors.ILLEGAL_SASL_STATE


def test_credentials_can_be_stored_ahead_of_sasl(peer):
    user = peer.name()
    assert alter_credentials(peer, [upsertion(user)]) == {user: errors.NONE}
    with peer.unrecorded():
        eventually(lambda: describe_credentials(peer, [user]) == {user: {1: 4096}}, "the credential")
    assert alter_credentials(peer, deletions=[deletion(user)]) == {user: errors.NONE}


def test_quotas_need_no_login(peer):
    name = peer.name()
    assert alter_quotas(peer, change({CLIENT: name}, {FETCH_RATE: 1000})) == [errors.NONE]
    with peer.unrecorded():
        eventually(lambda: describe_quotas(peer, (CLIENT, EXACTLY, name)), "the quota")
    assert describe_quotas(peer, (CLIENT, EXACTLY, name)) == [({CLIENT: name}, {FETCH_RATE: 1000})]
