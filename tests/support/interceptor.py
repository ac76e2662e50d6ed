"""Lets a test act at the moment when a request is on its way to Redis."""

import socket
import threading
from typing import Callable

from support.servers import Redis


class Interceptor:
    """Passes bytes to Redis, and calls `interfere` with each request that holds `marker`.
    If that returns true, the request is carried out, but the connection ends without its reply."""

    def __init__(self, redis: Redis, marker: bytes, interfere: Callable[[bytes], object]) -> None:
        self.redis, self.marker, self.interfere = redis, marker, interfere
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def __enter__(self) -> "Interceptor":
        return self

    def __exit__(self, *exception: object) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self) -> None:
        try:
            while True:
                ends = self.listener.accept()[0], socket.create_connection(("127.0.0.1", self.redis.port))
                cut = threading.Event()
                threading.Thread(target=self.forward, args=(*ends, cut), daemon=True).start()
                threading.Thread(target=self.answer, args=(*ends, cut), daemon=True).start()
        except OSError:
            return

    def forward(self, client: socket.socket, server: socket.socket, cut: threading.Event) -> None:
        try:
            while data := client.recv(1 << 20):
                if self.marker in data and self.interfere(data):
                    cut.set()
                server.sendall(data)
            server.shutdown(socket.SHUT_WR)
        except OSError:
            return

    def answer(self, client: socket.socket, server: socket.socket, cut: threading.Event) -> None:
        with client, server:
            try:
                while (data := server.recv(1 << 20)) and not cut.is_set():
                    client.sendall(data)
                client.shutdown(socket.SHUT_RDWR)
            except OSError:
                return
