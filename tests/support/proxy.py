"""A loopback relay in front of the test server, which can cut its connections."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

COMMIT = b"\x00\x02\xb0\x12\x00\x00"  # the whole of that Bolt message


class Proxy:
    def __init__(self, uri, tls=None):
        """With `tls`, a server's SSL context, clients connect through it."""
        self.target, self.tls, self.sockets = (urlsplit(uri).hostname, urlsplit(uri).port), tls, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.cuts = 0
        self.cut_at = lambda sent: False  # given what a client sends
        self.after_commit = False  # cut only once that transaction's commit has reached the server
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._close([self.listener, *self.sockets])

    def cut_all(self):
        self._close(self.sockets)

    def _close(self, sockets):
        for end in list(sockets):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self.listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        with suppress(OSError):
            client = self.tls.wrap_socket(client, server_side=True) if self.tls else client
            server, doomed, committed = socket.create_connection(self.target), False, threading.Event()
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.sockets += [client, server]
            threading.Thread(target=self._answer, args=(server, client, committed), daemon=True).start()
            while sent := client.recv(2**16):
                doomed = doomed or self.cut_at(sent)
                if doomed and not self.after_commit:
                    self.cuts += 1
                    break
                if doomed and COMMIT in sent:
                    self.cuts += 1
                    committed.set()
                server.sendall(sent)
            self._close([client, server])

    def _answer(self, server, client, committed):
        with suppress(OSError):
            while (answer := server.recv(2**16)) and not committed.is_set():
                client.sendall(answer)
        self._close([client, server])
