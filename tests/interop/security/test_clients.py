"""Real clients log in by each mechanism, as users who may do only what their ACLs allow."""

import pytest

from conformance.security.acls import GROUP, READ, TOPIC, WRITE, allow
from harness.groups import Group
from harness.raw import LATEST
from security.access import grant, spread_topic
from security.certificates import RSA, VERSION_1
from security.nodes import BRIEF, CLEAR, MUTUAL, SECURE
from security.passwords import password
from security.session import OAUTHBEARER, PLAIN, SCRAM_256, SCRAM_512, Login


def sasl_logins(listener):
    plain_user = "filed" if listener == CLEAR else "inline"
    users = {PLAIN: plain_user, SCRAM_256: "alice", SCRAM_512: "bob", OAUTHBEARER: "service"}
    return [Login(listener, user, mechanism) for mechanism, user in users.items()]


def driver_line(cluster, login, topic):
    return {
        "bootstrap": cluster.bootstrap(login.listener),
        "topic": topic,
        "protocol": cluster.nodes[1].protocols[login.listener],
        "authority": str(cluster.root.chain),
        "certificate": login.identity and str(login.identity.in_one_file()),
        "mechanism": login.mechanism,
        "user": login.user,
        "password": login.password,
        "token_url": cluster.provider.token_url,
        "token": cluster.provider.token(login.user) if login.mechanism == OAUTHBEARER else None,
    }


def prepare(cluster, name, logins):
    """Gives each login a topic and a group of its own. Returns the topics, and the driver's input."""
    topics, acls, lines = [], [], []
    for index, login in enumerate(logins):
        topics.append(topic := spread_topic(cluster, f"{name}-{index}"))
        acls += [allow(login.user, *right, topic.name) for right in [(WRITE, TOPIC), (READ, TOPIC), (READ, GROUP)]]
        lines.append(driver_line(cluster, login, topic.name))
    grant(cluster, acls)
    return topics, lines


@pytest.mark.parametrize("client_name", ["java", "confluent-kafka", "franz-go", "kafka-python"])
def test_producing_and_consuming_in_a_group(cluster, client_named, client_name, name):
    logins = [
        Login(MUTUAL, "carol-clients", identity=cluster.root.issue("Carol", "Clients")),
        Login(MUTUAL, "dave-clients", identity=cluster.root.issue("Dave", "Clients", VERSION_1, RSA)),
        *sasl_logins(CLEAR),
        *sasl_logins(SECURE),
    ]
    topics, lines = prepare(cluster, name, logins)
    assert client_named(client_name).run(cluster, "visit", records=lines) == [["one", "two", "zero"]] * len(logins)
    for topic in topics:
        with cluster.nodes[1].connect() as admin:
            home = Group(admin, topic.name).coordinator()
        with cluster.nodes[home].connect() as admin:
            assert Group(admin, topic.name).offsets() == {0: 1, 1: 1, 2: 1}


def test_java_keeps_producing_across_reauthentication(cluster, client_named, name):
    topics, lines = prepare(cluster, name, sasl_logins(BRIEF))
    counts = client_named("java").run(cluster, "stay", 2, records=lines)
    with cluster.nodes[1].connect() as admin:
        stored = [admin.list_offset(topic, LATEST).offset for topic in topics]
    assert [(each["sent"], each["failed"]) for each in counts] == [(count, 0) for count in stored]
    # On a busy machine, a write can arrive just after its session's end. But not at each re-authentication.
    assert max(each["retries"] for each in counts) < 2


def test_java_learns_why_it_is_refused(cluster, client_named, false_root, name):
    def certified(root, **options):
        return Login(MUTUAL, "carol-clients", identity=root.issue("Carol", "Clients", **options))

    wrong = password("wrong")
    cases = [
        (Login(SECURE, "inline", PLAIN, secret=wrong), "SaslAuthenticationException"),
        (Login(CLEAR, "alice", SCRAM_256, secret=wrong), "SaslAuthenticationException"),
        (certified(false_root), "SslAuthenticationException"),
        (certified(cluster.root, expired=True), "SslAuthenticationException"),
        (Login(MUTUAL, "nobody"), "SslAuthenticationException"),
        (certified(cluster.root), "TopicAuthorizationException"),
        (Login(SECURE, "service", OAUTHBEARER), "TopicAuthorizationException"),
    ]
    spread_topic(cluster, name)
    lines = [driver_line(cluster, login, name) for login, _ in cases]
    assert client_named("java").run(cluster, "refused", records=lines) == [error for _, error in cases]
