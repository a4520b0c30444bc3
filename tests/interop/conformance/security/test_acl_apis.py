"""Creating, finding and deleting ACLs."""

import contextlib

from conformance.security.acls import (
    ALL,
    ALLOW,
    ANY,
    CLUSTER,
    CREATE_TOKENS,
    DELEGATION_TOKEN,
    DENY,
    DESCRIBE,
    GROUP,
    LITERAL,
    MATCH,
    PREFIXED,
    READ,
    TOPIC,
    TRANSACTIONAL_ID,
    TWO_PHASE_COMMIT,
    UNKNOWN,
    USER,
    WRITE,
    allow,
    create_acls,
    delete_acls,
    deny,
    describe_acls,
    matching,
)
from conformance.served import table, versions
from harness import errors

READING = allow("bob", READ, TOPIC, "orders")
STOCK = {
    "literal": READING,
    "write": READING.but(operation=WRITE),
    "all": READING.but(operation=ALL),
    "denial": deny("alice", READ, TOPIC, "orders", host="127.0.0.76"),
    "prefix": READING.but(name="ord", pattern=PREFIXED),
    "whole prefix": READING.but(pattern=PREFIXED),
    "longer prefix": READING.but(name="orders-", pattern=PREFIXED),
    "wildcard": allow("*", DESCRIBE, TOPIC, "*"),
    "group": READING.but(kind=GROUP),
}
ON_ORDERS = {"literal", "write", "all", "denial"}
FILTERS = [
    (matching(), set(STOCK)),
    (READING, {"literal"}),
    (matching(kind=GROUP), {"group"}),
    (matching(kind=CLUSTER), set()),
    (matching(name="orders"), ON_ORDERS | {"whole prefix", "group"}),
    (matching(name="orders", kind=TOPIC, pattern=LITERAL), ON_ORDERS),
    (matching(name="orders", pattern=PREFIXED), {"whole prefix"}),
    (matching(name="orders", kind=TOPIC, pattern=MATCH), ON_ORDERS | {"prefix", "whole prefix", "wildcard"}),
    (matching(name="other", pattern=MATCH), {"wildcard"}),
    (matching(name="*", pattern=MATCH), {"wildcard"}),
    (matching(name="*"), {"wildcard"}),
    (matching(name=""), set()),
    (matching(pattern=MATCH), set(STOCK)),
    (matching(pattern=PREFIXED), {"prefix", "whole prefix", "longer prefix"}),
    (matching(principal="User:alice"), {"denial"}),
    (matching(principal="User:*"), {"wildcard"}),
    (matching(principal="alice"), set()),
    (matching(principal=""), set()),
    (matching(host="127.0.0.76"), {"denial"}),
    (matching(host="*"), set(STOCK) - {"denial"}),
    (matching(operation=ALL), {"all"}),
    (matching(operation=DESCRIBE), {"wildcard"}),
    (matching(permission=DENY), {"denial"}),
    (matching(permission=ALLOW), set(STOCK) - {"denial"}),
]
ENUMS = ["kind", "pattern", "operation", "permission"]


@versions("CreateAcls")
def test_what_is_created_is_described_and_deleted(peer, version):
    acls = set(STOCK.values())
    assert create_acls(peer, STOCK.values(), version) == [errors.NONE] * len(acls)
    peer.await_changes()
    assert describe_acls(peer, matching(), version) == acls
    assert delete_acls(peer, [READING, matching(kind=CLUSTER)], version) == [{READING}, set()]
    peer.await_changes()
    assert describe_acls(peer, matching(), version) == acls - {READING}


def test_filters_that_describe(peer):
    peer.grant(*STOCK.values())
    for wanted, found in FILTERS:
        assert describe_acls(peer, wanted) == {STOCK[each] for each in found}, wanted


def test_each_filter_of_a_deletion_lists_all_that_it_matches(peer):
    peer.grant(*STOCK.values())
    expected = [{STOCK[each] for each in found} for _, found in FILTERS]
    assert delete_acls(peer, [wanted for wanted, _ in FILTERS]) == expected
    assert delete_acls(peer, [matching()]) == [set()]


def test_duplicates_are_stored_once(peer):
    assert create_acls(peer, [READING, READING]) + create_acls(peer, [READING]) == [errors.NONE] * 3
    peer.await_changes()
    (resource,) = peer.call("DescribeAcls", 3, **matching().filter()).resources
    assert len(resource.acls) == 1
    assert delete_acls(peer, [READING]) + delete_acls(peer, [READING]) == [{READING}, set()]


def test_requests_without_items(peer):
    assert create_acls(peer, []) == delete_acls(peer, []) == []


def test_odd_acls_that_are_stored(peer):
    acls = [
        *(READING.but(kind=each) for each in (TRANSACTIONAL_ID, DELEGATION_TOKEN, USER)),
        *(READING.but(operation=each) for each in (CREATE_TOKENS, TWO_PHASE_COMMIT)),
        *(READING.but(principal=each) for each in ("Group:a", "User:", ":", "User:CN=a:b,O=é")),
        *(READING.but(host=each) for each in ("no address", "::1", "127.0.0.1/8", "::/0")),
        READING.but(name="no topic's name"),
        allow("bob", READ, CLUSTER, pattern=PREFIXED),
    ]
    assert create_acls(peer, acls) == [errors.NONE] * len(acls)
    peer.await_changes()
    assert describe_acls(peer, matching()) == set(acls)


def test_invalid_acls_spare_a_valid_one(peer):
    invalid = [
        READING.but(name=""),
        *(READING.but(kind=CLUSTER, name=each) for each in ("another", "*")),
        *(READING.but(principal=each) for each in ("bob", "")),
        *(READING.but(host=each) for each in ("", "a/b", "127.0.0.0/33")),
        *(READING.but(**{field: 99}) for field in ENUMS),
    ]
    assert create_acls(peer, [*invalid, READING]) == [errors.INVALID_REQUEST] * len(invalid) + [errors.NONE]
    peer.await_changes()
    assert describe_acls(peer, matching()) == {READING}


def test_a_filters_value_in_an_acl(peer):
    for invalid in *(READING.but(**{field: ANY}) for field in ENUMS), READING.but(pattern=MATCH):
        assert create_acls(peer, [invalid]) == [
            peer.either(kafka=errors.UNKNOWN_SERVER_ERROR, quoll=errors.INVALID_REQUEST)
        ]
    peer.await_changes()
    assert describe_acls(peer, matching()) == set()


def test_filters_with_a_value_from_the_future(peer):
    peer.grant(READING)
    unreadable = [matching(**{field: 99}) for field in ENUMS]
    assert [describe_acls(peer, each) for each in unreadable] == [set()] * len(ENUMS)
    assert delete_acls(peer, [*unreadable, READING]) == [errors.INVALID_REQUEST] * len(ENUMS) + [{READING}]


@table("field", {each: each for each in ENUMS})
def test_the_value_unknown(peer, field):
    def outcome(request, argument):
        other = peer.another()
        with other.unrecorded(), contextlib.suppress(ConnectionError):
            return request(other, argument)
        return "closed"

    peer.grant(READING)
    acl = READING.but(**{field: UNKNOWN})
    outcomes = [outcome(create_acls, [acl]), outcome(delete_acls, [acl]), outcome(describe_acls, acl)]
    peer.record("Connection", {"closed": "closed" in outcomes})
    refused = [errors.INVALID_REQUEST]
    assert outcomes == peer.either(kafka=["closed"] * 3, quoll=[refused, refused, set()])
    assert describe_acls(peer, matching()) == {READING}
