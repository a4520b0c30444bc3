"""No answer shows a secret. Logs and audit logs are searched whenever a cluster or a node is shut down."""

import pytest

from harness.raw import BROKER
from security.passwords import leaks
from security.stores import STORE_PASSWORD


def assert_settings_hide_secrets(node):
    with node.connect() as admin:
        described = admin.settings(BROKER, str(node.id), include_synonyms=True, include_documentation=True)
    assert leaks(node.properties.read_text())
    assert "listeners" in [each.name for each in described.configs]
    assert not (lines := leaks("\n".join(map(repr, described.configs)))), lines


def test_described_settings(cluster):
    for node in cluster.nodes.values():
        assert_settings_hide_secrets(node)


@pytest.mark.quoll_only
def test_described_settings_of_a_broker_with_a_client_secret(separated):
    assert_settings_hide_secrets(separated.nodes[1])


@pytest.mark.parametrize("setting", ["listener.name.secure.ssl.keystore.password", "ssl.keystore.password"])
def test_a_password_that_an_admin_sends(cluster, setting):
    """Whether or not the node takes the change."""
    node = cluster.nodes[1]
    with node.connect() as admin:
        assert leaks(repr(admin.alter(BROKER, "1", {setting: STORE_PASSWORD}))) == []
    assert_settings_hide_secrets(node)
    node.assert_kept_secrets()
