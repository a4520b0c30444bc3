"""One socket to a broker: frames, headers and correlation ids."""

import collections
import select
import socket
import struct
import time

from harness.codec import Message, Reader, schema


def request_header(api, version, correlation_id=0, **fields):
    flexible = Message(f"{api}Request", version).flexible
    return Message("RequestHeader", 2 if flexible else 1).encode(
        {
            "request_api_key": schema(f"{api}Request")["apiKey"],
            "request_api_version": version,
            "correlation_id": correlation_id,
            "client_id": "interop",
            **fields,
        }
    )


def framed(payload):
    return struct.pack(">i", len(payload)) + payload


def eventually(condition, what, seconds=30, pause=0.005):
    """Polls `condition` and returns its first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return value


class Connection:
    def __init__(self, port, source=None):
        """`source` is another loopback address to connect from."""
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=20, source_address=source and (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.correlation_id = 0
        self.awaited = collections.deque()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def call(self, api, version, **fields):
        self.send(api, version, **fields)
        return self.receive()

    def send(self, api, version, **fields):
        self.socket.sendall(self.frame(api, version, **fields))

    def frame(self, api, version, header=None, **fields):
        """The bytes of the next request, whose answer is then awaited."""
        self.correlation_id += 1
        if not (api == "Produce" and fields["acks"] == 0):
            self.awaited.append((api, version, self.correlation_id))
        start = request_header(api, version, self.correlation_id, **(header or {}))
        return framed(start + Message(f"{api}Request", version).encode(fields))

    def receive(self):
        api, version, correlation_id = self.awaited.popleft()
        reader = Reader(self.receive_frame())
        message = Message(f"{api}Response", version)
        header = Message("ResponseHeader", int(message.flexible and api != "ApiVersions"))
        assert header.decode(reader).correlation_id == correlation_id
        answer = message.decode(reader)
        assert not reader.read(), f"bytes follow the {api} response"
        return answer

    def receive_frame(self):
        return self._read(int.from_bytes(self._read(4)))

    def is_silent(self, seconds=0.2):
        return not select.select([self.socket], [], [], seconds)[0]

    def is_closed(self):
        """Waits for the broker's next move: true if it hangs up, false if it answers."""
        try:
            return self.socket.recv(1, socket.MSG_PEEK) == b""
        except ConnectionResetError:
            return True

    def _read(self, size):
        data = bytearray()
        while len(data) < size:
            if not (chunk := self.socket.recv(size - len(data))):
                raise ConnectionError("the broker closed the connection")
            data += chunk
        return bytes(data)
