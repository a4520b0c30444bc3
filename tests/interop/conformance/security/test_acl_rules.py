"""What a set of ACLs allows."""

from conformance.members import new_group
from conformance.security.acls import (
    ALL,
    ALTER,
    ALTER_CONFIGS,
    CLUSTER,
    CLUSTER_ACTION,
    CREATE,
    CREATE_TOKENS,
    DELETE,
    DESCRIBE,
    DESCRIBE_CONFIGS,
    GROUP,
    IDEMPOTENT_WRITE,
    PREFIXED,
    READ,
    TOPIC,
    WRITE,
    allow,
    deny,
    operations_in,
)
from conformance.security.client import ANONYMOUS
from conformance.served import table
from harness import errors
from harness.groups import Group

ON_TOPICS = {READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE, DESCRIBE_CONFIGS, ALTER_CONFIGS}
ON_THE_CLUSTER = {CREATE, ALTER, DESCRIBE, CLUSTER_ACTION, DESCRIBE_CONFIGS, ALTER_CONFIGS, IDEMPOTENT_WRITE}
ELSEWHERE = "127.0.0.76"


def sees(caller, name="orders"):
    """The topic need not exist."""
    error = caller.describe(name).error_code
    assert error in (errors.UNKNOWN_TOPIC_OR_PARTITION, errors.TOPIC_AUTHORIZATION_FAILED)
    return error == errors.UNKNOWN_TOPIC_OR_PARTITION


def topic_operations(caller, name):
    asked = {"allow_auto_topic_creation": False, "include_topic_authorized_operations": True}
    (topic,) = caller.call("Metadata", 13, topics=[{"name": name}], **asked).topics
    return operations_in(max(topic.topic_authorized_operations, 0))


def cluster_operations(caller):
    answer = caller.call("DescribeCluster", 2, include_cluster_authorized_operations=True)
    return operations_in(answer.cluster_authorized_operations)


def may(name, *pattern, user="bob", **fields):
    return allow(user, DESCRIBE, TOPIC, name, *pattern, **fields)


def may_not(name, *pattern, user="bob", **fields):
    return deny(user, DESCRIBE, TOPIC, name, *pattern, **fields)


@table(
    "acls, seen",
    {
        "literal": ([may("orders")], {"orders"}),
        "prefixed": ([may("orders", PREFIXED)], {"orders", "orders-eu"}),
        "wildcard": ([may("*")], {"order", "orders", "orders-eu", "Orders"}),
        "a star is no pattern": ([may("orders*"), may("*", PREFIXED), may("or*", PREFIXED)], set()),
        "prefixes among others": (
            [may(each, PREFIXED) for each in ("orda", "orders-a", "orders-eu-1", "ordf", "orders")],
            {"orders", "orders-eu"},
        ),
        "another kind of resource": ([may("*").but(kind=GROUP), allow("bob", ALL, CLUSTER)], set()),
        "other users": ([may("*", user=each) for each in ("alice", "Bob", "bo", "bo*", " bob")], set()),
        "other kinds of principal": ([may("*").but(principal=each) for each in ("Group:bob", "user:bob")], set()),
        "any user": ([may("orders", user="*")], {"orders"}),
        "a denial alone": ([may_not("orders")], set()),
        "literal denial": ([may("orders", PREFIXED), may("orders"), may_not("orders")], {"orders-eu"}),
        "prefixed denial": ([may("*"), may("orders"), may_not("orders", PREFIXED)], {"order", "Orders"}),
        "wildcard denial": ([may("orders"), may_not("*")], set()),
        "denial to any user": ([may("order"), may("orders"), may_not("orders", user="*")], {"order"}),
        "denial to another user": ([may("orders", user="*"), may_not("orders", user="alice")], {"orders"}),
    },
)
def test_names_and_principals(peer, acls, seen):
    peer.grant(*acls)
    bob = peer.as_user("bob")
    assert {each for each in ("order", "orders", "orders-eu", "Orders") if sees(bob, each)} == seen


def test_a_caller_without_a_login_is_a_user_too(peer):
    peer.grant(may("a", user=ANONYMOUS), may("b", user="*"), may("c"))
    anonymous, bob = peer.as_user(ANONYMOUS), peer.as_user("bob")
    assert [[sees(caller, each) for each in "abc"] for caller in (anonymous, bob)] == [[1, 1, 0], [0, 1, 1]]


def test_hosts(peer):
    peer.grant(may("a", host=ELSEWHERE), may("b"), may_not("b", host=ELSEWHERE), may("c", host="localhost"))
    callers = peer.as_user("bob"), peer.as_user("bob", source=ELSEWHERE)
    assert [[sees(caller, each) for each in "abc"] for caller in callers] == [[0, 1, 0], [1, 0, 0]]


def test_ranges_of_hosts(peer):
    peer.grant(may("a", host="127.0.0.64/26"), may("b", host="127.0.0.1/8"), may("c", host="::/0"))
    callers = peer.as_user("bob"), peer.as_user("bob", source=ELSEWHERE)
    assert [[sees(caller, each) for each in "abc"] for caller in callers] == [[0, 1, 0], [1, 1, 0]]


def test_a_super_user_cannot_be_denied(peer):
    peer.grant(deny("admin", ALL, TOPIC, "*"), deny("*", ALL, CLUSTER))
    assert (topic_operations(peer, "orders"), cluster_operations(peer)) == (ON_TOPICS, ON_THE_CLUSTER)


def test_a_change_reaches_an_open_connection(peer):
    bob = peer.as_user("bob")
    assert not sees(bob)
    peer.grant(may("orders"))
    assert sees(bob)
    peer.revoke(may("orders"))
    assert not sees(bob)


def test_what_an_allowed_operation_implies(peer):
    implied = {each: {each, DESCRIBE} for each in (READ, WRITE, DELETE, ALTER, DESCRIBE)}
    implied |= {ALL: ON_TOPICS, CREATE: set(), DESCRIBE_CONFIGS: set(), ALTER_CONFIGS: set(), CREATE_TOKENS: set()}
    peer.grant(*(allow("bob", each, TOPIC, f"t{each}") for each in implied))
    bob = peer.as_user("bob")
    assert {each: topic_operations(bob, f"t{each}") for each in implied} == implied
    # The others show only once the topic may be described.
    peer.grant(may("*"))
    assert topic_operations(bob, f"t{ALTER_CONFIGS}") == {DESCRIBE, ALTER_CONFIGS, DESCRIBE_CONFIGS}
    assert topic_operations(bob, f"t{DESCRIBE_CONFIGS}") == {DESCRIBE, DESCRIBE_CONFIGS}


def test_a_denied_operation_implies_nothing(peer):
    left = {each: ON_TOPICS - {each} for each in ON_TOPICS} | {DESCRIBE: set(), ALL: set()}
    peer.grant(allow("bob", ALL, TOPIC, "*"), *(deny("bob", each, TOPIC, f"t{each}") for each in left))
    bob = peer.as_user("bob")
    assert {each: topic_operations(bob, f"t{each}") for each in left} == left


def test_an_allowance_that_is_denied_still_implies_describe(peer):
    peer.grant(allow("bob", READ, TOPIC, "orders"), deny("bob", READ, TOPIC, "orders"))
    assert topic_operations(peer.as_user("bob"), "orders") == {DESCRIBE}


def test_the_operations_on_the_cluster(peer):
    peer.grant(
        allow("user0", ALL, CLUSTER),
        allow("user1", ALTER, CLUSTER),
        *(allow(user, ALTER_CONFIGS, CLUSTER) for user in ("user1", "user2")),
    )
    found = [cluster_operations(peer.as_user(each)) for each in ("user0", "user1", "user2")]
    assert found == [ON_THE_CLUSTER, {ALTER, DESCRIBE, ALTER_CONFIGS, DESCRIBE_CONFIGS}, set()]


def test_the_operations_on_a_group(peer):
    group = new_group(peer)
    assert group.commit(peer.topic(), 1) == errors.NONE
    peer.grant(allow("alice", ALL, GROUP, group.name), allow("bob", READ, GROUP, group.name))
    for user, expected in (
        ("alice", {READ, DELETE, DESCRIBE, DESCRIBE_CONFIGS, ALTER_CONFIGS}),
        ("bob", {READ, DESCRIBE}),
    ):
        described = Group(peer.as_user(user), group.name).describe(include_authorized_operations=True)
        assert operations_in(described.authorized_operations) == expected


def writing(acl):
    return acl.but(operation=WRITE)


@table(
    "acls, allowed",
    {
        "literal": ([may("a")], True),
        "wildcard": ([may("*")], True),
        "any user": ([may("a", user="*")], True),
        "another host": ([may("a", host=ELSEWHERE)], False),
        "the same literal denied": ([may("a"), may_not("a")], False),
        "one of two denied": ([may("a"), may("b"), may_not("a")], True),
        "under a denied prefix": ([may("ab"), may("ac", PREFIXED), may_not("a", PREFIXED)], False),
        "around a denied prefix": ([may("a", PREFIXED), may_not("ab", PREFIXED), may_not("a")], True),
        "wildcard around a denied prefix": ([may("*"), may_not("a", PREFIXED)], True),
        "wildcard denied": ([may("a"), may_not("*")], False),
    },
)
def test_an_idempotent_producer_must_be_able_to_write_some_topic(peer, acls, allowed):
    peer.new_producer_id()
    peer.grant(*map(writing, acls))
    answer = peer.as_user("bob").call("InitProducerId", 5, transactional_id=None)
    assert answer.error_code == (errors.NONE if allowed else errors.CLUSTER_AUTHORIZATION_FAILED)
