"""A node of a test's own, for settings that a shared one cannot have."""

from security.nodes import AUTHORIZER, CLEAR, CONTROLLER, MUTUAL, PLAIN_MODULE, SECURE, Node, jaas, on, ports_for
from security.session import PLAIN

PROTOCOLS = {CONTROLLER: "PLAINTEXT", MUTUAL: "SSL", CLEAR: "SASL_PLAINTEXT", SECURE: "SASL_SSL"}


def lone_node(folder, root, settings, java_options=()):
    """`settings` must name its stores."""
    users = {"plain.sasl.jaas.config": jaas(PLAIN_MODULE, ["admin"])}
    usual = {
        "inter.broker.listener.name": MUTUAL,
        "sasl.enabled.mechanisms": PLAIN,
        "super.users": "User:admin;User:ANONYMOUS;User:CN=lone,OU=Nodes,O=Quoll",
        **AUTHORIZER,
        **on(MUTUAL, {"ssl.client.auth": "required"}),
        **on(CLEAR, users),
        **on(SECURE, users),
    }
    return Node("quoll", folder, root.chain, PROTOCOLS, ports_for(PROTOCOLS), usual | settings, java_options)
