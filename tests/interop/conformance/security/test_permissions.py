"""Every served API, from callers who have the permissions of its row and from callers who lack one."""

from uuid import UUID

from conformance.peer import UNKNOWN_ID
from conformance.security.acls import ALL, DESCRIBE, PREFIXED, TOPIC, allow, deny
from conformance.security.client import ANONYMOUS
from conformance.security.permissions import REFUSALS, ROWS
from conformance.security.scene import Scene, resource
from conformance.served import table
from harness import errors
from harness.codec import schema
from harness.connection import Connection
from harness.raw import Topic, new_topic


def errors_in(value):
    """At any depth."""
    if isinstance(value, list):
        return set().union(*map(errors_in, value))
    if not isinstance(value, dict):
        return set()
    own = {code for field, code in value.items() if field in ("error_code", "partition_error_code")}
    return own - {errors.NONE} | errors_in(list(value.values()))


def request_of(row, scene, version):
    with scene.admin.unrecorded():
        return row.request(scene, version)


def ends(versions):
    return sorted({versions[0], versions[-1]})


def callers_who_lack_something(admin, row):
    """Their ACLs, and {user: the kinds of resource for which a permission is missing}."""
    kinds = {kind for _, kind in row.needs}
    acls, lacking = [], {ANONYMOUS: kinds, "bob": kinds}
    for number, (operation, kind) in enumerate(row.needs):
        # One may do all else, which shows that no other operation will do. One holds just the other needs.
        denied, short = f"user{2 * number}", f"user{2 * number + 1}"
        acls += [allow(denied, ALL, *resource(admin, each)) for each in kinds]
        acls += [deny(denied, each, *resource(admin, kind)) for each in (operation, row.instead) if each]
        lacking[denied] = {kind}
        if others := [allow(short, it, *resource(admin, each)) for it, each in row.needs if each != kind]:
            acls += others
            lacking[short] = {kind}
    return acls, lacking


def test_every_advertised_api_has_a_row(broker):
    with Connection(broker.port) as connection:
        advertised = {each.api_key for each in connection.call("ApiVersions", 0).api_keys}
    covered = {schema(f"{each.api}Request")["apiKey"] for each in ROWS.values()}
    assert advertised == covered if broker.kind == "quoll" else advertised > covered


@table("row", {label: row for label, row in ROWS.items() if not row.needs})
def test_what_needs_no_permission(peer, row):
    for user in ANONYMOUS, "bob":
        caller = peer.as_user(user)
        for version in row.versions:
            answer = caller.call(row.api, version, **row.request(None, version))
            assert errors_in(answer) == {row.outcome} - {errors.NONE}


@table("row", {label: row for label, row in ROWS.items() if row.needs})
def test_each_permission_is_needed_and_together_they_suffice(peer, row):
    acls, lacking = callers_who_lack_something(peer, row)
    peer.grant(*acls, *(allow("alice", operation, *resource(peer, kind)) for operation, kind in row.needs))
    scene = Scene(peer)
    requests = {version: request_of(row, scene, version) for version in row.versions}
    for user, kinds in lacking.items():
        print(f"as {user}")
        caller, refusals = peer.as_user(user), {row.refusal or REFUSALS[each] for each in kinds}
        for version in row.versions if user == ANONYMOUS else ends(row.versions):
            answer = caller.call(row.api, version, **requests[version])
            if row.shows:
                assert not row.shows(answer) and errors_in(answer) <= refusals
            else:
                assert errors_in(answer) in [{each} for each in refusals]

    print("as alice")
    alice = peer.as_user("alice")
    alice.recording = row.comparable
    for version in ends(row.versions):
        if row.once and version != row.versions[0]:
            requests[version] = request_of(row, Scene(peer), version)
        answer = alice.call(row.api, version, **requests[version])
        assert errors_in(answer) == {row.outcome} - {errors.NONE}
        assert not row.shows or row.shows(answer)


def one_of_each_kind(admin):
    """Topics that a row's ACLs cover, that may only be described, and that are hidden. Then the same, but missing."""
    stems = ["topic", "visible", "hidden"]
    with admin.unrecorded():
        admin.call("CreateTopics", 7, topics=[new_topic(admin.name(each)) for each in stems], timeout_ms=10_000)
    existing = [admin.await_topic(admin.name(each)) for each in stems]
    missing = [Topic(admin.name(f"{each}-missing"), UUID(int=UNKNOWN_ID.int + at)) for at, each in enumerate(stems, 1)]
    admin.topic_names |= {each.id: each.name for each in missing}
    return existing + missing


@table("row", {label: row for label, row in ROWS.items() if row.many_topics})
def test_topics_that_are_permitted_visible_or_hidden_and_exist_or_not(peer, row):
    needed = [allow("alice", operation, *resource(peer, kind)) for operation, kind in row.needs]
    peer.grant(*needed, allow("alice", DESCRIBE, TOPIC, peer.name("visible"), PREFIXED))
    alice, scene = peer.as_user("alice"), Scene(peer, one_of_each_kind(peer))
    for version in row.versions[-1:] if row.once else ends(row.versions):
        answer = alice.call(row.api, version, **request_of(row, scene, version))
        assert errors.TOPIC_AUTHORIZATION_FAILED in errors_in(answer)
