"""A raw connection that goes through TLS and SASL first."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from conformance.security.scram import Scram
from harness.raw import RawClient
from security.certificates import Identity
from security.passwords import password

PLAIN, SCRAM_256, SCRAM_512, OAUTHBEARER = "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"


@dataclass(frozen=True)
class Login:
    listener: str
    # The principal's name, also where a certificate or a token gives it.
    user: str
    mechanism: str | None = None
    identity: Identity | None = None
    # A token, or a password other than the user's own.
    secret: str | None = None

    @property
    def password(self):
        return self.secret or password(self.user)


class LoginFailed(Exception):
    """With the error code and the message."""


class Session(RawClient):
    def start_tls(self, authority: Path, identity=None, version=None, check_hostname=True):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(authority)
        context.check_hostname = check_hostname
        if identity:
            context.load_cert_chain(identity.chain, identity.key)
        if version:
            context.minimum_version = context.maximum_version = version
        self.socket = context.wrap_socket(self.socket, server_hostname="127.0.0.1")

    def certificate(self):
        return self.socket.getpeercert(binary_form=True)

    def log_in(self, login):
        self.choose(login.mechanism)
        if login.mechanism == PLAIN:
            self.authenticate(f"\0{login.user}\0{login.password}".encode())
        elif login.mechanism == OAUTHBEARER:
            # A refusal comes as a challenge first, which the client must acknowledge.
            if self.authenticate(f"n,,\x01auth=Bearer {login.secret}\x01\x01".encode()):
                self.authenticate(b"\x01")
        else:
            scram = Scram(login.user, login.mechanism, login.password)
            assert self.authenticate(scram.final(self.authenticate(scram.first()))) == scram.server_proof

    def choose(self, mechanism):
        assert self.call("SaslHandshake", 1, mechanism=mechanism).error_code == 0

    def authenticate(self, message):
        answer = self.call("SaslAuthenticate", 2, auth_bytes=message)
        if answer.error_code:
            raise LoginFailed(answer.error_code, answer.error_message)
        return answer.auth_bytes

    def last_bytes(self, seconds=20):
        """All that the node sends until it hangs up, or None if it has not done so by then."""
        data = b""
        self.socket.settimeout(seconds)
        try:
            while chunk := self.socket.recv(4096):
                data += chunk
        except TimeoutError:
            return None
        except (ConnectionError, ssl.SSLError):
            pass
        return data

    def is_served(self):
        return bool(self.call("Metadata", 12, topics=[]).brokers)
