"""The cluster that most tests share: three nodes with both roles, each with stores in another format.

| Listener   | Protocol       | Who logs in                                                                |
|------------|----------------|----------------------------------------------------------------------------|
| CONTROLLER | SSL            | Nodes, by the whole name in a certificate of version 1                     |
| INTERNAL   | SASL_SSL       | Nodes, by SCRAM                                                            |
| MUTUAL     | SSL            | Clients, by a certificate and mapping rules                                |
| CLEAR      | SASL_PLAINTEXT | Clients, by any mechanism. PLAIN users and the provider's keys are in files |
| SECURE     | SASL_SSL       | The same. PLAIN users are in a setting, and the keys come over HTTP        |
| BRIEF      | SASL_SSL       | The same as on SECURE, for two seconds at a time                           |
"""

from harness.broker import QUICK_JVM
from harness.cluster import IDS
from harness.paths import kafka_classpath
from security.certificates import FOR_SIGNING, RSA, VERSION_1, run
from security.nodes import (
    AUTHORIZER,
    BRIEF,
    CLEAR,
    CONTROLLER,
    INTERNAL,
    MUTUAL,
    PLAIN_MODULE,
    SCRAM_MODULE,
    SECURE,
    Node,
    SecuredCluster,
    jaas,
    on,
    ports_for,
)
from security.oauth_settings import allowing, checking_tokens
from security.passwords import password
from security.session import OAUTHBEARER, PLAIN, SCRAM_256, SCRAM_512
from security.stores import (
    JKS,
    PEM_FILE,
    PEM_INLINE,
    PKCS12_NAMED_JKS,
    documented_key_store,
    key_store,
    trust_store,
)

PROTOCOLS = {
    CONTROLLER: "SSL",
    INTERNAL: "SASL_SSL",
    MUTUAL: "SSL",
    CLEAR: "SASL_PLAINTEXT",
    SECURE: "SASL_SSL",
    BRIEF: "SASL_SSL",
}
FORMS = {1: JKS, 2: PKCS12_NAMED_JKS, 3: PEM_FILE}
# A client that writes to every node thus uses both.
TLS_VERSIONS = {1: ["TLSv1.2", "TLSv1.3"], 2: ["TLSv1.2"], 3: ["TLSv1.3"]}
SCRAM_USERS = {"alice": SCRAM_256, "bob": SCRAM_512, "founder": SCRAM_256, "node": SCRAM_512}
NEWCOMER_ID = 4
MAPPING_RULES = r"RULE:^CN=(.*?),OU=Nodes,.*$/$1/U,RULE:^CN=(\\w+),OU=(\\w+),O=Quoll$/$1-$2/L,DEFAULT"


class CombinedCluster(SecuredCluster):
    def __init__(self, kind, folder, root, provider):
        self.kind, self.root, self.provider = kind, root, provider
        # Clients trust only the root, so a node must send its whole chain.
        self.issuer = root.issue("Issuer", "Authorities", FOR_SIGNING)
        # One Kafka is enough to check the tests.
        ports = {each: ports_for(PROTOCOLS) for each in (IDS if kind == "quoll" else IDS[:1])}
        self.voters = ",".join(f"{each}@127.0.0.1:{ports[each][CONTROLLER]}" for each in ports)
        self.jaas_file = folder / "jaas.conf"
        self.jaas_file.write_text(f"// Users\nKafkaServer {{\n    {jaas(PLAIN_MODULE, ['admin', 'filed'])}\n}};\n")
        self.client_facing_stores, nodes = {}, []
        for each in ports:
            home = folder / f"node-{each}"
            audit = {"quoll.audit.file": home / "audit.log"} if each != 3 else {}
            own = self._stores(each) | audit | {"offsets.topic.replication.factor": len(ports)}
            nodes.append(self._node(each, home, ports[each], own))
        super().__init__(nodes)
        if kind == "kafka":
            format_with_users(nodes[0])

    def client_facing_identity(self, node_id):
        return self.issuer.issue(f"broker-{node_id}", "Brokers", algorithm=RSA)

    def newcomer(self, folder, identity):
        """A further broker, which shows `identity` to the controllers."""
        stores = key_store(identity, PEM_FILE) | trust_store(self.root, PEM_FILE)
        own = stores | inter_broker_login() | {"process.roles": "broker", "quoll.add.scram": None}
        return self._node(NEWCOMER_ID, folder, ports_for([INTERNAL, CLEAR]), own)

    def _stores(self, node_id):
        form, name, identity = FORMS[node_id], f"node-{node_id}", self.client_facing_identity(node_id)
        public = self.client_facing_stores[node_id] = key_store(identity, form)
        settings = {"ssl.enabled.protocols": "TLSv1.2"} if node_id == 2 else {}
        for listener in (MUTUAL, SECURE, BRIEF):
            settings |= on(listener, {"ssl.enabled.protocols": ",".join(TLS_VERSIONS[node_id])})
        if form != PEM_FILE:
            settings |= documented_key_store(self.root, name, "Nodes", form) | trust_store(self.root, form)
            public = public | {"ssl.key.password": public["ssl.keystore.password"]}
            return settings | on(MUTUAL, public) | on(SECURE, public) | on(BRIEF, public)
        # Kafka allows no inline key on a listener that inherits a file, so this node has only overrides.
        trust = trust_store(self.root, PEM_FILE)
        peer = key_store(self.root.issue(name, "Nodes", VERSION_1), PEM_FILE) | trust
        settings |= on(CONTROLLER, peer) | on(INTERNAL, peer) | on(SECURE, public) | on(BRIEF, public)
        return settings | on(MUTUAL, key_store(identity, PEM_INLINE) | trust_store(self.root, PEM_INLINE))

    def _node(self, node_id, folder, ports, own):
        keys_file_url = f"file:{self.provider.keys_file}"
        scram = {f"{each.lower()}.sasl.jaas.config": jaas(SCRAM_MODULE) for each in (SCRAM_256, SCRAM_512)}
        secure = scram | checking_tokens(self.provider.keys_url)
        secure["plain.sasl.jaas.config"] = jaas(PLAIN_MODULE, ["inline"])
        nodes = [f"CN=node-{each},OU=Nodes,O=Quoll" for each in (*IDS, NEWCOMER_ID)]
        settings = {
            "node.id": node_id,
            "controller.quorum.voters": self.voters,
            "inter.broker.listener.name": INTERNAL,
            "sasl.mechanism.inter.broker.protocol": SCRAM_512,
            "sasl.enabled.mechanisms": ",".join([PLAIN, SCRAM_256, SCRAM_512, OAUTHBEARER]),
            "ssl.endpoint.identification.algorithm": "",
            "super.users": ";".join(f"User:{name}" for name in ["admin", "node", *nodes]),
            "quoll.add.scram": ",".join(first_users()),
            **AUTHORIZER,
            **on(CONTROLLER, {"ssl.client.auth": "required"}),
            **on(INTERNAL, {"sasl.enabled.mechanisms": SCRAM_512}),
            **inter_broker_login(),
            **on(MUTUAL, {"ssl.client.auth": "required", "ssl.principal.mapping.rules": MAPPING_RULES}),
            **on(CLEAR, scram | checking_tokens(keys_file_url)),
            **on(SECURE, secure),
            **on(BRIEF, secure | {"connections.max.reauth.ms": 2000}),
        }
        options = [
            f"-Djava.security.auth.login.config={self.jaas_file}",
            allowing(keys_file_url, self.provider.keys_url),
        ]
        return Node(self.kind, folder, self.root.chain, PROTOCOLS, ports, settings | own, options)


def inter_broker_login():
    login = jaas(SCRAM_MODULE, username="node", password=password("node"))
    return on(INTERNAL, {"scram-sha-512.sasl.jaas.config": login})


def first_users():
    return [f"{mechanism}=[name={user},password={password(user)}]" for user, mechanism in SCRAM_USERS.items()]


def format_with_users(node):
    """Kafka's counterpart of `quoll.add.scram`."""
    tool = ["java", *QUICK_JVM, "-cp", kafka_classpath(), "kafka.tools.StorageTool"]
    users = [word for each in first_users() for word in ("--add-scram", each)]
    run(*tool, "format", "--config", node.properties, "--cluster-id", "cXVvbGwta2Fma2EtdGVzdA", *users)
