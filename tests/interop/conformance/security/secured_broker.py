"""A broker with an authorizer, one listener without SASL and three with it."""

from harness.broker import Broker, free_ports

AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
# Those of PLAIN. Only `admin` is a super user.
USERS = ["admin", "alice", "bob", *(f"user{number}" for number in range(10))]
# Of a login on each SASL listener.
LIFETIMES_MS = {"SASL": 0, "HOURLY": 3_600_000, "BRIEF": 500}
MAX_LOGIN_BYTES = 10_000


def password_of(user):
    return f"{user}-secret"


def jaas_settings(listener, mechanisms):
    users = " ".join(f'user_{user}="{password_of(user)}"' for user in USERS)
    plain = f'plain.PlainLoginModule required username="admin" password="{password_of("admin")}" {users};'
    return {
        f"listener.name.{listener}.{each}.sasl.jaas.config".lower(): "org.apache.kafka.common.security."
        + (plain if each == "PLAIN" else "scram.ScramLoginModule required;")
        for each in mechanisms
    }


class SecuredBroker(Broker):
    def __init__(self, kind, folder):
        names = ["PLAINTEXT", "CONTROLLER", *LIFETIMES_MS]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        protocols = dict.fromkeys(names, "SASL_PLAINTEXT") | {"PLAINTEXT": "PLAINTEXT"}
        settings = {
            "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{each}" for name, each in protocols.items()),
            "inter.broker.listener.name": "SASL",
            "sasl.mechanism.inter.broker.protocol": "PLAIN",
            "sasl.mechanism.controller.protocol": "PLAIN",
            "sasl.enabled.mechanisms": ",".join(MECHANISMS),
            "listener.name.controller.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.brief.sasl.enabled.mechanisms": "PLAIN",
            **jaas_settings("CONTROLLER", ["PLAIN"]),
            **jaas_settings("SASL", MECHANISMS),
            **jaas_settings("HOURLY", MECHANISMS),
            **jaas_settings("BRIEF", ["PLAIN"]),
            "listener.name.hourly.connections.max.reauth.ms": LIFETIMES_MS["HOURLY"],
            "listener.name.brief.plain.connections.max.reauth.ms": LIFETIMES_MS["BRIEF"],
            "sasl.server.max.receive.size": MAX_LOGIN_BYTES,
            "authorizer.class.name": AUTHORIZER,
            "super.users": "User:nobody;User:admin",
            # As in the other cases of KIP-848, Kafka assigns within the heartbeat that calls for it.
            "group.consumer.assignment.interval.ms": 0,
            "group.consumer.assignor.offload.enable": "false",
            # These two only save time.
            "connection.failed.authentication.delay.ms": 0,
            "controller.quorum.append.linger.ms": 0,
        }
        super().__init__(kind, folder, settings, [self.ports["PLAINTEXT"], self.ports["CONTROLLER"]])
