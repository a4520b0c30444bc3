"""A connection to one listener of a secured broker, which can log in."""

import re

from conformance.peer import Peer
from conformance.security.scram import NONCE
from conformance.security.secured_broker import password_of
from harness import errors
from harness.connection import framed

ANONYMOUS = "ANONYMOUS"
RANDOM_IN_SCRAM = re.compile(b"(?<=^r=%b)[^,]+|(?<=^v=).+" % re.escape(NONCE).encode())


def plain(user, password=None, acting_as=""):
    return f"{acting_as}\0{user}\0{password_of(user) if password is None else password}".encode()


class Client(Peer):
    def __init__(self, broker, listener="SASL", source=None):
        super().__init__(broker, broker.ports[listener], source)
        self.user = ANONYMOUS
        # All that are to be closed when the case ends.
        self.connections = []

    def connect(self, listener="SASL", source=None):
        """A connection that has sent nothing yet."""
        other = self.adopt(Client(self.broker, listener, source))
        other.connections = self.connections
        self.connections.append(other)
        return other

    def as_user(self, user, listener="SASL", source=None):
        if user == ANONYMOUS:
            return self.connect("PLAINTEXT", source)
        return self.connect(listener, source).log_in(user)

    def another(self):
        return self.as_user(self.user)

    def log_in(self, user):
        with self.unrecorded():
            assert self.handshake("PLAIN") == self.authenticate(plain(user)).error_code == errors.NONE
        self.user = user
        return self

    def handshake(self, mechanism, version=1):
        return self.call("SaslHandshake", version, mechanism=mechanism).error_code

    def authenticate(self, token, version=2):
        return self.call("SaslAuthenticate", version, auth_bytes=token)

    def scram(self, login, version=2, **final):
        """Both steps, after the handshake. Gives the last answer."""
        answer = self.authenticate(login.first(), version)
        if answer.error_code == errors.NONE:
            answer = self.authenticate(login.final(answer.auth_bytes, **final), version)
        assert answer.error_code or answer.auth_bytes == login.server_proof
        return answer

    def send_bare(self, token):
        self.socket.sendall(framed(token))

    def receive_bare(self):
        token = self.receive_frame()
        self.record("Token", {"auth_bytes": token})
        return token

    def is_served(self):
        """Sends a request that needs a login and no permission."""
        self.send("Metadata", 12, topics=[])
        return not self.is_closed() and bool(self.receive().brokers)

    def refuses_and_closes(self, api, version, **fields):
        """For a request that breaks the order of a login, which Kafka answers in some states and not in others."""
        with self.unrecorded():
            self.send(api, version, **fields)
            if not self.is_closed():
                answer = self.receive()
                assert answer.get("error_code") or not answer.get("brokers", True), answer
        return self.is_closed()

    def _masked(self, field, value):
        if field == "port" and (names := [name for name, port in self.broker.ports.items() if port == value]):
            return f"<port of {names[0]}>"
        if field == "auth_bytes":
            return RANDOM_IN_SCRAM.sub(b"<random>", value)
        # Kafka puts the refused resources of DescribeConfigs last.
        if field == "results" and isinstance(value, list) and all("resource_name" in each for each in value):
            value = sorted(value, key=lambda each: each.resource_name)
        return super()._masked(field, value)
