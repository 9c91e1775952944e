"""A webhook receiver, as a process on loopback. It checks signatures with the specification's library."""

import json
import socket
import subprocess
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from standardwebhooks import Webhook, WebhookVerificationError


class ReceiverProcess:
    """Its port is taken from the start, and refuses connections until `start`."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._folder, self._process, self._orders = folder, None, {}
        self._socket = socket.socket()
        self._socket.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/hook?token=t0ken"
        (folder / "calls").touch()
        self.behave(secret="", status=204, delay=0, headers={}, body_bytes=0)

    def behave(self, **orders):
        self._orders |= orders
        (self._folder / "next").write_text(json.dumps(self._orders))
        (self._folder / "next").replace(self._folder / "orders")

    def start(self):
        self._socket.listen(64)
        number = self._socket.fileno()
        self._process = subprocess.Popen(
            [sys.executable, __file__, str(number), self._folder], pass_fds=[number]
        )

    def close(self):
        self._socket.close()
        if self._process:
            self._process.kill()
            self._process.wait()

    @property
    def calls(self):
        return [json.loads(line) for line in (self._folder / "calls").read_text().split("\n")[:-1]]

    @property
    def events(self):
        """Those that it has accepted, by their ids."""
        return {one["id"]: one["body"] for one in self.calls if one["is_signed"] and one["status"] < 300}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        folder, body = Path(sys.argv[2]), self.rfile.read(int(self.headers["Content-Length"]))
        orders, is_signed = json.loads((folder / "orders").read_text()), False
        with suppress(WebhookVerificationError):
            is_signed = bool(Webhook(orders["secret"]).verify(body, dict(self.headers)))
        call = {
            "id": self.headers["webhook-id"],
            "path": self.path,
            "at": time.time(),
            "status": orders["status"],
        }
        with (folder / "calls").open("a") as calls:
            calls.write(json.dumps(call | {"is_signed": is_signed, "body": json.loads(body)}) + "\n")
        time.sleep(orders["delay"])
        self.send_response(orders["status"])
        for name, value in {"Content-Length": orders["body_bytes"], **orders["headers"]}.items():
            self.send_header(name, value)
        self.end_headers()
        for _ in range(orders["body_bytes"] // 1000):
            self.wfile.write(bytes(1000))

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(None, _Handler, bind_and_activate=False)
    server.socket, server.handle_error = socket.socket(fileno=int(sys.argv[1])), lambda *_: None
    server.serve_forever()
