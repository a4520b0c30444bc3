"""Setting and finding quotas."""

import math

from conformance.security.quotas import (
    ANY_NAME,
    CLIENT,
    CONNECTION_RATE,
    DEFAULT,
    EXACTLY,
    FETCH_RATE,
    IP,
    MUTATION_RATE,
    PRODUCE_RATE,
    REQUEST_TIME,
    THE_DEFAULT,
    USER,
    alter_quotas,
    change,
    describe_quotas,
)
from conformance.served import versions
from harness import errors

BOB, ADDRESS = {USER: "bob"}, {IP: "127.0.0.77"}
PLENTY = 1_000_000_000
STOCK = {
    "bob": BOB,
    "bob with app": {USER: "bob", CLIENT: "app"},
    "bob with default": {USER: "bob", CLIENT: DEFAULT},
    "default user": {USER: DEFAULT},
    "default with app": {USER: DEFAULT, CLIENT: "app"},
    "app": {CLIENT: "app"},
    "default client": {CLIENT: DEFAULT},
    "address": ADDRESS,
    "default address": {IP: DEFAULT},
}
WITH_BOB = {"bob", "bob with app", "bob with default"}
# Components, what they find, and what they find if no other kind of name may be there.
FILTERS = [
    ([], set(STOCK), set()),
    ([(USER, EXACTLY, "bob")], WITH_BOB, {"bob"}),
    ([(USER, EXACTLY, "eve")], set(), set()),
    ([(USER, EXACTLY, "")], set(), set()),
    ([(USER, THE_DEFAULT, None)], {"default user", "default with app"}, {"default user"}),
    ([(USER, ANY_NAME, None)], WITH_BOB | {"default user", "default with app"}, {"bob", "default user"}),
    ([(CLIENT, EXACTLY, "app")], {"app", "bob with app", "default with app"}, {"app"}),
    ([(CLIENT, THE_DEFAULT, None), (USER, ANY_NAME, None)], {"bob with default"}, {"bob with default"}),
    ([(IP, EXACTLY, "127.0.0.77")], {"address"}, {"address"}),
    ([(IP, ANY_NAME, None)], {"address", "default address"}, {"address", "default address"}),
]
INVALID_CHANGES = {
    "no entity": change({}, {FETCH_RATE: 1}),
    "unknown kind": change({"group": "a"}, {FETCH_RATE: 1}),
    "empty kind": change({"": "a"}, {FETCH_RATE: 1}),
    "empty user": change({USER: ""}, {FETCH_RATE: 1}),
    "empty client": change({CLIENT: ""}, {FETCH_RATE: 1}),
    "empty address": change({IP: ""}, {CONNECTION_RATE: 1}),
    "an address with a user": change(ADDRESS | BOB, {CONNECTION_RATE: 1}),
    "no address": change({IP: "1:2:x"}, {CONNECTION_RATE: 1}),
    "unknown key": change(BOB, {"speed": 1}),
    "a key twice": change(BOB, [(FETCH_RATE, 1), (FETCH_RATE, 2)]),
    "an address's key for a user": change(BOB, {CONNECTION_RATE: 1}),
    "a user's key for an address": change(ADDRESS, {FETCH_RATE: 1}),
    "zero": change(BOB, {FETCH_RATE: 0}),
    "negative": change(BOB, {REQUEST_TIME: -1}),
    "part of a byte": change(BOB, {PRODUCE_RATE: 1.5}),
    "part of a connection": change(ADDRESS, {CONNECTION_RATE: 1.5}),
    "too many bytes": change(BOB, {FETCH_RATE: 1e19}),
    "endless": change(BOB, {REQUEST_TIME: math.inf}),
    "too many connections": change(ADDRESS, {CONNECTION_RATE: 2**31}),
    "one good key and one bad": change(BOB, {FETCH_RATE: 1, PRODUCE_RATE: -1}),
    "not a number": change(BOB, {REQUEST_TIME: math.nan}),
}


@versions("AlterClientQuotas")
def test_quotas_come_change_and_go(peer, version):
    def after(values, **fields):
        assert alter_quotas(peer, change(BOB, values), version=version, **fields) == [errors.NONE]
        peer.await_changes()
        return describe_quotas(peer, version=version)

    first = {PRODUCE_RATE: 1000, FETCH_RATE: 2000, REQUEST_TIME: 250.5, MUTATION_RATE: 0.25}
    assert after(first, validate_only=True) == after({}) == after({FETCH_RATE: None, "speed": None}) == []
    assert after(first) == [(BOB, first)]
    second = {PRODUCE_RATE: 3000, REQUEST_TIME: None, MUTATION_RATE: None}
    assert after(second) == [(BOB, {PRODUCE_RATE: 3000, FETCH_RATE: 2000})]
    assert after(dict.fromkeys(first)) == []


def test_filters(peer):
    def found(*components, **fields):
        entities = [entity for entity, _ in describe_quotas(peer, *components, **fields)]
        return {label for label, entity in STOCK.items() if entity in entities}

    peer.limit(*(change(each, {CONNECTION_RATE if IP in each else FETCH_RATE: PLENTY}) for each in STOCK.values()))
    for components, loosely, strictly in FILTERS:
        assert (found(*components), found(*components, strict=True)) == (loosely, strictly), components


def test_names_are_kept_as_given(peer):
    entities = [{USER: each} for each in ("<default>", "*", "CN=a b/c%é")] + [{USER: "bob", CLIENT: "<default>"}]
    peer.limit(*(change(each, {FETCH_RATE: PLENTY}) for each in entities))
    found = [entity for entity, _ in describe_quotas(peer)]
    assert len(found) == len(entities) and all(each in found for each in entities)
    assert describe_quotas(peer, (USER, THE_DEFAULT, None)) == []


def test_invalid_filters(peer):
    for components in (
        [("", ANY_NAME, None)],
        [(USER, ANY_NAME, None), (USER, EXACTLY, "bob")],
        [(USER, ANY_NAME, None), (IP, ANY_NAME, None)],
        [(USER, EXACTLY, None)],
        [(USER, THE_DEFAULT, "bob")],
        [(USER, ANY_NAME, "bob")],
        [(USER, 3, None)],
    ):
        assert describe_quotas(peer, *components) == errors.INVALID_REQUEST, components
    assert describe_quotas(peer, ("group", ANY_NAME, None)) == errors.UNSUPPORTED_VERSION


def test_invalid_changes(peer):
    for label, invalid in INVALID_CHANGES.items():
        assert alter_quotas(peer, invalid) == [errors.INVALID_REQUEST], label
    peer.await_changes()
    assert describe_quotas(peer) == []


def test_an_invalid_change_spares_other_entities(peer):
    codes = alter_quotas(peer, change({USER: "alice"}, {FETCH_RATE: -1}), change(BOB, {FETCH_RATE: 1}))
    assert sorted(codes) == [errors.NONE, errors.INVALID_REQUEST]
    peer.await_changes()
    assert describe_quotas(peer) == [(BOB, {FETCH_RATE: 1})]


def test_an_entity_twice(peer):
    assert alter_quotas(peer, change(BOB, {FETCH_RATE: 1}), change(BOB, {PRODUCE_RATE: 1})) == [errors.INVALID_REQUEST]
