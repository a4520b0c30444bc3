"""A relay in front of a broker, which counts the bytes that clients get from it."""

import contextlib
import select
import socket
import socketserver
import threading


class Meter(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, broker_port):
        super().__init__(("127.0.0.1", 0), Relay)
        self.port, self.broker_port, self.sizes = self.server_address[1], broker_port, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.server.broker_port)) as broker:
            other = {broker: self.request, self.request: broker}
            while data := (source := select.select(other, [], [])[0][0]).recv(1 << 16):
                if source is broker:
                    self.server.sizes.append(len(data))
                other[source].sendall(data)
