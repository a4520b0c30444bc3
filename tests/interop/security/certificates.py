"""Keys and certificates in PEM, made by openssl."""

import functools
import itertools
import os
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

RSA, ELLIPTIC = ["rsa:2048"], ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
# A certificate without extensions is of version 1.
VERSION_1 = ""
FOR_LOOPBACK = "subjectAltName=IP:127.0.0.1"
FOR_SIGNING = "basicConstraints=critical,CA:true\nkeyUsage=keyCertSign"
FILE_NUMBERS = itertools.count()


def run(*command, stdin=b""):
    done = subprocess.run(command, input=stdin, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@functools.cache
def openssl_has(option):
    """Newer releases make version 1 or an expired certificate only by options that older ones lack."""
    return option in subprocess.getoutput("openssl req -help")


def new_file(folder, suffix):
    return folder / f"{next(FILE_NUMBERS)}.{suffix}"


@dataclass(frozen=True)
class Identity:
    key: Path
    # Its own certificate comes first, and the root's last.
    chain: Path

    @classmethod
    def root(cls, folder):
        key, chain = new_file(folder, "key"), new_file(folder, "crt")
        output = ["-keyout", key, "-out", chain]
        run("openssl", "req", "-x509", "-newkey", *RSA, "-nodes", "-subj", "/O=Quoll/CN=Root", *output)
        return cls(key, chain)

    def issue(self, name, unit, extensions=FOR_LOOPBACK, algorithm=ELLIPTIC, expired=False):
        key, subject = new_file(self.key.parent, "key"), f"/O=Quoll/OU={unit}/CN={name}"
        request = run("openssl", "req", "-newkey", *algorithm, "-nodes", "-subj", subject, "-keyout", key)
        return Identity(key, self.sign(request, extensions, expired))

    def sign(self, request, extensions, expired=False):
        """Returns the file of the new chain."""
        chain, command = new_file(self.key.parent, "crt"), ["x509", "-req"]
        if extensions:
            (file := chain.with_suffix(".cnf")).write_text(extensions)
            command += ["-extfile", file]
        elif openssl_has("-x509v1"):
            command = ["req", "-x509v1", "-config", os.devnull, "-in", "/dev/stdin"]
        if expired and openssl_has("-not_after"):
            command += ["-not_before", "20200101000000Z", "-not_after", "20210101000000Z"]
        else:
            command += ["-days", "-1" if expired else "30"]
        signed = run(
            "openssl", *command, "-CA", self.chain, "-CAkey", self.key, "-set_serial", chain.stem, stdin=request
        )
        chain.write_bytes(signed + self.chain.read_bytes())
        return chain

    def in_one_file(self):
        (file := self.key.with_suffix(".pem")).write_bytes(self.key.read_bytes() + self.chain.read_bytes())
        return file

    def der(self):
        own, footer, _ = self.chain.read_text().partition(ssl.PEM_FOOTER)
        return ssl.PEM_cert_to_DER_cert(own + footer)
