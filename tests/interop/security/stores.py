"""Key stores and trust stores in each of Kafka's formats, as the settings that name them."""

import ssl

from harness.broker import QUICK_JVM
from security.certificates import VERSION_1, new_file, run
from security.passwords import UNMARKED, password

# Since Java 9, keytool writes PKCS#12 whatever the file is called, and Kafka reads that as its default type, JKS.
JKS, PKCS12_NAMED_JKS, PEM_FILE, PEM_INLINE = "JKS", "PKCS12", "PEM file", "PEM inline"
STORE_PASSWORD, KEY_PASSWORD = password("store"), password("key")
LOCATION = "ssl.keystore.location"


def keytool(*arguments):
    return run("keytool", *(f"-J{option}" for option in QUICK_JVM), *arguments, "-noprompt")


def inline(pem):
    """Continued lines, as in Kafka's documentation. Of a chain without line breaks, Kafka would see only the end."""
    return " \\\n".join(pem.splitlines()).replace(ssl.PEM_FOOTER, ssl.PEM_FOOTER + r"\n")


def trust_store(root, form):
    if form == PEM_INLINE:
        return {"ssl.truststore.type": "PEM", "ssl.truststore.certificates": inline(root.chain.read_text())}
    if form == PEM_FILE:
        return {"ssl.truststore.type": "PEM", "ssl.truststore.location": root.chain}
    file = new_file(root.key.parent, "truststore.jks")
    keytool("-importcert", "-file", root.chain, "-keystore", file, "-storetype", form, "-storepass", STORE_PASSWORD)
    return {"ssl.truststore.location": file, "ssl.truststore.password": STORE_PASSWORD}


def key_store(identity, form):
    if form in (PEM_FILE, PEM_INLINE):
        return pem_key_store(identity, form)
    file = new_file(identity.key.parent, "keystore.jks")
    parts = ["-inkey", identity.key, "-in", identity.chain, "-name", "localhost"]
    run("openssl", "pkcs12", "-export", *parts, "-passout", f"pass:{STORE_PASSWORD}", "-out", file)
    if form == JKS:
        source = ["-srckeystore", file, "-srcstorepass", STORE_PASSWORD]
        file = new_file(file.parent, "keystore.jks")
        target = ["-destkeystore", file, "-deststoretype", JKS, "-deststorepass", STORE_PASSWORD]
        keytool("-importkeystore", *source, *target)
    return {LOCATION: file, "ssl.keystore.password": STORE_PASSWORD}


def pem_key_store(identity, form):
    settings, key = {"ssl.keystore.type": "PEM"}, identity.key.read_text()
    if form == PEM_INLINE:
        UNMARKED.add(key.splitlines()[2])
        chain = inline(identity.chain.read_text())
        return settings | {"ssl.keystore.key": inline(key), "ssl.keystore.certificate.chain": chain}
    # Kafka cannot read openssl's default, PBES2.
    cipher = ["-v1", "PBE-SHA1-3DES", "-passout", f"pass:{KEY_PASSWORD}"]
    file = new_file(identity.key.parent, "keystore.pem")
    file.write_bytes(run("openssl", "pkcs8", "-topk8", "-in", identity.key, *cipher) + identity.chain.read_bytes())
    return settings | {LOCATION: file, "ssl.key.password": KEY_PASSWORD}


def documented_key_store(root, name, unit, form):
    """By the steps of Kafka's documentation, which give a certificate of version 1 that names no host."""
    file = new_file(root.key.parent, "keystore.jks")
    # Only in JKS can a key have a password of its own.
    key_password = KEY_PASSWORD if form == JKS else STORE_PASSWORD
    store = ["-keystore", file, "-storetype", form, "-storepass", STORE_PASSWORD]
    own = [*store, "-alias", "localhost", "-keypass", key_password]
    keytool("-genkeypair", *own, "-keyalg", "RSA", "-keysize", "2048", "-dname", f"CN={name},OU={unit},O=Quoll")
    signed = root.sign(keytool("-certreq", *own), VERSION_1)
    keytool("-importcert", *store, "-alias", "CARoot", "-file", root.chain)
    keytool("-importcert", *own, "-file", signed)
    return {LOCATION: file, "ssl.keystore.password": STORE_PASSWORD, "ssl.key.password": key_password}
