"""Ways around a quota that must not work. Kafka measures otherwise, so these run on Quoll alone."""

import socket

import pytest

from conformance.security.admin import Admin
from conformance.security.quotas import MUTATION_RATE, PRODUCE_RATE, USER, change
from conformance.security.test_throttling import LARGE, LITTLE, PATIENT, Tenant
from harness import errors
from harness.connection import eventually, framed
from harness.raw import new_topic

pytestmark = pytest.mark.quoll_only


@pytest.fixture
def admin(broker):
    with Admin(broker) as each:
        yield each


def test_closing_one_direction_ends_no_pause(admin):
    tenant, topic = Tenant(admin), admin.topic()
    admin.limit(change({USER: tenant.user}, {PRODUCE_RATE: LITTLE}))
    client = tenant.connect()
    client.produce(topic, LARGE)
    client.send("Metadata", 12, topics=[])
    client.socket.shutdown(socket.SHUT_WR)
    assert client.is_silent()
    admin.limit(change({USER: tenant.user}, {PRODUCE_RATE: None}))
    assert client.receive().brokers


def test_a_refused_topic_pays_nothing_off(admin):
    def create(*topics):
        return [each.error_code for each in tenant.call("CreateTopics", 7, topics=topics, **PATIENT).topics]

    tenant = Tenant(admin)
    admin.limit(change({USER: tenant.user}, {MUTATION_RATE: 0.01}))
    impossible = new_topic(admin.name(), 9000, 99)
    # The older version takes both, and pauses afterwards.
    both = tenant.call("CreateTopics", 5, topics=[new_topic(admin.name()), impossible], **PATIENT).topics
    assert {each.error_code for each in both} == {errors.NONE, errors.INVALID_REPLICATION_FACTOR}
    assert create(new_topic(admin.name())) == [errors.THROTTLING_QUOTA_EXCEEDED]


def test_an_offer_to_stand_by_is_not_kept_for_ever(admin):
    node = admin.another()
    node.socket.sendall(framed(b"QO\0\0\0\x63"))
    assert node.is_silent()
    eventually(lambda: not node.is_silent() and node.is_closed(), "the offer to be closed")
