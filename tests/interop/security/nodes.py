"""Nodes with named, secured listeners."""

import contextlib

from harness.broker import Broker, free_ports
from harness.cluster import await_brokers
from security.passwords import leaks, password
from security.session import PLAIN, Login, Session

CONTROLLER, INTERNAL, MUTUAL, CLEAR, SECURE, BRIEF = "CONTROLLER", "INTERNAL", "MUTUAL", "CLEAR", "SECURE", "BRIEF"
# Every broker has this super user.
ADMIN = Login(CLEAR, "admin", PLAIN)
AUTHORIZER = {"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer"}
SECURITY = "org.apache.kafka.common.security"
PLAIN_MODULE = f"{SECURITY}.plain.PlainLoginModule"
SCRAM_MODULE = f"{SECURITY}.scram.ScramLoginModule"
OAUTH_MODULE = f"{SECURITY}.oauthbearer.OAuthBearerLoginModule"


def on(listener, settings):
    return {f"listener.name.{listener.lower()}.{name}": value for name, value in settings.items()}


def jaas(module, users=(), **options):
    options |= {f"user_{user}": password(user) for user in users}
    return " ".join([module, "required", *(f'{name}="{value}"' for name, value in options.items())]) + ";"


def ports_for(listeners):
    return dict(zip(listeners, free_ports(len(listeners)), strict=True))


class Node(Broker):
    """`protocols` and `ports` are by listener. The node listens on those that have a port."""

    def __init__(self, kind, folder, authority, protocols, ports, settings, java_options=()):
        self.authority, self.protocols, self.ports = authority, protocols, ports
        self.audit_file, self.data = settings.get("quoll.audit.file"), folder / "data"
        listeners = {
            "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{each}" for name, each in protocols.items()),
        }
        folder.mkdir(exist_ok=True)
        environment = {"KAFKA_OPTS": " ".join(java_options)}
        super().__init__(kind, folder, listeners | settings, (ports.get(CLEAR), ports.get(CONTROLLER)), environment)

    def dial(self, listener):
        return Session(self.ports[listener])

    def open(self, listener, identity=None, **tls):
        """A connection that has yet to go through SASL."""
        with contextlib.ExitStack() as stack:
            session = stack.enter_context(self.dial(listener))
            if self.protocols[listener].endswith("SSL"):
                names_host = listener not in (CONTROLLER, INTERNAL)
                session.start_tls(self.authority, identity, check_hostname=names_host, **tls)
            stack.pop_all()
        return session

    def connect(self, login=ADMIN, **tls):
        with contextlib.ExitStack() as stack:
            session = stack.enter_context(self.open(login.listener, login.identity, **tls))
            if login.mechanism:
                session.log_in(login)
            stack.pop_all()
        return session

    def audit_lines(self):
        if self.audit_file:
            return self.audit_file.read_text().split("\n") if self.audit_file.exists() else []
        return [line for line in self.log.read_text().split("\n") if "audit:" in line]

    def all_written(self):
        return b"".join(file.read_bytes() for file in (self.log, self.audit_file) if file and file.exists()).decode()

    def assert_kept_secrets(self):
        # Kafka logs the tokens that it refuses.
        if self.kind == "quoll":
            assert not (lines := leaks(self.all_written())), lines

    def __exit__(self, *_):
        super().__exit__()
        self.assert_kept_secrets()


class SecuredCluster:
    """`nodes` are the brokers, by id."""

    def __init__(self, brokers, controllers=()):
        self.nodes, self.members = {node.id: node for node in brokers}, [*controllers, *brokers]
        self.address = self.bootstrap(CLEAR)

    def bootstrap(self, listener):
        return ",".join(f"127.0.0.1:{node.ports[listener]}" for node in self.nodes.values())

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        ended = [node.id for node in self.members if node.process.poll() is not None]
        self.kill()
        assert not ended, f"nodes {ended} had ended"
        for node in self.members:
            node.assert_kept_secrets()

    def start(self):
        for node in self.members:
            node.spawn()
        try:
            for node in self.nodes.values():
                node.await_serving()
            await_brokers(self.nodes.values())
        except BaseException:
            self.kill()
            raise

    def kill(self):
        for node in self.members:
            node.kill()

    def restart(self):
        self.kill()
        self.start()
