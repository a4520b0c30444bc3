"""An authorizer that allows everything on a resource without ACLs."""

from conformance.own_brokers import broker, kafka  # noqa: F401
from conformance.security.acls import (
    ALL,
    CLUSTER,
    GROUP,
    IDEMPOTENT_WRITE,
    PREFIXED,
    READ,
    TOPIC,
    WRITE,
    allow,
    create_acls,
    delete_acls,
    deny,
    describe_acls,
    matching,
)
from conformance.security.secured_broker import AUTHORIZER
from harness import errors
from harness.connection import eventually

SETTINGS = {"authorizer.class.name": AUTHORIZER, "allow.everyone.if.no.acl.found": "true"}


def replace_acls(peer, *acls):
    with peer.unrecorded():
        delete_acls(peer, [matching()])
        assert set(create_acls(peer, acls)) <= {errors.NONE}
        eventually(lambda: describe_acls(peer, matching()) == set(acls), "the ACLs")


def test_any_acl_on_a_resource_closes_it_to_all_others(peer):
    def seen():
        names = ["free", "literal", "prefixed-1", "denied", "own", "group"]
        return {each for each in names if peer.describe(each).error_code != errors.TOPIC_AUTHORIZATION_FAILED}

    replace_acls(
        peer,
        allow("bob", WRITE, TOPIC, "literal"),
        allow("bob", READ, TOPIC, "prefixed", PREFIXED),
        deny("bob", WRITE, TOPIC, "denied", host="127.0.0.76"),
        allow("ANONYMOUS", READ, TOPIC, "own"),
        allow("bob", READ, GROUP, "group"),
    )
    assert seen() == {"free", "own", "group"}
    replace_acls(peer, allow("bob", READ, TOPIC, "*"))
    assert seen() == set()
    replace_acls(peer)
    assert len(seen()) == 6


def test_an_idempotent_producer_may_write_to_topics_without_acls(peer):
    def init(*acls):
        replace_acls(peer, allow("ANONYMOUS", ALL, CLUSTER), deny("ANONYMOUS", IDEMPOTENT_WRITE, CLUSTER), *acls)
        return peer.call("InitProducerId", 5, transactional_id=None).error_code

    replace_acls(peer)
    peer.new_producer_id()
    assert init() == init(deny("ANONYMOUS", WRITE, TOPIC, "a", PREFIXED)) == errors.NONE
    assert init(allow("bob", WRITE, TOPIC, "*")) == errors.CLUSTER_AUTHORIZATION_FAILED
    assert init(deny("ANONYMOUS", WRITE, TOPIC, "*")) == errors.CLUSTER_AUTHORIZATION_FAILED
