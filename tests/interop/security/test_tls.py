"""Versions of TLS, and the certificates that each store's format leads a node to show and to accept."""

import ssl

import pytest

from harness.connection import framed, request_header
from security.certificates import VERSION_1, run
from security.combined import TLS_VERSIONS
from security.nodes import CONTROLLER, INTERNAL, MUTUAL, SECURE

VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
ALERT = 21


def is_answered(node, listener, identity, **tls):
    # In TLS 1.3, the client's handshake is over before the node has seen its certificate.
    try:
        with node.open(listener, identity, **tls) as session:
            return session.call("ApiVersions", 0).error_code == 0
    except (ssl.SSLError, ConnectionError):
        return False


@pytest.mark.parametrize("listener", [MUTUAL, SECURE])
def test_only_the_enabled_versions_are_spoken(cluster, root, listener):
    carol = root.issue("Carol", "Clients")
    for node in cluster.nodes.values():
        spoken = [name for name, version in VERSIONS.items() if is_answered(node, listener, carol, version=version)]
        assert spoken == TLS_VERSIONS[node.id]


def test_a_listener_shows_the_certificate_of_its_own_store(cluster):
    def shown(node, listener):
        with node.open(listener) as session:
            return run("openssl", "x509", "-inform", "DER", "-noout", "-text", stdin=session.certificate()).decode()

    for node in cluster.nodes.values():
        internal = shown(node, INTERNAL)
        assert f"node-{node.id}" in internal
        assert "Version: 1 " in internal
        assert f"broker-{node.id}" in shown(node, SECURE)


@pytest.mark.parametrize("listener", [MUTUAL, CONTROLLER])
def test_a_client_needs_a_valid_certificate(cluster, root, false_root, listener):
    subject = ("node-1", "Nodes")
    identities = {
        "valid": root.issue(*subject),
        "valid, of version 1": root.issue(*subject, VERSION_1),
        "untrusted": false_root.issue(*subject),
        "untrusted, of version 1": false_root.issue(*subject, VERSION_1),
        "expired": root.issue(*subject, expired=True),
        "expired, of version 1": root.issue(*subject, VERSION_1, expired=True),
        "signed by a client": root.issue("Carol", "Clients").issue(*subject),
        "signed by a client of version 1": root.issue("Dave", "Clients", VERSION_1).issue(*subject, VERSION_1),
        "missing": None,
    }
    for node in cluster.nodes.values():
        accepted = [what for what, identity in identities.items() if is_answered(node, listener, identity)]
        assert accepted == ["valid", "valid, of version 1"], f"on node {node.id}"


@pytest.mark.parametrize("listener", [CONTROLLER, INTERNAL, MUTUAL, SECURE])
def test_plaintext_gets_no_answer_on_a_tls_port(cluster, listener):
    with cluster.nodes[1].dial(listener) as session:
        session.socket.sendall(framed(request_header("ApiVersions", 0)))
        assert session.last_bytes()[:1] in (b"", bytes([ALERT]))
