"""An OAuth provider on loopback: it publishes its keys, and gives tokens for client credentials."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote_plus

from security.certificates import new_file, run
from security.passwords import UNMARKED, password

ISSUER, AUDIENCE, KEY_ID = "https://issuer.example", "kafka", "first"


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def new_signing_key(folder):
    run("openssl", "genrsa", "-out", key := new_file(folder, "key"), "2048")
    return key


class Provider:
    def __init__(self, folder):
        self.key, self.keys_file = new_signing_key(folder), folder / "jwks.json"
        modulus = run("openssl", "rsa", "-in", self.key, "-noout", "-modulus").decode().removeprefix("Modulus=")
        numbers = {"n": base64url(bytes.fromhex(modulus)), "e": "AQAB"}
        public = {"kty": "RSA", "use": "sig", "alg": "RS256", "kid": KEY_ID} | numbers
        self.keys_file.write_text(json.dumps({"keys": [public]}))
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Endpoints)
        self.server.provider = self
        address = f"http://127.0.0.1:{self.server.server_port}"
        self.keys_url, self.token_url = f"{address}/keys", f"{address}/token"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def token(self, subject, key=None, algorithm="RS256", **claims):
        now = int(time.time())
        usual = {"sub": subject, "iss": ISSUER, "aud": AUDIENCE, "iat": now, "exp": now + 3600}
        parts = [{"alg": algorithm, "typ": "JWT", "kid": KEY_ID}, usual | claims]
        text = ".".join(base64url(json.dumps(part).encode()) for part in parts)
        if algorithm == "none":
            return f"{text}."
        signature = base64url(run("openssl", "dgst", "-sha256", "-sign", key or self.key, stdin=text.encode()))
        UNMARKED.add(signature[:40])
        return f"{text}.{signature}"


class Endpoints(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, self.server.provider.keys_file.read_text())

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        credentials = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        client, secret = map(unquote_plus, credentials.split(":"))
        if form["grant_type"] == ["client_credentials"] and secret == password(client):
            grant = {"access_token": self.server.provider.token(client), "token_type": "Bearer", "expires_in": 3600}
            self.answer(200, json.dumps(grant))
        else:
            self.answer(401, json.dumps({"error": "invalid_client"}))

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
