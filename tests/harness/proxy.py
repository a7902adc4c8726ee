"""A TCP proxy on loopback that can freeze, throttle and change its target, for fault injection."""

import socket
import threading
import time
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Self

CHUNK_BYTES = 2**14


class TcpProxy(ThreadingTCPServer):
    """Forwards connections from `port` to `target_port`, both on 127.0.0.1.

    Attributes:
        target_port: The target of new connections. Open connections keep their target.
        bytes_per_second: The bandwidth that all connections share, or None for no limit.
    """

    daemon_threads, request_queue_size = True, 128

    def __init__(self, target_port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.target_port = self.server_address[1], target_port
        self.bytes_per_second: float | None = None
        self._is_forwarding = threading.Event()
        self._lock, self._link_busy_until = threading.Lock(), 0.0

    def __enter__(self) -> Self:
        self.unfreeze()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.bytes_per_second = None
        self.unfreeze()
        self.shutdown()
        self.server_close()

    def freeze(self) -> None:
        """Stop forwarding data. Connections are still accepted, and stay open."""
        self._is_forwarding.clear()

    def unfreeze(self) -> None:
        self._is_forwarding.set()

    def forward_data(self, source: socket.socket, destination: socket.socket) -> None:
        """Copy `source` to `destination` until either is closed, then shut both down."""
        with suppress(OSError):
            destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(CHUNK_BYTES):
                self._wait_for_bandwidth(len(data))
                self._is_forwarding.wait()
                destination.sendall(data)
        for connection in (source, destination):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _wait_for_bandwidth(self, size: int) -> None:
        if rate := self.bytes_per_second:
            with self._lock:
                now = time.monotonic()
                self._link_busy_until = max(self._link_busy_until, now) + size / rate
                delay = self._link_busy_until - now
            time.sleep(delay)


class _Handler(BaseRequestHandler):
    server: TcpProxy

    def handle(self) -> None:
        address, forward_data = ("127.0.0.1", self.server.target_port), self.server.forward_data
        with suppress(OSError), socket.create_connection(address) as target:
            thread = threading.Thread(target=forward_data, args=[target, self.request], daemon=True)
            thread.start()
            forward_data(self.request, target)
            thread.join()
