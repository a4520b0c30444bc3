"""Stores are replaced while nodes run."""

import contextlib
import functools
import ssl

import pytest

from harness.connection import eventually
from security.combined import FORMS
from security.lone import lone_node
from security.nodes import MUTUAL, SECURE
from security.session import PLAIN, Login
from security.stores import LOCATION, PEM_FILE, key_store, trust_store
from security.tools import run_tool

INLINE = Login(SECURE, "inline", PLAIN)


def shown_by(node):
    with node.connect(INLINE) as session:
        return session.certificate()


def await_shown(node, identity):
    eventually(lambda: shown_by(node) == identity.der(), f"node {node.id} to show its new certificate", pause=0.1)


def renew(cluster, node):
    identity = cluster.client_facing_identity(node.id)
    key_store(identity, FORMS[node.id])[LOCATION].replace(cluster.client_facing_stores[node.id][LOCATION])
    return identity


@pytest.mark.quoll_only
def test_new_connections_see_a_new_certificate_and_old_ones_stay(cluster):
    nodes = cluster.nodes.values()
    with contextlib.ExitStack() as stack:
        old = [stack.enter_context(node.connect(INLINE)) for node in nodes]
        for node, identity in [(node, renew(cluster, node)) for node in nodes]:
            await_shown(node, identity)
        assert [session.is_served() for session in old] == [True] * len(nodes)


@pytest.mark.quoll_only
def test_a_broken_store_is_logged_and_the_old_certificate_kept(cluster):
    def is_logged(node, start):
        return str(files[node]) in node.log.read_text()[start:]

    files = {node: cluster.client_facing_stores[node.id][LOCATION] for node in cluster.nodes.values()}
    before = {node: (shown_by(node), len(node.log.read_text())) for node in files}
    try:
        for file in files.values():
            file.write_bytes(file.read_bytes()[:900])
        for node, (certificate, start) in before.items():
            eventually(functools.partial(is_logged, node, start), f"node {node.id} to name the file", pause=0.1)
            assert shown_by(node) == certificate
    finally:
        mended = {node: renew(cluster, node) for node in files}
    for node, identity in mended.items():
        await_shown(node, identity)


def test_reloading_by_setting_the_same_path(cluster):
    node = cluster.nodes[1]
    identity, file = renew(cluster, node), cluster.client_facing_stores[1][LOCATION]
    change = f"listener.name.secure.{LOCATION}={file}"
    assert "Completed updating" in run_tool(node, "ConfigCommand", f"--alter --broker 1 --add-config {change}")
    await_shown(node, identity)


@pytest.mark.quoll_only
def test_a_trust_store_gains_and_loses_an_authority(root, false_root, tmp_path):
    def is_admitted():
        with contextlib.suppress(ssl.SSLError, ConnectionError), node.open(MUTUAL, stranger) as session:
            return session.is_served()
        return False

    (file := tmp_path / "trusted.pem").write_text(trusted := root.chain.read_text())
    stores = key_store(root.issue("lone", "Nodes"), PEM_FILE) | trust_store(root, PEM_FILE)
    stranger = false_root.issue("Carol", "Clients")
    with lone_node(tmp_path, root, stores | {"ssl.truststore.location": file}) as node:
        assert not is_admitted()
        file.write_text(trusted + false_root.chain.read_text())
        eventually(is_admitted, "the new authority to be trusted", pause=0.1)
        file.write_text(trusted)
        eventually(lambda: not is_admitted(), "the new authority to be dropped", pause=0.1)
