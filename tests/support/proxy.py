"""A TCP proxy on loopback that can stop forwarding, as a hung server or a broken network does."""

import socket
import threading
from contextlib import suppress

from sqlalchemy import make_url


class Proxy:
    """Stands before the PostgreSQL of `url`. A hung connection is never closed, and its bytes are lost."""

    def __init__(self, url):
        self._target = make_url(url)
        self._listener = socket.create_server(("127.0.0.1", 0))
        own = self._target.set(host="127.0.0.1", port=self._listener.getsockname()[1])
        self.url = own.update_query_dict({"sslmode": "disable"}).render_as_string(hide_password=False)
        self._sockets, self._hung = [], set()
        self.hangs_new_connections = False
        # The connection that sends these bytes gets no more answers.
        self.deaf_after = None

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        for one in (self._listener, *self._sockets):
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
            one.close()

    def hang(self):
        self.hangs_new_connections = True
        self._hung.update(self._sockets)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection((self._target.host, self._target.port or 5432))
                self._sockets += [client, server]
                if self.hangs_new_connections:
                    self._hung |= {client, server}
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _forward(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                if self.deaf_after and self.deaf_after in data:
                    self.deaf_after = None
                    self._hung.add(target)
                if source not in self._hung:
                    target.sendall(data)
            if not self._hung & {source, target}:
                target.shutdown(socket.SHUT_RDWR)
