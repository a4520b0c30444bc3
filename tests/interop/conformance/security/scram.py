"""The client's side of SCRAM (RFC 5802), and credentials as Kafka's two APIs spell them."""

import base64
import functools
import hashlib
import hmac

from conformance.security.secured_broker import password_of

SHA_256, SHA_512 = "SCRAM-SHA-256", "SCRAM-SHA-512"
CODES = {SHA_256: 1, SHA_512: 2}
DIGESTS = {SHA_256: "sha256", SHA_512: "sha512"}
SALT = b"a pinch of salt"
NONCE = "fyko+d2lbbFgONRv9qkxdawL"


@functools.cache
def salted(mechanism, password, salt, iterations):
    return hashlib.pbkdf2_hmac(DIGESTS[mechanism], password.encode(), salt, iterations)


def upsertion(user, mechanism=SHA_256, password=None, iterations=4096, salt=SALT):
    secret = salted(mechanism, password or password_of(user), salt, iterations)
    return deletion(user, mechanism) | {"iterations": iterations, "salt": salt, "salted_password": secret}


def deletion(user, mechanism=SHA_256):
    return {"name": user, "mechanism": CODES[mechanism]}


def alter_credentials(raw, upsertions=(), deletions=()):
    answer = raw.call("AlterUserScramCredentials", 0, upsertions=upsertions, deletions=deletions)
    return {each.user: each.error_code for each in answer.results}


def describe_credentials(raw, users):
    """For each user the error, or else {mechanism's code: iterations}."""
    answer = raw.call("DescribeUserScramCredentials", 0, users=users and [{"name": each} for each in users])
    return {
        each.user: each.error_code or {it.mechanism: it.iterations for it in each.credential_infos}
        for each in answer.results
    }


def attributes(message):
    return dict(each.split("=", 1) for each in message.decode().split(","))


def escaped(name):
    return name.replace("=", "=3D").replace(",", "=2C")


def base64_of(data):
    return base64.b64encode(data).decode()


class Scram:
    """One login's messages."""

    def __init__(self, user, mechanism=SHA_256, password=None, acting_as=None, extensions=""):
        self.mechanism, self.password = mechanism, password or password_of(user)
        self.header = f"n,a={escaped(acting_as)}," if acting_as else "n,,"
        self.greeting = f"n={escaped(user)},r={NONCE}{extensions}"

    def first(self):
        return (self.header + self.greeting).encode()

    def final(self, challenge, nonce="{}"):
        """`nonce` is a template for the one that the server sent."""
        offered = attributes(challenge)
        secret = salted(self.mechanism, self.password, base64.b64decode(offered["s"]), int(offered["i"]))
        unproven = f"c={base64_of(self.header.encode())},r={nonce.format(offered['r'])}"
        signed = f"{self.greeting},{challenge.decode()},{unproven}".encode()
        key = self._hmac(secret, b"Client Key")
        signature = self._hmac(hashlib.new(DIGESTS[self.mechanism], key).digest(), signed)
        self.server_proof = f"v={base64_of(self._hmac(self._hmac(secret, b'Server Key'), signed))}".encode()
        return f"{unproven},p={base64_of(bytes(a ^ b for a, b in zip(key, signature, strict=True)))}".encode()

    def _hmac(self, key, message):
        return hmac.digest(key, message, DIGESTS[self.mechanism])
