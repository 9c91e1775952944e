"""A real OpenID Connect provider, as a process on loopback.

It is oidc-provider-mock, with the check of PKCE that this lacks, and with faults that a test can switch on.
"""

import base64
import hashlib
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import jwt


class LiveProvider:
    def __enter__(self):
        # The mock uses modules that Authlib has deprecated.
        env = os.environ | {"AUTHLIB_INSECURE_TRANSPORT": "1", "PYTHONWARNINGS": "ignore"}
        self.process = subprocess.Popen(
            [sys.executable, "-P", __file__], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env
        )
        self.issuer = f"http://127.0.0.1:{int(self.process.stdout.readline())}"
        self.http = httpx.Client(base_url=self.issuer, timeout=90, verify=False, trust_env=False)
        return self

    def __exit__(self, *error):
        self.http.close()
        self.process.kill()
        self.process.communicate()

    def register_client(self, *redirect_uris):
        """Its id and its secret."""
        client = self.http.post("/oauth2/clients", json={"redirect_uris": redirect_uris}).json()
        return client["client_id"], client["client_secret"]

    def add_person(self, subject, **claims):
        self.http.put(f"/users/{subject}", json=claims).raise_for_status()

    def answer(self, address, **form):
        """Where the provider sends the browser once its form is filled in."""
        return self.http.post(address, data=form).headers["location"]

    @contextmanager
    def faulty(self, **faults):
        self.http.put("/faults", json=faults).raise_for_status()
        try:
            yield
        finally:
            self.http.put("/faults", json={})


def _spoil(sent, faults, keys):
    if "issuer" in sent:
        sent |= faults.get("metadata", {})
    elif "keys" in sent:
        key = jwt.algorithms.ECAlgorithm.to_jwk(keys["published"].public_key(), as_dict=True)
        sent["keys"].append(key | {"kid": "second"})
    elif "id_token" in sent and "claims" in faults:
        claims = jwt.decode(sent["id_token"], options={"verify_signature": False}) | faults["claims"]
        key, algorithm = faults.get("key", "published"), faults.get("algorithm", "ES256")
        given = {name: value for name, value in claims.items() if value is not None}
        sent["id_token"] = jwt.encode(given, keys.get(key, key), algorithm, {"kid": "second", "own": 1})


def _serve():
    import flask
    import oidc_provider_mock
    from authlib.oauth2 import OAuth2Request
    from cryptography.hazmat.primitives.asymmetric import ec
    from werkzeug.serving import make_server

    # The mock's last release for Python 3.11 reads these, which Authlib has since moved.
    OAuth2Request.redirect_uri = property(lambda request: request.payload.redirect_uri)
    OAuth2Request.data = property(lambda request: request.payload.data)
    app = oidc_provider_mock.app(require_client_registration=True, require_nonce=True)
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("published", "unpublished")}
    faults, challenges = {}, {}

    @app.put("/faults")
    def set_faults():
        faults.clear()
        faults.update(flask.request.json)
        return ""

    @app.before_request
    def refuse_or_stall():
        path, form = flask.request.path, flask.request.form
        if path == faults.get("stalls"):
            time.sleep(3)
        if path == faults.get("moves") and "moved" not in flask.request.args:
            return flask.redirect(f"{path}?moved", 307)
        if path == "/oauth2/token":
            digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
            if challenges.get(form["code"]) != (
                "S256",
                base64.urlsafe_b64encode(digest).decode().rstrip("="),
            ):
                return {"error": "invalid_grant"}, 400
        return None

    @app.after_request
    def note_the_challenge(response):
        path, asked = flask.request.path, flask.request.args
        # Its form would load a style sheet from another host.
        response.headers["Content-Security-Policy"] = "default-src 'none'"
        if path == "/oauth2/authorize" and response.location:
            code = httpx.URL(response.location).params.get("code")
            challenges[code] = asked.get("code_challenge_method"), asked.get("code_challenge")
        return response

    @app.after_request
    def spoil(response):
        if response.status_code != 200 or not (sent := response.get_json(silent=True)):
            return response
        _spoil(sent, faults, keys)
        response.data = flask.json.dumps(sent) + " " * faults.get("padding", 0)
        return response

    server = make_server("127.0.0.1", 0, app, threaded=True)
    print(server.port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve()
