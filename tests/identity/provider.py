"""A small OpenID Connect provider on loopback. It signs real tokens, and misbehaves on request."""

import base64
import hashlib
import json
import secrets
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

CLIENT_ID, CLIENT_SECRET, AUDIENCE = "console", "a secret: with+signs", "epsiledger-api"
RSA_KEY = rsa.generate_private_key(65537, 2048)


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def algorithm_of(key):
    return "RS256" if key is RSA_KEY else "ES256"


def signed(payload, key, algorithm, key_id):
    jwk = jwt.get_algorithm_by_name(algorithm).to_jwk(key, as_dict=True)
    return jwt.encode(payload, jwt.PyJWK(jwk, algorithm), algorithm, {"kid": key_id})


class Provider:
    def __init__(self, clock):
        self.clock, self.keys = clock, {"first": RSA_KEY}
        self.asked, self.is_down, self.metadata, self.user_info = Counter(), False, {}, {}
        self._codes = {}
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                provider.asked[self.path] += 1
                form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                reply = provider._reply(self.path, self.headers, dict(parse_qsl(form)))
                self.send_response(502 if provider.is_down else 400 if "error" in reply else 200)
                self.end_headers()
                self.wfile.write(b"Down" if provider.is_down else json.dumps(reply).encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.issuer = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()

    def settings(self, **others):
        groups = [
            {"group": "growth-staff", "team": "growth"},
            {"group": "finance-staff", "team": "finance"},
            {"group": "privacy-office", "roles": ["compliance"]},
        ]
        own = {"issuer": self.issuer, "client_id": CLIENT_ID, "audience": AUDIENCE}
        return own | {"groups": groups} | others

    def token(self, key_id=None, key=None, **claims):
        """Of Zoe, who is in growth. A claim that is given as None is left out."""
        now, key_id = int(self.clock().timestamp()), key_id or list(self.keys)[-1]
        usual = {"iss": self.issuer, "aud": AUDIENCE, "iat": now, "exp": now + 3600}
        zoe = {"sub": "1001", "email": "zoe@example.com", "groups": ["growth-staff", "choir"]}
        payload = {name: each for name, each in (usual | zoe | claims).items() if each is not None}
        key = key or self.keys[key_id]
        return signed(payload, key, algorithm_of(key), key_id)

    def approve(self, url, **claims):
        """What the browser brings back once its user has signed in at this address."""
        asked = dict(parse_qsl(urlsplit(url).query))
        assert url.startswith(f"{self.issuer}/authorize?tenant=one&")
        assert (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
        assert "openid" in asked["scope"].split()
        code = secrets.token_hex()
        self._codes[code] = asked, {"aud": asked["client_id"], "nonce": asked["nonce"]} | claims
        return {"code": code, "state": asked["state"]}

    def _reply(self, path, headers, form):
        if path == "/keys":
            return {"keys": [self._published(key_id, key) for key_id, key in self.keys.items()]}
        if path == "/token":
            return self._redeem(headers, form)
        if path == "/user":
            return self.user_info if headers["Authorization"] == "Bearer opaque" else {"error": ""}
        return {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize?tenant=one",
            "token_endpoint": f"{self.issuer}/token",
            "userinfo_endpoint": f"{self.issuer}/user",
            "jwks_uri": f"{self.issuer}/keys",
        } | self.metadata

    def _published(self, key_id, key):
        algorithm = jwt.get_algorithm_by_name(algorithm_of(key))
        return algorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": key_id}

    def _redeem(self, headers, form):
        client = [form.get("client_id"), form.get("client_secret")]
        if "token_endpoint_auth_methods_supported" not in self.metadata:
            basic = base64.b64decode(headers.get("Authorization", "").removeprefix("Basic "))
            client = [unquote_plus(part) for part in basic.decode().split(":")]
        if client != [CLIENT_ID, CLIENT_SECRET]:
            return {"error": "invalid_client"}
        asked, claims = self._codes.pop(form["code"], ({}, {}))
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        shown = base64.urlsafe_b64encode(digest).decode().rstrip("="), form["redirect_uri"]
        if shown != (asked.get("code_challenge"), asked.get("redirect_uri")):
            return {"error": "invalid_grant"}
        return {"id_token": self.token(**claims), "access_token": "opaque"}

    def close(self):
        self._server.shutdown()
        self._server.server_close()
