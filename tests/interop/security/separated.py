"""Kafka's other usual layout: a controller whose settings know nothing of the brokers' listeners, and two brokers."""

from security.nodes import (
    AUTHORIZER,
    CLEAR,
    CONTROLLER,
    INTERNAL,
    PLAIN_MODULE,
    Node,
    SecuredCluster,
    jaas,
    on,
    ports_for,
)
from security.oauth_settings import allowing, checking_tokens, fetching_tokens
from security.passwords import password
from security.session import OAUTHBEARER, PLAIN
from security.stores import PEM_FILE, key_store, trust_store

CONTROLLER_ID, BROKER_IDS = 9, (1, 2)
BROKER_PROTOCOLS = {CONTROLLER: "SASL_PLAINTEXT", INTERNAL: "SASL_SSL", CLEAR: "SASL_PLAINTEXT"}


class SeparatedCluster(SecuredCluster):
    def __init__(self, folder, root, provider):
        self.root, self.provider = root, provider
        ports = ports_for([CONTROLLER])
        self.common = AUTHORIZER | {
            "controller.quorum.voters": f"{CONTROLLER_ID}@127.0.0.1:{ports[CONTROLLER]}",
            "sasl.mechanism.controller.protocol": PLAIN,
            "sasl.enabled.mechanisms": PLAIN,
            "super.users": "User:admin;User:node",
            # A write must not meet a leader that is handing over.
            "auto.leader.rebalance.enable": "false",
        }
        users = jaas(PLAIN_MODULE, ["node", "guest", "deputy"], username="node", password=password("node"))
        own = {"node.id": CONTROLLER_ID, "process.roles": "controller"}
        own |= on(CONTROLLER, {"plain.sasl.jaas.config": users})
        protocols = {CONTROLLER: "SASL_PLAINTEXT"}
        self.controller = Node("quoll", folder / "controller", root.chain, protocols, ports, self.common | own)
        super().__init__([self.broker(each, folder / f"broker-{each}") for each in BROKER_IDS], [self.controller])

    def broker(self, node_id, folder, user="node", secret=None):
        provider, secret = self.provider, secret or password(user)
        internal = checking_tokens(provider.keys_url) | fetching_tokens(provider.token_url, user, secret)
        settings = {
            "node.id": node_id,
            "process.roles": "broker",
            "inter.broker.listener.name": INTERNAL,
            "sasl.mechanism.inter.broker.protocol": OAUTHBEARER,
            **key_store(self.root.issue(f"broker-{node_id}", "Brokers"), PEM_FILE),
            **trust_store(self.root, PEM_FILE),
            **on(CONTROLLER, {"plain.sasl.jaas.config": jaas(PLAIN_MODULE, username=user, password=secret)}),
            **on(INTERNAL, internal | {"sasl.enabled.mechanisms": OAUTHBEARER}),
            **on(CLEAR, {"plain.sasl.jaas.config": jaas(PLAIN_MODULE, ["admin", "guest"])}),
        }
        ports, options = ports_for([INTERNAL, CLEAR]), [allowing(provider.keys_url, provider.token_url)]
        return Node("quoll", folder, self.root.chain, BROKER_PROTOCOLS, ports, self.common | settings, options)
