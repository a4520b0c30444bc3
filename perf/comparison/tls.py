"""The stores and the cipher suite that both brokers get."""

from pathlib import Path

from .processes import output_of

CLIENT_PROPERTIES = "client.properties"
# The suite that Java prefers.
SUITE = ("ssl.enabled.protocols=TLSv1.3", "ssl.cipher.suites=TLS_AES_256_GCM_SHA384")
BROKER_SETTINGS = (*SUITE, "ssl.keystore.type=PEM", "ssl.keystore.location=keystore.pem")


def make_stores(folder: Path) -> None:
    """Does nothing if they are there."""
    if (folder / CLIENT_PROPERTIES).exists():
        return
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    output_of([*request.split(), "-keyout", key, "-out", certificate])
    (folder / "keystore.pem").write_bytes(key.read_bytes() + certificate.read_bytes())
    lines = ["security.protocol=SSL", *SUITE, "ssl.truststore.type=PEM", f"ssl.truststore.location={certificate}"]
    (folder / CLIENT_PROPERTIES).write_text("\n".join(lines) + "\n", encoding="utf-8")
